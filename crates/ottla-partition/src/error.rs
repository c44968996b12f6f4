use ottla_records::EpochError;
use ottla_store::AppendError;

use crate::SequenceError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PartitionError {
    #[error("this broker does not lead the partition")]
    NotLeader,
    #[error(transparent)]
    Epoch(#[from] EpochError),
    #[error(transparent)]
    Sequence(#[from] SequenceError),
    #[error(transparent)]
    Storage(#[from] AppendError),
    #[error("the offset is outside the log")]
    OffsetOutOfRange,
    #[error("the records at this offset are damaged on disk")]
    Damaged,
    #[error("the log could not be read")]
    Unreadable,
}
