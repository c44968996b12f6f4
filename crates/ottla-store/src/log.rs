//! One partition's log, and the caller's state that belongs to it.

use std::collections::VecDeque;
use std::task::Waker;

use bytes::Bytes;
use ottla_records::{Batch, Offset, PartitionId, Timestamp};
use parking_lot::Mutex;

use crate::format::checkpoint::{LogRecord, Point, Shape};
use crate::format::run::Run;
use crate::format::{FileId, LogId};

/// The state that a caller derives from a log, with the lock under which it changes that log.
pub trait Owner: Send + Sync + 'static {
    /// The log has reached `end` on stable storage. The wakers are woken once every owner in the
    /// round has been told.
    fn on_durable(&self, end: Offset, wakers: &mut Vec<Waker>);

    /// The store has failed. What is not durable by now may or may not turn out to be.
    fn on_offline(&self, wakers: &mut Vec<Waker>);

    /// Calls `save` with state that covers all appends so far, while holding off further ones.
    fn snapshot(&self, save: &mut dyn FnMut(Bytes));
}

/// An owner that recovery can rebuild: from a snapshot or from nothing, then batch by batch.
pub trait Recover: Owner + Default {
    /// `None` if the bytes are not a snapshot that it knows.
    fn restore(snapshot: &[u8]) -> Option<Self>;

    fn replay(&mut self, batch: Batch<'_>, written_at: Timestamp);
}

/// It has no file, task or timer of its own. All changes go through the [`Store`](crate::Store).
pub struct Log<O: ?Sized = dyn Owner> {
    pub(crate) id: LogId,
    partition: PartitionId,
    pub(crate) state: Mutex<LogState>,
    pub owner: O,
}

#[derive(Default)]
pub(crate) struct LogState {
    /// Where the log ends once the queue is written.
    pub assigned: Point,
    pub stage: Stage,
    /// What readers see.
    pub shape: Shape,
    /// The runs in files that have no index yet, in key order.
    pub recent: VecDeque<Run>,
    pub changed_since_checkpoint: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stage {
    /// The disk knows nothing of it.
    #[default]
    Unwritten,
    Written,
    Deleted,
}

impl<O> Log<O> {
    pub(crate) fn new(id: LogId, partition: PartitionId, state: LogState, owner: O) -> Self {
        Self { id, partition, state: Mutex::new(state), owner }
    }
}

impl<O: ?Sized> Log<O> {
    pub fn partition(&self) -> PartitionId {
        self.partition
    }

    /// One past the last record on stable storage.
    pub fn durable_end(&self) -> Offset {
        self.state.lock().shape.end
    }

    /// The bytes of its durable batches.
    pub fn size(&self) -> u64 {
        self.state.lock().shape.size
    }
}

impl Log {
    /// Its record for a checkpoint, unless the last one will do.
    pub(crate) fn record(&self, even_if_unchanged: bool) -> Option<LogRecord> {
        if !even_if_unchanged && !self.state.lock().changed_since_checkpoint {
            return None;
        }
        let mut record = None;
        self.owner.snapshot(&mut |owner_state| {
            let mut state = self.state.lock();
            state.changed_since_checkpoint = false;
            record = Some(LogRecord {
                id: self.id,
                partition: self.partition,
                shape: state.shape.clone(),
                owner_reach: state.assigned,
                owner_state,
            });
        });
        record
    }

    /// Drops the runs that an index now has.
    pub(crate) fn forget_through(&self, file: FileId) {
        let recent = &mut self.state.lock().recent;
        let indexed = recent.partition_point(|run| run.file <= file);
        recent.drain(..indexed);
        if recent.is_empty() {
            recent.shrink_to_fit();
        }
    }
}
