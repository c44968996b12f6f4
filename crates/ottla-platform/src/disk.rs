//! Files and directories. Every call blocks: use them from a [`Worker`](crate::Worker) or inside
//! [`Platform::blocking`](crate::Platform::blocking).

use std::io::{self, IoSlice};
use std::path::Path;
use std::sync::Arc;

/// The unit that a power cut may damage as a whole, and the alignment that direct I/O needs.
pub const BLOCK_SIZE: usize = 4096;

/// Whether a call failed only for want of space or of a file descriptor.
pub fn is_shortage(error: &io::Error) -> bool {
    use rustix::io::Errno;
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
        || matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

/// How a file is read and written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Through the page cache.
    Buffered,
    /// Past the page cache, where the file system can. Positions, lengths and buffer addresses
    /// must be multiples of [`BLOCK_SIZE`].
    Direct,
}

/// The size of a file system, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    pub total: u64,
    pub available: u64,
}

/// Keeps other processes out until it is dropped.
pub type DiskLock = Box<dyn Send + Sync>;

/// A new, renamed or removed name survives a power cut only once its directory is synced.
pub trait Disk: Send + Sync {
    /// Creates a directory and its missing parents, durably.
    fn create_directory(&self, path: &Path) -> io::Result<()>;

    /// The names in a directory, sorted.
    fn list(&self, directory: &Path) -> io::Result<Vec<String>>;

    fn sync_directory(&self, directory: &Path) -> io::Result<()>;

    /// Creates a file that only its owner can read, or empties the one that is there.
    fn create(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>>;

    /// Opens an existing file for reading and writing.
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>>;

    /// Renames within one directory, replacing `to`.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    fn remove(&self, path: &Path) -> io::Result<()>;

    fn space(&self, directory: &Path) -> io::Result<Space>;

    /// Locks the file at `path`, creating it. Fails with `WouldBlock` if it is held.
    fn lock(&self, path: &Path) -> io::Result<DiskLock>;
}

pub trait File: Send + Sync {
    /// Fills `buffer` unless the file ends first, and returns how much was read.
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize>;

    /// Writes all of `bytes`.
    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        self.write_pieces_at(&mut [IoSlice::new(bytes)], position)
    }

    /// Writes all of `pieces`, one after the other, as one request to the device.
    fn write_pieces_at(&self, pieces: &mut [IoSlice<'_>], position: u64) -> io::Result<()>;

    /// Puts the contents and the size on stable storage. After a failure, what was written since
    /// the last sync may be gone, whatever later syncs say.
    fn sync(&self) -> io::Result<()>;

    fn size(&self) -> io::Result<u64>;

    fn set_size(&self, size: u64) -> io::Result<()>;

    /// Grows the file to at least `size` with zeros, and takes the space for them now.
    fn reserve(&self, size: u64) -> io::Result<()>;
}
