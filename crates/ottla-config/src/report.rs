//! What loading tells the operator. Each message is one line, and none holds a secret.

use std::fmt::{self, Write};

/// Where a value came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    File { name: String, line: usize },
    Variable(String),
    Override,
    Default,
}

/// Everything that stops the start, one problem to a line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))]
pub struct ConfigError {
    pub problems: Vec<Problem>,
}

/// One reason not to start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub origin: Origin,
    /// `None` if the file could not be read as far as a key.
    pub key: Option<String>,
    /// `None` for a secret, too.
    pub value: Option<String>,
    /// What is allowed instead.
    pub reason: String,
}

/// Something that was set and has no effect. The start goes on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    Unknown {
        origin: Origin,
        key: String,
        nearest: String,
    },
    /// A line that is no setting and is not shown, since it may be part of a secret.
    Stray {
        origin: Origin,
    },
    /// A later line, or the stronger key `by`, decides instead.
    Shadowed {
        origin: Origin,
        key: String,
        by: String,
    },
    Meaningless {
        keys: Vec<String>,
        why: &'static str,
    },
    NotYetInEffect {
        keys: Vec<String>,
    },
    ControllerListenersClosed {
        names: Vec<String>,
    },
}

impl Notice {
    /// Whether it is likely a mistake, rather than a difference from Kafka.
    pub fn is_warning(&self) -> bool {
        matches!(self, Self::Unknown { .. } | Self::Stray { .. } | Self::Shadowed { .. })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { name, line } => write!(f, "{}:{line}", Shown(name)),
            Self::Variable(name) => write!(f, "environment variable {}", Shown(name)),
            Self::Override => f.write_str("--override"),
            Self::Default => f.write_str("default"),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.origin)?;
        match (&self.key, &self.value) {
            (Some(key), Some(value)) => write!(f, "{}={}: ", Shown(key), Shown(value))?,
            (Some(key), None) => write!(f, "{}: ", Shown(key))?,
            (None, _) => {}
        }
        f.write_str(&self.reason)
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown { origin, key, nearest } => {
                let (key, nearest) = (Shown(key), Shown(nearest));
                write!(f, "{origin}: unknown setting {key} is ignored; the nearest is {nearest}")
            }
            Self::Stray { origin } => {
                write!(f, "{origin}: not a setting; does the line before lack a final backslash?")
            }
            Self::Shadowed { origin, key, by } => {
                write!(f, "{origin}: {} is ignored in favour of {by}", Shown(key))
            }
            Self::Meaningless { keys, why } => write!(f, "no meaning here: {}; {why}", join(keys)),
            Self::NotYetInEffect { keys } => {
                write!(f, "kept, but not yet in effect: {}", join(keys))
            }
            Self::ControllerListenersClosed { names } => {
                write!(
                    f,
                    "not opened while this node is the whole quorum: listener {}",
                    join(names)
                )
            }
        }
    }
}

fn join(names: &[String]) -> String {
    names.iter().map(|name| Shown(name).to_string()).collect::<Vec<_>>().join(", ")
}

/// A user's text, fit for a message: on one line, with nothing invisible, and of bounded length.
pub(crate) struct Shown<'a>(pub &'a str);

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_CHARS: usize = 300;
        let mut chars = self.0.chars();
        for c in chars.by_ref().take(MAX_CHARS) {
            match c {
                '"' | '\'' => f.write_char(c)?,
                _ => c.escape_debug().fmt(f)?,
            }
        }
        if chars.next().is_some() { f.write_str("...") } else { Ok(()) }
    }
}
