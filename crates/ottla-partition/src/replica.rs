//! What a replica knows and decides. It never waits, locks or reads a clock.

use std::ops::Range;

use ottla_records::{Batch, LeaderEpoch, Offset, Sequenced, Timestamp};
use ottla_store::AppendError;
use serde::{Deserialize, Serialize};

use crate::PartitionError;
use crate::epochs::EpochHistory;
use crate::producers::{Producers, Verdict};

#[derive(Debug, Default)]
pub struct Replica {
    role: Role,
    /// Where the log ends once all that was accepted is written.
    assigned_end: Offset,
    high_watermark: Offset,
    pub derived: Derived,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Role {
    #[default]
    NotLeader,
    Leader(LeaderEpoch),
    /// Its directory has failed. Only a restart ends this.
    Offline,
}

/// What follows from the log's batches, and is checkpointed so that a restart need not read them.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Derived {
    pub producers: Producers,
    epochs: EpochHistory,
}

/// Where a batch is in the log, or will be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Accepted {
    pub base_offset: Offset,
    pub end_offset: Offset,
    /// The time that the first attempt got, if this is a retry.
    pub duplicate_of: Option<Timestamp>,
    pub log_start_offset: Offset,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Watermarks {
    pub log_start_offset: Offset,
    pub high_watermark: Offset,
}

/// Where a reader is, and what it believes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FetchPosition {
    /// `None` if it is negative.
    pub offset: Option<Offset>,
    pub leader_epoch: Option<LeaderEpoch>,
    /// The epoch of the record before `offset`.
    pub last_fetched_epoch: Option<LeaderEpoch>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readable {
    /// May be empty.
    Offsets(Range<Offset>),
    /// The reader has records that this log has not: its last shared epoch ends here (KIP-595).
    Diverged(LeaderEpoch, Offset),
}

impl Derived {
    /// Takes in one batch of the log, live and in recovery alike.
    pub fn apply(
        &mut self,
        batch: Batch<'_>,
        base_offset: Offset,
        epoch: LeaderEpoch,
        now: Timestamp,
    ) {
        self.epochs.observe(epoch, base_offset);
        if let Some(producer) = batch.producer() {
            self.producers.record(producer, base_offset, batch.max_timestamp(), now);
        }
    }
}

impl Replica {
    /// Starts from a log that recovery has synced up to `end`.
    pub fn resume_at(&mut self, end: Offset) {
        self.assigned_end = end;
        self.on_durable(end);
    }

    /// Leads in `epoch`, or not at all. Returns whether that is a change.
    pub fn assign(&mut self, epoch: Option<LeaderEpoch>) -> bool {
        let role = epoch.map_or(Role::NotLeader, Role::Leader);
        if self.role == role || self.role == Role::Offline {
            return false;
        }
        self.role = role;
        if let Some(epoch) = epoch {
            self.derived.epochs.observe(epoch, self.assigned_end);
        }
        true
    }

    pub fn go_offline(&mut self) {
        self.role = Role::Offline;
    }

    /// The epoch that it leads in, if that is the one that the caller believes in.
    pub fn leader_epoch(
        &self,
        claimed: Option<LeaderEpoch>,
    ) -> Result<LeaderEpoch, PartitionError> {
        match self.role {
            Role::Leader(epoch) => Ok(epoch.admit(claimed).map(|()| epoch)?),
            Role::NotLeader => Err(PartitionError::NotLeader),
            Role::Offline => Err(AppendError::Offline.into()),
        }
    }

    /// Decides where a producer's batch goes. Nothing changes until `on_appended`.
    pub fn place(
        &self,
        producer: Option<Sequenced>,
        offset_count: u64,
    ) -> Result<Accepted, PartitionError> {
        let verdict =
            producer.map_or(Ok(Verdict::New), |batch| self.derived.producers.check(batch));
        let (base_offset, end_offset, duplicate_of) = match verdict? {
            Verdict::New => (self.assigned_end, self.assigned_end + offset_count, None),
            Verdict::Duplicate { base_offset, end_offset, timestamp } => {
                (base_offset, end_offset, Some(timestamp))
            }
        };
        let log_start_offset = self.watermarks().log_start_offset;
        Ok(Accepted { base_offset, end_offset, duplicate_of, log_start_offset })
    }

    /// The store has queued the batch at the assigned end.
    pub fn on_appended(&mut self, batch: Batch<'_>, epoch: LeaderEpoch, now: Timestamp) {
        self.derived.apply(batch, self.assigned_end, epoch, now);
        self.assigned_end = self.assigned_end + batch.offset_count();
    }

    /// Returns whether the high watermark has moved.
    pub fn on_durable(&mut self, end: Offset) -> bool {
        // A record is committed once every in-sync replica has it on stable storage, and the
        // controller has no other broker to place one on.
        let moved = end > self.high_watermark;
        self.high_watermark = self.high_watermark.max(end);
        moved
    }

    pub fn assigned_end(&self) -> Offset {
        self.assigned_end
    }

    pub fn watermarks(&self) -> Watermarks {
        // No record is ever removed from the front.
        Watermarks { log_start_offset: Offset(0), high_watermark: self.high_watermark }
    }

    pub fn readable(&self, position: FetchPosition) -> Result<Readable, PartitionError> {
        self.leader_epoch(position.leader_epoch)?;
        let offset = position.offset.ok_or(PartitionError::OffsetOutOfRange)?;
        if let Some(last_fetched) = position.last_fetched_epoch {
            let (epoch, end) =
                self.end_of_epoch(last_fetched).ok_or(PartitionError::OffsetOutOfRange)?;
            if epoch < last_fetched || end < offset {
                return Ok(Readable::Diverged(epoch, end));
            }
        }
        if !(self.watermarks().log_start_offset..=self.assigned_end).contains(&offset) {
            return Err(PartitionError::OffsetOutOfRange);
        }
        Ok(Readable::Offsets(offset..self.high_watermark))
    }

    pub fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        // The current epoch ends at what a crash cannot take back.
        self.derived.epochs.end_of(epoch, self.high_watermark)
    }

    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.derived.epochs.epoch_at(offset)
    }
}

#[cfg(test)]
mod tests {
    use ottla_records::{BatchBuilder, Codec, EpochError};

    use super::*;

    fn append(replica: &mut Replica, records: usize) {
        let mut builder = BatchBuilder::new(Codec::Uncompressed);
        (0..records).for_each(|_| _ = builder.push(Timestamp(1), None, Some(b"value")));
        let epoch = replica.leader_epoch(None).unwrap();
        replica.on_appended(Batch::first(&builder.build()).unwrap(), epoch, Timestamp(1));
    }

    fn at(offset: u64) -> FetchPosition {
        FetchPosition { offset: Some(Offset(offset)), leader_epoch: None, last_fetched_epoch: None }
    }

    fn leader(epoch: u32) -> Replica {
        let mut replica = Replica::default();
        assert!(replica.assign(Some(LeaderEpoch(epoch))));
        replica
    }

    #[test]
    fn readers_see_only_what_is_on_stable_storage() {
        let mut replica = leader(0);
        append(&mut replica, 3);
        append(&mut replica, 2);
        assert_eq!(replica.readable(at(0)), Ok(Readable::Offsets(Offset(0)..Offset(0))));

        assert!(replica.on_durable(Offset(3)));
        assert_eq!(replica.readable(at(0)), Ok(Readable::Offsets(Offset(0)..Offset(3))));
        assert_eq!(replica.readable(at(6)), Err(PartitionError::OffsetOutOfRange));
    }

    #[test]
    fn reader_that_is_ahead_in_an_old_epoch_learns_where_it_ended() {
        let mut replica = leader(0);
        append(&mut replica, 3);
        replica.assign(Some(LeaderEpoch(2)));
        append(&mut replica, 4);
        replica.on_durable(Offset(7));

        let ahead = FetchPosition { last_fetched_epoch: Some(LeaderEpoch(0)), ..at(5) };
        assert_eq!(replica.readable(ahead), Ok(Readable::Diverged(LeaderEpoch(0), Offset(3))));
        let stale = FetchPosition { leader_epoch: Some(LeaderEpoch(1)), ..at(5) };
        assert_eq!(replica.readable(stale), Err(EpochError::Fenced.into()));
    }

    #[test]
    fn replica_in_a_failed_directory_never_leads_again() {
        let mut replica = leader(0);
        replica.go_offline();
        assert!(!replica.assign(Some(LeaderEpoch(1))));
        assert_eq!(replica.leader_epoch(None), Err(AppendError::Offline.into()));
    }
}
