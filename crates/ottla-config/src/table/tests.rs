//! What the rest of the crate takes for granted about the table.

use std::collections::BTreeSet;

use super::*;

#[test]
fn each_name_finds_its_own_row() {
    let mut seen = BTreeSet::new();
    for setting in broker_settings() {
        assert!(seen.insert(setting.name), "{} repeats", setting.name);
        assert_eq!(broker_setting(setting.name).unwrap().name, setting.name);
    }
    assert_eq!(TOPIC.iter().map(|s| s.name).collect::<BTreeSet<_>>().len(), TOPIC.len());
}

#[test]
fn each_default_is_accepted_and_is_written_as_it_is_described() {
    for setting in broker_settings().chain(TOPIC) {
        if let Some(default) = setting.default {
            let described = setting.accept(default).map(|value| value.to_string());
            assert_eq!(described.as_deref(), Ok(default), "{}", setting.name);
        }
    }
}

#[test]
fn a_topic_setting_and_the_broker_settings_behind_it_share_their_status() {
    for setting in TOPIC.iter().filter(|setting| !setting.inherits.is_empty()) {
        assert_eq!(setting.default, None, "{} has two defaults", setting.name);
        let parents: Vec<_> = setting.inherits.iter().map(|n| broker_setting(n).unwrap()).collect();
        assert!(parents.iter().all(|parent| parent.status == setting.status), "{}", setting.name);
        assert_eq!(parents[0].config_type, setting.config_type, "{}", setting.name);
        assert!(parents.last().unwrap().default.is_some(), "{} has no default", setting.name);
    }
}
