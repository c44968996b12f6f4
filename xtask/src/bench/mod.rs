//! `cargo xtask bench`: Ottla and Kafka under the same load. `docs/performance.md` has the method.

mod admin;
mod figures;
pub mod floor;
mod groups;
mod kafka;
mod load;
mod machine;
mod reading;
mod real_clients;
mod report;
mod rig;
mod session;
mod start_up;
mod sync_delay;
mod targets;
mod volume;
mod workloads;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::broker::Kind;
use crate::workspace;
use report::Report;
use rig::{Rig, Side};
use workloads::{Goal, WORKLOADS, Workload};

/// Selects the start-up and idle figures, as a workload's name selects its row.
const START_UP: &str = "start-up";

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Run only the workloads whose names contain one of these words
    workloads: Vec<String>,

    /// Measure one side alone
    #[arg(long, value_name = "SIDE")]
    only: Option<Side>,

    /// Measure the floor too: a server that only checksums, writes, syncs and answers
    #[arg(long)]
    floor: bool,

    /// The length of one run
    #[arg(long, default_value = "5", value_parser = seconds)]
    seconds: Duration,

    /// Take the best of this many runs
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,

    /// The most that Kafka's first warm-up may take; each row's may take a fifth of it, and a
    /// group row's a quarter
    #[arg(long, default_value = "150", value_name = "SECONDS", value_parser = seconds)]
    warm_up: Duration,

    /// How far the lagging consumer stays behind
    #[arg(long, default_value = "10", value_name = "SECONDS", value_parser = seconds)]
    lag: Duration,

    /// Keep the data under this directory [default: target/xtask]
    #[arg(long)]
    dir: Option<PathBuf>,

    /// Keep the data on a loop-mounted ext4 with a journal (needs root)
    #[arg(long)]
    journalled: bool,

    /// Add this to every fsync and fdatasync of every side, such as 1ms or 500us
    #[arg(long, value_name = "DELAY", value_parser = delay)]
    sync_delay: Option<Duration>,

    /// A broker setting for Ottla
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = setting)]
    settings: Vec<(String, String)>,

    /// Skip the release build of the load generator. The figures then mean nothing
    #[arg(long)]
    debug_generator: bool,
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the benchmark reads /proc, so it needs Linux");
    options.check_words()?;
    if cfg!(debug_assertions) && !options.debug_generator {
        return rerun_optimised();
    }

    let start = Instant::now();
    let mut rig = Rig::new(options)?;
    let mut report = Report::new(options, rig.directory())?;
    for workload in WORKLOADS.iter().filter(|workload| options.selects(workload.name)) {
        compare(options, &mut rig, &mut report, workload)
            .with_context(|| format!("in the workload {}", workload.name))?;
    }
    for measure in [real_clients::measure, groups::measure] {
        let readings =
            options.brokers().map(|(side, kind)| Ok((side, measure(options, &rig, kind)?)));
        report.readings(&readings.collect::<Result<Vec<_>>>()?);
    }
    if options.selects(START_UP) {
        let mut sides = Vec::new();
        for (side, kind) in options.brokers() {
            eprintln!("{START_UP}: {side}");
            sides.push((side, start_up::measure(&rig, kind, options.seconds)?));
        }
        report.start_up(&sides);
    }
    report.finish();
    eprintln!("took {:.1} minutes", start.elapsed().as_secs_f64() / 60.0);
    Ok(())
}

fn compare(
    options: &Options,
    rig: &mut Rig,
    report: &mut Report,
    workload: &Workload,
) -> Result<()> {
    let mut rows = Vec::new();
    for side in options.sides().filter(|side| side.runs(workload)) {
        eprintln!("{}: {side}", workload.name);
        let row = rig.with_session(side, workload.shape, |session| {
            let mut row = targets::Row::new(side, session.best_of_runs(options)?);
            if workload.goal == Goal::Undisturbed {
                session.add_lagging_consumer(options.lag, &row.figures)?;
                row.with_lagging_consumer = Some(session.best_of_runs(options)?);
            }
            Ok(row)
        });
        let row = row.with_context(|| format!("measuring {side}"))?;
        report.row(workload, &row);
        rows.push(row);
    }
    report.compare(workload, &rows);
    Ok(())
}

/// The load generator shares the cores with the broker, so it has to be light.
fn rerun_optimised() -> Result<()> {
    eprintln!("building the load generator");
    let mut cargo = workspace::cargo();
    cargo.current_dir(std::env::current_dir()?);
    cargo.args(["run", "--quiet", "--release", "--package", "xtask", "--"]);
    // Ends the repetition even where the release profile has debug assertions.
    cargo.args(["bench", "--debug-generator"]).args(std::env::args_os().skip(2));
    Err(cargo.exec()).context("starting cargo")
}

impl Options {
    fn selects(&self, name: &str) -> bool {
        self.workloads.is_empty() || self.workloads.iter().any(|word| name.contains(word))
    }

    fn check_words(&self) -> Result<()> {
        let names: Vec<_> = WORKLOADS
            .iter()
            .map(|w| w.name)
            .chain(real_clients::ROWS)
            .chain(groups::ROWS)
            .chain([START_UP])
            .collect();
        for word in &self.workloads {
            if !names.iter().any(|name| name.contains(word)) {
                bail!("no workload's name contains {word:?}. They are: {}", names.join(", "));
            }
        }
        Ok(())
    }

    fn brokers(&self) -> impl Iterator<Item = (Side, Kind)> {
        self.sides().filter_map(|side| Some((side, side.broker()?)))
    }

    fn sides(&self) -> impl Iterator<Item = Side> {
        Side::ALL.into_iter().filter(|&side| match (side, self.only) {
            (Side::Floor, only) => self.floor || only == Some(Side::Floor),
            (_, None) => true,
            (Side::SyncingKafka, Some(only)) => only == Side::Kafka,
            (side, Some(only)) => side == only,
        })
    }
}

fn seconds(text: &str) -> Result<Duration> {
    let seconds: f64 = text.parse()?;
    ensure!((0.01..=3600.0).contains(&seconds), "give between 0.01 and 3600 seconds");
    Ok(Duration::from_secs_f64(seconds))
}

fn delay(text: &str) -> Result<Duration> {
    match (text.strip_suffix("ms"), text.strip_suffix("us")) {
        (Some(millis), _) => Ok(Duration::from_millis(millis.parse()?)),
        (_, Some(micros)) => Ok(Duration::from_micros(micros.parse()?)),
        _ => bail!("give a whole number and a unit, such as 1ms or 500us"),
    }
}

fn setting(text: &str) -> Result<(String, String)> {
    let (key, value) = text.split_once('=').context("write it as key=value")?;
    Ok((key.to_owned(), value.to_owned()))
}
