//! Runs a [`Machine`] for each partition of an internal topic that this node leads.
//!
//! A request runs on its caller's task, under its shard's lock. What it writes is one batch, and
//! what it answers is [`Held`] until all that the shard has written is committed. So no one is ever
//! shown a state that a crash could take back.

mod driver;
mod held;
mod live;
mod log;
mod shard;

use std::sync::Arc;
use std::time::Duration;

use ottla_metadata::Image;
use ottla_partition::Partition;
use ottla_platform::Platform;
use parking_lot::RwLock;
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;

pub use held::{Held, Promised};

use self::log::Log;
use self::shard::{Locked, Shard};
use crate::{Machine, Step, Ticket};

/// For this long after a load has begun, requests wait for it, which saves a client its back-off.
const LOAD_PATIENCE: Duration = Duration::from_secs(1);

/// All shards load side by side, but only so many of them hold a thread and a buffer at once.
const CONCURRENT_READS: usize = 8;

/// Why a shard gives no answer. A client tries again after each of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    #[error("this broker is not the coordinator")]
    NotCoordinator,
    #[error("the coordinator is still reading its log")]
    Loading,
    /// What the request wrote may yet be committed.
    #[error("the coordinator's log was not written within offsets.commit.timeout.ms")]
    TimedOut,
    #[error("the coordinator's disk is full")]
    DiskFull,
    #[error("the coordinator's log is damaged: see the broker's log")]
    Damaged,
}

/// The partition that Kafka keeps `key` in, of a topic with that many.
pub fn partition_for(key: &str, partitions: usize) -> usize {
    let add = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
    let java_hash = key.encode_utf16().fold(0, add);
    java_hash.checked_abs().unwrap_or(0) as usize % partitions
}

/// The shards of one internal topic. Dropping it ends them.
pub struct Runtime<M: Machine> {
    host: Arc<Host<M>>,
    /// By partition. Empty while there is no topic.
    tenures: RwLock<Vec<Option<Arc<Tenure<M>>>>>,
}

/// What all shards share.
struct Host<M> {
    platform: Platform,
    topic: &'static str,
    commit_timeout: Duration,
    new_machine: Box<dyn Fn() -> M + Send + Sync>,
    reads: Semaphore,
}

/// One partition in one leader epoch. Nothing of it passes to the next.
struct Tenure<M: Machine> {
    shard: Arc<Shard<M>>,
    driver: AbortHandle,
}

impl<M: Machine> Drop for Tenure<M> {
    fn drop(&mut self) {
        self.shard.lock().end(Unavailable::NotCoordinator);
        self.driver.abort();
    }
}

impl<M: Machine> Runtime<M> {
    pub fn new(
        platform: Platform,
        topic: &'static str,
        commit_timeout: Duration,
        new_machine: impl Fn() -> M + Send + Sync + 'static,
    ) -> Self {
        let (new_machine, reads) = (Box::new(new_machine), Semaphore::new(CONCURRENT_READS));
        let host = Host { platform, topic, commit_timeout, new_machine, reads };
        Self { host: Arc::new(host), tenures: RwLock::default() }
    }

    /// Takes in new metadata, once this node's `replicas` of the topic have acted on it. They are
    /// by index, one entry for each partition. Calls must not overlap, and they block.
    pub fn follow(&self, image: &Arc<Image>, replicas: &[Option<Partition>]) {
        // With another number of partitions, keys belong to other shards. No new epoch fences the
        // old ones then, so they must end before the next begin to load.
        if self.tenures.read().len() != replicas.len() {
            self.stop();
        }
        let before = self.tenures.read().clone();
        let tenures = replicas.iter().enumerate().map(|(index, replica)| {
            let log = Log::if_leader(replica.as_ref()?)?;
            if let Some(Some(kept)) = before.get(index)
                && kept.shard.log == log
            {
                kept.shard.lock().on_metadata(image);
                return Some(kept.clone());
            }
            let shard = Arc::new(Shard::new(self.host.clone(), log, image.clone()));
            let driver = tokio::spawn(driver::drive(shard.clone())).abort_handle();
            Some(Arc::new(Tenure { shard, driver }))
        });
        let tenures = tenures.collect();
        *self.tenures.write() = tenures;
    }

    /// Ends every shard.
    pub fn stop(&self) {
        let ended = std::mem::take(&mut *self.tenures.write());
        drop(ended);
    }

    /// Runs a request that may change the machine of `key`.
    pub async fn step<T>(
        &self,
        key: &str,
        request: impl FnOnce(&mut M, &mut Step<'_, M>) -> T,
    ) -> Held<T> {
        self.visit(key, |shard| shard.request(request)).await.unwrap_or_else(Held::refused)
    }

    /// Runs a request that the machine answers through its ticket, in this step or a later one.
    pub async fn submit(
        &self,
        key: &str,
        request: impl FnOnce(&mut M, Ticket, &mut Step<'_, M>),
    ) -> Promised<M::Reply> {
        Promised(self.visit(key, |shard| shard.submit(request)).await)
    }

    /// Looks at the machine of `key`. This works on a full disk too, where the machine may not have
    /// caught up with the metadata.
    pub async fn read<T>(&self, key: &str, look: impl FnOnce(&M, &Image) -> T) -> Held<T> {
        self.visit(key, |shard| shard.read(look)).await.unwrap_or_else(Held::refused)
    }

    /// Looks at the machine of each shard that this node leads.
    pub async fn read_all<T>(&self, look: impl Fn(&M, &Image) -> T) -> Vec<Held<T>> {
        let shards: Vec<_> =
            self.tenures.read().iter().flatten().map(|tenure| tenure.shard.clone()).collect();
        let mut all = Vec::with_capacity(shards.len());
        for shard in shards {
            let seen = shard.visit(LOAD_PATIENCE, |shard| shard.read(&look)).await;
            all.push(seen.unwrap_or_else(Held::refused));
        }
        all
    }

    async fn visit<T>(
        &self,
        key: &str,
        visitor: impl FnOnce(&mut Locked<'_, M>) -> Result<T, Unavailable>,
    ) -> Result<T, Unavailable> {
        self.shard(key)?.visit(LOAD_PATIENCE, visitor).await
    }

    fn shard(&self, key: &str) -> Result<Arc<Shard<M>>, Unavailable> {
        let tenures = self.tenures.read();
        let index = (!tenures.is_empty()).then(|| partition_for(key, tenures.len()));
        let tenure = index.and_then(|index| tenures[index].as_ref());
        Ok(tenure.ok_or(Unavailable::NotCoordinator)?.shard.clone())
    }
}
