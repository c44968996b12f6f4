//! Values: their types, how Kafka reads and prints them, and the limits on them.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

/// A setting's type. `as i8` gives its number in DescribeConfigs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i8)]
pub enum ConfigType {
    Boolean = 1,
    String = 2,
    Int = 3,
    Short = 4,
    Long = 5,
    Double = 6,
    List = 7,
    Class = 8,
    Password = 9,
}

impl ConfigType {
    fn bounds(self) -> (i64, i64) {
        match self {
            Self::Short => (i16::MIN.into(), i16::MAX.into()),
            Self::Int => (i32::MIN.into(), i32::MAX.into()),
            _ => (i64::MIN, i64::MAX),
        }
    }
}

/// It has no `Debug`, since it may be a secret.
#[derive(Clone, PartialEq)]
pub(crate) enum Value {
    Boolean(bool),
    Integer(i64),
    Double(f64),
    Text(String),
    List(Vec<String>),
}

impl Value {
    pub fn parse(config_type: ConfigType, text: &str) -> Option<Self> {
        let text = text.trim();
        match config_type {
            ConfigType::Boolean => text.to_ascii_lowercase().parse().ok().map(Self::Boolean),
            ConfigType::Short | ConfigType::Int | ConfigType::Long => {
                let (min, max) = config_type.bounds();
                text.parse().ok().filter(|n| (min..=max).contains(n)).map(Self::Integer)
            }
            ConfigType::Double => {
                text.parse().ok().filter(|n: &f64| n.is_finite()).map(Self::Double)
            }
            ConfigType::String | ConfigType::Class | ConfigType::Password => {
                Some(Self::Text(text.to_owned()))
            }
            ConfigType::List if text.is_empty() => Some(Self::List(Vec::new())),
            ConfigType::List => {
                let mut seen = BTreeSet::new();
                let items = text.split(',').map(str::trim).filter(|item| seen.insert(*item));
                Some(Self::List(items.map(str::to_owned).collect()))
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::Text(text) => text.is_empty(),
            Self::List(items) => items.is_empty(),
            _ => false,
        }
    }

    // The table fixes each setting's type and range, so a mismatch below is a mistake of ours.

    pub fn boolean(&self) -> bool {
        let Self::Boolean(value) = self else { panic!("the setting is not a boolean") };
        *value
    }

    pub fn integer<T: TryFrom<i64>>(&self) -> T {
        let Self::Integer(value) = self else { panic!("the setting is not an integer") };
        T::try_from(*value).ok().expect("the setting's range fits its field")
    }

    pub fn millis(&self) -> Duration {
        Duration::from_millis(self.integer())
    }

    pub fn list(&self) -> &[String] {
        let Self::List(items) = self else { panic!("the setting is not a list") };
        items
    }
}

/// The form in which Kafka describes a value.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Double(value) if *value == 0.0 || (1e-3..1e7).contains(&value.abs()) => {
                write!(f, "{value:?}")
            }
            Self::Double(value) => match format!("{value:E}") {
                text if text.contains('.') => text.fmt(f),
                text => text.replace('E', ".0E").fmt(f),
            },
            Self::Text(text) => text.fmt(f),
            Self::List(items) => items.join(",").fmt(f),
        }
    }
}

/// Which values of its type a setting takes. The word lists apply to each item of a list.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Allowed {
    Any,
    NonEmpty,
    Range(i64, i64),
    /// From 0 to this.
    FractionTo(f64),
    OneOf(&'static [&'static str]),
    AnyCaseOf(&'static [&'static str]),
    GzipLevel,
    /// `partition:broker` pairs, or `*` alone.
    Replicas,
}

impl Allowed {
    pub fn admits(self, value: &Value) -> bool {
        match (self, value) {
            (Self::NonEmpty, value) if value.is_empty() => false,
            (Self::Range(min, max), Value::Integer(n)) => (min..=max).contains(n),
            (Self::GzipLevel, Value::Integer(n)) => matches!(n, -1 | 1..=9),
            (Self::FractionTo(max), Value::Double(n)) => (0.0..=max).contains(n),
            (Self::Replicas, Value::List(items)) => {
                items == &["*"] || items.iter().all(|item| item.is_empty() || is_replica(item))
            }
            (_, Value::List(items)) => {
                items.iter().all(|item| !item.is_empty() && self.admits_word(item))
            }
            (_, Value::Text(text)) => self.admits_word(text),
            _ => true,
        }
    }

    fn admits_word(self, word: &str) -> bool {
        match self {
            Self::OneOf(words) => words.contains(&word),
            Self::AnyCaseOf(words) => words.iter().any(|known| known.eq_ignore_ascii_case(word)),
            _ => true,
        }
    }

    /// Completes "must be ...".
    pub fn expectation(self, config_type: ConfigType) -> String {
        let (least, most) = config_type.bounds();
        match (self, config_type) {
            (Self::Range(min, i64::MAX), ConfigType::Long) => format!("an integer from {min} up"),
            (Self::Range(min, max), _) => format!("an integer from {min} to {}", max.min(most)),
            (Self::GzipLevel, _) => "an integer from 1 to 9, or -1".into(),
            (Self::FractionTo(max), _) => format!("a number from 0 to {max}"),
            (Self::OneOf(words), ConfigType::List) => format!("a list of {}", words.join(", ")),
            (Self::OneOf(words) | Self::AnyCaseOf(words), _) => {
                format!("one of {}", words.join(", "))
            }
            (Self::Replicas, _) => "a list of partition:broker pairs, or a lone *".into(),
            (Self::NonEmpty, ConfigType::List) => "a list of one or more items, none empty".into(),
            (Self::NonEmpty, _) => "text that is not empty".into(),
            (_, ConfigType::Boolean) => "true or false".into(),
            (_, ConfigType::Short | ConfigType::Int) => {
                format!("an integer from {least} to {most}")
            }
            (_, ConfigType::Long) => "an integer".into(),
            (_, ConfigType::Double) => "a number".into(),
            (_, ConfigType::List) => "a list with no empty item".into(),
            (_, ConfigType::String | ConfigType::Class) => "text".into(),
            (_, ConfigType::Password) => "a secret".into(),
        }
    }
}

fn is_replica(item: &str) -> bool {
    let is_id = |id: &str| id.bytes().all(|b| b.is_ascii_digit()) && id.parse::<i32>().is_ok();
    item.split_once(':').is_some_and(|(partition, broker)| is_id(partition) && is_id(broker))
}
