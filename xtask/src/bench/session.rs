//! One server under one workload: warming it up, and measuring runs.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Options;
use super::figures::{Cost, Figures};
use super::load::{Load, Outcome};
use super::machine::{self, Observed};

/// A JVM is warm once its compilers use less than this share of its CPU time.
pub const WARM: f64 = 0.02;

/// No run fills the disk further than this.
const SPARE_SPACE: u64 = 2 << 30;

pub struct Session<'a> {
    pub load: Load,
    pub server: Observed,
    pub directory: &'a Path,
}

impl Session<'_> {
    /// Applies the load unmeasured, for a second and until every producer has been round all
    /// partitions: a partition's first write may have files to make.
    pub fn warm_up(&mut self) -> Result<()> {
        self.apply(Duration::from_secs(1))?;
        self.produce_until(2 * self.load.shape().records_per_lap())
    }

    /// Goes on with the load until a JVM has compiled what it needs.
    pub fn await_quiet_compilers(&mut self, limit: Duration) -> Result<()> {
        let start = Instant::now();
        loop {
            let share = self.run_unsynced(limit.min(Duration::from_secs(2)))?.compiler_share();
            if share < WARM || start.elapsed() >= limit {
                let (seconds, percent) = (start.elapsed().as_secs(), share * 100.0);
                eprintln!("  after {seconds} s of this load the compilers use {percent:.1}%");
                return Ok(());
            }
        }
    }

    pub fn best_of_runs(&mut self, options: &Options) -> Result<Figures> {
        let first = self.measure(options.seconds)?;
        (1..options.runs).try_fold(first, |best, _| Ok(best.best(self.measure(options.seconds)?)))
    }

    /// Adds a consumer that stays behind by what the producers, left `alone`, write in `lag`.
    pub fn add_lagging_consumer(&mut self, lag: Duration, alone: &Figures) -> Result<()> {
        let behind = (alone.acknowledged_records_per_second * lag.as_secs_f64()) as u64;
        self.produce_until(behind)?;
        self.load.add_lagging_consumer(behind)
    }

    /// A run whose data may stay in the page cache.
    pub fn run_unsynced(&mut self, duration: Duration) -> Result<Cost> {
        let meter = Meter::start(self.server)?;
        self.apply(duration)?;
        meter.stop()
    }

    fn produce_until(&mut self, records: u64) -> Result<()> {
        while self.load.acknowledged_records() < records {
            self.apply(Duration::from_millis(500))?;
        }
        Ok(())
    }

    fn measure(&mut self, duration: Duration) -> Result<Figures> {
        // What a server leaves in the page cache still costs time and CPU to write.
        rustix::fs::sync();
        let meter = Meter::start(self.server)?;
        let outcome = self.apply(duration)?;
        rustix::fs::sync();
        let cost = meter.stop()?;

        let figures = Figures::new(&outcome, &cost, self.server.resident_bytes()?);
        eprintln!(
            "  {:.0} records/s, {:.1} MB/s on disk, {:.3} µs of CPU a record, p99 {:.2} ms",
            figures.records_per_second,
            figures.disk_mb_per_second,
            figures.cpu_micros_per_record,
            figures.end_to_end.unwrap_or(figures.acknowledgement).p99,
        );
        Ok(figures)
    }

    pub fn apply(&mut self, duration: Duration) -> Result<Outcome> {
        let room = machine::free_space(self.directory)?.saturating_sub(SPARE_SPACE);
        self.load.run(duration, room)
    }
}

/// The clocks at the start of a run.
pub struct Meter {
    server: Observed,
    compiler: Duration,
    process: Duration,
    machine: Duration,
    generator: Duration,
    start: Instant,
}

impl Meter {
    pub fn start(server: Observed) -> Result<Self> {
        Ok(Self {
            server,
            compiler: server.compiler_time()?,
            process: server.cpu_time()?,
            machine: machine::busy_time()?,
            generator: machine::own_cpu_time()?,
            start: Instant::now(),
        })
    }

    pub fn stop(self) -> Result<Cost> {
        let elapsed = self.start.elapsed();
        let generator = machine::own_cpu_time()? - self.generator;
        let machine = machine::busy_time()?.saturating_sub(self.machine);
        let process_cpu = self.server.cpu_time()?.saturating_sub(self.process);
        Ok(Cost {
            elapsed,
            // The machine's time is sampled at each tick, and may fall short of a process's own.
            machine_cpu: machine.saturating_sub(generator).max(process_cpu),
            process_cpu,
            compiler_cpu: self.server.compiler_time()?.saturating_sub(self.compiler),
        })
    }
}
