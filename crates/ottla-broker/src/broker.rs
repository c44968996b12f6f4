//! What the handlers of a running node share.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use ottla_config::Config;
use ottla_controller::{Committed, Controller};
use ottla_coordinator::groups::Groups;
use ottla_coordinator::runtime::Runtime;
use ottla_partition::Directory;
use ottla_platform::{MemoryBudget, Platform};
use ottla_protocol::FrameMemory;
use ottla_records::{DirectoryId, NodeId, Timestamp};
use tokio::sync::{Mutex, Semaphore, watch};

use crate::api::FetchSessions;
use crate::view::View;
use crate::witness::Peers;

/// Each may hold `max.decompressed.batch.bytes`, and a core for a tenth of a second.
pub const LARGE_EXPANSIONS: usize = 2;

/// Each may hold 32 MiB, and a core.
pub const RECOMPRESSIONS: usize = 8;

pub struct Broker {
    pub platform: Platform,
    pub config: Config,
    pub id: NodeId,
    pub controller: Controller,
    pub views: watch::Receiver<Arc<View>>,
    /// Held while waiting for a view. A `watch` wakes several waiters in a random order, which the
    /// simulator could not repeat.
    pub turn_to_wait: Mutex<()>,
    pub directories: Vec<LogDirectory>,
    /// For the records in replies.
    pub memory: MemoryBudget,
    pub frame_memory: FrameMemory,
    pub recompressions: Semaphore,
    pub large_expansions: Semaphore,
    pub fetch_sessions: FetchSessions,
    /// What is left of the block that the controller gave us.
    pub producer_ids: Mutex<Range<i64>>,
    pub groups: Arc<Runtime<Groups>>,
    /// Held while the offsets topic is being created. It keeps why that last failed.
    pub offsets_topic_failure: Mutex<Option<String>>,
    /// Why a topic could last not be created for a client that asked for it.
    pub auto_create_failure: parking_lot::Mutex<String>,
    pub peers: Arc<Peers>,
}

#[derive(Clone)]
pub struct LogDirectory {
    pub id: DirectoryId,
    /// One of `log.dirs`, made absolute.
    pub path: PathBuf,
    pub partitions: Directory,
}

impl Broker {
    pub fn view(&self) -> Arc<View> {
        self.views.borrow().clone()
    }

    /// Waits until this broker acts on what the controller has committed, so that a client's next
    /// request finds it done.
    pub async fn caught_up<T>(&self, committed: Committed<T>) -> T {
        let _turn = self.turn_to_wait.lock().await;
        let _ = self.views.clone().wait_for(|view| view.image.version >= committed.version).await;
        committed.value
    }

    pub fn now(&self) -> Timestamp {
        Timestamp(self.platform.clock.unix_millis())
    }

    /// Has all that was appended written.
    pub fn flush(&self) {
        self.directories.iter().for_each(|directory| directory.partitions.store.flush());
    }
}
