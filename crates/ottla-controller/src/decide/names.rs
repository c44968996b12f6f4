//! Which topic names are legal.

const MAX_LENGTH: usize = 249;

/// INVALID_TOPIC_EXCEPTION.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    #[error("a topic name cannot be empty")]
    Empty,
    #[error("a topic cannot be named '.' or '..'")]
    Dots,
    #[error("a topic name can have at most {MAX_LENGTH} characters")]
    TooLong,
    #[error("a topic name cannot contain {0:?}: use ASCII letters, digits, '.', '_' and '-'")]
    Character(char),
}

pub fn check_topic_name(name: &str) -> Result<(), NameError> {
    let illegal = name.chars().find(|c| !c.is_ascii_alphanumeric() && !"._-".contains(*c));
    match (name, illegal) {
        ("", _) => Err(NameError::Empty),
        ("." | "..", _) => Err(NameError::Dots),
        (_, Some(character)) => Err(NameError::Character(character)),
        _ if name.len() > MAX_LENGTH => Err(NameError::TooLong),
        _ => Ok(()),
    }
}
