//! What one partition should hold: a list of batches, and every list that it has been.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use ottla_records::{Batch, LeaderEpoch, Offset, PartitionId, Timestamp};
use ottla_store::{AppendError, Cut, FoundRecord, Log, ReadLimits, Store};

use crate::owner::{Digest, digest_with, snapshot_of};

pub struct Stored {
    pub bytes: Vec<u8>,
    pub offsets: Range<Offset>,
    records: Vec<FoundRecord>,
    /// Of the log up to and including this batch.
    digest: u64,
}

/// A log at one moment.
#[derive(Clone)]
pub struct State {
    pub log: Arc<Log<Digest>>,
    pub batches: Vec<Rc<Stored>>,
    pub end: Offset,
    truncations: u32,
}

impl State {
    pub fn digest(&self) -> u64 {
        self.batches.last().map_or(0, |batch| batch.digest)
    }

    pub fn size(&self) -> u64 {
        self.batches.iter().map(|batch| batch.bytes.len() as u64).sum()
    }

    pub fn is_acknowledged(&self) -> bool {
        self.log.owner.0.lock().told >= Some((self.truncations, self.end))
    }

    /// The bytes that a read returns, and whether its limit left any out.
    pub fn read(&self, offsets: &Range<Offset>, limits: ReadLimits) -> (Vec<u8>, bool) {
        let mut bytes = Vec::new();
        for batch in self.within(offsets) {
            let is_owed = bytes.is_empty() && limits.at_least_one;
            if bytes.len() + batch.bytes.len() > limits.max_bytes && !is_owed {
                return (bytes, true);
            }
            bytes.extend_from_slice(&batch.bytes);
        }
        (bytes, false)
    }

    pub fn records(&self, offsets: &Range<Offset>) -> impl Iterator<Item = FoundRecord> {
        let records = self.within(offsets).flat_map(|batch| batch.records.iter().copied());
        records.filter(|record| record.offset >= offsets.start)
    }

    /// `offset`, or the start of the batch that holds it.
    pub fn boundary_at(&self, offset: Offset) -> Offset {
        let holder = self.batches.iter().find(|batch| batch.offsets.contains(&offset));
        holder.map_or(offset.min(self.end), |batch| batch.offsets.start)
    }

    fn within(&self, offsets: &Range<Offset>) -> impl Iterator<Item = &Rc<Stored>> {
        let ends = offsets.start + 1..=offsets.end;
        self.batches.iter().filter(move |batch| ends.contains(&batch.offsets.end))
    }
}

/// Makes each change both to the store and to itself.
pub struct Model {
    partition: PartitionId,
    /// Since the store was opened. `None` is a time without a log.
    history: Vec<Option<State>>,
}

impl Model {
    pub fn new(partition: PartitionId) -> Self {
        Self { partition, history: vec![None] }
    }

    pub fn now(&self) -> Option<&State> {
        self.history.last()?.as_ref()
    }

    pub fn append(
        &mut self,
        store: &Store,
        batch: Bytes,
        timestamps: &[Timestamp],
        gap: u64,
        epoch: LeaderEpoch,
    ) -> Result<(), AppendError> {
        let before = self.now().cloned().unwrap_or_else(|| State {
            log: store.create_log(self.partition, Digest::default()),
            batches: Vec::new(),
            end: Offset(0),
            truncations: 0,
        });
        let base = before.end + gap;
        store.append(&before.log, batch.clone(), base, epoch)?;

        let mut bytes = batch.to_vec();
        ottla_records::stamp(&mut bytes, base, epoch);
        let offsets = base..Batch::first(&bytes).unwrap().end_offset();
        let records = (0..).zip(timestamps).map(|(delta, &timestamp)| FoundRecord {
            offset: base + delta,
            timestamp,
            leader_epoch: Some(epoch),
        });
        let digest = digest_with(before.digest(), &bytes);
        let mut after = State { end: offsets.end, ..before.clone() };
        after.batches.push(Rc::new(Stored { bytes, offsets, records: records.collect(), digest }));
        after.log.owner.0.lock().digest = digest;
        if self.now().is_none() {
            self.history.push(Some(before));
        }
        self.history.push(Some(after));
        Ok(())
    }

    pub fn truncate(&mut self, store: &Store, cut: Cut) -> Result<(), AppendError> {
        let before = self.now().unwrap();
        let mut after = State { end: cut.end, ..before.clone() };
        after.batches.retain(|batch| batch.offsets.end <= cut.end);
        store.truncate(&after.log, cut, snapshot_of(after.digest()))?;
        if after.end < before.end {
            after.truncations += 1;
            let mut known = after.log.owner.0.lock();
            (known.digest, known.truncations) = (after.digest(), after.truncations);
            drop(known);
            self.history.push(Some(after));
        }
        Ok(())
    }

    pub fn delete(&mut self, store: &Store) {
        if let Some(state) = self.now() {
            store.delete(&state.log);
            self.history.push(None);
        }
    }

    /// The latest state that its owner knows to be durable, unless a truncation is on its way.
    pub fn visible(&self) -> Option<&State> {
        let now = self.now()?;
        let states = self.history.iter().rev().map_while(Option::as_ref);
        states
            .take_while(|state| state.truncations == now.truncations)
            .find(|s| s.is_acknowledged())
    }

    /// Checks what an open returned against the history, which then starts again from there.
    pub fn recover(&mut self, logs: &[Arc<Log<Digest>>], promise: Promise) {
        let mut logs = logs.iter().filter(|log| log.partition() == self.partition);
        let log = logs.next();
        assert!(logs.next().is_none(), "a deleted log came back beside its successor");
        let is_acknowledged = |state: &Option<State>| state.iter().any(State::is_acknowledged);
        let earliest = match promise {
            Promise::Everything => self.history.len() - 1,
            Promise::Acknowledged => self.history.iter().rposition(is_acknowledged).unwrap_or(0),
            Promise::Prefix => 0,
        };
        let found = log.map(|log| (log.durable_end(), log.size(), log.owner.0.lock().digest));
        let summary = |state: &State| (state.end, state.size(), state.digest());
        let at = self.history.iter().rposition(|state| state.as_ref().map(summary) == found);
        let at = at.unwrap_or_else(|| panic!("{} never was {found:?}", self.partition));
        assert!(at >= earliest, "acknowledged records were lost");

        let state = self.history.swap_remove(at).zip(log).map(|(state, log)| {
            log.owner.0.lock().told = Some((0, state.end));
            State { log: log.clone(), truncations: 0, ..state }
        });
        self.history = vec![state];
    }
}

/// What must be left after a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    Everything,
    Acknowledged,
    /// Any state since the last open.
    Prefix,
}
