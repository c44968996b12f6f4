//! One row of the table, and the words that rows are written in.

pub(super) use crate::value::Allowed;
use crate::value::{ConfigType, Value};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Setting {
    /// A final `*` stands for a whole family of keys.
    pub name: &'static str,
    pub config_type: ConfigType,
    pub default: Option<&'static str>,
    pub allowed: Allowed,
    /// For a topic setting, the broker settings that give its default, strongest first.
    pub inherits: &'static [&'static str],
    /// Kafka lets it change while the broker runs.
    pub dynamic: bool,
    /// It is described only where it was set.
    pub hidden: bool,
    pub status: Status,
    /// What the setting does; or, as a clause, why it is meaningless or refused.
    pub text: &'static str,
}

/// What Ottla does about a setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    InEffect,
    /// Checked, kept and described, until its feature is built.
    Pending,
    /// It tunes a part of Kafka that Ottla does not have.
    Meaningless,
    /// Ignoring it would be unsafe, so only its default, or nothing, is accepted.
    Refused,
}

pub(super) const MAX_INT: &str = "2147483647";
pub(super) const MAX_LONG: &str = "9223372036854775807";

pub(super) const CLEANUP_POLICIES: &[&str] = &["compact", "delete"];
pub(super) const CODECS: &[&str] = &["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"];
pub(super) const TIMESTAMP_TYPES: &[&str] = &["CreateTime", "LogAppendTime"];
pub(crate) const SECURITY_PROTOCOLS: &[&str] = &["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];

pub(super) const BUFFERS: &str = "buffers and batches size themselves to the load";
pub(super) const DEADLINES: &str = "what falls due is done within 10 s, with no interval to tune";
pub(super) const JAVA_METRICS: &str = "there is no JMX, and no Java metrics reporter";
pub(crate) const NO_JAVA: &str = "Ottla is one native program, with no JVM to tune";
pub(super) const NO_PLUG_INS: &str = "Ottla cannot load Java classes";
pub(crate) const NO_SECURE_LISTENERS: &str =
    "TLS and SASL are not built yet, so only PLAINTEXT is served";
pub(super) const NO_TIERS: &str = "there is no remote storage, and all data stays in `log.dirs`";
pub(super) const NO_ZOOKEEPER: &str =
    "a built-in controller quorum takes ZooKeeper's place (`controller.quorum.voters`)";
pub(super) const ONE_FORMAT: &str = "as in Kafka 4, no older format can be chosen";
pub(super) const SHARED_LOG: &str =
    "the partitions on a disk share one log, which sizes, indexes and checkpoints its own files";
pub(super) const THREADS: &str = "threads follow the number of cores and disks";

/// A row that still lacks its status.
pub(super) struct Draft(Setting);

macro_rules! drafts {
    ($($function:ident: $config_type:ident),*) => {$(
        pub(super) const fn $function(name: &'static str) -> Draft {
            Draft::new(name, ConfigType::$config_type)
        }
    )*};
}

drafts!(boolean: Boolean, short: Short, int: Int, long: Long, double: Double);
drafts!(string: String, list: List, class: Class, password: Password);

impl Draft {
    const fn new(name: &'static str, config_type: ConfigType) -> Self {
        Self(Setting {
            name,
            config_type,
            default: None,
            allowed: Allowed::Any,
            inherits: &[],
            dynamic: false,
            hidden: matches!(name.as_bytes(), [.., b'*']),
            status: Status::Pending,
            text: "",
        })
    }

    pub const fn default(self, default: &'static str) -> Self {
        Self(Setting { default: Some(default), ..self.0 })
    }

    pub const fn inherits(self, inherits: &'static [&'static str]) -> Self {
        Self(Setting { inherits, ..self.0 })
    }

    pub const fn allow(self, allowed: Allowed) -> Self {
        Self(Setting { allowed, ..self.0 })
    }

    pub const fn min(self, min: i64) -> Self {
        self.range(min, i64::MAX)
    }

    pub const fn range(self, min: i64, max: i64) -> Self {
        self.allow(Allowed::Range(min, max))
    }

    pub const fn fraction_to(self, max: f64) -> Self {
        self.allow(Allowed::FractionTo(max))
    }

    pub const fn one_of(self, words: &'static [&'static str]) -> Self {
        self.allow(Allowed::OneOf(words))
    }

    pub const fn non_empty(self) -> Self {
        self.allow(Allowed::NonEmpty)
    }

    pub const fn dynamic(self) -> Self {
        Self(Setting { dynamic: true, ..self.0 })
    }

    pub const fn hidden(self) -> Self {
        Self(Setting { hidden: true, ..self.0 })
    }

    pub const fn in_effect(self, text: &'static str) -> Setting {
        Setting { status: Status::InEffect, text, ..self.0 }
    }

    pub const fn pending(self, text: &'static str) -> Setting {
        Setting { status: Status::Pending, text, ..self.0 }
    }

    pub const fn meaningless(self, why: &'static str) -> Setting {
        Setting { status: Status::Meaningless, text: why, ..self.0 }
    }

    pub const fn refused(self, why: &'static str) -> Setting {
        Setting { status: Status::Refused, text: why, ..self.0 }
    }
}

impl Setting {
    /// The value that `text` stands for, or else what is allowed.
    pub fn accept(&self, text: &str) -> Result<Value, String> {
        let value = self.parse(text).ok_or_else(|| format!("must be {}", self.expectation()))?;
        let asks_for_nothing = || value.is_empty() || self.default_value().as_ref() == Some(&value);
        if self.status == Status::Refused && !asks_for_nothing() {
            return Err(format!("must be {}: {}", self.harmless(), self.text));
        }
        Ok(value)
    }

    pub fn parse(&self, text: &str) -> Option<Value> {
        Value::parse(self.config_type, text).filter(|value| self.allowed.admits(value))
    }

    pub fn default_value(&self) -> Option<Value> {
        self.default.map(|text| self.parse(text).expect("a default is valid"))
    }

    pub fn expectation(&self) -> String {
        self.allowed.expectation(self.config_type)
    }

    pub fn is_secret(&self) -> bool {
        self.config_type == ConfigType::Password
    }

    pub fn documentation(&self) -> String {
        match self.status {
            Status::InEffect => self.text.to_owned(),
            Status::Pending => format!("Not yet in effect. {}", self.text),
            Status::Meaningless => format!("Means nothing here: {}.", self.text),
            Status::Refused => format!("Refused unless {}: {}.", self.harmless(), self.text),
        }
    }

    fn harmless(&self) -> &'static str {
        self.default.filter(|default| !default.is_empty()).unwrap_or("left unset")
    }
}
