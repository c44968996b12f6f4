//! A topic's settings: the check of what a client asks for, and the values that result.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crate::config::Config;
use crate::report::Shown;
use crate::settings::Settings;
use crate::table::{self, Setting, Status};
use crate::value::Value;

pub(crate) const FLUSH_SETTINGS: [&str; 2] = ["flush.messages", "flush.ms"];
pub(crate) const FLUSHES_NEED_SYNC: &str =
    "must be left unset while log.sync.enable is false, since nothing is flushed then";

/// The settings of one topic that are in effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicConfig {
    /// The largest batch, as compressed.
    pub max_message_bytes: usize,
    /// The largest single record of a compressed batch, once expanded.
    pub max_decompressed_message_bytes: usize,
    pub compression_type: CompressionType,
    /// 1 to 9, or -1 for the codec's default.
    pub gzip_level: i32,
    pub lz4_level: i32,
    pub zstd_level: i32,
    pub timestamp_type: TimestampType,
    /// At most `i64::MAX` milliseconds, which is no limit.
    pub timestamp_before_max: Duration,
    /// At most `i64::MAX` milliseconds, which is no limit.
    pub timestamp_after_max: Duration,
    pub min_insync_replicas: usize,
    /// `cleanup.policy` has `compact`, so every record needs a key.
    pub compact: bool,
}

/// The codec that a topic's batches are stored in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompressionType {
    /// Whichever the producer chose.
    Producer,
    Uncompressed,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimestampType {
    CreateTime,
    LogAppendTime,
}

/// Kafka's INVALID_CONFIG. Its text is for the client: one line, of bounded length.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidTopicConfig(String);

impl InvalidTopicConfig {
    fn new(name: &str, value: &str, reason: &str) -> Self {
        Self(format!("{name}={}: {reason}", Shown(value)))
    }
}

/// Checks one setting by itself. [`Config::validate_topic_configs`] checks a whole topic's.
pub fn validate_topic_config(name: &str, value: Option<&str>) -> Result<(), InvalidTopicConfig> {
    let Some(setting) = table::topic_setting(name) else {
        let (name, nearest) = (Shown(name), table::nearest_topic_key(name));
        let message = format!("{name} is not a topic setting; the nearest is {nearest}");
        return Err(InvalidTopicConfig(message));
    };
    let value = value.ok_or_else(|| InvalidTopicConfig(format!("{name} needs a value")))?;
    setting.accept(value).map(drop).map_err(|reason| InvalidTopicConfig::new(name, value, &reason))
}

/// The keys of `overrides` that are stored and described, but do not (yet) do what they say.
pub fn topic_configs_not_in_effect(overrides: &BTreeMap<String, String>) -> Vec<&'static str> {
    let settings = overrides.keys().filter_map(|name| table::topic_setting(name));
    settings
        .filter(|setting| matches!(setting.status, Status::Pending | Status::Meaningless))
        .map(|setting| setting.name)
        .collect()
}

pub(crate) fn asks_for_flushes(interval: &Value) -> bool {
    *interval != Value::Integer(i64::MAX)
}

impl Config {
    /// Checks all that is set on a topic, and returns it as the overrides to store. The last
    /// value of a repeated name counts.
    pub fn validate_topic_configs<'a>(
        &self,
        configs: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
    ) -> Result<BTreeMap<String, String>, InvalidTopicConfig> {
        let mut overrides = BTreeMap::new();
        for (name, value) in configs.into_iter().collect::<BTreeMap<_, _>>() {
            validate_topic_config(name, value)?;
            overrides.extend(value.map(|value| (name.to_owned(), value.to_owned())));
        }

        let value = |name| self.topic_value(name, &overrides);
        let [min, max] = ["min.compaction.lag.ms", "max.compaction.lag.ms"];
        if value(min).integer::<i64>() > value(max).integer() {
            let reason = format!("must be at most {max}, which is {}", value(max));
            return Err(InvalidTopicConfig::new(min, &value(min).to_string(), &reason));
        }
        if !self.log_sync_enable
            && let Some(name) = FLUSH_SETTINGS.into_iter().find(|&n| asks_for_flushes(&value(n)))
        {
            return Err(InvalidTopicConfig::new(name, &value(name).to_string(), FLUSHES_NEED_SYNC));
        }
        Ok(overrides)
    }

    /// What is in effect for a topic with these validated overrides.
    pub fn topic(&self, overrides: &BTreeMap<String, String>) -> TopicConfig {
        let value = |name| self.topic_value(name, overrides);
        TopicConfig {
            max_message_bytes: value("max.message.bytes").integer(),
            max_decompressed_message_bytes: value("max.decompressed.message.bytes").integer(),
            compression_type: match value("compression.type").to_string().as_str() {
                "producer" => CompressionType::Producer,
                "uncompressed" => CompressionType::Uncompressed,
                "gzip" => CompressionType::Gzip,
                "snappy" => CompressionType::Snappy,
                "lz4" => CompressionType::Lz4,
                "zstd" => CompressionType::Zstd,
                other => unreachable!("the table allows no codec {other}"),
            },
            gzip_level: value("compression.gzip.level").integer(),
            lz4_level: value("compression.lz4.level").integer(),
            zstd_level: value("compression.zstd.level").integer(),
            timestamp_type: match value("message.timestamp.type").to_string().as_str() {
                "CreateTime" => TimestampType::CreateTime,
                "LogAppendTime" => TimestampType::LogAppendTime,
                other => unreachable!("the table allows no timestamp type {other}"),
            },
            timestamp_before_max: value("message.timestamp.before.max.ms").millis(),
            timestamp_after_max: value("message.timestamp.after.max.ms").millis(),
            min_insync_replicas: value("min.insync.replicas").integer(),
            compact: value("cleanup.policy").list().iter().any(|policy| policy == "compact"),
        }
    }

    fn topic_value(&self, name: &str, overrides: &BTreeMap<String, String>) -> Value {
        let setting = table::topic_setting(name).expect("a name in the table");
        let value = topic_override(setting, overrides);
        value.or_else(|| self.topic_defaults.get(setting)).expect("the setting has a default")
    }
}

/// A stored value that does not parse counts as unset, so that one topic cannot stop a node.
pub(crate) fn topic_override(
    setting: &Setting,
    overrides: &BTreeMap<String, String>,
) -> Option<Value> {
    setting.parse(overrides.get(setting.name)?)
}

/// What topics inherit from this broker, worked out once.
#[derive(Clone)]
pub(crate) struct TopicDefaults(BTreeMap<&'static str, Value>);

impl TopicDefaults {
    pub fn new(settings: &Settings) -> Self {
        let default = |setting: &Setting| Some((setting.name, settings.topic_default(setting)?));
        Self(table::TOPIC.iter().filter_map(default).collect())
    }

    pub fn get(&self, setting: &Setting) -> Option<Value> {
        self.0.get(setting.name).cloned()
    }
}

impl fmt::Debug for TopicDefaults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.0.iter().map(|(name, value)| (name, value.to_string()))).finish()
    }
}
