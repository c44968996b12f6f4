//! What callers do with a store.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use ottla_platform::Platform;
use ottla_records::{Batch, LeaderEpoch, Offset, PartitionId, Timestamp};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::cache::Cache;
use crate::files::Files;
use crate::format::Generation;
use crate::format::checkpoint::Point;
use crate::format::round::Entry;
use crate::keep::Keeper;
use crate::log::{LogState, Stage};
use crate::read::Reader;
use crate::shared::{Shared, Status};
use crate::write::{Append, Change, Writer};
use crate::{
    AppendError, Cut, FoundRecord, Log, Options, Owner, ReadError, ReadLimits, Records, Recover,
    StoreError, recover,
};

/// The logs in one directory. A log is changed only under its owner's lock.
pub struct Store(Arc<Shared>);

pub struct Opened<O> {
    pub store: Store,
    /// Those that hold or held records.
    pub logs: Vec<Arc<Log<O>>>,
}

impl Store {
    /// Recovers the store and starts its workers. It blocks.
    pub fn open<O: Recover>(
        platform: &Platform,
        options: Options,
    ) -> Result<Opened<O>, StoreError> {
        let files = Files::new(platform.disk.clone(), options.directory.clone());
        let recovered = recover::recover::<O>(platform, &options, &files)?;
        let shared = Arc::new(Shared {
            platform: platform.clone(),
            cache: Mutex::new(Cache::new(options.cache_limit)),
            options,
            files,
            index: recovered.index,
            queue: Mutex::default(),
            logs: Mutex::new(recovered.registry),
            handover: Mutex::default(),
            writer: Default::default(),
            keeper: Default::default(),
            status: watch::Sender::new(Status::Open),
        });
        let link = recovered.manifest.link_before(recovered.active.id);
        let writer = Box::new(Writer::new(shared.clone(), recovered.active, link));
        let keeper =
            Box::new(Keeper::new(shared.clone(), recovered.manifest, recovered.checkpoints));
        shared.writer.0.get_or_init(|| platform.spawner.start_worker("log-writer", writer));
        shared.keeper.0.get_or_init(|| platform.spawner.start_worker("log-keeper", keeper));
        // Either may have rung for the other before its bell was there.
        shared.writer.ring();
        shared.keeper.ring();
        Ok(Opened { store: Self(shared), logs: recovered.logs })
    }

    pub fn directory(&self) -> &Path {
        &self.0.files.directory
    }

    /// A new, empty log. It costs the disk nothing until its first append.
    pub fn create_log<O: Owner>(&self, partition: PartitionId, owner: O) -> Arc<Log<O>> {
        let mut logs = self.0.logs.lock();
        logs.last_id.0 += 1;
        Arc::new(Log::new(logs.last_id, partition, LogState::default(), owner))
    }

    /// Queues one valid batch, to be stored with this base offset and epoch. Offsets may leave a
    /// gap, but never go back. [`flush`](Self::flush) must follow.
    pub fn append<O: Owner>(
        &self,
        log: &Arc<Log<O>>,
        batch: Bytes,
        base_offset: Offset,
        epoch: LeaderEpoch,
    ) -> Result<(), AppendError> {
        let header = Batch::first(&batch).expect("only valid batches are appended");
        let (end, max_timestamp) = (base_offset + header.offset_count(), header.max_timestamp());
        let mut state = log.state.lock();
        assert!(state.assigned.offset <= base_offset && base_offset < end);
        assert_ne!(state.stage, Stage::Deleted);
        let mut queue = self.0.queue.lock();
        queue.admit_append()?;
        if state.stage == Stage::Unwritten {
            state.stage = Stage::Written;
            self.0.logs.lock().written.insert(log.id, log.clone());
            let create = Entry::Create { log: log.id, partition: log.partition() };
            queue.push(log.clone(), Change::Entry(Box::new(create)));
        }
        let generation = state.assigned.generation;
        let append = Append { batch, generation, base_offset, end, max_timestamp, epoch };
        queue.push(log.clone(), Change::Append(append));
        state.assigned.offset = end;
        Ok(())
    }

    /// Has the queue written. It is apart from `append` so that one request makes one round.
    pub fn flush(&self) {
        self.0.writer.ring();
    }

    /// Finds where a truncation to `offset` would leave a log: at the start of the batch that
    /// holds it. It blocks.
    pub fn plan_cut(&self, log: &Log, offset: Offset) -> Result<Cut, ReadError> {
        self.reader(log).plan_cut(offset)
    }

    /// Drops all from the cut on. `owner_state` is the owner's snapshot without those records.
    ///
    /// Before it plans the cut, the owner must have been told through [`Owner::on_durable`] of
    /// every earlier change, a truncation included. [`Log::durable_end`] moves sooner and will not
    /// do: news of the old end could still be on its way, and pass for that of later appends.
    ///
    /// # Panics
    /// If the log has changed since the cut was planned, or had changes queued then.
    pub fn truncate<O: Owner>(
        &self,
        log: &Arc<Log<O>>,
        cut: Cut,
        owner_state: Bytes,
    ) -> Result<(), AppendError> {
        let mut state = log.state.lock();
        assert_eq!(state.assigned, cut.planned_at);
        if cut.end == state.assigned.offset {
            return Ok(());
        }
        let mut queue = self.0.queue.lock();
        queue.admit()?;
        let generation = Generation(state.assigned.generation.0 + 1);
        state.assigned = Point { generation, offset: cut.end };
        let entry =
            Entry::Truncate { log: log.id, cut: state.assigned, size: cut.size, owner_state };
        queue.push(log.clone(), Change::Entry(Box::new(entry)));
        self.flush();
        Ok(())
    }

    /// Ends a log. If a crash comes first, the next open returns it, to be deleted again.
    pub fn delete<O: Owner>(&self, log: &Arc<Log<O>>) {
        let was = std::mem::replace(&mut log.state.lock().stage, Stage::Deleted);
        let mut queue = self.0.queue.lock();
        if was == Stage::Written && queue.admit().is_ok() {
            let mut logs = self.0.logs.lock();
            logs.written.remove(&log.id);
            logs.deleted_since_checkpoint.push(log.id);
            queue.push(log.clone(), Change::Entry(Box::new(Entry::Delete { log: log.id })));
            self.flush();
        }
    }

    /// The durable batches from the one that holds `offsets.start`, or the next after it, up to
    /// `offsets.end`. Damage ends the read, and is an error where it starts the read. It blocks.
    pub fn read(
        &self,
        log: &Log,
        offsets: Range<Offset>,
        limits: ReadLimits,
    ) -> Result<Records, ReadError> {
        self.reader(log).read(offsets, limits)
    }

    /// The same, if it needs nothing from the disk.
    pub fn read_cached(
        &self,
        log: &Log,
        offsets: Range<Offset>,
        limits: ReadLimits,
    ) -> Option<Records> {
        self.reader(log).read_cached(offsets, limits)
    }

    /// The first record in `offsets` whose timestamp is at or after `target`. It blocks.
    pub fn find_timestamp(
        &self,
        log: &Log,
        offsets: Range<Offset>,
        target: Timestamp,
    ) -> Result<Option<FoundRecord>, ReadError> {
        self.reader(log).find_timestamp(offsets, target)
    }

    /// The first record in `offsets` that has their largest timestamp. They must start at a
    /// batch's start or in a gap. It blocks.
    pub fn find_max_timestamp(
        &self,
        log: &Log,
        offsets: Range<Offset>,
    ) -> Result<Option<FoundRecord>, ReadError> {
        self.reader(log).find_max_timestamp(offsets)
    }

    /// Whether appends are refused for want of room.
    pub fn is_disk_full(&self) -> bool {
        self.0.queue.lock().disk_is_full
    }

    pub fn has_failed(&self) -> bool {
        self.0.has_failed()
    }

    /// Refuses further changes, and has the workers finish so that the next open replays nothing.
    pub fn close(&self) {
        self.0.queue.lock().close();
        self.flush();
    }

    /// Waits until the store has closed or failed.
    pub async fn ended(&self) -> Result<(), Arc<StoreError>> {
        let mut status = self.0.status.subscribe();
        match status.wait_for(|status| !matches!(status, Status::Open)).await.as_deref() {
            Ok(Status::Failed(error)) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    fn reader<'a>(&'a self, log: &'a Log) -> Reader<'a> {
        Reader { shared: &self.0, log }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.close();
    }
}
