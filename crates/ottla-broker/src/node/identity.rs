//! Claiming a node's directories, and telling a first start from the loss of its data.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ottla_config::Config;
use ottla_platform::document::{self, Document, DocumentError};
use ottla_platform::{DiskLock, Platform};
use ottla_records::{DirectoryId, NodeId};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::NodeError;

pub const METADATA: &str = "metadata";
pub const STORE: &str = "log-0";
const IDENTITY: &str = "identity";
const LOCK: &str = ".lock";
const KAFKAS_IDENTITY: &str = "meta.properties";

#[derive(Clone, Serialize, Deserialize)]
struct Identity {
    cluster: String,
    node: NodeId,
    directory: DirectoryId,
    /// The newest metadata that this node has acted on. Once there is any, a start that finds
    /// none is not a first start, and one that finds older would delete topics and reuse ids.
    metadata_revision: Option<u64>,
}

impl Document for Identity {
    const MAGIC: [u8; 8] = *b"OTTLADIR";
    const VERSION: u32 = 1;
}

/// The directories of one node, locked against other processes.
pub struct Claim {
    pub cluster_id: String,
    pub is_first_start: bool,
    /// `log.dirs` in their order, then the metadata's own directory if it has one.
    pub directories: Vec<Claimed>,
    pub metadata_directory: PathBuf,
}

pub struct Claimed {
    pub path: PathBuf,
    pub was_empty: bool,
    identity: Identity,
    _lock: DiskLock,
}

impl Claimed {
    pub fn id(&self) -> DirectoryId {
        self.identity.directory
    }

    fn write_identity(&self, platform: &Platform, revision: u64) -> Result<(), DocumentError> {
        let identity = Identity { metadata_revision: Some(revision), ..self.identity.clone() };
        document::write(&*platform.disk, &self.path.join(IDENTITY), &identity).map(drop)
    }
}

impl Claim {
    /// It blocks.
    pub fn take(platform: &Platform, config: &Config) -> Result<Self, NodeError> {
        let absolute = |path: &PathBuf| std::path::absolute(path).map_err(failed(path));
        let mut paths = config.log_dirs.iter().map(absolute).collect::<Result<Vec<_>, _>>()?;
        let metadata_directory = absolute(&config.metadata_log_dir)?;
        if !paths.contains(&metadata_directory) {
            paths.push(metadata_directory.clone());
        }
        let found =
            paths.iter().map(|path| look_into(platform, path)).collect::<Result<Vec<_>, _>>()?;
        let identities = || found.iter().filter_map(|(_, identity)| identity.as_ref());
        let is_first_start = identities().all(|identity| identity.metadata_revision.is_none());
        if is_first_start && config.cluster_id.is_some() {
            return Err(NodeError::NoClusterData(metadata_directory));
        }
        let cluster_id = (config.cluster_id.clone().or(config.initial_cluster_id.clone()))
            .or_else(|| identities().next().map(|identity| identity.cluster.clone()))
            .unwrap_or_else(|| new_cluster_id(platform));

        let node = NodeId(config.node_id);
        let mut directories: Vec<Claimed> = Vec::new();
        for (path, (lock, identity)) in paths.into_iter().zip(found) {
            let was_empty = identity.is_none();
            let identity = identity.unwrap_or_else(|| Identity {
                cluster: cluster_id.clone(),
                node,
                directory: DirectoryId(Uuid::from_u128(platform.random.next_u128())),
                metadata_revision: None,
            });
            if identity.cluster != cluster_id {
                return Err(NodeError::OtherCluster {
                    path,
                    found: identity.cluster,
                    expected: cluster_id,
                });
            } else if identity.node != node {
                return Err(NodeError::OtherNode { path, found: identity.node, configured: node });
            } else if let Some(twin) =
                directories.iter().find(|other| other.id() == identity.directory)
            {
                return Err(NodeError::Copied(twin.path.clone(), path));
            }
            directories.push(Claimed { path, was_empty, identity, _lock: lock });
        }
        // Only on a first start: otherwise an empty directory may be a mount point that lacks its
        // disk, and is left as it is until the metadata has been checked.
        for directory in
            directories.iter().filter(|directory| is_first_start && directory.was_empty)
        {
            document::write(&*platform.disk, &directory.path.join(IDENTITY), &directory.identity)?;
        }
        Ok(Self { cluster_id, is_first_start, directories, metadata_directory })
    }

    /// Refuses metadata that is older than the records in these directories.
    pub fn check_revision(&self, revision: u64) -> Result<(), NodeError> {
        let is_ahead = |directory: &&Claimed| directory.identity.metadata_revision > Some(revision);
        match self.directories.iter().find(is_ahead) {
            Some(ahead) => Err(NodeError::OldMetadata {
                metadata: self.metadata_directory.join(METADATA),
                directory: ahead.path.clone(),
            }),
            None => Ok(()),
        }
    }

    /// Gives each new directory its identity, before any record is stored there. It blocks.
    pub fn confirm(&self, platform: &Platform, revision: u64) -> Result<(), NodeError> {
        let mut new =
            self.directories.iter().filter(|one| one.identity.metadata_revision.is_none());
        Ok(new.try_for_each(|directory| directory.write_identity(platform, revision))?)
    }

    /// Comes before the node acts on this revision, and blocks. A directory that is full or has
    /// failed goes without: it takes no records, and topics must still be deletable.
    pub fn note_revision(&self, platform: &Platform, revision: u64) {
        for directory in &self.directories {
            if let Err(error) = directory.write_identity(platform, revision) {
                tracing::warn!("{error}");
            }
        }
    }
}

fn look_into(platform: &Platform, path: &Path) -> Result<(DiskLock, Option<Identity>), NodeError> {
    let disk = &*platform.disk;
    disk.create_directory(path).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => failed(path)(ErrorKind::NotADirectory.into()),
        _ => failed(path)(error),
    })?;
    let names = disk.list(path).map_err(failed(path))?;
    let has = |name: &str| names.iter().any(|found| found == name);
    if has(KAFKAS_IDENTITY) {
        return Err(NodeError::KafkaData(path.into()));
    }
    let lock = disk.lock(&path.join(LOCK)).map_err(|error| match error.kind() {
        ErrorKind::WouldBlock => NodeError::InUse(path.into()),
        _ => failed(path)(error),
    })?;
    // A killed process may have left an identity that a power cut would still undo.
    disk.sync_directory(path).map_err(failed(path))?;
    match document::read(disk, &path.join(IDENTITY))? {
        None if has(METADATA) || has(STORE) => Err(NodeError::NoIdentity(path.join(IDENTITY))),
        identity => Ok((lock, identity)),
    }
}

/// In the form of Kafka's, which never starts with a dash, as that would read as an option.
fn new_cluster_id(platform: &Platform) -> String {
    let random = || URL_SAFE_NO_PAD.encode(platform.random.next_u128().to_be_bytes());
    std::iter::repeat_with(random).find(|id| !id.starts_with('-')).expect("the draws never end")
}

fn failed(path: &Path) -> impl Fn(std::io::Error) -> NodeError {
    move |error| NodeError::Directory { path: path.into(), error }
}
