//! What starts, what is named, and what stops the start.

use std::path::Path;
use std::time::Duration;

use super::*;

#[test]
fn nothing_needs_to_be_set() {
    let config = Config::default();
    assert_eq!(config.node_id, 1);
    assert_eq!(config.log_dirs, [Path::new("./ottla-data")]);
    assert_eq!(config.metadata_log_dir, Path::new("./ottla-data"));
    assert!(config.log_sync_enable && config.auto_create_topics && config.delete_topic_enable);
    assert_eq!(config.default_replication_factor, None);
    assert_eq!(config.connections_max_idle, Some(Duration::from_secs(600)));
    assert_eq!((config.queued_max_request_bytes, config.log_cache_max_bytes), (None, None));
    assert_eq!(config.max_decompressed_batch_bytes, 128 << 20);
}

#[test]
fn each_field_follows_its_setting() {
    let config = config(
        "broker.id=4 cluster.id=c broker.rack=r log.dir=/a,/b metadata.log.dir=/m num.partitions=5
         default.replication.factor=1 auto.create.topics.enable=False delete.topic.enable=FALSE
         connections.max.idle.ms=-1 socket.request.max.bytes=6 queued.max.request.bytes=7
         fetch.max.bytes=2048 max.request.partition.size.limit=8 producer.id.expiration.ms=9
         max.incremental.fetch.session.cache.slots=10 log.sync.enable=false
         log.cache.max.bytes=11 max.decompressed.batch.bytes=12",
    );
    assert_eq!((config.node_id, config.num_partitions), (4, 5));
    assert_eq!((config.cluster_id.as_deref(), config.rack.as_deref()), (Some("c"), Some("r")));
    assert_eq!(config.log_dirs, [Path::new("/a"), Path::new("/b")]);
    assert_eq!(config.metadata_log_dir, Path::new("/m"));
    assert_eq!(config.default_replication_factor, Some(1));
    assert!(!config.auto_create_topics && !config.delete_topic_enable && !config.log_sync_enable);
    assert_eq!(config.connections_max_idle, None);
    assert_eq!((config.socket_request_max_bytes, config.queued_max_request_bytes), (6, Some(7)));
    assert_eq!((config.fetch_max_bytes, config.max_request_partition_size_limit), (2048, 8));
    assert_eq!(config.producer_id_expiration, Duration::from_millis(9));
    assert_eq!(config.max_incremental_fetch_session_cache_slots, 10);
    assert_eq!((config.log_cache_max_bytes, config.max_decompressed_batch_bytes), (Some(11), 12));
}

#[test]
fn an_override_beats_the_environment_which_beats_the_file() {
    let sources = Sources {
        environment: pairs("KAFKA_NODE_ID=2 KAFKA_BROKER_RACK=environment"),
        overrides: pairs("node.id=9 node.id=3"),
        ..file("node.id=bad\nbroker.rack=file\nnum.partitions=4")
    };
    let Loaded { config, notices } = Config::load(sources).unwrap();
    assert_eq!((config.node_id, config.num_partitions), (3, 4));
    assert_eq!(config.rack.as_deref(), Some("environment"));
    assert_eq!(notices, []);
}

#[test]
fn every_bad_value_is_reported_with_its_place_and_what_is_allowed() {
    let sources = Sources {
        environment: pairs("KAFKA_DELETE_TOPIC_ENABLE=yes"),
        overrides: vec![("compression.type".into(), "GZIP\nfake line".into())],
        ..file("# mine\nnum.partitions=0\nprocess.roles=broker\n")
    };
    let error = Config::load(sources).unwrap_err().to_string();
    assert_eq!(
        error.lines().collect::<Vec<_>>(),
        [
            "--override: compression.type=GZIP\\nfake line: \
             must be one of producer, uncompressed, gzip, snappy, lz4, zstd",
            "environment variable KAFKA_DELETE_TOPIC_ENABLE: delete.topic.enable=yes: \
             must be true or false",
            "server.properties:2: num.partitions=0: must be an integer from 1 to 2147483647",
            "server.properties:3: process.roles=broker: \
             must be broker,controller: clusters of several nodes are not built yet",
        ]
    );
}

#[test]
fn values_are_checked_whatever_their_status() {
    assert_stops("num.io.threads=many", "num.io.threads", "an integer from 1");
    assert_stops("log.retention.hours=2147483648", "log.retention.hours", "to 2147483647");
    assert_stops("listener.name.a.max.connections=-1", "listener.name.a.max.connections", "from 0");
    assert_stops("connections.max.idle.ms=0", "connections.max.idle.ms", "-1 for no limit");
    assert_stops("log.dirs=", "log.dirs", "one or more");
    assert_stops("log.dirs=/a,,/b", "log.dirs", "none empty");
    assert_stops("ssl.client.auth=NONE", "ssl.client.auth", "one of required");
    config("group.consumer.migration.policy=UpGrade");
}

#[test]
fn values_must_agree_with_each_other() {
    assert_stops("node.id=1 broker.id=2", "broker.id", "must equal node.id");
    assert_eq!(config("node.id=2 broker.id=-1").node_id, 2);
    assert_stops("queued.max.request.bytes=1000", "queued.max.request.bytes", "104857600");
    assert_stops("log.retention.minutes=0", "log.retention.minutes", "at least 1");
    config("log.retention.ms=1 log.retention.minutes=0");
    assert_stops(
        "log.cleaner.min.compaction.lag.ms=9 log.cleaner.max.compaction.lag.ms=8",
        "log.cleaner.min.compaction.lag.ms",
        "at most",
    );
}

#[test]
fn an_unknown_key_gets_the_nearest_real_name() {
    for (key, nearest) in [
        ("num.partitons", "num.partitions"),
        ("Log.Dirs", "log.dirs"),
        ("retention.ms", "log.retention.ms"),
        ("max.message.bytes", "message.max.bytes"),
        ("listener.name.a.ssl.keystor.type", "listener.name.a.ssl.keystore.type"),
    ] {
        assert_eq!(
            notices(file(format!("{key}=1"))),
            [format!(
                "server.properties:1: unknown setting {key} is ignored; the nearest is {nearest}"
            )]
        );
    }
}

#[test]
fn a_setting_that_does_nothing_is_named() {
    assert_eq!(
        notices(file(
            "zookeeper.connect=zk:2181\nzookeeper.session.timeout.ms=1\nlog.dir=/a\nlog.dirs=/b
             listener.name.plaintext.fetch.max.bytes=2048\nlog.retention.ms=5"
        )),
        [
            "server.properties:3: log.dir is ignored in favour of log.dirs",
            "no meaning here: zookeeper.connect, zookeeper.session.timeout.ms; \
             a built-in controller quorum takes ZooKeeper's place (`controller.quorum.voters`)",
            "no meaning here: listener.name.plaintext.fetch.max.bytes; \
             that setting cannot differ between listeners",
            "kept, but not yet in effect: log.retention.ms",
        ]
    );
}

#[test]
fn security_that_cannot_be_honoured_stops_the_start() {
    for (key, value, why) in [
        ("authorizer.class.name", "org.example.Authorizer", "access control"),
        ("security.inter.broker.protocol", "SSL", "only PLAINTEXT"),
        ("principal.builder.class", "org.example.Builder", "Java classes"),
        ("listener.name.plaintext.principal.builder.class", "org.example.Builder", "Java classes"),
        ("create.topic.policy.class.name", "org.example.Policy", "Java classes"),
        ("config.providers", "file", "Java classes"),
        ("remote.log.storage.system.enable", "true", "no remote storage"),
        ("max.connections.per.ip", "0", "shut out"),
    ] {
        assert_stops(&format!("{key}={value}"), key, why);
    }
}

#[test]
fn a_refused_setting_that_asks_for_nothing_is_harmless() {
    let text = "authorizer.class.name=\nsecurity.inter.broker.protocol=PLAINTEXT
        create.topic.policy.class.name=\nremote.log.storage.system.enable=False";
    assert_eq!(notices(file(text)), [""; 0]);
}

#[test]
fn flushes_need_the_sync() {
    for key in
        ["log.flush.interval.messages", "log.flush.interval.ms", "log.flush.scheduler.interval.ms"]
    {
        assert_eq!(notices(file(format!("{key}=1"))), [""; 0]);
        assert_stops(&format!("log.sync.enable=false {key}=1"), key, "log.sync.enable is false");
        config(&format!("log.sync.enable=false {key}={}", i64::MAX));
    }
}

#[test]
fn a_secret_is_never_shown() {
    let loaded = Config::load(file(
        "ssl.key.password=first-hunter2
         ssl.key.password=hunter2
         ssl.keystore.pasword=hunter2
         listener.name.a.plain.sasl.jaas.config=Module required password=hunter2;
         zookeeper.ssl.keystore.password=hunter2
         ssl.keystore.key=-----BEGIN PRIVATE KEY-----
         MIIEvQIBADANBgkqhunter2G9w0BAQEFAASC+Kcw/gSjAgEAAoIBAQC7VJTUt9Us",
    ))
    .unwrap();
    let notices: Vec<_> = loaded.notices.iter().map(ToString::to_string).collect();
    let shown = format!("{loaded:?} {notices:?} {:?}", loaded.config.describe_broker());
    assert!(shown.contains("ssl.key.password") && !shown.contains("hunter2"), "{shown}");
}
