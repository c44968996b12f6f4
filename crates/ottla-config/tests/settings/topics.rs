//! What a topic may set, and what it then runs with.

use std::time::Duration;

use ottla_config::{
    CompressionType, TimestampType, TopicConfig, topic_configs_not_in_effect, validate_topic_config,
};

use super::*;

fn validate(config: &Config, text: &str) -> Result<BTreeMap<String, String>, String> {
    let pairs = pairs(text);
    let configs = pairs.iter().map(|(name, value)| (name.as_str(), Some(value.as_str())));
    config.validate_topic_configs(configs).map_err(|error| error.to_string())
}

#[test]
fn values_are_judged_as_kafka_judges_them() {
    let throttled = "leader.replication.throttled.replicas";
    for (name, good, bad) in [
        (
            "cleanup.policy",
            &["", "compact,compact", "delete, compact"][..],
            &["Compact", "delete,"][..],
        ),
        ("compression.type", &[" gzip "], &["GZIP", "none"]),
        ("compression.gzip.level", &["-1", "9"], &["0", "10"]),
        ("segment.bytes", &["1048576"], &["1048575", "2147483648"]),
        ("retention.ms", &["-1", "0", "+5"], &["-2", "", "1h"]),
        ("retention.bytes", &["-7"], &["1.5"]),
        ("preallocate", &["TRUE"], &["1"]),
        ("min.cleanable.dirty.ratio", &["1e-1", "1"], &["1.1"]),
        ("message.timestamp.type", &["LogAppendTime"], &["createtime"]),
        ("remote.storage.enable", &["false"], &["true"]),
        (throttled, &["", "*", "0:1, 1:2", "0:1,"], &["*,0:1", "a"]),
    ] {
        for value in good {
            assert_eq!(validate_topic_config(name, Some(value)), Ok(()));
        }
        for value in bad {
            assert!(validate_topic_config(name, Some(value)).is_err(), "{name}={value}");
        }
    }
}

#[test]
fn a_refusal_tells_the_client_what_to_do() {
    for (name, value, message) in [
        ("retention.ms", None, "retention.ms needs a value"),
        ("retention.ms", Some("-2"), "retention.ms=-2: must be an integer from -1 up"),
        (
            "retension.ms",
            Some("1"),
            "retension.ms is not a topic setting; the nearest is retention.ms",
        ),
        (
            "message.max.bytes",
            Some("1"),
            "message.max.bytes is not a topic setting; the nearest is max.message.bytes",
        ),
    ] {
        assert_eq!(validate_topic_config(name, value).unwrap_err().to_string(), message);
    }
}

#[test]
fn a_refusal_stays_one_short_line_whatever_was_sent() {
    let huge = "\u{1b}\n".repeat(500_000);
    for (name, value) in [(huge.as_str(), "1"), ("retention.ms", huge.as_str())] {
        let message = validate_topic_config(name, Some(value)).unwrap_err().to_string();
        assert!(message.len() < 4096 && !message.contains(char::is_control), "{message}");
    }
}

#[test]
fn a_set_is_checked_together_with_what_it_inherits() {
    let broker = config("log.cleaner.max.compaction.lag.ms=10");
    assert_eq!(
        validate(&broker, "min.compaction.lag.ms=11").unwrap_err(),
        "min.compaction.lag.ms=11: must be at most max.compaction.lag.ms, which is 10"
    );
    let both = "min.compaction.lag.ms=11 max.compaction.lag.ms=11";
    assert_eq!(validate(&broker, both), Ok(overrides(both)));
    assert_eq!(validate(&broker, "flush.ms=x flush.ms=1"), Ok(overrides("flush.ms=1")));
}

#[test]
fn a_topic_cannot_ask_for_flushes_while_the_sync_is_off() {
    for text in ["flush.messages=1", "flush.ms=1000"] {
        assert!(validate(&Config::default(), text).is_ok());
        let error = validate(&config("log.sync.enable=false"), text).unwrap_err();
        assert!(error.contains("log.sync.enable is false"), "{error}");
    }
}

#[test]
fn a_topic_takes_its_own_value_then_the_brokers_then_the_default() {
    let defaults = TopicConfig {
        max_message_bytes: 1_048_588,
        max_decompressed_message_bytes: 2_147_483_639,
        compression_type: CompressionType::Producer,
        gzip_level: -1,
        lz4_level: 9,
        zstd_level: 3,
        timestamp_type: TimestampType::CreateTime,
        timestamp_before_max: Duration::from_millis(i64::MAX.unsigned_abs()),
        timestamp_after_max: Duration::from_secs(3600),
        min_insync_replicas: 1,
        compact: false,
    };
    assert_eq!(Config::default().topic(&BTreeMap::new()), defaults);

    let broker = config(
        "message.max.bytes=100 log.message.timestamp.type=LogAppendTime compression.type=gzip
         log.cleanup.policy=delete,compact",
    );
    let inherited = TopicConfig {
        max_message_bytes: 100,
        timestamp_type: TimestampType::LogAppendTime,
        compression_type: CompressionType::Gzip,
        compact: true,
        ..defaults
    };
    assert_eq!(broker.topic(&BTreeMap::new()), inherited);

    let own = overrides("compression.type=zstd compression.zstd.level=-5 cleanup.policy=");
    let (compression_type, zstd_level) = (CompressionType::Zstd, -5);
    assert_eq!(
        broker.topic(&own),
        TopicConfig { compression_type, zstd_level, compact: false, ..inherited }
    );
}

#[test]
fn overrides_that_do_nothing_yet_are_named() {
    let set = overrides("retention.ms=1 segment.ms=1 max.message.bytes=1 flush.ms=1");
    assert_eq!(topic_configs_not_in_effect(&set), ["retention.ms", "segment.ms"]);
}
