//! Where settings come from, and what the operator is told about them.

use crate::support::*;

async fn setting(node: &Client, key: &str) -> String {
    let request = describe_configs(BROKER_RESOURCE, &node.node_id().await.0.to_string(), &[key]);
    only(only(node.ask(&request).await.results).configs).value.unwrap().to_string()
}

#[track_caller]
fn assert_names(output: &str, words: &[&str]) {
    let names_all = |line: &str| words.iter().all(|word| line.contains(word));
    assert!(output.lines().any(names_all), "no line has all of {words:?}:\n{output}");
}

#[tokio::test]
async fn a_kafka_settings_file_works_with_a_bom_crlf_and_stray_spaces() {
    let lines = [
        "\u{feff}node.id=7",
        "# As Kafka ships it.",
        "process.roles=broker,controller",
        "  listeners = PLAINTEXT://127.0.0.1:0,CONTROLLER://127.0.0.1:0  ",
        "controller.listener.names=CONTROLLER",
        "controller.quorum.voters=7@127.0.0.1:0",
        "listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT",
        "",
        "log.dirs=donn\u{e9}es ",
        "broker.rack=Z\u{fc}rich",
        "num.partitions : 3",
    ];
    let launch = Launch::bare().file("server.properties", &lines.join("\r\n"));
    let node = launch.start().await;

    let broker = only(node.cluster().await.brokers);
    assert_eq!((broker.node_id.0, broker.rack.as_deref()), (7, Some("Z\u{fc}rich")));
    let topic = node.new_topic(-1).await;
    assert_eq!(node.describe(&topic.name).await.partitions.len(), 3);
    assert!(launch.path("donn\u{e9}es/identity").exists());
}

#[tokio::test]
async fn an_override_beats_the_environment_and_that_beats_the_file() {
    let node = Launch::new()
        .file("server.properties", "num.partitions=2\nmessage.max.bytes=2000\nbroker.rack=file")
        .variable("KAFKA_NUM_PARTITIONS", "3")
        .variable("KAFKA_MESSAGE_MAX_BYTES", "3000")
        .set("num.partitions", "4")
        .start()
        .await;

    assert_eq!(setting(&node, "broker.rack").await, "file");
    assert_eq!(setting(&node, "message.max.bytes").await, "3000");
    assert_eq!(setting(&node, "num.partitions").await, "4");
}

#[tokio::test]
async fn the_environment_alone_can_set_a_node_up() {
    let cluster_id = "c2V0LWJ5LXZhcmlhYmxlcw";
    let launch = Launch::bare()
        .variable("KAFKA_LISTENERS", "PLAINTEXT://127.0.0.1:0")
        .variable("KAFKA_NODE_ID", "5")
        .variable("CLUSTER_ID", cluster_id);

    let cluster = launch.start().await.cluster().await;
    assert_eq!((cluster.cluster_id.as_deref(), cluster.controller_id.0), (Some(cluster_id), 5));
    assert!(launch.path("ottla-data/identity").exists());
}

#[tokio::test]
async fn checking_judges_the_settings_and_touches_nothing() {
    let launch = Launch::new().check();
    let exit = launch.run().await;
    assert!(exit.status.success(), "{exit:#?}");
    assert!(!launch.path("data").exists());

    assert_names(&launch.set("num.partitions", "0").refusal().await, &["num.partitions"]);
}

#[tokio::test]
async fn every_bad_value_is_named_with_its_place_and_what_is_allowed() {
    let launch = Launch::new()
        .file("server.properties", "node.id=1\nnum.partitions=many\n")
        .variable("KAFKA_COMPRESSION_TYPE", "zip")
        .set("auto.create.topics.enable", "maybe");

    let reason = launch.refusal().await;
    assert_names(&reason, &["server.properties:2", "num.partitions", "many", "integer"]);
    assert_names(&reason, &["KAFKA_COMPRESSION_TYPE", "zip", "zstd"]);
    assert_names(&reason, &["--override", "auto.create.topics.enable", "maybe", "true"]);
    assert!(!launch.path("data").exists());
}

#[tokio::test]
async fn a_missing_file_stops_the_start() {
    let launch = Launch::new().file("gone.properties", "");
    std::fs::remove_file(launch.path("gone.properties")).unwrap();
    assert_names(&launch.refusal().await, &["gone.properties"]);
}

#[tokio::test]
async fn security_that_cannot_be_honoured_stops_the_start() {
    for (key, value) in [("listeners", "SSL://127.0.0.1:0"), ("authorizer.class.name", "Strict")] {
        assert_names(&Launch::new().set(key, value).refusal().await, &[value]);
    }
}

#[tokio::test]
async fn settings_without_effect_are_named_once_and_the_node_serves() {
    let launch = Launch::new()
        .set("num.partitons", "3")
        .set("zookeeper.connect", "zookeeper.invalid:2181")
        .set("num.io.threads", "8");
    let log = launch.start().await.log();

    assert_names(&log, &["num.partitons", "num.partitions"]);
    assert_names(&log, &["zookeeper.connect", "controller.quorum.voters"]);
    assert_eq!(log.matches("num.io.threads").count(), 1, "{log}");
}

#[tokio::test]
async fn a_topic_follows_the_brokers_settings_unless_it_has_its_own() {
    let launch = Launch::new().set("message.max.bytes", "500").set("compression.type", "lz4");
    let node = launch.start().await;
    let usual = node.new_partition().await;
    let roomy = node.new_partition_with(&[("max.message.bytes", "5000")]).await;
    let large = batch(&[&"x".repeat(1_000)]);

    assert_eq!(node.produce(&usual, large.clone()).await, Err(MessageTooLarge));
    assert_eq!(node.produce(&roomy, large).await, Ok(0));
    assert_eq!(only(batches(&node.fetch(&roomy, 0).await)).codec(), Some(Codec::Lz4));

    let request = describe_configs(TOPIC_RESOURCE, &roomy.topic.name, &["max.message.bytes"]);
    let entry = only(only(node.ask(&request.with_include_synonyms(true)).await.results).configs);
    let synonyms: Vec<_> = entry.synonyms.iter().map(|s| (s.value.as_deref(), s.source)).collect();
    assert_eq!(synonyms, [(Some("5000"), 1), (Some("500"), 4), (Some("1048588"), 5)]);
}

#[tokio::test]
async fn a_topic_that_is_created_by_asking_has_the_default_partitions() {
    let node = Node::with("num.partitions", "3").await;
    let request = metadata(&[&Topic::unknown().name]);
    let created = eventually("the topic exists", async || {
        Some(only(node.ask(&request).await.topics)).filter(|topic| topic.error_code == 0)
    });
    assert_eq!(created.await.partitions.len(), 3);
}

#[tokio::test]
async fn creating_by_asking_can_be_turned_off() {
    let node = Node::with("auto.create.topics.enable", "false").await;
    let name = Topic::unknown().name;
    for version in versions(ApiKey::Metadata) {
        let missing = only(node.ask_at(version, &metadata(&[&name])).await.topics);
        assert_eq!(status(missing.error_code), Err(UnknownTopicOrPartition), "v{version}");
    }
    node.create(creatable(1, &[]).with_name(name)).await;
}

#[tokio::test]
async fn deleting_can_be_turned_off() {
    let node = Node::with("delete.topic.enable", "false").await;
    let name = node.new_topic(1).await.name;
    for version in versions(ApiKey::DeleteTopics) {
        let kept = only(node.ask_at(version, &delete_topics(version, &[&name])).await.responses);
        let expected = since(3, version, TopicDeletionDisabled, InvalidRequest);
        assert_eq!(status(kept.error_code), Err(expected), "v{version}");
    }
    assert_eq!(status(node.describe(&name).await.error_code), Ok(()));
}
