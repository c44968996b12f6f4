//! The answers to DescribeConfigs.

use std::collections::BTreeMap;

use crate::config::Config;
use crate::table::{self, Setting};
use crate::topic::topic_override;
use crate::value::{ConfigType, Value};

/// One setting of a topic or a broker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigEntry {
    pub name: String,
    /// `None` if it is unset or sensitive.
    pub value: Option<String>,
    pub source: ConfigSource,
    pub read_only: bool,
    pub sensitive: bool,
    pub config_type: ConfigType,
    pub documentation: String,
    /// Each place that gives it a value, strongest first.
    pub synonyms: Vec<Synonym>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Synonym {
    pub name: String,
    /// `None` if it is sensitive.
    pub value: Option<String>,
    pub source: ConfigSource,
}

/// Where a value comes from. `as i8` gives its number in DescribeConfigs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i8)]
pub enum ConfigSource {
    DynamicTopic = 1,
    StaticBroker = 4,
    Default = 5,
}

impl Config {
    /// Every setting of a topic with these overrides, by name.
    pub fn describe_topic(&self, overrides: &BTreeMap<String, String>) -> Vec<ConfigEntry> {
        let describe = |setting: &Setting| {
            let own = topic_override(setting, overrides);
            if setting.hidden && own.is_none() {
                return None;
            }
            let source = ConfigSource::DynamicTopic;
            let mut synonyms = Vec::from_iter(
                own.as_ref().map(|own| synonym(setting.name, setting, &own.to_string(), source)),
            );
            if let Some(name) = setting.inherits.first() {
                synonyms.extend(self.synonyms(name, setting.inherits));
            }
            let value = own.or_else(|| self.topic_defaults.get(setting));
            Some(ConfigEntry { read_only: false, ..entry(setting.name, setting, value, synonyms) })
        };
        sorted(table::TOPIC.iter().filter_map(describe))
    }

    /// Every setting of this broker, by name.
    pub fn describe_broker(&self) -> Vec<ConfigEntry> {
        let listed = table::broker_settings().filter(|setting| !setting.hidden);
        let mut keys: BTreeMap<_, _> = listed.map(|setting| (setting.name, setting)).collect();
        keys.extend(self.settings.given.iter().map(|(key, given)| (key.as_str(), given.setting)));
        sorted(keys.into_iter().map(|(key, setting)| {
            let value = match key {
                "broker.id" => self.settings.get("node.id"),
                _ => self.settings.given(key).cloned().or_else(|| setting.default_value()),
            };
            let synonyms = match table::synonyms(key) {
                Some(names) => self.synonyms(key, names),
                None if key == setting.name => self.synonyms(key, &[key]),
                None => self.synonyms(key, &[key, setting.name]),
            };
            entry(key, setting, value, synonyms)
        }))
    }

    /// What was given for `names`, then their defaults, from the first mention of `key` on.
    ///
    /// That last rule is Kafka's, and has an odd result that tools see there too: a
    /// `retention.ms` that comes from `log.retention.hours` has no synonyms, and counts as a
    /// default, since nothing mentions `log.retention.ms`.
    fn synonyms(&self, key: &str, names: &[&str]) -> Vec<Synonym> {
        let given = names.iter().filter_map(|name| {
            let given = self.settings.given.get(*name)?;
            Some(synonym(name, given.setting, &given.text, ConfigSource::StaticBroker))
        });
        let defaults = names.iter().filter_map(|name| {
            let setting = table::broker_setting(name)?;
            Some(synonym(name, setting, setting.default?, ConfigSource::Default))
        });
        given.chain(defaults).skip_while(|synonym| synonym.name != key).collect()
    }
}

fn entry(
    key: &str,
    setting: &Setting,
    value: Option<Value>,
    synonyms: Vec<Synonym>,
) -> ConfigEntry {
    ConfigEntry {
        name: key.to_owned(),
        value: value.filter(|_| !setting.is_secret()).map(|value| value.to_string()),
        source: synonyms.first().map_or(ConfigSource::Default, |synonym| synonym.source),
        read_only: !setting.dynamic || key != setting.name,
        sensitive: setting.is_secret(),
        config_type: setting.config_type,
        documentation: setting.documentation(),
        synonyms,
    }
}

fn synonym(name: &str, setting: &Setting, text: &str, source: ConfigSource) -> Synonym {
    let value = (!setting.is_secret()).then(|| text.to_owned());
    Synonym { name: name.to_owned(), value, source }
}

fn sorted(entries: impl Iterator<Item = ConfigEntry>) -> Vec<ConfigEntry> {
    let mut entries: Vec<_> = entries.collect();
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    entries
}
