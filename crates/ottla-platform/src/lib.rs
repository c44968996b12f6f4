//! Everything that a node takes from its machine: clock, disk, network, randomness, threads and
//! memory. The simulator hands in its own, and so runs the code that we ship.
//!
//! Async tasks and timers are tokio's, which the simulator drives itself. This crate knows
//! nothing of Kafka.

mod disk;
pub mod document;
mod memory;
mod network;
mod real;
#[cfg(feature = "sim")]
pub mod sim;
mod spawner;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

pub use disk::{Access, BLOCK_SIZE, Disk, DiskLock, File, Space, is_shortage};
pub use memory::{Buffer, Lease, MemoryBudget};
pub use network::{Listener, Network, Stream};
pub use spawner::{Next, Spawner, Worker};
pub use tokio::time::Instant;

/// The machine that a node runs on.
#[derive(Clone)]
pub struct Platform {
    pub clock: Arc<dyn Clock>,
    pub disk: Arc<dyn Disk>,
    /// The bytes of memory that the process may use: the machine's, or its container's limit.
    pub memory: u64,
    pub network: Arc<dyn Network>,
    pub random: Arc<dyn Random>,
    pub spawner: Arc<dyn Spawner>,
}

impl Platform {
    /// Runs `job`, which may use the disk or much CPU, off the network threads.
    pub async fn blocking<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        let (done, result) = tokio::sync::oneshot::channel();
        let job = move || drop(done.send(catch_unwind(AssertUnwindSafe(job))));
        self.spawner.run_blocking(Box::new(job));
        match result.await {
            Ok(outcome) => outcome.unwrap_or_else(|panic| resume_unwind(panic)),
            // The runtime is shutting down, and will drop the caller too.
            Err(_) => std::future::pending().await,
        }
    }
}

pub trait Clock: Send + Sync {
    /// For deadlines: it never goes back.
    fn now(&self) -> Instant;

    /// Milliseconds since the Unix epoch. It may jump either way.
    fn unix_millis(&self) -> i64;
}

pub trait Random: Send + Sync {
    fn next_u64(&self) -> u64;

    fn next_u128(&self) -> u128 {
        u128::from(self.next_u64()) << 64 | u128::from(self.next_u64())
    }
}
