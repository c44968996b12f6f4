//! From gathered changes to the bytes of a round. This is the one copy that a payload gets.

use std::sync::Arc;

use bytes::Bytes;
use ottla_platform::BLOCK_SIZE;
use ottla_records::{BATCH_PREFIX_SIZE, Timestamp};

use super::queue::{Append, Change, Gathered, Queued};
use super::slabs::Slabs;
use crate::Log;
use crate::format::round::{Entry, Header, Link, Round, RunEntry};
use crate::format::run::RunChecksum;
use crate::format::{FileId, LogId};

/// Where a round goes, and what it says of those before it.
pub struct Place {
    pub file: FileId,
    pub salt: u64,
    pub position: u64,
    pub previous: Link,
    pub synced: u64,
}

/// A round's description, which is known before any payload is copied.
pub struct Plan {
    entries: Vec<Entry>,
    encoded_entries: Vec<u8>,
    runs_length: usize,
    written_at: Timestamp,
}

pub struct Encoded {
    pub round: Round,
    pub pieces: Vec<Bytes>,
    /// Those that the round changes, in its order.
    pub logs: Vec<Arc<Log>>,
    pub has_barrier: bool,
}

impl Plan {
    pub fn new(changes: &[Queued], longest_run: usize, written_at: Timestamp) -> Self {
        let mut entries = Vec::with_capacity(changes.len());
        let mut checksum = RunChecksum::default();
        let mut runs_length = 0;
        let mut changes = changes.iter().peekable();
        while let Some(Queued { id, change, .. }) = changes.next() {
            let mut append = match change {
                Change::Append(append) => append,
                Change::Entry(entry) => {
                    entries.push(Entry::clone(entry));
                    continue;
                }
            };
            let (first, mut max_timestamp, mut length) =
                (append.base_offset, append.max_timestamp, 0);
            loop {
                checksum.add(&append.stamped_prefix());
                max_timestamp = max_timestamp.max(append.max_timestamp);
                length += append.batch.len();
                let room = longest_run.saturating_sub(length);
                let Some(next) = changes.peek().and_then(|next| continues(next, *id, append, room))
                else {
                    break;
                };
                append = next;
                changes.next();
            }
            runs_length += length;
            entries.push(Entry::Run(RunEntry {
                log: *id,
                generation: append.generation,
                first,
                offset_count: append.end.0 - first.0,
                age: written_at.0.wrapping_sub(max_timestamp.0),
                length: length.try_into().expect("a batch's length is an i32"),
                checksum: checksum.finish(),
            }));
        }
        let encoded_entries =
            postcard::to_extend(&entries, Vec::with_capacity(24 * entries.len() + 1))
                .expect("entries are plain data");
        Self { entries, encoded_entries, runs_length, written_at }
    }

    pub fn length(&self) -> usize {
        Header::round_length(self.encoded_entries.len(), self.runs_length)
    }

    /// Empties `gathered`, which must be what was planned.
    pub fn encode(self, gathered: &mut Gathered, place: Place, slabs: &mut Slabs) -> Encoded {
        let entries = &self.encoded_entries;
        let header = Header {
            salt: place.salt,
            previous: place.previous,
            synced: place.synced,
            written_at: self.written_at,
            length: self.length().try_into().expect("a round stays under 4 GiB"),
            entries_length: entries.len() as u32,
            entries_checksum: crc_fast::crc32_iscsi(entries),
        };
        let encoded_header = header.encode();
        slabs.put(&encoded_header);
        slabs.put(entries);
        let (mut logs, mut last_id) = (Vec::with_capacity(self.entries.len()), None);
        for Queued { id, log, change } in gathered.changes.drain(..) {
            if let Change::Append(append) = change {
                slabs.put(&append.stamped_prefix());
                slabs.put(&append.batch[BATCH_PREFIX_SIZE..]);
            }
            if last_id.replace(id) != Some(id) {
                logs.push(log);
            }
        }
        let padding = self.length() - 2 * header.runs_start() - self.runs_length;
        slabs.put(&[0; BLOCK_SIZE][..padding]);
        slabs.put(entries);
        slabs.put(&encoded_header);
        Encoded {
            round: Round {
                file: place.file,
                position: place.position,
                header,
                entries: self.entries,
            },
            pieces: slabs.take_round(),
            logs,
            has_barrier: std::mem::take(&mut gathered.has_barrier),
        }
    }
}

/// The append in `next`, if it can join the run that ends with `last`.
fn continues<'a>(next: &'a Queued, log: LogId, last: &Append, room: usize) -> Option<&'a Append> {
    let Change::Append(append) = &next.change else { return None };
    (next.id == log && append.base_offset == last.end && append.batch.len() <= room)
        .then_some(append)
}
