//! DescribeConfigs. The values, sources and synonyms here are those that Kafka 4.4 gives.

use ottla_config::{ConfigEntry, ConfigSource, ConfigType};

use super::*;

#[track_caller]
fn find<'a>(entries: &'a [ConfigEntry], name: &str) -> &'a ConfigEntry {
    entries.iter().find(|entry| entry.name == name).expect(name)
}

/// `value source [synonym=value source]...`
#[track_caller]
fn summary(entries: &[ConfigEntry], name: &str) -> String {
    let shown = |value: &Option<String>| value.clone().unwrap_or("null".into());
    let entry = find(entries, name);
    let synonyms = entry.synonyms.iter();
    let synonyms = synonyms.map(|s| format!(" [{}={} {:?}]", s.name, shown(&s.value), s.source));
    format!("{} {:?}{}", shown(&entry.value), entry.source, synonyms.collect::<String>())
}

#[test]
fn a_topic_is_the_source_exactly_of_what_was_set_on_it_even_to_the_default() {
    let entries = Config::default().describe_topic(&overrides("retention.bytes=-1"));
    let own = entries.iter().filter(|entry| entry.source == ConfigSource::DynamicTopic);
    assert_eq!(own.map(|entry| &entry.name).collect::<Vec<_>>(), ["retention.bytes"]);
    assert!(entries.iter().all(|entry| !entry.read_only && !entry.sensitive));
}

#[test]
fn a_topics_synonyms_come_in_order_of_precedence() {
    let broker =
        config("log.roll.ms=1000 log.retention.hours=24 log.cleaner.min.cleanable.ratio=.30");
    let entries = broker.describe_topic(&overrides("segment.ms=+07"));
    for (name, expected) in [
        (
            "segment.ms",
            "7 DynamicTopic [segment.ms=7 DynamicTopic] [log.roll.ms=1000 StaticBroker] \
             [log.roll.hours=168 Default]",
        ),
        (
            "min.cleanable.dirty.ratio",
            "0.3 StaticBroker [log.cleaner.min.cleanable.ratio=.30 StaticBroker] \
             [log.cleaner.min.cleanable.ratio=0.5 Default]",
        ),
        ("max.message.bytes", "1048588 Default [message.max.bytes=1048588 Default]"),
        ("retention.ms", "86400000 Default"),
        ("remote.storage.enable", "false Default"),
    ] {
        assert_eq!(summary(&entries, name), expected);
    }
}

#[test]
fn the_finest_unit_of_retention_wins() {
    for (text, millis) in [
        ("", "604800000"),
        ("log.retention.hours=2 log.retention.minutes=3", "180000"),
        ("log.retention.minutes=3 log.retention.ms=4", "4"),
        ("log.retention.hours=-1", "-1"),
    ] {
        let entries = config(text).describe_topic(&BTreeMap::new());
        assert_eq!(find(&entries, "retention.ms").value.as_deref(), Some(millis), "{text}");
    }
}

#[test]
fn whatever_is_described_for_a_topic_can_be_written_back() {
    for text in [
        "",
        "log.sync.enable=false log.cache.max.bytes=1 max.decompressed.batch.bytes=1",
        "log.retention.hours=-5 log.cleanup.policy= log.cleaner.min.cleanable.ratio=0.00001",
    ] {
        let broker = config(text);
        let described = broker.describe_topic(&BTreeMap::new());
        let values = described.iter().map(|entry| (entry.name.as_str(), entry.value.as_deref()));
        let written = broker.validate_topic_configs(values).unwrap();
        let again = broker.describe_topic(&written);
        assert!(again.iter().map(|e| &e.value).eq(described.iter().map(|e| &e.value)), "{text}");
        assert_eq!(described.len(), 37, "Kafka describes 37, and would refuse one of our own");
    }
}

#[test]
fn a_broker_is_described_under_kafkas_names() {
    let entries = config(
        "node.id=3 auto.create.topics.enable=FALSE listener.name.plaintext.max.connections=100
         ssl.key.password=secret",
    )
    .describe_broker();
    for (name, expected) in [
        (
            "auto.create.topics.enable",
            "false StaticBroker [auto.create.topics.enable=FALSE StaticBroker] \
             [auto.create.topics.enable=true Default]",
        ),
        ("broker.id", "3 StaticBroker [broker.id=3 StaticBroker] [broker.id=-1 Default]"),
        (
            "listener.name.plaintext.max.connections",
            "100 StaticBroker [listener.name.plaintext.max.connections=100 StaticBroker] \
             [max.connections=2147483647 Default]",
        ),
        ("ssl.key.password", "null StaticBroker [ssl.key.password=null StaticBroker]"),
        ("log.retention.ms", "null Default"),
    ] {
        assert_eq!(summary(&entries, name), expected);
    }
    let password = find(&entries, "ssl.key.password");
    assert!(password.sensitive && password.config_type == ConfigType::Password);
    assert!(find(&entries, "log.dirs").read_only && !find(&entries, "log.retention.ms").read_only);
    assert!(find(&entries, "log.retention.ms").documentation.starts_with("Not yet in effect."));
}

#[test]
fn an_internal_setting_is_described_only_where_it_was_set() {
    let name = "log.initial.task.delay.ms";
    let has = |config: Config| config.describe_broker().iter().any(|entry| entry.name == name);
    assert!(!has(Config::default()));
    assert!(has(config(&format!("{name}=5"))));
}
