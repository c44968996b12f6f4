//! Kafka's settings, as Ottla reads them.
//!
//! One table holds every broker and topic setting of Kafka 4.4, with what Ottla does about it.
//! Loading, the checks of CreateTopics, the answers of DescribeConfigs and `docs/settings.md` all
//! come from that table. A setting is never accepted in silence and then ignored: it takes effect,
//! or yields a [`Notice`], or stops the start.
//!
//! This crate does no I/O, and never knows who reads a setting.
//!
//! ```
//! let config = ottla_config::Config::from_pairs([("num.partitions", "3")])?;
//! assert_eq!(config.num_partitions, 3);
//! # Ok::<(), ottla_config::ConfigError>(())
//! ```

mod config;
mod describe;
mod environment;
mod groups;
mod listeners;
mod loader;
mod quorum;
mod report;
mod settings;
mod sources;
mod table;
mod topic;
mod value;

pub use config::{Config, Loaded};
pub use describe::{ConfigEntry, ConfigSource, Synonym};
pub use groups::{Assignor, ClassicGroupConfig, ConsumerGroupConfig, GroupConfig};
pub use listeners::Listener;
pub use report::{ConfigError, Notice, Origin, Problem};
pub use sources::{SettingsFile, Sources};
pub use topic::{
    CompressionType, InvalidTopicConfig, TimestampType, TopicConfig, topic_configs_not_in_effect,
    validate_topic_config,
};
pub use value::ConfigType;
