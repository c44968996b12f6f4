//! Work that blocks, and so cannot run on an async task.

use std::task::Waker;
use std::time::Duration;

pub trait Spawner: Send + Sync {
    /// Runs one job on a pool of threads.
    fn run_blocking(&self, job: Box<dyn FnOnce() + Send>);

    /// Gives `worker` a thread of its own until it is done. The waker ends its wait, or its next
    /// wait if it is busy.
    fn start_worker(&self, name: &str, worker: Box<dyn Worker>) -> Waker;
}

/// A loop that blocks on the disk, cut into steps so that a simulation can let time pass, or cut
/// the power, between any two of them.
pub trait Worker: Send {
    fn step(&mut self) -> Next;
}

/// When a [`Worker`] wants its next step. It may get one sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Now,
    /// Being woken does not cut this short.
    After(Duration),
    WhenWoken,
    WhenWokenOrAfter(Duration),
    Done,
}
