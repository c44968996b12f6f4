//! One shard on a simulated disk, whose writer the test can hold up.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::task::Waker;
use std::time::Duration;

use ottla_coordinator::runtime::{Held, Promised, Runtime, Unavailable};
use ottla_partition::{Directory, Partition};
use ottla_platform::sim::{SeededRandom, SimDisk, SimSpawner};
use ottla_platform::{MemoryBudget, Next, Platform, Spawner, Worker};
use ottla_records::{BatchBuilder, Codec, LeaderEpoch, PartitionId, Timestamp, TopicId};
use ottla_store::{Options, Sizes};

use crate::counter::Counter;

pub const KEY: &str = "key";
pub const COMMIT_TIMEOUT: Duration = Duration::from_secs(5);
pub const DIRECTORY: &str = "/store";

pub struct Scene {
    pub runtime: Runtime<Counter>,
    pub disk: SimDisk,
    pub partition: Partition,
    is_stalled: Arc<AtomicBool>,
    loads: Arc<AtomicU32>,
}

impl Scene {
    /// It leads in epoch 0.
    pub fn new() -> Self {
        let (disk, random) = (SimDisk::new(1), Arc::new(SeededRandom::new(1)));
        let (is_stalled, loads) = <(Arc<AtomicBool>, Arc<AtomicU32>)>::default();
        let threads =
            SimSpawner { random: random.clone(), longest_pause: Duration::from_millis(2) };
        let spawner = Arc::new(Stallable { inner: threads, is_stalled: is_stalled.clone() });
        let platform = Platform { disk: disk.mount(), random, spawner, ..Platform::real() };
        let options = Options {
            directory: DIRECTORY.into(),
            create: true,
            sync: true,
            cache_limit: 0,
            budget: MemoryBudget::new(1 << 20),
            sizes: Sizes { reserve_step: 16 << 10, spare_space: 64 << 10, ..Sizes::default() },
        };
        let (directory, _) = Directory::open(&platform, options).unwrap();
        let topic = TopicId(uuid::Uuid::from_u128(1));
        let partition = directory.create_partition(PartitionId { topic, index: 0 });
        let counted = loads.clone();
        let runtime = Runtime::new(platform, "__counters", COMMIT_TIMEOUT, move || {
            counted.fetch_add(1, Relaxed);
            Counter::default()
        });
        let scene = Self { runtime, disk, partition, is_stalled, loads };
        scene.lead(Some(0));
        scene
    }

    pub fn lead(&self, epoch: Option<u32>) {
        self.partition.assign(epoch.map(LeaderEpoch));
        self.runtime.follow(&Arc::default(), &[Some(self.partition.clone())]);
    }

    pub fn stall_disk(&self, is_stalled: bool) {
        self.is_stalled.store(is_stalled, Relaxed);
    }

    pub fn loads(&self) -> u32 {
        self.loads.load(Relaxed)
    }

    /// Writes a record in epoch 0, behind the machine's back.
    pub fn write(&self, key: &[u8], value: &[u8]) {
        let mut batch = BatchBuilder::new(Codec::Uncompressed);
        batch.push(Timestamp(0), Some(key), Some(value));
        self.partition.append(batch.build(), LeaderEpoch(0), Timestamp(0)).unwrap();
        self.partition.flush();
    }

    pub async fn begin_adding(&self, amount: u64) -> Held<u64> {
        self.runtime.step(KEY, |counter, step| counter.add(amount, step)).await
    }

    pub async fn add(&self, amount: u64) -> Result<u64, Unavailable> {
        self.begin_adding(amount).await.committed().await
    }

    pub async fn watch(&self) -> Promised<u64> {
        self.runtime.submit(KEY, |counter, ticket, _| counter.watchers.push(ticket)).await
    }

    pub async fn look<T>(&self, look: impl FnOnce(&Counter) -> T) -> Result<T, Unavailable> {
        self.runtime.read(KEY, |counter, _| look(counter)).await.committed().await
    }

    pub async fn total(&self) -> Result<u64, Unavailable> {
        self.look(|counter| counter.total).await
    }
}

struct Stallable<T> {
    inner: T,
    is_stalled: Arc<AtomicBool>,
}

impl Spawner for Stallable<SimSpawner> {
    fn run_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        self.inner.run_blocking(job);
    }

    fn start_worker(&self, name: &str, inner: Box<dyn Worker>) -> Waker {
        let worker = Stallable { inner, is_stalled: self.is_stalled.clone() };
        self.inner.start_worker(name, Box::new(worker))
    }
}

impl Worker for Stallable<Box<dyn Worker>> {
    fn step(&mut self) -> Next {
        if self.is_stalled.load(Relaxed) {
            return Next::WhenWokenOrAfter(Duration::from_millis(10));
        }
        self.inner.step()
    }
}
