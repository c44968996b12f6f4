//! The promises that a run checks.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invariant {
    /// An acknowledged batch stays at the offset that the acknowledgement named.
    AcknowledgedRecordsStay,
    /// A batch that a consumer saw stays as it was seen, acknowledged or not.
    SeenRecordsStay,
    /// However often a batch is retried, it has one offset.
    StoredOnce,
    /// A producer's batches lie in the order of their sequences, and offsets have no gaps.
    StoredInOrder,
    /// A log holds only what was sent to it, byte for byte.
    StoredAsSent,
    /// Neither over time, nor along a log.
    LeaderEpochsNeverFall,
    ProducerIdsAreNeverReused,
    CreatedTopicsStay,
    DeletedTopicsStayGone,
    /// A group's offset never goes back behind a commit that was acknowledged, or was shown.
    AcknowledgedCommitsStay,
    /// Nor is it ever one that the group refused, or that no one sent.
    OnlyAcceptedCommitsShow,
    /// A client that follows the protocol gets no error that it cannot recover from.
    RefusalsAreRetriable,
    /// A node never panics, and gives up only after an error from its disk.
    NodesKeepRunning,
    /// Once the faults end, every client gets its work done.
    Progress,
}

#[derive(Debug, thiserror::Error)]
#[error("{invariant:?} is broken: {detail}")]
pub struct Violation {
    pub invariant: Invariant,
    pub detail: String,
}

impl Invariant {
    pub(crate) fn broken<T>(self, detail: String) -> Result<T, Violation> {
        Err(Violation { invariant: self, detail })
    }
}
