//! `cargo xtask crash`: kill -9, again and again, under an idempotent producer and a tailing
//! consumer. Both are franz-go, and both stay up throughout, so the producer retries into each
//! restarted broker whatever the kill left unanswered.

mod load;
mod trace;

use std::fmt;
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::broker::{Broker, Kind, Options};
use crate::interop::Stage;
use crate::workspace;
use load::Load;

const TOPIC: &str = "crash";
const PARTITIONS: usize = 8;
/// About 2 MB.
const RECORDS_PER_ROUND: usize = 10_000;

#[derive(clap::Args)]
pub struct Arguments {
    /// The broker to kill
    #[arg(long, default_value = "ottla")]
    against: Kind,
    /// How many times to kill it
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

pub fn run(Arguments { against, rounds }: Arguments) -> Result<()> {
    println!("{}", survive(against, rounds.into())?);
    Ok(())
}

pub struct Summary {
    rounds: usize,
    /// The rounds whose kill left a produce request unanswered.
    interrupted: usize,
    slowest_restart: Duration,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rounds, interrupted, slowest_restart } = self;
        let records = rounds * RECORDS_PER_ROUND;
        writeln!(f, "{rounds} crashes, {interrupted} of them with a produce request unanswered")?;
        writeln!(f, "{records} records acknowledged; none lost, duplicated, reordered or moved")?;
        write!(f, "the slowest restart took {slowest_restart:.2?}")
    }
}

pub fn survive(kind: Kind, rounds: usize) -> Result<Summary> {
    workspace::keeping_evidence("crash", |directory| {
        kill_under_load(Options::new(kind, directory), rounds, Broker::kill)
    })
}

/// Starts a broker, and in each round ends it with `kill` and starts it again.
pub fn kill_under_load(
    mut options: Options,
    rounds: usize,
    mut kill: impl FnMut(&mut Broker) -> Result<()>,
) -> Result<Summary> {
    if options.kind == Kind::Kafka {
        // It cannot register again until its last life has timed out.
        options = options
            .setting("broker.session.timeout.ms", 3000)
            .setting("broker.heartbeat.interval.ms", 500);
    }
    let mut broker = Broker::start(options)?;
    // A record that vanished and was sent again lands on the same offset. Only the time that the
    // broker stamped on it tells the two apart.
    let mut stage = Stage::new(broker.address());
    stage.create(TOPIC, PARTITIONS, &["message.timestamp.type=LogAppendTime"])?;
    let mut producer = Load::producer(broker.address())?;
    let mut tail = Load::consumer(broker.address())?;

    let mut summary = Summary { rounds, interrupted: 0, slowest_restart: Duration::ZERO };
    for round in 0..rounds {
        let mut play = || {
            // Half of the kills find the consumer at the very end of the log. The others may come
            // while the clients are still recovering from the last.
            if round % 2 == 0 {
                tail.await_records(round * RECORDS_PER_ROUND)?;
            }
            // This round's records are asked for only now, so it is this life of the broker that
            // acknowledges them. Most are still to come when it dies.
            let interruptions = producer.interruptions();
            writeln!(producer.input, "{RECORDS_PER_ROUND}")?;
            let fatal = rand::random_range(1..=RECORDS_PER_ROUND / 2);
            producer.await_records(round * RECORDS_PER_ROUND + fatal)?;
            kill(&mut broker)?;

            summary.slowest_restart = summary.slowest_restart.max(broker.restart()?);
            summary.interrupted += usize::from(producer.interruptions() > interruptions);
            tail.check()
        };
        play().with_context(|| format!("in round {}", round + 1))?;
    }

    let total = rounds * RECORDS_PER_ROUND;
    let acknowledged = producer.finish(total)?;
    let tailed = tail.finish(total)?;
    // The last records should come from the disk too.
    broker.stop()?;
    broker.restart()?;
    let kept = Load::consumer(broker.address())?.finish(total)?;

    kept.expect_content_of(&acknowledged).context("the log differs from what was acknowledged")?;
    kept.expect_same_as(&tailed).context("the log differs from what the consumer had seen")?;
    stage.await_partitions(TOPIC, PARTITIONS)?;
    for partition in 0..PARTITIONS {
        let end = stage.assistant()?.offset(TOPIC, partition, "latest")?;
        ensure!(end == Some(total / PARTITIONS), "partition {partition} ends at {end:?}");
    }
    Ok(summary)
}
