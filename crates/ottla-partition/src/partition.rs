//! A replica with its log: what handlers call.

use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;

use bytes::Bytes;
use ottla_platform::Platform;
use ottla_records::{
    Batch, LeaderEpoch, Offset, PartitionId, Sequenced, Timestamp, TimestampType, ValidBatch,
};
use ottla_store::{FoundRecord, Log, Options, ReadError, ReadLimits, Records, Store, StoreError};
use parking_lot::MutexGuard;

use crate::state::{Guarded, State};
use crate::{Accepted, Commit, FetchPosition, PartitionError, Readable, Watch, Watermarks};

/// A store whose logs are partitions.
#[derive(Clone)]
pub struct Directory {
    pub store: Arc<Store>,
}

impl Directory {
    /// Recovers the store, with the partitions that have records there. None leads yet. It blocks.
    pub fn open(
        platform: &Platform,
        options: Options,
    ) -> Result<(Self, Vec<Partition>), StoreError> {
        let opened = Store::open::<Guarded>(platform, options)?;
        let store = Arc::new(opened.store);
        let resume = |log: Arc<Log<Guarded>>| {
            // Not from the replay, which skips damaged batches: their offsets stay taken.
            let end = log.durable_end();
            log.owner.0.lock().replica.resume_at(end);
            Partition { store: store.clone(), log }
        };
        let partitions = opened.logs.into_iter().map(resume).collect();
        Ok((Self { store }, partitions))
    }

    pub fn create_partition(&self, id: PartitionId) -> Partition {
        Partition { store: self.store.clone(), log: self.store.create_log(id, Guarded::default()) }
    }
}

/// A cheap handle. Methods that say so block on the disk; the rest take only the partition's lock.
#[derive(Clone)]
pub struct Partition {
    store: Arc<Store>,
    log: Arc<Log<Guarded>>,
}

impl Partition {
    pub fn id(&self) -> PartitionId {
        self.log.partition()
    }

    /// The bytes of its batches.
    pub fn size(&self) -> u64 {
        self.log.size()
    }

    /// Leads in `epoch`, or not at all.
    pub fn assign(&self, epoch: Option<LeaderEpoch>) {
        let mut wakers = Vec::new();
        let mut state = self.lock();
        if state.replica.assign(epoch) {
            state.dismiss(PartitionError::NotLeader, &mut wakers);
        }
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
    }

    /// Drops its records for good.
    pub fn delete(&self) {
        self.assign(None);
        let _appends_held_off = self.lock();
        self.store.delete(&self.log);
    }

    /// Gives a batch its offsets and queues it, unless it is a retry. Either way, `commit` waits
    /// for it under the number `batch_number`. The store's `flush` must follow.
    pub fn produce(
        &self,
        batch: ValidBatch,
        timestamp_type: TimestampType,
        now: Timestamp,
        commit: &Commit,
        batch_number: u32,
    ) -> Result<Accepted, PartitionError> {
        let batch = match timestamp_type {
            TimestampType::CreateTime => batch,
            TimestampType::LogAppendTime => batch.with_append_time(now),
        };
        let header = batch.batch();
        let mut state = self.lock();
        let epoch = state.replica.leader_epoch(None)?;
        let accepted = state.replica.place(header.producer(), header.offset_count())?;
        if accepted.duplicate_of.is_none() {
            self.store.append(
                &self.log,
                batch.clone().into_bytes(),
                accepted.base_offset,
                epoch,
            )?;
            state.replica.on_appended(header, epoch, now);
        }
        state.await_commit(accepted.end_offset, commit, batch_number);
        Ok(accepted)
    }

    /// Queues a batch that this node has built, unless `epoch` has ended. Returns where the log then
    /// ends. [`flush`](Self::flush) must follow.
    pub fn append(
        &self,
        batch: Bytes,
        epoch: LeaderEpoch,
        now: Timestamp,
    ) -> Result<Offset, PartitionError> {
        let header = Batch::first(&batch).expect("we built it");
        let mut state = self.lock();
        state.replica.leader_epoch(Some(epoch))?;
        self.store.append(&self.log, batch.clone(), state.replica.assigned_end(), epoch)?;
        state.replica.on_appended(header, epoch, now);
        Ok(state.replica.assigned_end())
    }

    /// Has all that was queued in its directory written.
    pub fn flush(&self) {
        self.store.flush();
    }

    pub fn is_disk_full(&self) -> bool {
        self.store.is_disk_full()
    }

    /// The offsets of all its records, committed or not, unless `epoch` has ended.
    pub fn assigned_offsets(&self, epoch: LeaderEpoch) -> Result<Range<Offset>, PartitionError> {
        let state = self.lock();
        state.replica.leader_epoch(Some(epoch))?;
        Ok(state.replica.watermarks().log_start_offset..state.replica.assigned_end())
    }

    /// What to wait for until all below `end` is committed in `epoch`. `None` if it is.
    pub fn commit_of(
        &self,
        end: Offset,
        epoch: LeaderEpoch,
    ) -> Result<Option<Commit>, PartitionError> {
        let mut state = self.lock();
        state.replica.leader_epoch(Some(epoch))?;
        let commit = (end > state.replica.watermarks().high_watermark).then(Commit::default);
        commit.iter().for_each(|commit| state.await_commit(end, commit, 0));
        Ok(commit)
    }

    /// Whether this producer's sequence numbers are being checked here.
    pub fn knows_producer(&self, batch: Sequenced) -> bool {
        self.lock().replica.derived.producers.knows(batch.producer_id, batch.producer_epoch)
    }

    /// Forgets the producers that have been idle since `before`, and returns since when the
    /// idlest of the others has been.
    pub fn expire_producers(&self, before: Timestamp) -> Option<Timestamp> {
        let producers = &mut self.lock().replica.derived.producers;
        producers.expire(before);
        producers.oldest_activity()
    }

    /// What a reader may have. On success, `watch` is told of the next change under its slot.
    pub fn readable(
        &self,
        position: FetchPosition,
        watch: Option<(&Watch, u32)>,
    ) -> Result<(Watermarks, Readable), PartitionError> {
        let mut state = self.lock();
        let readable = state.replica.readable(position)?;
        state.watchers.extend(watch.map(|(watch, slot)| (watch.clone(), slot)));
        Ok((state.replica.watermarks(), readable))
    }

    pub fn unwatch(&self, watch: &Watch) {
        self.lock().watchers.retain(|(other, _)| !other.is(watch));
    }

    /// `None` if it takes the disk.
    pub fn read_cached(&self, offsets: Range<Offset>, limits: ReadLimits) -> Option<Records> {
        self.store.read_cached(&*self.log, offsets, limits)
    }

    /// It blocks.
    pub fn read(
        &self,
        offsets: Range<Offset>,
        limits: ReadLimits,
    ) -> Result<Records, PartitionError> {
        self.store.read(&*self.log, offsets, limits).map_err(|error| self.report(error))
    }

    /// The first offset, with its epoch.
    pub fn earliest(&self, claimed: Option<LeaderEpoch>) -> Result<FoundRecord, PartitionError> {
        let state = self.lock();
        state.replica.leader_epoch(claimed)?;
        let offset = state.replica.watermarks().log_start_offset;
        Ok(FoundRecord {
            offset,
            timestamp: Timestamp::NONE,
            leader_epoch: state.replica.epoch_at(offset),
        })
    }

    /// The high watermark, with the current epoch.
    pub fn latest(&self, claimed: Option<LeaderEpoch>) -> Result<FoundRecord, PartitionError> {
        let state = self.lock();
        let leader_epoch = Some(state.replica.leader_epoch(claimed)?);
        let offset = state.replica.watermarks().high_watermark;
        Ok(FoundRecord { offset, timestamp: Timestamp::NONE, leader_epoch })
    }

    /// The first committed record at or after `target`, or with the largest timestamp if there is
    /// no target. It blocks.
    pub fn find_by_time(
        &self,
        claimed: Option<LeaderEpoch>,
        target: Option<Timestamp>,
    ) -> Result<Option<FoundRecord>, PartitionError> {
        let committed = self.earliest(claimed)?.offset..self.latest(claimed)?.offset;
        let found = match target {
            Some(target) => self.store.find_timestamp(&*self.log, committed, target),
            None => self.store.find_max_timestamp(&*self.log, committed),
        };
        found.map_err(|error| self.report(error))
    }

    /// The largest known epoch that is not above `epoch`, and where it ends.
    pub fn end_of_epoch(
        &self,
        claimed: Option<LeaderEpoch>,
        epoch: Option<LeaderEpoch>,
    ) -> Result<Option<(LeaderEpoch, Offset)>, PartitionError> {
        let state = self.lock();
        state.replica.leader_epoch(claimed)?;
        Ok(epoch.and_then(|epoch| state.replica.end_of_epoch(epoch)))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.log.owner.0.lock()
    }

    fn report(&self, error: ReadError) -> PartitionError {
        // A consumer asks again at once, and for as long as the damage lasts.
        if self.lock().is_news(&error) {
            tracing::error!("cannot read partition {}: {error}", self.id());
        }
        match error {
            ReadError::Damaged { .. } => PartitionError::Damaged,
            ReadError::Store(_) => PartitionError::Unreadable,
        }
    }
}
