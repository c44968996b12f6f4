//! Small files that are replaced whole: after a crash, a reader finds the old value or the new.
//!
//! On disk: an 8-byte magic, a 4-byte format version, the value in postcard's encoding, and a
//! CRC-32C of all before it. Integers outside the value are little-endian.

use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Access, Disk};

/// The suffix of a file that is still being written. Such a file can always be removed.
pub const UNFINISHED: &str = ".tmp";

/// A value with a file of its own.
pub trait Document: Serialize + DeserializeOwned {
    const MAGIC: [u8; 8];
    const VERSION: u32;
}

#[derive(Debug, thiserror::Error)]
pub enum DocumentError {
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("{} is damaged", path.display())]
    Damaged { path: PathBuf },
    #[error("{} has format version {version}, which this release cannot read", path.display())]
    UnknownVersion { path: PathBuf, version: u32 },
}

/// Reads the document at `path`, if there is one.
pub fn read<D: Document>(disk: &dyn Disk, path: &Path) -> Result<Option<D>, DocumentError> {
    let bytes = match read_whole(disk, path) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(source) => return Err(DocumentError::Io { path: path.into(), source }),
    };
    let damaged = || DocumentError::Damaged { path: path.into() };
    let (version, value) = bytes
        .split_last_chunk()
        .filter(|(covered, checksum)| crc_fast::crc32_iscsi(covered).to_le_bytes() == **checksum)
        .and_then(|(covered, _)| covered.strip_prefix(&D::MAGIC)?.split_first_chunk())
        .ok_or_else(damaged)?;
    let version = u32::from_le_bytes(*version);
    if version != D::VERSION {
        return Err(DocumentError::UnknownVersion { path: path.into(), version });
    }
    postcard::from_bytes(value).map(Some).map_err(|_| damaged())
}

/// Durably replaces the document at `path`, and returns the size of its file.
pub fn write<D: Document>(disk: &dyn Disk, path: &Path, value: &D) -> Result<u64, DocumentError> {
    let head = [&D::MAGIC[..], &D::VERSION.to_le_bytes()].concat();
    let mut bytes = postcard::to_extend(value, head).expect("documents are plain data");
    bytes.extend(crc_fast::crc32_iscsi(&bytes).to_le_bytes());
    let draft = unfinished(path);
    let replace = || {
        let file = disk.create(&draft, Access::Buffered)?;
        file.write_at(&bytes, 0)?;
        file.sync()?;
        publish(disk, path)
    };
    replace().map_err(|source| DocumentError::Io { path: path.into(), source })?;
    Ok(bytes.len() as u64)
}

/// The name under which the file at `path` is written.
pub fn unfinished(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(UNFINISHED);
    name.into()
}

/// Durably gives a synced, [`unfinished`] file its final name.
pub fn publish(disk: &dyn Disk, path: &Path) -> io::Result<()> {
    disk.rename(&unfinished(path), path)?;
    disk.sync_directory(path.parent().expect("a file is in a directory"))
}

fn read_whole(disk: &dyn Disk, path: &Path) -> io::Result<Vec<u8>> {
    let file = disk.open(path, Access::Buffered)?;
    let mut bytes = vec![0; file.size()? as usize];
    let read = file.read_at(&mut bytes, 0)?;
    bytes.truncate(read);
    Ok(bytes)
}
