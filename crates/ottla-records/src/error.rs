//! Why a batch is refused.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    /// CORRUPT_MESSAGE.
    #[error("{0}")]
    Corrupt(&'static str),
}
