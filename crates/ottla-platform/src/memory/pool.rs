//! Idle buffers by size class. The first touch of a page costs more than copying it does.

use std::collections::BTreeMap;
use std::mem;
use std::ops::RangeInclusive;

use parking_lot::Mutex;
use tokio::sync::Notify;

/// The allocator reuses smaller blocks faster than we could, and larger ones are rare.
const POOLED: RangeInclusive<usize> = 8 << 10..=16 << 20;

/// Even an empty buffer is charged this much, for its bookkeeping.
const MIN_CAPACITY: usize = 128;

/// The size of the buffer that serves `len` bytes. Four classes to each power of two keep the
/// waste under a quarter.
pub fn capacity_for(len: usize) -> usize {
    if POOLED.contains(&len) {
        len.next_multiple_of(1 << (len.ilog2() - 2))
    } else {
        len.max(MIN_CAPACITY)
    }
}

pub struct Pool {
    max_idle_bytes: usize,
    idle: Mutex<Idle>,
    used: Notify,
}

#[derive(Default)]
struct Idle {
    classes: BTreeMap<usize, Class>,
    bytes: usize,
    /// Whether a buffer came back since a trim last left the pool empty.
    used: bool,
}

#[derive(Default)]
struct Class {
    /// The one used last is on top, where it is most likely still in the CPU's cache.
    stack: Vec<Box<[u8]>>,
    /// How many at the bottom have lain there since the last trim.
    stale: usize,
}

impl Pool {
    pub fn new(max_idle_bytes: usize) -> Self {
        Self { max_idle_bytes, idle: Mutex::default(), used: Notify::new() }
    }

    pub fn take(&self, capacity: usize) -> Box<[u8]> {
        self.take_idle(capacity).unwrap_or_else(|| vec![0; capacity].into_boxed_slice())
    }

    fn take_idle(&self, capacity: usize) -> Option<Box<[u8]>> {
        if !POOLED.contains(&capacity) {
            return None;
        }
        let mut idle = self.idle.lock();
        let class = idle.classes.get_mut(&capacity)?;
        let memory = class.stack.pop()?;
        class.stale = class.stale.min(class.stack.len());
        idle.bytes -= capacity;
        Some(memory)
    }

    pub fn put(&self, memory: Box<[u8]>) {
        if !POOLED.contains(&memory.len()) {
            return;
        }
        let mut idle = self.idle.lock();
        if idle.bytes + memory.len() <= self.max_idle_bytes {
            idle.bytes += memory.len();
            idle.classes.entry(memory.len()).or_default().stack.push(memory);
            if !mem::replace(&mut idle.used, true) {
                self.used.notify_one();
            }
        }
    }

    pub fn trim(&self) -> usize {
        // Declared first, so that the buffers are freed after the lock is released.
        let mut stale = Vec::new();
        let mut idle = self.idle.lock();
        for class in idle.classes.values_mut() {
            stale.extend(class.stack.drain(..class.stale));
            class.stale = class.stack.len();
        }
        idle.bytes -= stale.iter().map(|memory| memory.len()).sum::<usize>();
        idle.used = idle.bytes > 0;
        idle.bytes
    }

    pub async fn until_used(&self) {
        while !self.idle.lock().used {
            self.used.notified().await;
        }
    }
}
