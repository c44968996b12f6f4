//! The record of how far the log is known to be on stable storage.
//!
//! There are two seals, in a block each. They are written in turn, so a power cut spares one.

use std::path::Path;

use ottla_platform::{BLOCK_SIZE, Disk, document};
use serde::{Deserialize, Serialize};

use super::file::{FrameFile, JournalError};
use super::frame::{self, Generation};

const FILE_NAME: &str = "raft.seals";
const SLOTS: [u64; 2] = [0, BLOCK_SIZE as u64];

/// A later seal is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Seal {
    pub generation: Generation,
    pub end: u64,
}

pub struct Seals {
    file: FrameFile,
    /// `None` for one that cannot be read.
    slots: [Option<Seal>; 2],
}

impl Seals {
    /// The file appears whole or not at all.
    pub fn create(disk: &dyn Disk, directory: &Path, seal: Seal) -> Result<(), JournalError> {
        let path = directory.join(FILE_NAME);
        let frames = SLOTS.map(|position| frame::encode(Generation::default(), position, &seal));
        FrameFile::create(disk, document::unfinished(&path))?.write(&frames.concat(), 0)?;
        document::publish(disk, &path).map_err(JournalError::at(&path))
    }

    pub fn exist(disk: &dyn Disk, directory: &Path) -> Result<bool, JournalError> {
        match FrameFile::open(disk, directory.join(FILE_NAME)) {
            Err(error) if error.is_missing_file() => Ok(false),
            opened => opened.map(|_| true),
        }
    }

    /// Also returns the latest seal.
    pub fn open(disk: &dyn Disk, directory: &Path) -> Result<(Self, Seal), JournalError> {
        let file = FrameFile::open(disk, directory.join(FILE_NAME))?;
        let [first, second] = SLOTS.map(|position| file.read(Generation::default(), position));
        let slots = [first?, second?].map(|slot| slot.map(|(seal, _)| seal));
        let latest = slots[0].max(slots[1]).ok_or_else(|| file.damaged_at(0))?;
        Ok((Self { file, slots }, latest))
    }

    /// Finishes a change of generation that may have been cut short, so that no seal on stable
    /// storage leads to the other log. Two equal seals prove nothing: after a failed sync, the
    /// second is in the page cache alone.
    pub fn settle(&mut self, latest: Seal) -> Result<(), JournalError> {
        match self.slots {
            [Some(a), Some(b)] if a != b && a.generation == b.generation => Ok(()),
            _ => self.write_both(latest),
        }
    }

    /// Replaces the older seal. A new generation replaces both, or damage to one would silently
    /// bring back the other log.
    pub fn write(&mut self, seal: Seal) -> Result<(), JournalError> {
        if self.slots.iter().all(|slot| slot.is_some_and(|s| s.generation == seal.generation)) {
            self.write_slot(self.older(), seal)
        } else {
            self.write_both(seal)
        }
    }

    fn write_both(&mut self, seal: Seal) -> Result<(), JournalError> {
        let older = self.older();
        self.write_slot(older, seal)?;
        self.write_slot(1 - older, seal)
    }

    fn write_slot(&mut self, slot: usize, seal: Seal) -> Result<(), JournalError> {
        self.slots[slot] = Some(seal);
        self.file.write(&frame::encode(Generation::default(), SLOTS[slot], &seal), SLOTS[slot])
    }

    fn older(&self) -> usize {
        usize::from(self.slots[1] < self.slots[0])
    }
}
