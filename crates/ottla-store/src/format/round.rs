//! A round: what one write and one sync put on disk.
//!
//! ```text
//! header | entries | runs | zeros | entries | header
//! ```
//! It starts and ends on a block boundary. Its description stands twice, because without one
//! nobody could say which offsets the round had taken.

use std::ops::Range;

use bytes::{Buf, BufMut, Bytes};
use ottla_platform::BLOCK_SIZE;
use ottla_records::{Offset, PartitionId, Timestamp};
use serde::{Deserialize, Serialize};

use super::checkpoint::Point;
use super::run::Run;
use super::{FileId, Generation, LogId};

const MAGIC: [u8; 4] = *b"OTLR";
const VERSION: u32 = 1;

/// Names a round beyond doubt: its checksum covers its entries and its predecessor's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    /// Rounds count from 1, across files.
    pub number: u64,
    pub checksum: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub salt: u64,
    pub previous: Link,
    /// The highest round that was on stable storage when this one was made. A flaw at or below it
    /// is damage, and one above it may be a torn write.
    pub synced: u64,
    pub written_at: Timestamp,
    /// Of the whole round.
    pub length: u32,
    pub entries_length: u32,
    pub entries_checksum: u32,
}

impl Header {
    pub const SIZE: usize = 60;

    /// The length of a round with this much in its entries and its runs.
    pub fn round_length(entries: usize, runs: usize) -> usize {
        (2 * (Self::SIZE + entries) + runs).next_multiple_of(BLOCK_SIZE)
    }

    pub fn link(&self) -> Link {
        let checksum = (&self.encode()[Self::SIZE - 4..]).get_u32_le();
        Link { number: self.previous.number + 1, checksum }
    }

    /// Where in the round each copy of the entries starts.
    pub fn entries_starts(&self) -> [usize; 2] {
        [Self::SIZE, (self.length - self.entries_length) as usize - Self::SIZE]
    }

    /// Where in the round the first run starts. The others follow it in the entries' order.
    pub fn runs_start(&self) -> usize {
        Self::SIZE + self.entries_length as usize
    }

    pub fn encode(&self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        let mut out = &mut bytes[..];
        out.put_slice(&MAGIC);
        out.put_u32_le(VERSION);
        out.put_u64_le(self.salt);
        out.put_u64_le(self.previous.number);
        out.put_u32_le(self.previous.checksum);
        out.put_u64_le(self.synced);
        out.put_i64_le(self.written_at.0);
        out.put_u32_le(self.length);
        out.put_u32_le(self.entries_length);
        out.put_u32_le(self.entries_checksum);
        let (covered, checksum) = bytes.split_at_mut(Self::SIZE - 4);
        checksum.copy_from_slice(&crc_fast::crc32_iscsi(covered).to_le_bytes());
        bytes
    }

    /// `None` unless `bytes` are an intact header from the file with this salt.
    pub fn decode(bytes: &[u8], salt: u64) -> Option<Self> {
        let mut fields = bytes.strip_prefix(&MAGIC)?.strip_prefix(&VERSION.to_le_bytes())?;
        let header = Self {
            salt: fields.get_u64_le(),
            previous: Link { number: fields.get_u64_le(), checksum: fields.get_u32_le() },
            synced: fields.get_u64_le(),
            written_at: Timestamp(fields.get_i64_le()),
            length: fields.get_u32_le(),
            entries_length: fields.get_u32_le(),
            entries_checksum: fields.get_u32_le(),
        };
        (header.salt == salt && header.encode() == bytes).then_some(header)
    }

    pub fn decode_entries(&self, bytes: &[u8]) -> Option<Vec<Entry>> {
        let intact = crc_fast::crc32_iscsi(bytes) == self.entries_checksum;
        intact.then(|| postcard::from_bytes(bytes).ok()).flatten()
    }
}

/// One change to one log. A round's entries are in the order of their logs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Entry {
    Run(RunEntry),
    /// Precedes a log's first other entry. A log that was never written to is not on disk.
    Create {
        log: LogId,
        partition: PartitionId,
    },
    Truncate {
        log: LogId,
        cut: Point,
        size: u64,
        owner_state: Bytes,
    },
    Delete {
        log: LogId,
    },
}

impl Entry {
    pub fn log(&self) -> LogId {
        match *self {
            Self::Run(RunEntry { log, .. })
            | Self::Create { log, .. }
            | Self::Truncate { log, .. }
            | Self::Delete { log } => log,
        }
    }
}

/// A run, in numbers that are small enough to take a byte or two each.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RunEntry {
    pub log: LogId,
    pub generation: Generation,
    pub first: Offset,
    pub offset_count: u64,
    /// The round's time less the run's largest timestamp, wrapping.
    pub age: i64,
    pub length: u32,
    pub checksum: u32,
}

impl RunEntry {
    pub fn offsets(&self) -> Range<Offset> {
        self.first..self.first + self.offset_count
    }
}

/// A round in its place.
pub struct Round {
    pub file: FileId,
    pub position: u64,
    pub header: Header,
    pub entries: Vec<Entry>,
}

impl Round {
    pub fn number(&self) -> u64 {
        self.header.previous.number + 1
    }

    /// Each entry, with its run if it has one.
    pub fn located(&self) -> impl Iterator<Item = (&Entry, Option<Run>)> {
        let mut position = self.position + self.header.runs_start() as u64;
        self.entries.iter().map(move |entry| {
            let Entry::Run(run) = entry else { return (entry, None) };
            let located = Run {
                log: run.log,
                generation: run.generation,
                first: run.first,
                end: run.offsets().end,
                max_timestamp: Timestamp(self.header.written_at.0.wrapping_sub(run.age)),
                file: self.file,
                position: position.try_into().expect("a data file stays under 4 GiB"),
                length: run.length,
                checksum: run.checksum,
            };
            position += u64::from(run.length);
            (entry, Some(located))
        })
    }

    pub fn runs(&self) -> impl Iterator<Item = Run> {
        self.located().filter_map(|(_, run)| run)
    }
}
