//! The parts of a simulated machine that need no network: a disk, randomness and threads, each
//! repeating exactly under one seed.

mod contents;
mod disk;
mod names;

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use rand::rngs::SmallRng;
use rand::{RngCore, SeedableRng};
use tokio::sync::Notify;

pub use disk::{Crash, SimDisk};

use crate::{Next, Random, Spawner, Worker};

pub struct SeededRandom(Mutex<SmallRng>);

impl SeededRandom {
    pub fn new(seed: u64) -> Self {
        Self(Mutex::new(SmallRng::seed_from_u64(seed)))
    }
}

impl Random for SeededRandom {
    fn next_u64(&self) -> u64 {
        self.0.lock().next_u64()
    }
}

/// Runs jobs and workers as tasks of the current runtime, with a random pause before each job and
/// each step. The pauses stand in for the time that a disk takes.
#[derive(Clone)]
pub struct SimSpawner {
    pub random: Arc<dyn Random>,
    pub longest_pause: Duration,
}

impl SimSpawner {
    fn pause(&self) -> tokio::time::Sleep {
        let micros = self.random.next_u64() % (self.longest_pause.as_micros() as u64 + 1);
        tokio::time::sleep(Duration::from_micros(micros))
    }
}

impl Spawner for SimSpawner {
    fn run_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        let pause = self.pause();
        tokio::spawn(async move {
            pause.await;
            job();
        });
    }

    fn start_worker(&self, _name: &str, mut worker: Box<dyn Worker>) -> Waker {
        let bell = Arc::new(Bell(Notify::new()));
        let (spawner, waker) = (self.clone(), Waker::from(bell.clone()));
        tokio::spawn(async move {
            loop {
                spawner.pause().await;
                match worker.step() {
                    Next::Now => {}
                    Next::After(wait) => tokio::time::sleep(wait).await,
                    Next::WhenWoken => bell.0.notified().await,
                    Next::WhenWokenOrAfter(wait) => {
                        let _ = tokio::time::timeout(wait, bell.0.notified()).await;
                    }
                    Next::Done => return,
                }
            }
        });
        waker
    }
}

struct Bell(Notify);

impl std::task::Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}
