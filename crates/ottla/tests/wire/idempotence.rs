//! InitProducerId, and the sequence numbers that make a retry harmless.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use crate::support::*;

#[tokio::test]
async fn every_version_hands_out_a_new_id_even_to_a_producer_that_has_one() {
    let broker = Broker::start().await;
    let first = broker.new_producer().await;
    let mut ids = BTreeSet::from([first.id]);
    for version in versions(ApiKey::InitProducerId) {
        let again =
            init_producer_id().with_producer_id(ProducerId(first.id)).with_producer_epoch(0);
        for request in [init_producer_id(), since(3, version, again, init_producer_id())] {
            let granted = broker.ask_at(version, &request).await;
            assert_eq!((status(granted.error_code), granted.producer_epoch), (Ok(()), 0));
            assert!(granted.producer_id.0 >= 0 && ids.insert(granted.producer_id.0), "v{version}");
        }
    }
}

#[tokio::test]
async fn an_empty_transactional_id_or_half_an_identity_is_an_invalid_request() {
    let broker = Broker::start().await;
    for version in versions(ApiKey::InitProducerId) {
        let mut requests = vec![init_producer_id().with_transactional_id(Some(text("").into()))];
        if version >= 3 {
            requests.push(init_producer_id().with_producer_id(ProducerId(5)));
            requests.push(init_producer_id().with_producer_epoch(0));
        }
        for request in requests {
            let refused = broker.ask_at(version, &request).await;
            assert_eq!(status(refused.error_code), Err(InvalidRequest), "v{version} {request:?}");
            assert_eq!((refused.producer_id.0, refused.producer_epoch), (-1, -1));
        }
    }
}

#[tokio::test]
async fn a_retry_of_one_of_the_last_five_batches_gets_its_first_offset() {
    let broker = Broker::start().await;
    let (partition, producer) = (broker.new_partition().await, broker.new_producer().await);
    let nth = |n: i32| partition.produce(producer.batch(2 * n, &["a", "b"]));
    broker.append(&partition, &["another's"]).await;
    for n in 0..6 {
        assert_eq!(base_offset(broker.ask(&nth(n)).await), Ok(1 + 2 * i64::from(n)));
    }

    let reconnected = broker.another().await;
    for version in versions(ApiKey::Produce) {
        for n in 1..6 {
            let outcome = base_offset(reconnected.ask_at(version, &nth(n)).await);
            assert_eq!(outcome, Ok(1 + 2 * i64::from(n)), "v{version}");
        }
        let forgotten = base_offset(reconnected.ask_at(version, &nth(0)).await);
        assert_eq!(forgotten, Err(OutOfOrderSequenceNumber), "v{version}");
    }
    assert_eq!(broker.offset_at(&partition, LATEST).await, Ok(13));
}

#[tokio::test]
async fn a_retry_that_races_its_original_is_stored_once() {
    let broker = Broker::start().await;
    let (partition, producer) = (broker.new_partition().await, broker.new_producer().await);
    let other = broker.another().await;
    for sequence in 0..20 {
        let request = partition.produce(producer.batch(sequence, &["once"]));
        let replies = [broker.ask(&request), other.ask(&request), broker.ask(&request)];
        for reply in join_all(replies).await {
            assert_eq!(base_offset(reply), Ok(sequence.into()));
        }
    }
    assert_eq!(broker.values(&partition).await, ["once"; 20]);
}

#[tokio::test]
async fn a_retry_gets_its_first_append_time() {
    let broker = Broker::start().await;
    let partition = broker.new_partition_with(&[("message.timestamp.type", "LogAppendTime")]).await;
    let request = partition.produce(broker.new_producer().await.batch(0, &["once"]));

    let first = broker.ask(&request).await.sole();
    eventually("the broker's clock has moved", async || {
        let later = broker.ask(&partition.produce(batch(&["later"]))).await.sole();
        (later.log_append_time_ms != first.log_append_time_ms).then_some(())
    })
    .await;
    assert_eq!(broker.ask(&request).await.sole(), first);
}

#[tokio::test]
async fn a_gap_or_an_overlap_is_out_of_order_and_changes_nothing() {
    let broker = Broker::start().await;
    let (partition, producer) = (broker.new_partition().await, broker.new_producer().await);
    broker.produce(&partition, producer.batch(0, &["a", "b"])).await.unwrap();

    let cases: [(i32, &[&str]); 4] =
        [(3, &["gap"]), (1, &["b", "c"]), (0, &["a"]), (0, &["a", "b", "c"])];
    for (sequence, values) in cases {
        let outcome = broker.produce(&partition, producer.batch(sequence, values)).await;
        assert_eq!(outcome, Err(OutOfOrderSequenceNumber), "{values:?} from {sequence}");
    }
    assert_eq!(broker.produce(&partition, producer.batch(2, &["c"])).await, Ok(2));
}

#[tokio::test]
async fn a_new_epoch_starts_at_0_and_fences_the_old_one() {
    let broker = Broker::start().await;
    let (partition, old) = (broker.new_partition().await, broker.new_producer().await);
    let new = old.bumped();
    broker.produce(&partition, old.batch(0, &["old"])).await.unwrap();

    let continued = broker.produce(&partition, new.batch(1, &["new"])).await;
    assert_eq!(continued, Err(OutOfOrderSequenceNumber));
    assert_eq!(broker.produce(&partition, new.batch(0, &["new"])).await, Ok(1));
    for version in versions(ApiKey::Produce) {
        for sequence in [0, 1] {
            let request = partition.produce(old.batch(sequence, &["old"]));
            let outcome = base_offset(broker.ask_at(version, &request).await);
            assert_eq!(outcome, Err(InvalidProducerEpoch), "v{version}");
        }
    }
    assert_eq!(broker.values(&partition).await, ["old", "new"]);
}

#[tokio::test]
async fn each_producer_has_a_sequence_of_its_own_in_each_partition() {
    let broker = Broker::start().await;
    let partitions = broker.new_partitions::<2>().await;
    let producers = [broker.new_producer().await, broker.new_producer().await];
    for (offset, (sequence, producer)) in (0..).zip([(0, 0), (0, 1), (1, 1), (1, 0)]) {
        for partition in &partitions {
            let records = producers[producer].batch(sequence, &["x"]);
            assert_eq!(broker.produce(partition, records).await, Ok(offset));
        }
    }
}

#[tokio::test]
async fn a_stranger_may_start_anywhere_and_sequences_wrap_around_to_0() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    broker.append(&partition, &["another's"]).await;

    let between = broker.new_producer().await;
    assert_eq!(broker.produce(&partition, between.batch(i32::MAX, &["last"])).await, Ok(1));
    assert_eq!(broker.produce(&partition, between.batch(0, &["first"])).await, Ok(2));

    let within = broker.new_producer().await;
    for _ in 0..2 {
        let across = within.batch(i32::MAX - 1, &["a", "b", "c"]);
        assert_eq!(broker.produce(&partition, across).await, Ok(3));
    }
    let overlap = broker.produce(&partition, within.batch(0, &["c"])).await;
    assert_eq!(overlap, Err(OutOfOrderSequenceNumber));
    assert_eq!(broker.produce(&partition, within.batch(1, &["d"])).await, Ok(6));
}
