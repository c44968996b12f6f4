//! The machine itself.
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

mod disk;
mod memory;
mod network;
mod spawner;

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::{Clock, Instant, Platform, Random};

impl Platform {
    /// This machine. Its network and its blocking jobs need a tokio runtime.
    pub fn real() -> Self {
        Self {
            clock: Arc::new(SystemClock),
            disk: Arc::new(disk::SystemDisk),
            memory: memory::usable(),
            network: Arc::new(network::SystemNetwork),
            random: Arc::new(SystemRandom),
            spawner: Arc::new(spawner::Threads),
        }
    }
}

struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn unix_millis(&self) -> i64 {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
    }
}

struct SystemRandom;

impl Random for SystemRandom {
    fn next_u64(&self) -> u64 {
        rand::random()
    }
}
