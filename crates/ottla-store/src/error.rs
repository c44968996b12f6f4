use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use ottla_platform::document::DocumentError;
use ottla_records::Offset;

/// The machine failed.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("{} could not be synced: {source}", path.display())]
    Sync { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Document(#[from] DocumentError),
    #[error("{} is missing, and records were stored there", path.display())]
    Missing { path: PathBuf },
    #[error("{} holds records that the manifest beside it does not know of", path.display())]
    Unlisted { path: PathBuf },
    #[error("{} is damaged at byte {position}", path.display())]
    Damaged { path: PathBuf, position: u64 },
    #[error(
        "{} has lost synced records at byte {position}, and with them which partitions and \
         offsets they had",
        path.display()
    )]
    Lost { path: PathBuf, position: u64 },
}

impl StoreError {
    /// Whether the same step may succeed once there is room on the disk, or a file descriptor.
    /// A failed sync never counts.
    pub(crate) fn is_shortage(&self) -> bool {
        let (Self::Io { source, .. } | Self::Document(DocumentError::Io { source, .. })) = self
        else {
            return false;
        };
        ottla_platform::is_shortage(source)
    }
}

/// Names the file in an I/O error.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, StoreError>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, StoreError> {
        self.map_err(|source| StoreError::Io { path: path.into(), source })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AppendError {
    #[error("the disk is full")]
    Full,
    #[error("the log directory is offline")]
    Offline,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The records before and after these offsets can be read.
    #[error("offsets {} to {} are damaged: {cause}", offsets.start, offsets.end.0 - 1)]
    Damaged { offsets: Range<Offset>, cause: StoreError },
    #[error(transparent)]
    Store(#[from] StoreError),
}
