//! One budget for a node's requests, read buffers and cache.
//!
//! Whatever cannot be given back on demand takes a [`Lease`]. The cache takes none: it sizes
//! itself from [`MemoryBudget::spare`], and so is the first to give way.

mod pool;
#[cfg(test)]
mod tests;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, mem};

use bytes::Bytes;
use tokio::sync::Semaphore;

use pool::Pool;

/// The most that the pool keeps idle, however large the budget is.
const MAX_IDLE_BYTES: usize = 64 << 20;

/// A limit on memory, or a [reserve](Self::reserve) within one. Clones share it.
///
/// Those who wait are served in order. Do not wait while you hold a lease of the same budget:
/// if everyone does, no one is left to release anything.
#[derive(Clone)]
pub struct MemoryBudget(Arc<Share>);

/// What a budget and all of its reserves have in common.
struct Whole {
    limit: usize,
    held: AtomicUsize,
    pool: Pool,
}

struct Share {
    whole: Arc<Whole>,
    capacity: AtomicUsize,
    /// One permit for each byte of `capacity` that is not leased.
    free: Semaphore,
    /// One permit: the right to overdraw.
    overdraft: Semaphore,
}

impl MemoryBudget {
    /// A budget of `limit` bytes. Idle buffers may take a quarter as much again, up to 64 MiB.
    pub fn new(limit: usize) -> Self {
        let limit = limit.min(Semaphore::MAX_PERMITS);
        let pool = Pool::new(MAX_IDLE_BYTES.min(limit / 4));
        Self::share_of(Arc::new(Whole { limit, held: AtomicUsize::new(0), pool }), limit)
    }

    /// Sets `bytes` of this budget aside for good, for one kind of user, which then neither waits
    /// for the others nor holds them up. What a reserve does not use still counts as spare.
    ///
    /// # Panics
    /// If so much is not free. Make reserves at start-up.
    pub fn reserve(&self, bytes: usize) -> Self {
        assert_eq!(self.0.free.forget_permits(bytes), bytes, "no room for a memory reserve");
        self.0.capacity.fetch_sub(bytes, Relaxed);
        Self::share_of(self.0.whole.clone(), bytes)
    }

    fn share_of(whole: Arc<Whole>, capacity: usize) -> Self {
        let (free, overdraft) = (Semaphore::new(capacity), Semaphore::new(1));
        Self(Arc::new(Share { whole, capacity: capacity.into(), free, overdraft }))
    }

    /// The whole budget's limit, less what all leases hold, those of reserves included.
    pub fn spare(&self) -> usize {
        self.0.whole.limit.saturating_sub(self.0.whole.held.load(Relaxed))
    }

    /// The most that can be leased here at one time: the limit, less the reserves made from it.
    pub fn capacity(&self) -> usize {
        self.0.capacity.load(Relaxed)
    }

    /// How much could be leased here without waiting.
    pub fn available(&self) -> usize {
        self.0.free.available_permits()
    }

    /// Waits for `bytes`, or for the whole [capacity](Self::capacity) if that is less.
    pub async fn lease(&self, bytes: usize) -> Lease {
        self.charge(self.permits_for(bytes) as usize).await
    }

    /// Like [`lease`](Self::lease), but gives up instead of waiting.
    pub fn try_lease(&self, bytes: usize) -> Option<Lease> {
        self.try_charge(self.permits_for(bytes) as usize)
    }

    /// Waits for a buffer of `len` bytes. One above the capacity is granted once it is alone.
    pub async fn buffer(&self, len: usize) -> Buffer {
        Buffer::new(self.charge(pool::capacity_for(len)).await, len)
    }

    /// Like [`buffer`](Self::buffer), but gives up instead of waiting.
    pub fn try_buffer(&self, len: usize) -> Option<Buffer> {
        Some(Buffer::new(self.try_charge(pool::capacity_for(len))?, len))
    }

    /// Waits for a buffer beyond the limit. Only one exists at a time, so the excess is bounded,
    /// and yet those who each hold a part and need the rest can finish in turn.
    pub async fn overdraw(&self, len: usize) -> Buffer {
        self.0.overdraft.acquire().await.expect("never closed").forget();
        Buffer::new(Lease::new(self, pool::capacity_for(len), Claim::Overdraft), len)
    }

    /// Frees the idle buffers that were not used since the last call. Returns the bytes that
    /// stay idle.
    pub fn trim(&self) -> usize {
        self.0.whole.pool.trim()
    }

    /// Waits until there may be something to [`trim`](Self::trim), so that an idle node needs no
    /// timer. It is meant for one caller.
    pub async fn until_trimmable(&self) {
        self.0.whole.pool.until_used().await;
    }

    async fn charge(&self, bytes: usize) -> Lease {
        let permits = self.permits_for(bytes);
        self.0.free.acquire_many(permits).await.expect("never closed").forget();
        Lease::new(self, bytes, Claim::Permits(permits as usize))
    }

    fn try_charge(&self, bytes: usize) -> Option<Lease> {
        let permits = self.permits_for(bytes);
        self.0.free.try_acquire_many(permits).ok()?.forget();
        Some(Lease::new(self, bytes, Claim::Permits(permits as usize)))
    }

    fn permits_for(&self, bytes: usize) -> u32 {
        bytes.min(self.capacity()).try_into().unwrap_or(u32::MAX)
    }
}

impl fmt::Debug for MemoryBudget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MemoryBudget({} of {} bytes available)", self.available(), self.capacity())
    }
}

/// Bytes of a [`MemoryBudget`], which go back to it on drop.
#[derive(Debug)]
#[must_use]
pub struct Lease {
    budget: MemoryBudget,
    bytes: usize,
    claim: Claim,
}

#[derive(Debug)]
enum Claim {
    Permits(usize),
    Overdraft,
}

impl Lease {
    fn new(budget: &MemoryBudget, bytes: usize, claim: Claim) -> Self {
        budget.0.whole.held.fetch_add(bytes, Relaxed);
        Self { budget: budget.clone(), bytes, claim }
    }

    /// How much it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Gives back whatever it holds above `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        let share = &self.budget.0;
        let excess = self.bytes.saturating_sub(bytes);
        self.bytes -= excess;
        share.whole.held.fetch_sub(excess, Relaxed);
        if let Claim::Permits(permits) = &mut self.claim {
            let excess = permits.saturating_sub(bytes);
            *permits -= excess;
            share.free.add_permits(excess);
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.shrink_to(0);
        if let Claim::Overdraft = self.claim {
            self.budget.0.overdraft.add_permits(1);
        }
    }
}

/// Reused memory, charged to its budget until it is dropped.
///
/// It is not zeroed, and so starts out with another user's bytes: fill it, or
/// [`truncate`](Self::truncate) it to what you filled, before anyone reads it.
pub struct Buffer {
    memory: Box<[u8]>,
    len: usize,
    lease: Lease,
}

impl Buffer {
    fn new(lease: Lease, len: usize) -> Self {
        Self { memory: lease.budget.0.whole.pool.take(lease.bytes), len, lease }
    }

    /// Shortens it to `len` bytes. All of its memory stays charged.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Shares it without a copy. It is released when the last slice is dropped.
    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory[..self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[..self.len]
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes)", self.len)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.lease.budget.0.whole.pool.put(mem::take(&mut self.memory));
    }
}
