//! The rows about consumer groups. Their clients are simulated members, all on one thread.

mod cold;
mod fleet;
mod member;
mod warm;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use ottla_client::messages::TopicName;
use ottla_client::{Connection, ConnectionOptions, Platform};
use ottla_records::TopicId;
use tempfile::TempDir;
use tokio::runtime::{self, Runtime};

use super::Options;
use super::admin::{Admin, text};
use super::reading::{Reading, Target};
use super::rig::Rig;
use crate::broker::{Broker, Kind};
use member::Protocol;

const COMMITS: &str = "offset-commits";
const BIG_CLASSIC: &str = "big-group-classic";
const BIG_CONSUMER: &str = "big-group-consumer";
const LOAD: &str = "group-load";
const FIRST_RECORD: &str = "first-record";

pub const ROWS: [&str; 5] = [COMMITS, BIG_CLASSIC, BIG_CONSUMER, LOAD, FIRST_RECORD];

/// A row fails if the broker leaves it waiting this long.
const PATIENCE: Duration = Duration::from_secs(120);

const HEARTBEAT_MS: u32 = 500;

/// So long that a member which is busy with something else needs no heartbeats.
const SESSION_MS: u32 = 1_800_000;

/// Both brokers get these, except in the row that is about their defaults.
const TIMERS: [(&str, u32); 6] = [
    ("group.initial.rebalance.delay.ms", 1000),
    ("group.consumer.assignment.interval.ms", 1000),
    ("group.consumer.heartbeat.interval.ms", HEARTBEAT_MS),
    ("group.consumer.min.heartbeat.interval.ms", HEARTBEAT_MS),
    ("group.consumer.session.timeout.ms", SESSION_MS),
    ("group.consumer.max.session.timeout.ms", SESSION_MS),
];

/// The selected rows, with the same readings in the same order for either broker.
pub fn measure(options: &Options, rig: &Rig, kind: Kind) -> Result<Vec<Reading>> {
    let selects = |row: &str| options.selects(row);
    let mut readings = Vec::new();
    let mut run = |row: &str, job: &dyn Fn() -> Result<Vec<Reading>>| {
        if selects(row) {
            eprintln!("{row}: {kind}");
            readings.extend(job().with_context(|| format!("in the workload {row} on {kind}"))?);
        }
        anyhow::Ok(())
    };
    if [COMMITS, BIG_CLASSIC, BIG_CONSUMER].into_iter().any(selects) {
        let server = Server::start(rig, kind, &TIMERS)?;
        run(COMMITS, &|| warm::commits(options, &server))?;
        if selects(BIG_CLASSIC) || selects(BIG_CONSUMER) {
            let topic = server.new_topic("big", warm::BIG_TOPIC_PARTITIONS)?;
            for (row, protocol) in
                [(BIG_CLASSIC, Protocol::Classic), (BIG_CONSUMER, Protocol::Consumer)]
            {
                run(row, &|| warm::big_group(options, &server, row, &topic, protocol))?;
            }
        }
    }
    run(LOAD, &|| cold::load(rig, kind))?;
    run(FIRST_RECORD, &|| cold::first_records(rig, kind))?;
    Ok(readings)
}

struct Topic {
    name: TopicName,
    id: TopicId,
    partitions: u32,
}

/// A broker on a new directory, and the runtime of its clients.
struct Server {
    kind: Kind,
    runtime: Runtime,
    broker: Broker,
    _directory: TempDir,
}

impl Server {
    fn start(rig: &Rig, kind: Kind, settings: &[(&str, u32)]) -> Result<Self> {
        let directory = rig.fresh_directory()?;
        let options = rig.broker_options(kind, directory.path());
        let options = settings.iter().fold(options, |all, (key, value)| all.setting(key, value));
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { kind, runtime, broker: Broker::start(options)?, _directory: directory })
    }

    fn new_topic(&self, name: &str, partitions: u32) -> Result<Topic> {
        let id = Admin::connect(self.broker.address())?.new_topic(name, partitions, &[])?;
        Ok(Topic { name: TopicName(text(name)), id, partitions })
    }

    fn run<T>(&self, job: impl Future<Output = Result<T>>) -> Result<T> {
        self.runtime.block_on(job)
    }

    fn connect(&self) -> Result<Connection> {
        self.run(connect(self.broker.address()))
    }

    /// A few at a time, so that the listener's backlog never overflows.
    fn connect_many(&self, count: u32) -> Result<Vec<Connection>> {
        let mut all = Vec::new();
        for wave in vec![self.broker.address(); count as usize].chunks(25) {
            all.extend(self.run(try_join_all(wave.iter().copied().map(connect)))?);
        }
        Ok(all)
    }
}

async fn connect(address: SocketAddr) -> Result<Connection> {
    let options = ConnectionOptions { request_timeout: PATIENCE, ..Default::default() };
    Ok(Connection::open(&Platform::real(), &address.to_string(), options).await?)
}
