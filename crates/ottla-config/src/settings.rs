//! The broker's settings once each has passed its own check: what was given, over the defaults.

use std::collections::BTreeMap;
use std::fmt;

use crate::report::Origin;
use crate::table::{self, Setting};
use crate::value::Value;

#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub given: BTreeMap<String, Given>,
}

#[derive(Clone)]
pub(crate) struct Given {
    pub setting: &'static Setting,
    pub origin: Origin,
    /// As it was written.
    pub text: String,
    pub value: Value,
}

impl Settings {
    pub fn given(&self, key: &str) -> Option<&Value> {
        self.given.get(key).map(|given| &given.value)
    }

    /// `None` if it is unset and has no default.
    pub fn get(&self, name: &str) -> Option<Value> {
        let default = || table::broker_setting(name).expect("a name in the table").default_value();
        self.given(name).cloned().or_else(default)
    }

    /// For a setting that has a default.
    pub fn value(&self, name: &str) -> Value {
        self.get(name).expect("the setting has a default")
    }

    pub fn list(&self, name: &str) -> Vec<String> {
        self.get(name).map(|value| value.list().to_vec()).unwrap_or_default()
    }

    /// `None` if it is unset or empty.
    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name).filter(|value| !value.is_empty()).map(|value| value.to_string())
    }

    /// What a topic that does not set `setting` gets.
    pub fn topic_default(&self, setting: &Setting) -> Option<Value> {
        let inherited = setting.inherits.iter().find_map(|name| Some((name, self.get(name)?)));
        let Some((name, value)) = inherited else { return setting.default_value() };
        let Value::Integer(count) = value else { return Some(value) };
        let value = match name.rsplit('.').next() {
            Some("hours") => count * 3_600_000,
            Some("minutes") => count * 60_000,
            _ => count,
        };
        // A broker takes any negative time to mean "for ever", but a topic only -1.
        Some(Value::Integer(if setting.name == "retention.ms" { value.max(-1) } else { value }))
    }
}

/// Keys only, since values may be secrets.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.given.keys()).finish()
    }
}
