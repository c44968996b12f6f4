//! Changes that wait for the writer.
//!
//! It needs no capacity of its own: a queued batch is part of a request, which the memory budget
//! has admitted and whose connection waits for it.

use std::sync::Arc;

use bytes::Bytes;
use ottla_records::{BATCH_PREFIX_SIZE, LeaderEpoch, Offset, Timestamp};

use crate::format::round::Entry;
use crate::format::{Generation, LogId};
use crate::shared::Shared;
use crate::{AppendError, Log};

pub struct Append {
    pub batch: Bytes,
    pub generation: Generation,
    pub base_offset: Offset,
    pub end: Offset,
    pub max_timestamp: Timestamp,
    pub epoch: LeaderEpoch,
}

impl Append {
    /// The start of the batch as it is stored. The rest is stored as it came.
    pub fn stamped_prefix(&self) -> [u8; BATCH_PREFIX_SIZE] {
        let mut prefix = *self.batch.first_chunk().expect("a batch has a header");
        ottla_records::stamp(&mut prefix, self.base_offset, self.epoch);
        prefix
    }
}

pub enum Change {
    Append(Append),
    Entry(Box<Entry>),
}

pub struct Queued {
    /// Beside the log, so that sorting follows no pointers.
    pub id: LogId,
    pub log: Arc<Log>,
    pub change: Change,
}

impl Queued {
    fn size(&self) -> usize {
        match &self.change {
            Change::Append(append) => append.batch.len(),
            Change::Entry(_) => 0,
        }
    }
}

#[derive(Default)]
pub struct Queue {
    changes: Vec<Queued>,
    size: usize,
    /// The keeper wants to know the round that takes the last of this many changes.
    barrier: Option<usize>,
    closed: bool,
    pub disk_is_full: bool,
}

impl Queue {
    pub fn admit(&self) -> Result<(), AppendError> {
        if self.closed { Err(AppendError::Offline) } else { Ok(()) }
    }

    pub fn admit_append(&self) -> Result<(), AppendError> {
        self.admit()?;
        if self.disk_is_full { Err(AppendError::Full) } else { Ok(()) }
    }

    pub fn push(&mut self, log: Arc<Log>, change: Change) {
        let queued = Queued { id: log.id, log, change };
        self.size += queued.size();
        self.changes.push(queued);
    }

    pub fn len(&self) -> usize {
        self.changes.len()
    }

    pub fn push_barrier(&mut self) {
        self.barrier = Some(self.changes.len());
    }

    pub fn close(&mut self) {
        self.closed = true;
    }
}

/// The changes of the next round, in the order of their logs.
#[derive(Default)]
pub struct Gathered {
    pub changes: Vec<Queued>,
    pub has_barrier: bool,
}

impl Gathered {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && !self.has_barrier
    }

    /// Takes a round's worth from the queue, unless it still has one. Returns whether the queue
    /// is closed.
    pub fn refill(&mut self, shared: &Shared) -> bool {
        let mut queue = shared.queue.lock();
        let closed = queue.closed;
        if !self.is_empty() {
            return closed;
        }
        let limit = shared.options.sizes.round;
        if queue.size <= limit {
            std::mem::swap(&mut queue.changes, &mut self.changes);
            queue.size = 0;
        } else {
            let mut size = 0;
            let fits = |queued: &&Queued| {
                size += queued.size();
                size <= limit
            };
            let count = queue.changes.iter().take_while(fits).count().max(1);
            self.changes.extend(queue.changes.drain(..count));
            queue.size -= self.changes.iter().map(Queued::size).sum::<usize>();
        }
        queue.barrier = queue.barrier.map(|ahead| ahead.saturating_sub(self.changes.len()));
        self.has_barrier = queue.barrier.take_if(|ahead| *ahead == 0).is_some();
        drop(queue);
        // A stable sort, so each log's changes keep their order.
        self.changes.sort_by_key(|queued| queued.id);
        closed
    }

    pub fn shrink(&mut self, shared: &Shared) {
        self.changes.shrink_to_fit();
        shared.queue.lock().changes.shrink_to_fit();
    }
}
