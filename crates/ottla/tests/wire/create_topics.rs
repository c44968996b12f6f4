//! CreateTopics.

use ottla_client::messages::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};

use crate::support::*;

fn assigned(replicas: &[(i32, &[BrokerId])]) -> CreatableTopic {
    let assignments = replicas.iter().map(|&(index, nodes)| {
        let assignment = CreatableReplicaAssignment::default().with_partition_index(index);
        assignment.with_broker_ids(nodes.to_vec())
    });
    creatable(-1, &[]).with_replication_factor(-1).with_assignments(assignments.collect())
}

#[tokio::test]
async fn every_version_creates_a_topic_and_newer_ones_say_what_it_became() {
    let broker = Broker::start().await;
    for version in versions(ApiKey::CreateTopics) {
        let request = create_topics([creatable(3, &[("retention.ms", "123456789")])]);
        let created = only(broker.ask_at(version, &request).await.topics);
        assert_eq!(status(created.error_code), Ok(()), "v{version}");
        assert_eq!((&created.name, created.error_message), (&request.topics[0].name, None));

        let exists = async || broker.describe(&created.name).await.partitions.len() == 3;
        broker.settle("the topic is listed", exists).await;
        let id = broker.describe(&created.name).await.topic_id;
        assert_eq!(created.topic_id, since(7, version, id, Uuid::nil()));
        if version >= 5 {
            assert_eq!((created.num_partitions, created.replication_factor), (3, 1));
            let configs = created.configs.unwrap();
            let config = |name: &str| {
                let config = configs.iter().find(|config| &*config.name == name).unwrap();
                (config.value.as_deref(), config.config_source)
            };
            assert_eq!(config("retention.ms"), (Some("123456789"), 1));
            assert_eq!(config("max.message.bytes"), (Some("1048588"), 5));
        }
    }
}

#[tokio::test]
async fn counts_of_minus_one_take_the_brokers_defaults() {
    let broker = Broker::start().await;
    let request = create_topics([creatable(-1, &[]).with_replication_factor(-1)]);
    let created = only(broker.ask(&request).await.topics);
    assert_eq!((created.error_code, created.num_partitions, created.replication_factor), (0, 1, 1));
}

#[tokio::test]
async fn replicas_may_be_placed_by_hand() {
    let broker = Broker::start().await;
    let node = [broker.node_id().await];
    let topic = broker.create(assigned(&[(1, &node), (0, &node)])).await;
    assert_eq!(broker.describe(&topic.name).await.partitions.len(), 2);
}

#[tokio::test]
async fn names_and_settings_at_the_edge_of_what_is_legal_are_accepted() {
    let broker = Broker::start().await;
    let longest = topic_name(&format!("{:x<249}", format!("A.b_{}", *Topic::unknown().name)));
    let configs = [("cleanup.policy", ""), ("segment.bytes", "1048576")];
    let topic = broker.create(creatable(1, &configs).with_name(longest)).await;
    assert_eq!(broker.produce(&topic.partition(0), batch(&["fits"])).await, Ok(0));
}

#[tokio::test]
async fn every_version_refuses_a_bad_topic_with_a_reason() {
    let broker = Broker::start().await;
    let node = broker.node_id().await;
    let taken = broker.new_topic(1).await.name;
    let dotted = format!("{}.x", *Topic::unknown().name);
    broker.create(creatable(1, &[]).with_name(topic_name(&dotted))).await;
    let named = |name: &str| creatable(1, &[]).with_name(topic_name(name));
    let mut null_value = creatable(1, &[("retention.ms", "")]);
    null_value.configs[0].value = None;

    let cases = [
        (named(&taken), TopicAlreadyExists),
        (named(""), InvalidTopicException),
        (named("."), InvalidTopicException),
        (named(".."), InvalidTopicException),
        (named("../up"), InvalidTopicException),
        (named("na\u{ef}ve"), InvalidTopicException),
        (named(&"x".repeat(250)), InvalidTopicException),
        (named(&dotted.replace('.', "_")), InvalidTopicException),
        (named("__cluster_metadata"), InvalidRequest),
        (creatable(0, &[]), InvalidPartitions),
        (creatable(-2, &[]), InvalidPartitions),
        (creatable(i32::MAX, &[]), PolicyViolation),
        (creatable(1, &[]).with_replication_factor(0), InvalidReplicationFactor),
        (creatable(1, &[]).with_replication_factor(2), InvalidReplicationFactor),
        (creatable(1, &[("no.such.setting", "1")]), InvalidConfig),
        (creatable(1, &[("retention.ms", "soon")]), InvalidConfig),
        (creatable(1, &[("compression.type", "zip")]), InvalidConfig),
        (creatable(1, &[("segment.bytes", "1048575")]), InvalidConfig),
        (null_value, InvalidConfig),
        (assigned(&[(0, &[node])]).with_num_partitions(1), InvalidRequest),
        (assigned(&[(0, &[node])]).with_replication_factor(1), InvalidRequest),
        (assigned(&[(0, &[BrokerId(77)])]), InvalidReplicaAssignment),
        (assigned(&[(0, &[node, node])]), InvalidReplicaAssignment),
        (assigned(&[(0, &[])]), InvalidReplicaAssignment),
        (assigned(&[(1, &[node])]), InvalidReplicaAssignment),
        (assigned(&[(0, &[node]), (0, &[node])]), InvalidReplicaAssignment),
    ];
    for version in versions(ApiKey::CreateTopics) {
        for (topic, expected) in &cases {
            for validate_only in [false, true] {
                let request = create_topics([topic.clone()]).with_validate_only(validate_only);
                let refused = only(broker.ask_at(version, &request).await.topics);
                assert_eq!(status(refused.error_code), Err(*expected), "v{version} {request:?}");
                assert!(refused.error_message.is_some_and(|reason| !reason.is_empty()));
            }
        }
    }
}

#[tokio::test]
async fn topics_in_one_request_fail_independently_and_a_repeated_name_fails_once() {
    let broker = Broker::start().await;
    let (good, bad, twice) = (creatable(1, &[]), creatable(0, &[]), creatable(1, &[]));
    let request = create_topics([twice.clone(), bad.clone(), good.clone(), twice.clone()]);

    let results = broker.ask(&request).await.topics;
    let outcome = |topic: CreatableTopic| {
        let results = results.iter().filter(|result| result.name == topic.name);
        status(only(results.collect()).error_code)
    };
    assert_eq!(
        [good, bad, twice].map(outcome),
        [Ok(()), Err(InvalidPartitions), Err(InvalidRequest)]
    );
}

#[tokio::test]
async fn validating_creates_nothing() {
    let broker = Broker::start().await;
    let topic = creatable(2, &[]);
    for version in versions(ApiKey::CreateTopics) {
        let request = create_topics([topic.clone()]).with_validate_only(true);
        let valid = only(broker.ask_at(version, &request).await.topics);
        assert_eq!((valid.error_code, valid.num_partitions), (0, since(5, version, 2, -1)));
    }
    broker.create(topic).await;
}

#[tokio::test]
async fn of_clients_that_race_for_one_name_exactly_one_wins() {
    let broker = Broker::start().await;
    let request = create_topics([creatable(1, &[])]);
    let clients = futures_util::future::join_all((0..8).map(|_| broker.another())).await;

    let replies = futures_util::future::join_all(clients.iter().map(|c| c.ask(&request))).await;
    let mut codes: Vec<_> = replies.into_iter().map(|r| only(r.topics).error_code).collect();
    codes.sort_unstable();
    assert_eq!(codes, [vec![0], vec![TopicAlreadyExists.code(); 7]].concat());
}
