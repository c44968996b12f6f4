//! Metadata and DescribeTopicPartitions.

use ottla_client::messages::describe_topic_partitions_request::{Cursor, TopicRequest};
use ottla_client::messages::metadata_request::MetadataRequestTopic;

use crate::support::*;

/// Read, write, create, delete, alter, describe, describe configs and alter configs.
const ALL_TOPIC_OPERATIONS: i32 = 0b1101_1111_1000;

#[tokio::test]
async fn every_version_describes_a_topic_and_its_partitions() {
    let broker = Broker::start().await;
    let (topic, node) = (broker.new_topic(3).await, broker.node_id().await);
    for version in versions(ApiKey::Metadata) {
        let mut found = only(broker.ask_at(version, &metadata(&[&topic.name])).await.topics);
        assert_eq!(status(found.error_code), Ok(()), "v{version}");
        assert_eq!(found.name.as_ref(), Some(&topic.name));
        assert_eq!(found.topic_id, since(10, version, topic.id, Uuid::nil()));
        assert!(!found.is_internal);

        found.partitions.sort_by_key(|partition| partition.partition_index);
        let expected = [0, 1, 2].map(|index| {
            metadata_response::MetadataResponsePartition::default()
                .with_partition_index(index)
                .with_leader_id(node)
                .with_leader_epoch(since(7, version, 0, -1))
                .with_replica_nodes(vec![node])
                .with_isr_nodes(vec![node])
        });
        assert_eq!(found.partitions, expected, "v{version}");
    }
}

#[tokio::test]
async fn no_list_means_all_topics_and_an_empty_one_none_except_in_version_0() {
    let broker = Broker::start().await;
    let name = Some(broker.new_topic(1).await.name);
    let lists_it = |reply: MetadataResponse| reply.topics.iter().any(|topic| topic.name == name);

    assert!(lists_it(broker.ask_at(0, &metadata(&[])).await));
    for version in versions_from(1, ApiKey::Metadata) {
        let all = MetadataRequest::default().with_topics(None);
        assert!(lists_it(broker.ask_at(version, &all).await), "v{version}");
        assert_eq!(broker.ask_at(version, &metadata(&[])).await.topics, [], "v{version}");
    }
}

#[tokio::test]
async fn a_topic_that_is_named_twice_is_described_once() {
    let broker = Broker::start().await;
    let name = broker.new_topic(1).await.name;
    assert_eq!(broker.ask(&metadata(&[&name, &name])).await.topics.len(), 1);
}

#[tokio::test]
async fn a_topic_is_found_by_its_id_from_version_12() {
    let broker = Broker::start().await;
    let (topic, unknown) = (broker.new_topic(2).await, Topic::unknown());
    let by_id = |id| {
        let topic = MetadataRequestTopic::default().with_name(None).with_topic_id(id);
        MetadataRequest::default().with_topics(Some(vec![topic]))
    };
    for version in versions_from(12, ApiKey::Metadata) {
        let found = only(broker.ask_at(version, &by_id(topic.id)).await.topics);
        assert_eq!((found.name.as_ref(), found.partitions.len()), (Some(&topic.name), 2));

        let missing = only(broker.ask_at(version, &by_id(unknown.id)).await.topics);
        assert_eq!(status(missing.error_code), Err(UnknownTopicId), "v{version}");
        assert_eq!((missing.name, missing.topic_id), (None, unknown.id));
    }
    for version in [10, 11] {
        let refused = only(broker.ask_at(version, &by_id(topic.id)).await.topics);
        assert_eq!(status(refused.error_code), Err(InvalidRequest), "v{version}");
    }
}

#[tokio::test]
async fn an_unknown_topic_is_not_created_unless_the_client_allows_it() {
    let broker = Broker::start().await;
    let name = Topic::unknown().name;
    for version in versions_from(4, ApiKey::Metadata) {
        let request = metadata(&[&name]).with_allow_auto_topic_creation(false);
        let missing = only(broker.ask_at(version, &request).await.topics);
        assert_eq!(status(missing.error_code), Err(UnknownTopicOrPartition), "v{version}");
        assert_eq!((missing.name.as_ref(), missing.partitions.len()), (Some(&name), 0));
    }
    broker.create(creatable(1, &[]).with_name(name)).await;
}

#[tokio::test]
async fn asking_for_an_unknown_topic_creates_it() {
    let broker = Broker::start().await;
    for version in versions(ApiKey::Metadata) {
        let name = Topic::unknown().name;
        let first = only(broker.ask_at(version, &metadata(&[&name])).await.topics);
        assert!(status(first.error_code).err().is_none_or(|error| error.is_retriable()));

        let created = eventually("the topic exists", async || {
            Some(broker.describe(&name).await).filter(|topic| topic.error_code == 0)
        });
        assert_eq!(created.await.partitions.len(), 1, "v{version}");
    }
}

#[tokio::test]
async fn an_illegal_name_is_refused_whether_or_not_it_may_be_created() {
    let broker = Broker::start().await;
    for version in versions(ApiKey::Metadata) {
        for name in ["", "..", "a b", "a/b", &"x".repeat(250)].map(topic_name) {
            for allowed in [true, version < 4] {
                let request = metadata(&[&name]).with_allow_auto_topic_creation(allowed);
                let refused = only(broker.ask_at(version, &request).await.topics);
                let outcome = status(refused.error_code);
                assert_eq!(outcome, Err(InvalidTopicException), "v{version} {request:?}");
            }
        }
    }
}

#[tokio::test]
async fn the_operations_allowed_on_a_topic_come_on_request() {
    let broker = Broker::start().await;
    let name = broker.new_topic(1).await.name;
    for version in versions_from(8, ApiKey::Metadata) {
        for (wanted, expected) in [(true, ALL_TOPIC_OPERATIONS), (false, i32::MIN)] {
            let request = metadata(&[&name]).with_include_topic_authorized_operations(wanted);
            let topic = only(broker.ask_at(version, &request).await.topics);
            assert_eq!(topic.topic_authorized_operations, expected, "v{version}");
        }
    }
}

fn describe_partitions(names: &[&TopicName]) -> DescribeTopicPartitionsRequest {
    let topics = names.iter().map(|&name| TopicRequest::default().with_name(name.clone()));
    DescribeTopicPartitionsRequest::default().with_topics(topics.collect())
}

fn cursor(name: &TopicName, index: i32) -> Option<Cursor> {
    Some(Cursor::default().with_topic_name(name.clone()).with_partition_index(index))
}

#[tokio::test]
async fn partitions_are_described_with_their_eligible_replicas() {
    let broker = Broker::start().await;
    let (topic, node) = (broker.new_topic(1).await, broker.node_id().await);

    let reply = broker.ask(&describe_partitions(&[&topic.name])).await;
    assert_eq!(reply.next_cursor, None);
    let found = only(reply.topics);
    assert_eq!((found.name, found.topic_id), (Some(topic.name.clone()), topic.id));
    assert_eq!(found.topic_authorized_operations, ALL_TOPIC_OPERATIONS);
    let partition = only(found.partitions);
    assert_eq!((partition.error_code, partition.leader_id, partition.leader_epoch), (0, node, 0));
    assert_eq!([partition.replica_nodes, partition.isr_nodes], [[node], [node]]);
    assert_eq!(partition.eligible_leader_replicas, Some(vec![]));
    assert_eq!(partition.last_known_elr, Some(vec![]));

    let all = describe_partitions(&[]).with_cursor(cursor(&topic.name, 0));
    assert_eq!(broker.ask(&all).await.topics[0].topic_id, topic.id);
}

#[tokio::test]
async fn partitions_are_described_in_pages_by_name_and_index() {
    let broker = Broker::start().await;
    let mut names = [broker.new_topic(3).await.name, broker.new_topic(3).await.name];
    names.sort();
    let [a, b] = &names;

    for limit in 1..=7 {
        let mut request = describe_partitions(&[b, a]).with_response_partition_limit(limit);
        let mut pages = Vec::new();
        for _ in 0..6 {
            let reply = broker.ask(&request).await;
            let page = reply.topics.iter().flat_map(|topic| {
                topic.partitions.iter().map(|p| (topic.name.clone().unwrap(), p.partition_index))
            });
            pages.push(page.collect::<Vec<_>>());
            let Some(next) = reply.next_cursor else { break };
            request.cursor = cursor(&next.topic_name, next.partition_index);
        }
        let all = [a, b].map(|name| [0, 1, 2].map(|index| (name.clone(), index))).concat();
        assert_eq!(pages, all.chunks(limit as usize).collect::<Vec<_>>(), "pages of {limit}");
    }
}

#[tokio::test]
async fn describing_partitions_fails_for_a_bad_name_or_cursor() {
    let broker = Broker::start().await;
    let (name, unknown) = (broker.new_topic(1).await.name, Topic::unknown().name);
    let cases = [
        (describe_partitions(&[&unknown]), UnknownTopicOrPartition),
        (describe_partitions(&[&topic_name("a b")]), InvalidTopicException),
        (describe_partitions(&[&name]).with_cursor(cursor(&unknown, 0)), InvalidRequest),
        (describe_partitions(&[&name]).with_cursor(cursor(&name, -1)), InvalidRequest),
    ];
    for (request, expected) in cases {
        let refused = only(broker.ask(&request).await.topics);
        assert_eq!(status(refused.error_code), Err(expected), "{request:?}");
    }
}
