//! A machine on which nothing happens unless the test says so.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use ottla_platform::sim::{Crash, SeededRandom, SimDisk};
use ottla_platform::{Clock, Instant, MemoryBudget, Next, Platform, Random, Spawner, Worker};
use ottla_store::{Opened, Options, Sizes, Store, StoreError};
use parking_lot::Mutex;

use crate::owner::Digest;

pub const DIRECTORY: &str = "/store";

pub struct Machine {
    pub disk: SimDisk,
    pub threads: Arc<Threads>,
    pub options: Options,
}

impl Machine {
    pub fn new(seed: u64) -> Self {
        let sizes = Sizes {
            file: 32 << 10,
            file_runs: 200,
            round: 24 << 10,
            run: 2 << 10,
            reserve_step: 16 << 10,
            spare_space: 64 << 10,
            slab: 8 << 10,
            least_cache: 16 << 10,
        };
        let options = Options {
            directory: DIRECTORY.into(),
            create: true,
            sync: true,
            cache_limit: 256 << 10,
            budget: MemoryBudget::new(1 << 30),
            sizes,
        };
        let threads = Arc::new(Threads {
            random: Arc::new(SeededRandom::new(seed)),
            started_at: Instant::now(),
            elapsed: Mutex::default(),
            running: Mutex::default(),
        });
        Self { disk: SimDisk::new(seed), threads, options }
    }

    /// Lets the workers overtake each other, and readers, whenever those wait for the disk.
    pub fn interleave_at_disk_calls(&self) {
        let threads = Arc::downgrade(&self.threads);
        self.disk.before_each_call(move || {
            let Some(threads) = threads.upgrade() else { return };
            while threads.random.next_u64() % 3 == 0 && threads.step() {}
        });
    }

    pub fn open(&mut self) -> Result<Opened<Digest>, StoreError> {
        static UNUSED_PARTS: LazyLock<Platform> = LazyLock::new(Platform::real);
        let platform = Platform {
            clock: self.threads.clone(),
            disk: self.disk.mount(),
            random: self.threads.random.clone(),
            spawner: self.threads.clone(),
            ..UNUSED_PARTS.clone()
        };
        let opened = Store::open(&platform, self.options.clone())?;
        self.options.create = false;
        Ok(opened)
    }

    pub fn crash(&self, crash: Crash) {
        self.threads.end();
        self.disk.crash(crash);
    }

    pub fn close(&self, store: &Store) -> Result<(), Arc<StoreError>> {
        store.close();
        self.threads.settle();
        assert!(self.threads.running.lock().is_empty(), "a worker outlived the store");
        match pin!(store.ended()).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => panic!("the store never ended"),
        }
    }

    /// The store's files whose names have `part` in them, in order.
    pub fn files(&self, part: &str) -> Vec<PathBuf> {
        let names = self.disk.mount().list(Path::new(DIRECTORY)).unwrap();
        let names = names.into_iter().filter(|name| name.contains(part));
        names.map(|name| Path::new(DIRECTORY).join(name)).collect()
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.threads.end();
    }
}

/// A worker gets a step only when it asked for one, so a lost wake-up leaves work undone.
pub struct Threads {
    random: Arc<SeededRandom>,
    started_at: Instant,
    elapsed: Mutex<Duration>,
    running: Mutex<Vec<Arc<Thread>>>,
}

struct Thread {
    name: String,
    worker: Mutex<Box<dyn Worker>>,
    bell: Arc<Bell>,
    due: Mutex<Option<Duration>>,
}

struct Bell(AtomicBool);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl Threads {
    /// Steps one of the workers that are ready, if there is one.
    pub fn step(&self) -> bool {
        self.step_named("")
    }

    /// The same, of those whose names have `part` in them.
    pub fn step_named(&self, part: &str) -> bool {
        let now = *self.elapsed.lock();
        let mut ready = self.running.lock().clone();
        ready.retain(|thread| {
            let is_due = thread.due.lock().is_some_and(|due| due <= now);
            (is_due || thread.bell.0.load(Relaxed))
                && thread.name.contains(part)
                && !thread.worker.is_locked()
        });
        if ready.is_empty() {
            return false;
        }
        let thread = &ready[self.random.next_u64() as usize % ready.len()];
        thread.bell.0.store(false, Relaxed);
        let next = thread.worker.lock().step();
        *thread.due.lock() = match next {
            Next::Now | Next::After(_) => Some(now),
            Next::WhenWokenOrAfter(wait) => Some(now + wait),
            Next::WhenWoken | Next::Done => None,
        };
        if next == Next::Done {
            self.running.lock().retain(|other| !Arc::ptr_eq(other, thread));
        }
        true
    }

    /// Runs until every worker waits. No time passes.
    pub fn run(&self) {
        assert!((0..10_000).any(|_| !self.step()), "a worker spins");
    }

    pub fn pass(&self, time: Duration) {
        *self.elapsed.lock() += time;
    }

    /// Runs until no worker has work or a timer left.
    pub fn settle(&self) {
        for _ in 0..100 {
            self.run();
            let due = self.running.lock().iter().filter_map(|thread| *thread.due.lock()).min();
            let Some(due) = due else { return };
            *self.elapsed.lock() = due;
        }
        panic!("a timer never stops");
    }

    fn end(&self) {
        self.running.lock().clear();
    }
}

impl Spawner for Threads {
    fn run_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        job();
    }

    fn start_worker(&self, name: &str, worker: Box<dyn Worker>) -> Waker {
        let bell = Arc::new(Bell(AtomicBool::new(true)));
        let (name, worker, due) = (name.into(), Mutex::new(worker), Mutex::default());
        self.running.lock().push(Arc::new(Thread { name, worker, bell: bell.clone(), due }));
        bell.into()
    }
}

impl Clock for Threads {
    fn now(&self) -> Instant {
        self.started_at + *self.elapsed.lock()
    }

    fn unix_millis(&self) -> i64 {
        self.elapsed.lock().as_millis() as i64
    }
}
