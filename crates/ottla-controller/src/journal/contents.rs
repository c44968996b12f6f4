//! All that a voter must remember, and the operations that change it.

use std::collections::VecDeque;

use bytes::Bytes;
use openraft::EntryPayload;
use ottla_records::{DirectoryId, NodeId};
use serde::{Deserialize, Serialize};

use crate::raft::{Entry, LogId, SnapshotMeta, Vote};

/// Counted for each entry beside its records, as an upper bound on its id and framing.
const ENTRY_OVERHEAD: u64 = 256;

/// Whose log this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub node: NodeId,
    /// Drawn when the log is created. A voter that comes back with another has lost its promises.
    pub directory: DirectoryId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    pub identity: Identity,
    pub vote: Option<Vote>,
    pub snapshot: Option<StoredSnapshot>,
    pub purged: Option<LogId>,
    pub entries: VecDeque<Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredSnapshot {
    pub meta: SnapshotMeta,
    /// As [`ottla_metadata::encode`] gives them.
    pub records: Bytes,
}

/// Stored by position: add variants only at the end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Operation {
    Vote(Vote),
    Append(Vec<Entry>),
    TruncateAfter(Option<LogId>),
    PurgeThrough(LogId),
    Snapshot(StoredSnapshot),
}

impl Contents {
    pub fn new(identity: Identity) -> Self {
        Self { identity, vote: None, snapshot: None, purged: None, entries: VecDeque::new() }
    }

    pub fn apply(&mut self, operation: Operation) {
        match operation {
            Operation::Vote(vote) => self.vote = Some(vote),
            Operation::Append(entries) => self.entries.extend(entries),
            Operation::TruncateAfter(last) => {
                self.entries.truncate(last.map_or(0, |last| self.count_below(last.index + 1)));
            }
            Operation::PurgeThrough(last) => {
                self.entries.drain(..self.count_below(last.index + 1));
                self.purged = self.purged.max(Some(last));
            }
            // One that was being built can finish after a later one has come from the leader.
            Operation::Snapshot(snapshot) if snapshot.meta.last_log_id < self.snapshot_end() => {}
            Operation::Snapshot(snapshot) => self.snapshot = Some(snapshot),
        }
    }

    pub fn last_log_id(&self) -> Option<LogId> {
        self.entries.back().map(|entry| entry.log_id).or(self.purged)
    }

    /// The number of entries whose index is less than `index`.
    pub fn count_below(&self, index: u64) -> usize {
        self.entries.partition_point(|entry| entry.log_id.index < index)
    }

    /// About how many bytes the contents take on disk.
    pub fn size(&self) -> u64 {
        self.snapshot_size() + self.entries.iter().map(entry_size).sum::<u64>()
    }

    pub fn snapshot_size(&self) -> u64 {
        self.snapshot.as_ref().map_or(0, |snapshot| snapshot.records.len() as u64)
    }

    /// The size of the entries that a snapshot at index `applied` would spare a restart.
    pub fn size_since_snapshot(&self, applied: u64) -> u64 {
        let covered = self.snapshot_end().map_or(0, |last| self.count_below(last.index + 1));
        let entries = self.entries.range(covered..);
        entries.take_while(|entry| entry.log_id.index <= applied).map(entry_size).sum()
    }

    pub fn snapshot_end(&self) -> Option<LogId> {
        self.snapshot.as_ref()?.meta.last_log_id
    }
}

fn entry_size(entry: &Entry) -> u64 {
    match &entry.payload {
        EntryPayload::Normal(change) => ENTRY_OVERHEAD + change.size(),
        EntryPayload::Blank | EntryPayload::Membership(_) => ENTRY_OVERHEAD,
    }
}
