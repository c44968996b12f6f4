//! The file that the writer appends to, and the space that it takes ahead of itself.

use std::io::IoSlice;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use ottla_platform::{Access, File, Platform};

use super::encode::Place;
use crate::error::At;
use crate::files::Files;
use crate::format::FileId;
use crate::format::manifest::{Listed, Manifest, Seal};
use crate::format::names::Name;
use crate::format::round::Link;
use crate::format::run::Run;
use crate::shared::Shared;
use crate::{Options, Sizes, StoreError, aligned};

/// The first write to a block makes the sync write the file's extents too, which for a small
/// round doubles the wait. So such a round takes zeros along, for the next ones to overwrite.
const SMALL_ROUND: usize = 16 << 10;
static ZEROS: LazyLock<Bytes> = LazyLock::new(|| aligned::zeros(256 << 10).freeze());

pub struct ActiveFile {
    pub id: FileId,
    salt: u64,
    pub file: Arc<dyn File>,
    /// The end of the last round that was published.
    pub size: u64,
    pub runs: Vec<Run>,
    written: u64,
    reserved: u64,
    short_of_space: bool,
}

/// A file that the writer has left, for the keeper to seal and index.
pub struct FilledFile {
    pub id: FileId,
    pub file: Arc<dyn File>,
    pub seal: Seal,
    pub runs: Vec<Run>,
    pub reason: Leaving,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leaving {
    Full,
    /// The writer has no work, which makes it a good time for a checkpoint.
    Idle,
}

impl ActiveFile {
    /// Creates the next data file and adds it to `manifest`, which must be written before the
    /// file is.
    pub fn create(
        platform: &Platform,
        options: &Options,
        files: &Files,
        manifest: &mut Manifest,
    ) -> Result<Self, StoreError> {
        let (id, salt) = (FileId(manifest.last_file.0 + 1), platform.random.next_u64());
        let path = files.path(Name::Data(id));
        let access = if options.sync { Access::Direct } else { Access::Buffered };
        let file = files.disk.create(&path, access).at(&path)?;
        file.sync().and_then(|()| files.disk.sync_directory(&files.directory)).at(&path)?;
        manifest.last_file = id;
        manifest.files.insert(id, Listed { salt, seal: None });
        files.note_unsealed(id, file.clone());
        let runs = Vec::new();
        Ok(Self { id, salt, file, size: 0, runs, written: 0, reserved: 0, short_of_space: false })
    }

    /// 1 when it is due to be sealed.
    pub fn fill(&self, sizes: &Sizes) -> f32 {
        (self.size as f32 / sizes.file as f32).max(self.runs.len() as f32 / sizes.file_runs as f32)
    }

    pub fn place(&self, previous: Link, synced: u64) -> Place {
        Place { file: self.id, salt: self.salt, position: self.size, previous, synced }
    }

    /// Takes the space for a round of `length` bytes, so that writing it cannot fail for want of
    /// any. Appends are refused from when no further step can be taken; those that were admitted
    /// before may use the space that is otherwise left spare.
    pub fn make_room(&mut self, shared: &Shared, length: usize) -> Result<bool, StoreError> {
        let end = self.size + length as u64;
        if end > self.reserved {
            self.reserve_step_beyond(shared, end)?;
        }
        Ok(end <= self.reserved || self.reserve(shared, end)?)
    }

    /// Looks again if it was.
    pub fn is_short_of_space(&mut self, shared: &Shared) -> Result<bool, StoreError> {
        if self.short_of_space {
            self.reserve_step_beyond(shared, self.reserved)?;
        }
        Ok(self.short_of_space)
    }

    pub fn write(&mut self, shared: &Shared, round: &[Bytes]) -> Result<(), StoreError> {
        let mut pieces: Vec<_> = round.iter().map(|piece| IoSlice::new(piece)).collect();
        let length: usize = round.iter().map(Bytes::len).sum();
        let mut end = self.size + length as u64;
        if shared.options.sync && length <= SMALL_ROUND && end > self.written {
            let zeros = ZEROS.len().min((self.reserved - end) as usize);
            pieces.push(IoSlice::new(&ZEROS[..zeros]));
            end += zeros as u64;
        }
        self.written = self.written.max(end);
        let written = self.file.write_pieces_at(&mut pieces, self.size);
        written.map_err(|source| StoreError::Io { path: self.path(shared), source })
    }

    /// After a failed sync the page cache may show a round that the disk lacks, and a restart
    /// would take it for stored. This is worth a try, though the disk may refuse it too.
    pub fn drop_unpublished(&self) {
        let _ = self.file.set_size(self.size);
    }

    pub fn finish(&mut self, last_round: Link, reason: Leaving) -> FilledFile {
        let (seal, runs) = (Seal { size: self.size, last_round }, std::mem::take(&mut self.runs));
        FilledFile { id: self.id, file: self.file.clone(), seal, runs, reason }
    }

    /// Carries on from `earlier`, whose disk this is too.
    pub fn succeed(&mut self, earlier: &Self) {
        self.short_of_space = earlier.short_of_space;
    }

    fn reserve_step_beyond(&mut self, shared: &Shared, end: u64) -> Result<(), StoreError> {
        let (sizes, directory) = (&shared.options.sizes, &shared.files.directory);
        let size = end + sizes.reserve_step;
        let available = shared.files.disk.space(directory).at(directory)?.available;
        let short =
            available < size - self.reserved + sizes.spare_space || !self.reserve(shared, size)?;
        if std::mem::replace(&mut self.short_of_space, short) != short {
            shared.queue.lock().disk_is_full = short;
            match short {
                true => tracing::error!("{} is full: refusing records", directory.display()),
                false => tracing::info!("{} has room again", directory.display()),
            }
        }
        Ok(())
    }

    fn reserve(&mut self, shared: &Shared, size: u64) -> Result<bool, StoreError> {
        match self.file.reserve(size).at(&self.path(shared)) {
            Ok(()) => self.reserved = size,
            Err(error) if error.is_shortage() => {}
            Err(error) => return Err(error),
        }
        Ok(self.reserved == size)
    }

    fn path(&self, shared: &Shared) -> std::path::PathBuf {
        shared.files.path(Name::Data(self.id))
    }
}
