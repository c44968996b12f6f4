//! What can go wrong with the controller itself, as opposed to one topic in a request.

use std::path::PathBuf;
use std::sync::Arc;

use ottla_records::NodeId;

use crate::JournalError;

/// Why a request as a whole got no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ControllerError {
    /// NOT_CONTROLLER. The request may or may not have taken effect.
    #[error("this node is not, or is no longer, the active controller")]
    NotActive,
    /// KAFKA_STORAGE_ERROR. Nothing was changed.
    #[error("the metadata disk is full: no topic or partition can be added until space is freed")]
    DiskFull,
}

/// Why the controller stopped by itself. The node cannot go on without a restart.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the controller failed: {0}")]
pub struct Failure(Arc<str>);

impl Failure {
    pub(crate) fn new(cause: impl ToString) -> Self {
        Self(cause.to_string().into())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error("{} holds no cluster metadata, though this node has run before", directory.display())]
    NoMetadata { directory: PathBuf },
    #[error("{} belongs to cluster {found:?}, not to {expected:?}", directory.display())]
    OtherCluster { directory: PathBuf, found: String, expected: String },
    #[error("{} belongs to node {found}, not to node {expected}", directory.display())]
    OtherNode { directory: PathBuf, found: NodeId, expected: NodeId },
    #[error(transparent)]
    Failed(#[from] Failure),
}
