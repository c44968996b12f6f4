//! A consumer of all partitions, on a thread of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ottla_records::Offset;

use super::fetcher::{Delivery, Fetcher};
use super::latency::Sighting;
use super::{PATIENCE, Shape, Target};

/// How often a lagging consumer looks whether the producers have moved on.
const LAG_CHECK: Duration = Duration::from_millis(5);

/// Keeps a consumer `records` behind the producers. Counted so, the lag stays the same through
/// the pauses between runs.
pub struct Lag {
    pub records: u64,
    pub acknowledged: Arc<AtomicU64>,
}

/// Dropping it ends the thread.
pub struct Consumer {
    /// Holds at most one run's deliveries. It closes when the thread ends.
    deliveries: Receiver<Result<Delivery>>,
    stopping: Arc<AtomicBool>,
}

impl Consumer {
    pub fn start(target: &Target, shape: Shape, from: Offset, lag: Option<Lag>) -> Result<Self> {
        let fetcher = Fetcher::connect(target, shape, from)?;
        let (sender, deliveries) = channel();
        let stopping = Arc::new(AtomicBool::new(false));
        let consumer = Self { deliveries, stopping: stopping.clone() };
        thread::spawn(move || {
            if let Err(error) = consume(fetcher, lag, &sender, &stopping) {
                // Nobody listens if the run has failed for another reason.
                let _ = sender.send(Err(error.context("consuming")));
            }
        });
        Ok(consumer)
    }

    /// Waits until it has read `expected` more records, and returns the batches that it noted.
    pub fn await_records(&self, expected: u64) -> Result<Vec<Sighting>> {
        let (mut records, mut arrivals) = (0, Vec::new());
        while records < expected {
            let delivery = self.deliveries.recv_timeout(PATIENCE).with_context(|| {
                format!("a consumer got only {records} of {expected} acknowledged records")
            })??;
            records += delivery.records;
            arrivals.extend(delivery.arrivals);
        }
        ensure!(records == expected, "{records} records were read, but {expected} were written");
        Ok(arrivals)
    }

    /// The bytes that it has read since the last call.
    pub fn take_bytes(&self) -> Result<u64> {
        self.deliveries.try_iter().map(|delivery| Ok(delivery?.bytes)).sum()
    }

    pub fn ask_to_stop(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    pub fn await_stop(self) -> Result<()> {
        self.deliveries.iter().try_for_each(|delivery| delivery.map(drop))
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.ask_to_stop();
    }
}

fn consume(
    mut fetcher: Fetcher,
    lag: Option<Lag>,
    deliveries: &Sender<Result<Delivery>>,
    stopping: &AtomicBool,
) -> Result<()> {
    while !stopping.load(Ordering::Relaxed) {
        if let Some(Lag { records, acknowledged }) = &lag
            && fetcher.records_passed() + records >= acknowledged.load(Ordering::Relaxed)
        {
            thread::sleep(LAG_CHECK);
            continue;
        }
        let delivery = fetcher.fetch()?;
        if delivery.records > 0 && deliveries.send(Ok(delivery)).is_err() {
            break;
        }
    }
    fetcher.close()
}
