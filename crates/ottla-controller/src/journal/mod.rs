//! A voter's vote, entries and snapshot on disk. Every call blocks.
//!
//! **Files.** One of `raft-0.log` and `raft-1.log` is active. Its first frame holds the whole
//! [`Contents`], and each later frame some [`Operation`]s. When it is full, or there is a new
//! snapshot, a new generation begins in the other file. `raft.seals` names the active generation
//! and how much of it is synced.
//!
//! **A write** puts a frame into blocks that hold nothing of the active generation, syncs it,
//! then writes a seal and syncs that. Only then is it acknowledged.
//!
//! **Recovery** reads frames until one is not valid. Past the latest seal, that is a torn write
//! which nobody was told of. Before it, it is damage, and an error: a broker deletes the data of a
//! topic that the metadata lacks. The second sync is the price of never having to guess. If the
//! latest seal is itself lost, the frames past the other are still read.
//!
//! **A full disk** stops nothing but growth. Both logs are kept several times as large as the
//! contents, and after the first start no file is created, renamed or shortened.

mod contents;
mod file;
mod frame;
mod seals;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ottla_platform::{Disk, Random};
use ottla_records::{DirectoryId, NodeId};

pub use self::contents::{Contents, Identity, Operation, StoredSnapshot};
use self::file::FrameFile;
pub use self::file::JournalError;
use self::frame::Generation;
use self::seals::{Seal, Seals};

/// The logs grow in steps of this many bytes.
const SIZE_STEP: u64 = 1 << 20;

pub struct Journal {
    random: Arc<dyn Random>,
    logs: [FrameFile; 2],
    seals: Seals,
    /// Where the next frame goes.
    tail: Seal,
    contents: Contents,
}

impl Journal {
    /// Opens the journal in `directory`, or makes an empty one for `node` if none was ever finished.
    pub fn open_or_create(
        disk: &dyn Disk,
        random: Arc<dyn Random>,
        directory: &Path,
        node: NodeId,
    ) -> Result<Self, JournalError> {
        if Seals::exist(disk, directory)? {
            // Their maker may have been killed before it synced their name.
            disk.sync_directory(directory).map_err(JournalError::at(directory))?;
        } else {
            create(disk, &*random, directory, node)?;
        }
        Self::open(disk, random, directory)
    }

    pub fn open(
        disk: &dyn Disk,
        random: Arc<dyn Random>,
        directory: &Path,
    ) -> Result<Self, JournalError> {
        let (seals, sealed) = Seals::open(disk, directory)?;
        let [first, second] = log_paths(directory).map(|path| FrameFile::open(disk, path));
        let logs = [first?, second?];
        let (contents, end) = replay(log_of(&logs, sealed.generation), sealed)?;
        let mut journal = Self { random, logs, seals, tail: sealed, contents };
        journal.seals.settle(sealed)?;
        if end > sealed.end {
            // The last frame may be in the page cache alone, where after a failed sync no later
            // sync will find it. Or it was acknowledged, and must not be written over.
            journal.begin_generation()?;
        }
        Ok(journal)
    }

    pub fn contents(&self) -> &Contents {
        &self.contents
    }

    /// Stores all of `operations` or, if it is interrupted, perhaps none. After an error the
    /// journal must not be used again.
    pub fn write(&mut self, operations: Vec<Operation>) -> Result<(), JournalError> {
        let Seal { generation, end } = self.tail;
        let log = log_of(&self.logs, generation);
        let room = log.size()?.saturating_sub(end);
        let has_snapshot = operations.iter().any(|op| matches!(op, Operation::Snapshot(_)));
        let frame = (!has_snapshot).then(|| frame::encode(generation, end, &operations));
        operations.into_iter().for_each(|operation| self.contents.apply(operation));
        match frame.filter(|frame| frame.len() as u64 <= room) {
            Some(frame) => self.write_frame(generation, end, &frame),
            None => self.begin_generation(),
        }
    }

    /// Takes the space to live on a full disk with `more` bytes of contents, if there is that much.
    pub fn make_room(&self, more: u64) -> Result<bool, JournalError> {
        let size = log_size_for(self.contents.size() + more);
        Ok(self.logs[0].reserve(size)? && self.logs[1].reserve(size)?)
    }

    fn begin_generation(&mut self) -> Result<(), JournalError> {
        let number = self.tail.generation.number + 1;
        let generation = Generation { number, salt: self.random.next_u64() };
        // If there is no more room, the room that was taken earlier is for just this.
        self.make_room(0)?;
        self.write_frame(generation, 0, &frame::encode(generation, 0, &self.contents))
    }

    fn write_frame(
        &mut self,
        generation: Generation,
        position: u64,
        frame: &[u8],
    ) -> Result<(), JournalError> {
        log_of(&self.logs, generation).write(frame, position)?;
        self.tail = Seal { generation, end: position + frame.len() as u64 };
        self.seals.write(self.tail)
    }
}

fn create(
    disk: &dyn Disk,
    random: &dyn Random,
    directory: &Path,
    node: NodeId,
) -> Result<(), JournalError> {
    disk.create_directory(directory).map_err(JournalError::at(directory))?;
    let [first, second] = log_paths(directory).map(|path| FrameFile::create(disk, path));
    let logs = [first?, second?];
    for log in &logs {
        log.reserve(log_size_for(0))?;
    }
    let id = uuid::Builder::from_random_bytes(random.next_u128().to_le_bytes()).into_uuid();
    let contents = Contents::new(Identity { node, directory: DirectoryId(id) });
    let generation = Generation { number: 0, salt: random.next_u64() };
    let frame = frame::encode(generation, 0, &contents);
    log_of(&logs, generation).write(&frame, 0)?;
    disk.sync_directory(directory).map_err(JournalError::at(directory))?;
    Seals::create(disk, directory, Seal { generation, end: frame.len() as u64 })
}

/// Returns the contents, and the position after the last valid frame.
fn replay(log: &FrameFile, sealed: Seal) -> Result<(Contents, u64), JournalError> {
    let first = log.read::<Contents>(sealed.generation, 0)?;
    let (mut contents, mut end) = first.ok_or_else(|| log.damaged_at(0))?;
    while let Some((operations, next)) = log.read::<Vec<Operation>>(sealed.generation, end)? {
        operations.into_iter().for_each(|operation| contents.apply(operation));
        end = next;
    }
    if end < sealed.end {
        return Err(log.damaged_at(end));
    }
    Ok((contents, end))
}

/// A generation begins with a snapshot and the entries that led to it, the last of which may give
/// every partition a new leader. That comes to less than three times the contents as they were
/// when they last grew, plus the least that is worth a snapshot.
fn log_size_for(contents: u64) -> u64 {
    (4 * contents + SIZE_STEP / 2).next_multiple_of(SIZE_STEP)
}

fn log_paths(directory: &Path) -> [PathBuf; 2] {
    ["raft-0.log", "raft-1.log"].map(|name| directory.join(name))
}

fn log_of(logs: &[FrameFile; 2], generation: Generation) -> &FrameFile {
    &logs[(generation.number % 2) as usize]
}
