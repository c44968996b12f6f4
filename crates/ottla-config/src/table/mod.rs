//! Every setting, and how to find the one that a key means.

mod cluster;
mod groups;
mod network;
mod node;
#[cfg(test)]
mod reference;
mod row;
mod security;
mod storage;
#[cfg(test)]
mod tests;
mod topics;
mod transactions;

pub(crate) use row::{NO_JAVA, NO_SECURE_LISTENERS, SECURITY_PROTOCOLS, Setting, Status};

/// The broker's settings, by subject.
pub(crate) const BROKER: &[(&str, &[Setting])] = &[
    ("Node", node::SETTINGS),
    ("Network", network::SETTINGS),
    ("Storage", storage::SETTINGS),
    ("Cluster", cluster::SETTINGS),
    ("Groups", groups::SETTINGS),
    ("Transactions", transactions::SETTINGS),
    ("Security", security::SETTINGS),
];

pub(crate) const TOPIC: &[Setting] = topics::SETTINGS;

pub(crate) fn broker_settings() -> impl Iterator<Item = &'static Setting> {
    BROKER.iter().flat_map(|(_, settings)| *settings)
}

/// The row for `key`: its own, or that of its family, such as `zookeeper.*`.
pub(crate) fn broker_setting(key: &str) -> Option<&'static Setting> {
    broker_settings().find(|setting| match setting.name.strip_suffix('*') {
        Some(family) => key.starts_with(family),
        None => key == setting.name,
    })
}

/// The row for `listener.name.LISTENER.KEY` or `listener.name.LISTENER.MECHANISM.KEY`.
pub(crate) fn listener_setting(key: &str) -> Option<&'static Setting> {
    let rest = after_listener(key)?;
    let is_per_mechanism =
        |name: &&str| name.starts_with("sasl.") || *name == "connections.max.reauth.ms";
    let after_mechanism = rest.split_once('.').map(|(_, name)| name).filter(is_per_mechanism);
    broker_setting(rest).or_else(|| broker_setting(after_mechanism?))
}

fn after_listener(key: &str) -> Option<&str> {
    Some(key.strip_prefix("listener.name.")?.split_once('.')?.1)
}

pub(crate) fn topic_setting(name: &str) -> Option<&'static Setting> {
    TOPIC.iter().find(|setting| setting.name == name)
}

/// The broker settings that say the same thing as `name`, strongest first.
pub(crate) fn synonyms(name: &str) -> Option<&'static [&'static str]> {
    TOPIC.iter().map(|setting| setting.inherits).find(|names| names.contains(&name))
}

/// The broker key that the writer of `unknown` most likely meant.
pub(crate) fn nearest_broker_key(unknown: &str) -> String {
    let rest = after_listener(unknown).unwrap_or(unknown);
    let listener = &unknown[..unknown.len() - rest.len()];
    let for_topics = topic_setting(rest).and_then(|setting| setting.inherits.first().copied());
    format!("{listener}{}", for_topics.unwrap_or_else(|| nearest(rest, broker_settings())))
}

/// The topic setting that the writer of `unknown` most likely meant.
pub(crate) fn nearest_topic_key(unknown: &str) -> &'static str {
    let for_brokers = TOPIC.iter().find(|setting| setting.inherits.contains(&unknown));
    for_brokers.map_or_else(|| nearest(unknown, TOPIC.iter()), |setting| setting.name)
}

fn nearest(unknown: &str, settings: impl Iterator<Item = &'static Setting>) -> &'static str {
    // The cost grows with the length, and a client chooses the length.
    const LONGER_THAN_ANY_NAME: usize = 80;
    let unknown: String = unknown.chars().take(LONGER_THAN_ANY_NAME).collect();
    let unknown = unknown.to_ascii_lowercase();
    let names = settings.map(|setting| setting.name);
    names.min_by_key(|name| strsim::osa_distance(&unknown, name)).expect("the table has rows")
}
