//! Where a running node promises more than Kafka does, or offers less so far.

use futures_util::future::join_all;

use crate::compression::assert_renumbers;
use crate::support::*;

#[tokio::test]
async fn only_what_is_served_is_advertised_and_the_rest_closes_the_connection() {
    let node = Node::start().await;
    let advertised: Vec<_> = node.connection.advertised().keys().copied().collect();
    assert_eq!(advertised, SERVED.map(|(api, _)| api as i16));

    for api in ApiKey::iter().filter(|api| !advertised.contains(&(*api as i16))) {
        let request = [header(api as i16, api.valid_versions().min, None), vec![0; 64]];
        let mut socket = node.socket().await;
        socket.send(&framed(&request.concat())).await;
        assert_eq!(socket.receive().await, None, "{api:?}");
    }
}

#[tokio::test]
async fn there_is_no_transaction_coordinator_and_so_no_transactional_producer() {
    let node = Node::start().await;
    for version in versions_from(1, ApiKey::FindCoordinator) {
        let found = node.find_coordinator(version, 1, "payments").await;
        assert_eq!(status(found.error_code), Err(CoordinatorNotAvailable), "v{version}");
    }
    let request = init_producer_id().with_transactional_id(Some(text("payments").into()));
    for version in versions(ApiKey::InitProducerId) {
        let refused = node.ask_at(version, &request).await;
        assert!(status(refused.error_code).is_err(), "v{version}");
        assert_eq!((refused.producer_id.0, refused.producer_epoch), (-1, -1));
    }
}

/// Nothing could ever commit or abort it.
#[tokio::test]
async fn a_transactional_batch_is_refused() {
    let node = Node::start().await;
    let (partition, producer) = (node.new_partition().await, node.new_producer().await);
    let records = patched(&producer.batch(0, &["open"]), field::ATTRIBUTES, &[0x10]);
    for version in versions(ApiKey::Produce) {
        for id in [None, Some(text("payments").into())] {
            let request = partition.produce(records.clone()).with_transactional_id(id);
            assert!(base_offset(node.ask_at(version, &request).await).is_err(), "v{version}");
        }
    }
    assert_eq!(node.offset_at(&partition, LATEST).await, Ok(0));
}

/// Kafka tries to, and fails with UNKNOWN_SERVER_ERROR.
#[tokio::test]
async fn records_are_renumbered_in_a_batch_that_keeps_its_codec_too() {
    let node = Node::start().await;
    assert_renumbers(&node, &node.new_partition().await).await;
}

#[tokio::test]
async fn a_new_topic_works_at_once_on_every_connection() {
    let node = Node::start().await;
    let other = node.another().await;
    for _ in 0..20 {
        let created = only(node.ask(&create_topics([creatable(4, &[])])).await.topics);
        let partition = Topic { name: created.name, id: created.topic_id }.partition(3);

        let (listed, offset, fetched) = tokio::join!(
            other.describe(&partition.topic.name),
            other.produce(&partition, batch(&["at once"])),
            node.fetch(&partition, 0),
        );
        let led = listed.partitions.iter().filter(|p| p.error_code == 0 && p.leader_id.0 >= 0);
        assert_eq!((led.count(), offset, status(fetched.error_code)), (4, Ok(0), Ok(())));
    }
}

/// A producer's second batch, which was in flight when the first was refused, must wait for it.
async fn assert_cannot_overtake(node: &Client, partition: &Partition, producer: Producer) {
    let [first, second] = [(0, "first"), (1, "second")].map(|(n, v)| producer.batch(n, &[v]));

    let overtaking = node.produce(partition, second.clone()).await.unwrap_err();
    assert!(overtaking.is_retriable() || overtaking == OutOfOrderSequenceNumber, "{overtaking}");
    let bystander = node.new_producer().await.batch(0, &["another's"]);
    assert_eq!(node.produce(partition, bystander).await, Ok(0));

    let retries = [first, second].map(|batch| node.ask(&partition.produce(batch)));
    let offsets: Vec<_> = join_all(retries).await.into_iter().map(base_offset).collect();
    assert_eq!(offsets, [Ok(1), Ok(2)]);
}

#[tokio::test]
async fn a_first_batch_that_came_before_its_partition_is_not_overtaken() {
    let node = Node::start().await;
    let (partition, producer) = (node.new_topic(1).await.partition(1), node.new_producer().await);
    let early = node.produce(&partition, producer.batch(0, &["first"])).await;
    assert_eq!(early, Err(UnknownTopicOrPartition));

    node.another().await.ask(&partition.topic.grow_to(2)).await;
    assert_cannot_overtake(&node, &partition, producer).await;
}

#[tokio::test]
async fn a_first_batch_that_came_before_its_topic_is_not_overtaken() {
    let node = Node::start().await;
    let (unborn, producer) = (Topic::unknown(), node.new_producer().await);
    let early = node.ask_at(12, &unborn.partition(0).produce(producer.batch(0, &["first"]))).await;
    assert_eq!(base_offset(early), Err(UnknownTopicOrPartition));

    let topic = node.another().await.create(creatable(1, &[]).with_name(unborn.name)).await;
    let second = topic.partition(0).produce(producer.batch(1, &["second"]));
    assert!(base_offset(node.ask_at(12, &second).await).is_err());
    let first = topic.partition(0).produce(producer.batch(0, &["first"]));
    assert_eq!(base_offset(node.ask_at(12, &first).await), Ok(0));
    assert_eq!(base_offset(node.ask_at(12, &second).await), Ok(1));
}

#[tokio::test]
async fn a_first_batch_that_was_damaged_on_its_way_is_not_overtaken() {
    let node = Node::start().await;
    let (partition, producer) = (node.new_partition().await, node.new_producer().await);
    let spoilt = node.produce(&partition, damaged(&producer.batch(0, &["first"]))).await;
    assert_eq!(spoilt, Err(CorruptMessage));

    assert_cannot_overtake(&node, &partition, producer).await;
}

#[tokio::test]
async fn an_idle_producer_is_forgotten_whether_or_not_the_node_restarts() {
    let forgets = async |restart: Option<Signal>| {
        let mut node = Node::with("producer.id.expiration.ms", "500").await;
        let (partition, producer) = (node.new_partition().await, node.new_producer().await);
        node.produce(&partition, producer.batch(0, &["first"])).await.unwrap();
        if let Some(signal) = restart {
            node = node.restart(signal).await;
        }

        // Only a stranger may leave a gap.
        let accepted = eventually("the producer is forgotten", async || {
            let outcome = node.produce(&partition, producer.batch(9, &["later"])).await;
            (outcome != Err(OutOfOrderSequenceNumber)).then_some(outcome)
        });
        assert_eq!(accepted.await, Ok(1), "{restart:?}");
    };
    join_all([None, Some(Signal::TERM), Some(Signal::KILL)].map(forgets)).await;
}

/// The Java producer splits such a batch, and sends its records again under the same numbers.
#[tokio::test]
async fn a_first_batch_that_was_too_large_is_not_overtaken() {
    let node = Node::start().await;
    let partition = node.new_partition_with(&[("max.message.bytes", "1000")]).await;
    let (producer, half) = (node.new_producer().await, "x".repeat(600));
    assert_eq!(
        node.produce(&partition, producer.batch(0, &[&half, &half])).await,
        Err(MessageTooLarge)
    );
    let third = producer.batch(2, &["third"]);
    assert_eq!(node.produce(&partition, third.clone()).await, Err(OutOfOrderSequenceNumber));

    for (offset, batch) in
        (0..).zip([producer.batch(0, &[&half]), producer.batch(1, &[&half]), third])
    {
        assert_eq!(node.produce(&partition, batch).await, Ok(offset));
    }
}
