//! A file of frames whose errors name it.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ottla_platform::{Access, Disk, File};
use serde::de::DeserializeOwned;

use super::frame::{self, FrameError, Generation};

/// A file of the Raft log cannot be read or written, or does not hold what it should.
#[derive(Debug, thiserror::Error)]
#[error("metadata log {}: {cause}", path.display())]
pub struct JournalError {
    pub path: PathBuf,
    cause: FrameError,
}

impl JournalError {
    pub(super) fn at<E: Into<FrameError>>(path: &Path) -> impl Fn(E) -> Self {
        move |cause| Self { path: path.into(), cause: cause.into() }
    }

    pub(super) fn is_missing_file(&self) -> bool {
        matches!(&self.cause, FrameError::Io(error) if error.kind() == ErrorKind::NotFound)
    }
}

pub struct FrameFile {
    path: PathBuf,
    file: Arc<dyn File>,
}

impl FrameFile {
    pub fn create(disk: &dyn Disk, path: PathBuf) -> Result<Self, JournalError> {
        let file = disk.create(&path, Access::Buffered).map_err(JournalError::at(&path))?;
        Ok(Self { path, file })
    }

    pub fn open(disk: &dyn Disk, path: PathBuf) -> Result<Self, JournalError> {
        let file = disk.open(&path, Access::Buffered).map_err(JournalError::at(&path))?;
        Ok(Self { path, file })
    }

    pub fn read<T: DeserializeOwned>(
        &self,
        generation: Generation,
        position: u64,
    ) -> Result<Option<(T, u64)>, JournalError> {
        frame::read(&*self.file, generation, position).map_err(JournalError::at(&self.path))
    }

    /// Returns once the bytes are on stable storage.
    pub fn write(&self, frames: &[u8], position: u64) -> Result<(), JournalError> {
        let written = self.file.write_at(frames, position).and_then(|()| self.file.sync());
        written.map_err(JournalError::at(&self.path))
    }

    pub fn size(&self) -> Result<u64, JournalError> {
        self.file.size().map_err(JournalError::at(&self.path))
    }

    /// Grows the file to at least `size`. Returns false if the disk has no room for that.
    pub fn reserve(&self, size: u64) -> Result<bool, JournalError> {
        if self.size()? >= size {
            return Ok(true);
        }
        let reserved = match self.file.reserve(size) {
            Ok(()) => self.file.sync().map(|()| true),
            Err(e) if matches!(e.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                Ok(false)
            }
            Err(error) => Err(error),
        };
        reserved.map_err(JournalError::at(&self.path))
    }

    pub fn damaged_at(&self, position: u64) -> JournalError {
        JournalError::at(&self.path)(FrameError::Damaged(position))
    }
}
