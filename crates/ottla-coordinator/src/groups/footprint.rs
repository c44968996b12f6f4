//! The memory that all of a node's groups take together.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Shared by a node's shards. At its limit nothing may grow, but what is there goes on working.
/// Offsets are durable, so without one a client could make every later start run out of memory.
#[derive(Clone)]
pub struct Footprint {
    total: Arc<AtomicUsize>,
    limit: usize,
}

impl Footprint {
    pub fn new(limit: usize) -> Self {
        Self { total: Arc::default(), limit }
    }

    pub(super) fn is_full(&self) -> bool {
        self.total.load(Relaxed) >= self.limit
    }

    /// Notes that what was `counted` now takes `bytes`.
    pub(super) fn recount(&self, counted: &mut usize, bytes: usize) {
        let change = bytes.wrapping_sub(std::mem::replace(counted, bytes));
        if change == 0 {
            return;
        }
        let before = self.total.fetch_add(change, Relaxed);
        if before < self.limit && before.wrapping_add(change) >= self.limit {
            tracing::warn!(
                "groups and offsets take {} MiB: refusing more until some are deleted or expire",
                self.limit >> 20
            );
        }
    }
}
