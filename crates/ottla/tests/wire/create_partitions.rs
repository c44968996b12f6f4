//! CreatePartitions.

use ottla_client::messages::create_partitions_request::CreatePartitionsAssignment;

use crate::support::*;

fn placed(mut request: CreatePartitionsRequest, on: &[&[BrokerId]]) -> CreatePartitionsRequest {
    let assignment =
        |nodes: &&[BrokerId]| CreatePartitionsAssignment::default().with_broker_ids(nodes.to_vec());
    request.topics[0].assignments = Some(on.iter().map(assignment).collect());
    request
}

#[tokio::test]
async fn every_version_adds_empty_partitions_and_leaves_the_others_alone() {
    let broker = Broker::start().await;
    let node = broker.node_id().await;
    for version in versions(ApiKey::CreatePartitions) {
        let topic = broker.new_topic(1).await;
        broker.append(&topic.partition(0), &["old"]).await;

        for request in [topic.grow_to(2), placed(topic.grow_to(3), &[&[node]])] {
            let grown = only(broker.ask_at(version, &request).await.results);
            assert_eq!((status(grown.error_code), grown.name), (Ok(()), topic.name.clone()));
            let added = topic.partition(request.topics[0].count - 1);
            broker.settle_created(&added).await;
            assert_eq!(broker.produce(&added, batch(&["new"])).await, Ok(0), "v{version}");
        }
        let described = broker.describe(&topic.name).await;
        assert_eq!((described.topic_id, described.partitions.len()), (topic.id, 3));
        assert_eq!(broker.values(&topic.partition(0)).await, ["old"]);
    }
}

#[tokio::test]
async fn every_version_refuses_what_cannot_be_added_and_validating_adds_nothing() {
    let broker = Broker::start().await;
    let (topic, node) = (broker.new_topic(2).await, broker.node_id().await);
    let mut twice = topic.grow_to(3);
    twice.topics.extend(topic.grow_to(4).topics);
    let cases = [
        (topic.grow_to(5).with_validate_only(true), Ok(())),
        (Topic::unknown().grow_to(3), Err(UnknownTopicOrPartition)),
        (topic.grow_to(2), Err(InvalidPartitions)),
        (topic.grow_to(1), Err(InvalidPartitions)),
        (topic.grow_to(-1), Err(InvalidPartitions)),
        (placed(topic.grow_to(4), &[&[node]]), Err(InvalidReplicaAssignment)),
        (placed(topic.grow_to(3), &[&[BrokerId(77)]]), Err(InvalidReplicaAssignment)),
        (placed(topic.grow_to(3), &[&[node, node]]), Err(InvalidReplicaAssignment)),
        (twice, Err(InvalidRequest)),
    ];
    for version in versions(ApiKey::CreatePartitions) {
        for (request, expected) in &cases {
            let result = only(broker.ask_at(version, request).await.results);
            assert_eq!(status(result.error_code), *expected, "v{version} {request:?}");
        }
    }
    assert_eq!(broker.describe(&topic.name).await.partitions.len(), 2);
}
