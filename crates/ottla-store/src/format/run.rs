//! A run: consecutive batches of one log in one round, as the clients sent them.

use std::ops::Range;

use bytes::{Buf, BufMut};
use ottla_records::{BATCH_PREFIX_SIZE, Batch, Offset, Timestamp, batches};

use super::{FileId, Generation, LogId};

/// Where a run is. In a catalog, one of these sums up all of a log's runs in one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub log: LogId,
    pub generation: Generation,
    pub first: Offset,
    pub end: Offset,
    pub max_timestamp: Timestamp,
    pub file: FileId,
    /// 0 in a summary, where no run can start.
    pub position: u32,
    pub length: u32,
    pub checksum: u32,
}

/// What is known of a run's bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    /// They never left memory, or were verified already.
    Intact,
    Unverified,
}

/// The order of runs in every index, which for one log is the order in which they were written.
pub type Key = (LogId, Generation, Offset);

impl Run {
    pub const SIZE: usize = 52;

    pub fn key(&self) -> Key {
        (self.log, self.generation, self.end)
    }

    pub fn is_summary(&self) -> bool {
        self.position == 0
    }

    pub fn summary(self) -> Self {
        Self { position: 0, checksum: 0, ..self }
    }

    /// Extends a summary by the next run, if that is of the same log, generation and file.
    pub fn absorb(&mut self, next: &Self) -> bool {
        let joins =
            (self.log, self.generation, self.file) == (next.log, next.generation, next.file);
        if joins {
            self.end = next.end;
            self.max_timestamp = self.max_timestamp.max(next.max_timestamp);
            self.length += next.length;
        }
        joins
    }

    pub fn bytes(&self) -> Range<u64> {
        u64::from(self.position)..u64::from(self.position) + u64::from(self.length)
    }

    /// Each good batch of this run's `bytes`, or the offsets that damage has taken.
    pub fn batches<'a>(
        &self,
        bytes: &'a [u8],
        trust: Trust,
    ) -> impl Iterator<Item = Result<Batch<'a>, Range<Offset>>> + use<'a> {
        let trusted = trust == Trust::Intact;
        let (framed, end) = (trusted || self.frames(bytes), self.end);
        let mut batches = batches(if framed { bytes } else { &[] }).peekable();
        let each = std::iter::from_fn(move || {
            let batch = batches.next()?;
            if trusted || batch.crc_matches() {
                return Some(Ok(batch));
            }
            // A damaged batch cannot be trusted for its own end. A run has no gaps.
            Some(Err(batch.base_offset()..batches.peek().map_or(end, Batch::base_offset)))
        });
        (!framed).then_some(Err(self.first..end)).into_iter().chain(each)
    }

    /// Whether the batches have the offsets, lengths and CRCs that were written.
    fn frames(&self, bytes: &[u8]) -> bool {
        let mut checksum = RunChecksum::default();
        let mut framed = 0;
        for batch in batches(bytes) {
            checksum.add(batch.as_bytes());
            framed += batch.size();
        }
        framed == bytes.len() && checksum.finish() == self.checksum
    }

    pub fn encode(&self, out: &mut impl BufMut) {
        out.put_u64_le(self.log.0);
        out.put_u32_le(self.generation.0);
        out.put_u64_le(self.first.0);
        out.put_u64_le(self.end.0);
        out.put_i64_le(self.max_timestamp.0);
        out.put_u32_le(self.file.0);
        out.put_u32_le(self.position);
        out.put_u32_le(self.length);
        out.put_u32_le(self.checksum);
    }

    pub fn decode(mut bytes: &[u8]) -> Self {
        Self {
            log: LogId(bytes.get_u64_le()),
            generation: Generation(bytes.get_u32_le()),
            first: Offset(bytes.get_u64_le()),
            end: Offset(bytes.get_u64_le()),
            max_timestamp: Timestamp(bytes.get_i64_le()),
            file: FileId(bytes.get_u32_le()),
            position: bytes.get_u32_le(),
            length: bytes.get_u32_le(),
            checksum: bytes.get_u32_le(),
        }
    }
}

/// A CRC-32C of each batch's prefix: the part that the batch's own CRC leaves out, and that CRC.
/// So the payload is not read a second time, and the producer's checksum guards it end to end.
#[derive(Default)]
pub struct RunChecksum(Vec<u8>);

impl RunChecksum {
    pub fn add(&mut self, batch: &[u8]) {
        self.0.extend_from_slice(&batch[..BATCH_PREFIX_SIZE]);
    }

    /// Leaves it ready for the next run.
    pub fn finish(&mut self) -> u32 {
        let checksum = crc_fast::crc32_iscsi(&self.0);
        self.0.clear();
        checksum
    }
}
