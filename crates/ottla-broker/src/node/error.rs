use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use ottla_config::InvalidTopicConfig;
use ottla_controller::{ControllerError, Failure, StartError};
use ottla_platform::document::DocumentError;
use ottla_records::{DirectoryId, NodeId};
use ottla_store::StoreError;

/// Why a node cannot start, or cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error("{}: {error}", path.display())]
    Directory { path: PathBuf, error: io::Error },
    #[error("{} is in use by another process, or is named twice in log.dirs", .0.display())]
    InUse(PathBuf),
    #[error(
        "{} holds Apache Kafka's data, which Ottla cannot open; set log.dirs to another directory",
        .0.display()
    )]
    KafkaData(PathBuf),
    #[error("{} is missing, though the directory holds data", .0.display())]
    NoIdentity(PathBuf),
    #[error("{} belongs to node {found}, but node.id is {configured}", path.display())]
    OtherNode { path: PathBuf, found: NodeId, configured: NodeId },
    #[error("{} belongs to cluster {found:?}, but this node is in {expected:?}", path.display())]
    OtherCluster { path: PathBuf, found: String, expected: String },
    #[error("{} and {} are copies of one directory", .0.display(), .1.display())]
    Copied(PathBuf, PathBuf),
    #[error(
        "cluster.id is set, but {} holds no data: is its disk mounted? To form a new cluster, \
         start once without cluster.id",
        .0.display()
    )]
    NoClusterData(PathBuf),
    #[error(
        "{partitions} partitions are stored in a directory (id {id}) that is not among log.dirs: \
         was it wiped or taken off the list, or is its disk not mounted?{hint}"
    )]
    DirectoryGone { id: DirectoryId, partitions: usize, hint: String },
    #[error(
        "{} is older than the records in {}: was it restored from a copy? Put the current one back",
        metadata.display(),
        directory.display()
    )]
    OldMetadata { metadata: PathBuf, directory: PathBuf },
    #[error("topic {topic}: {error}")]
    TopicConfig { topic: Arc<str>, error: InvalidTopicConfig },
    #[error("cannot listen on {address}: {error}")]
    Listen { address: String, error: io::Error },
    #[error(transparent)]
    Identity(#[from] DocumentError),
    #[error("{0}")]
    Store(Arc<StoreError>),
    #[error(transparent)]
    ControllerStart(#[from] StartError),
    #[error("cannot register with the controller: {0}")]
    Register(ControllerError),
    #[error(transparent)]
    Controller(#[from] Failure),
}
