//! How a request waits for many partitions at once, and is woken once.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

use crate::PartitionError;

/// Waits until the batches of one produce request are committed. The caller numbers them.
#[derive(Clone, Default)]
pub struct Commit(Arc<Mutex<Countdown>>);

#[derive(Default)]
struct Countdown {
    outstanding: usize,
    failures: Vec<(u32, PartitionError)>,
    waker: Option<Waker>,
}

impl Commit {
    /// Once none is outstanding: the batches whose fate is unknown, as the leader is no more.
    pub fn poll(&self, cx: &mut Context<'_>) -> Poll<Vec<(u32, PartitionError)>> {
        let mut countdown = self.0.lock();
        if countdown.outstanding > 0 {
            countdown.waker = Some(cx.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(std::mem::take(&mut countdown.failures))
    }

    pub(crate) fn add(&self) -> Self {
        self.0.lock().outstanding += 1;
        self.clone()
    }

    pub(crate) fn settle(self, batch: u32, failure: Option<PartitionError>) -> Option<Waker> {
        let mut countdown = self.0.lock();
        countdown.failures.extend(failure.map(|error| (batch, error)));
        countdown.outstanding -= 1;
        (countdown.outstanding == 0).then(|| countdown.waker.take())?
    }
}

/// Collects which of a fetch's partitions have moved, so that those at rest cost nothing. The
/// caller numbers them. A partition reports once, and then has to be watched again.
#[derive(Clone, Default)]
pub struct Watch(Arc<Mutex<Moved>>);

#[derive(Default)]
struct Moved {
    slots: Vec<u32>,
    waker: Option<Waker>,
}

impl Watch {
    pub fn take_moved(&self) -> Vec<u32> {
        std::mem::take(&mut self.0.lock().slots)
    }

    /// Waits until there is something to take.
    pub async fn moved(&self) {
        std::future::poll_fn(|cx| {
            let mut moved = self.0.lock();
            if !moved.slots.is_empty() {
                return Poll::Ready(());
            }
            moved.waker = Some(cx.waker().clone());
            Poll::Pending
        })
        .await;
    }

    pub(crate) fn report(self, slot: u32) -> Option<Waker> {
        let mut moved = self.0.lock();
        moved.slots.push(slot);
        moved.waker.take()
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
