//! The state of the logs, so that a restart replays only the newest files.
//!
//! Taking one stops nothing. So each log's record may be ahead of the checkpoint's file, and says
//! how far it reaches; replay skips what a record already holds.

use ottla_platform::document::Document;
use ottla_records::{Offset, PartitionId};
use serde::{Deserialize, Serialize};

use super::round::Entry;
use super::{FileId, Generation, LogId};

#[derive(Default, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The checkpoint that this one adds to. Without one, it lists every log.
    pub previous: Option<FileId>,
    /// All that the records describe is in this round or an earlier one, and was synced.
    pub synced_round: u64,
    pub last_log: LogId,
    pub logs: Vec<LogRecord>,
    pub deleted: Vec<LogId>,
}

impl Document for Checkpoint {
    const MAGIC: [u8; 8] = *b"OTTLACKP";
    const VERSION: u32 = 1;
}

#[derive(Serialize, Deserialize)]
pub struct LogRecord {
    pub id: LogId,
    pub partition: PartitionId,
    pub shape: Shape,
    /// The owner's state covers all before this point.
    pub owner_reach: Point,
    pub owner_state: bytes::Bytes,
}

/// A point in a log's history. Later points compare as greater, truncations included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Point {
    pub generation: Generation,
    pub offset: Offset,
}

/// Which of a log's runs are alive.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shape {
    /// The last round that changed it.
    pub round: u64,
    pub end: Offset,
    /// The bytes of its batches.
    pub size: u64,
    /// Where each surviving generation after the first begins, in order.
    pub cuts: Vec<Point>,
}

impl Shape {
    pub fn tip(&self) -> Point {
        let generation = self.cuts.last().map(|cut| cut.generation).unwrap_or_default();
        Point { generation, offset: self.end }
    }

    /// The generation that has `offset`, and where its surviving part ends.
    pub fn generation_at(&self, offset: Offset) -> (Generation, Offset) {
        let (begun, later) =
            self.cuts.split_at(self.cuts.partition_point(|cut| cut.offset <= offset));
        let generation = begun.last().map(|cut| cut.generation).unwrap_or_default();
        (generation, later.first().map_or(self.end, |cut| cut.offset))
    }

    /// Takes in one entry of round `round`, live and in recovery alike.
    pub fn apply(&mut self, entry: &Entry, round: u64) {
        self.round = round;
        match entry {
            Entry::Run(run) => {
                self.end = run.offsets().end;
                self.size += u64::from(run.length);
            }
            Entry::Truncate { cut, size, .. } => {
                self.cuts.retain(|earlier| earlier.offset < cut.offset);
                self.cuts.push(*cut);
                self.end = cut.offset;
                self.size = *size;
            }
            Entry::Create { .. } | Entry::Delete { .. } => {}
        }
    }
}
