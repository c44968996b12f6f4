//! The one Kafka that serves all rows: warmed up once, and stopped while another side runs.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

use super::admin::Admin;
use super::figures::Cost;
use super::load::{Load, Shape};
use super::machine::Observed;
use super::session::{Session, WARM};
use super::workloads::WARM_UP_MIX;
use crate::broker::{self, Broker};
use crate::process;

/// All that differs from Kafka's defaults. A deleted topic's files go after a second, and the
/// controller does not fence the broker for having been stopped.
const HOUSEKEEPING: [(&str, u32); 3] = [
    ("log.segment.delete.delay.ms", 1000),
    ("log.initial.task.delay.ms", 1000),
    ("broker.session.timeout.ms", 86_400_000),
];

const TOPIC_PREFIX: &str = "bench-";

pub struct WarmKafka {
    broker: Broker,
    data: PathBuf,
    topics_made: u32,
}

impl WarmKafka {
    pub fn start(options: broker::Options, limit: Duration) -> Result<Self> {
        eprintln!("  starting Kafka");
        let data = options.directory.join("data");
        let options =
            HOUSEKEEPING.iter().fold(options, |all, (key, value)| all.setting(key, value));
        let mut kafka = Self { broker: Broker::start(options)?, data, topics_made: 0 };
        kafka.warm_up(limit).context("warming Kafka up")?;
        Ok(kafka)
    }

    /// Lets Kafka run for the length of `job`, on a new topic whose files are gone afterwards.
    pub fn with_session<T>(
        &mut self,
        shape: Shape,
        topic_settings: &[(&str, &str)],
        job: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        self.signal(Signal::CONT)?;
        let result = self.with_topic(shape, topic_settings, job)?;
        self.await_deletions()?;
        self.signal(Signal::STOP)?;
        Ok(result)
    }

    fn warm_up(&mut self, limit: Duration) -> Result<()> {
        let slice = Duration::from_secs(2).min(limit / WARM_UP_MIX.len() as u32);
        let start = Instant::now();
        loop {
            let mut pass = Cost::default();
            for shape in WARM_UP_MIX {
                let cost = self.with_topic(shape, &[], |session| session.run_unsynced(slice))?;
                pass.process_cpu += cost.process_cpu;
                pass.compiler_cpu += cost.compiler_cpu;
            }
            let (seconds, percent) = (start.elapsed().as_secs(), pass.compiler_share() * 100.0);
            eprintln!("  after {seconds} s of mixed load the compilers use {percent:.1}%");
            if pass.compiler_share() < WARM || start.elapsed() >= limit {
                return self.await_deletions();
            }
        }
    }

    fn with_topic<T>(
        &mut self,
        shape: Shape,
        settings: &[(&str, &str)],
        job: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        self.topics_made += 1;
        let name = format!("{TOPIC_PREFIX}{}", self.topics_made);
        let admin = Admin::connect(self.broker.address())?;
        let load = Load::start(admin.prepare(&name, shape, settings)?, shape)?;
        let server = Observed(self.broker.pid()?);
        let mut session = Session { load, server, directory: &self.data };
        let result = job(&mut session)?;
        session.load.stop()?;
        admin.delete_topic(&name)?;
        Ok(result)
    }

    fn await_deletions(&self) -> Result<()> {
        process::poll("Kafka to remove its deleted topics", Duration::from_secs(900), || {
            let mut entries = fs::read_dir(&self.data)?.flatten();
            let left = entries.any(|e| e.file_name().to_string_lossy().starts_with(TOPIC_PREFIX));
            Ok((!left).then_some(()))
        })
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        let pid =
            Pid::from_raw(self.broker.pid()?.try_into()?).context("Kafka has no process id")?;
        Ok(kill_process(pid, signal)?)
    }
}
