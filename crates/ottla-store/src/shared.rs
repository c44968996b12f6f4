//! What callers, the writer and the keeper all reach.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use ottla_platform::Platform;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::cache::Cache;
use crate::files::Files;
use crate::format::LogId;
use crate::format::names::Name;
use crate::index::Index;
use crate::keep::Handover;
use crate::write::Queue;
use crate::{Log, Options, StoreError};

/// Locks are taken in this order: an owner's, a log's state, the queue, then any one of the rest.
pub struct Shared {
    pub platform: Platform,
    pub options: Options,
    pub files: Files,
    pub index: Index,
    pub queue: Mutex<Queue>,
    pub cache: Mutex<Cache>,
    pub logs: Mutex<Logs>,
    pub handover: Mutex<Handover>,
    pub writer: Bell,
    pub keeper: Bell,
    pub status: watch::Sender<Status>,
}

/// The logs that are on disk or in the queue.
#[derive(Default)]
pub struct Logs {
    pub last_id: LogId,
    pub written: BTreeMap<LogId, Arc<Log>>,
    pub deleted_since_checkpoint: Vec<LogId>,
}

#[derive(Clone, Debug)]
pub enum Status {
    Open,
    Closed,
    Failed(Arc<StoreError>),
}

/// Wakes a worker. One that has not started yet takes its first step anyway.
#[derive(Default)]
pub struct Bell(pub OnceLock<Waker>);

impl Bell {
    pub fn ring(&self) {
        if let Some(waker) = self.0.get() {
            waker.wake_by_ref();
        }
    }
}

impl Shared {
    pub fn has_failed(&self) -> bool {
        matches!(*self.status.borrow(), Status::Failed(_))
    }

    /// Has the keeper rebuild a table.
    pub fn report_unreadable(&self, table: Name) {
        self.handover.lock().unreadable_tables.insert(table);
        self.keeper.ring();
    }

    /// Takes the store offline for the rest of this process.
    pub fn fail(&self, error: StoreError) {
        self.queue.lock().close();
        self.status.send_if_modified(|status| {
            let first = matches!(status, Status::Open);
            if first {
                tracing::error!(
                    "log directory {} is offline: {error}",
                    self.files.directory.display()
                );
                *status = Status::Failed(Arc::new(error));
            }
            first
        });
        self.writer.ring();
        self.keeper.ring();
        let logs: Vec<_> = self.logs.lock().written.values().cloned().collect();
        let mut wakers = Vec::new();
        logs.iter().for_each(|log| log.owner.on_offline(&mut wakers));
        wakers.into_iter().for_each(Waker::wake);
    }
}
