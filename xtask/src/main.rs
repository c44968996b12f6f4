//! The project's chores, run as `cargo xtask`: the same locally and in CI. They drive real
//! processes from outside, and never know a broker's internals.

#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

mod broker;
mod kafka;
mod process;
mod workspace;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
#[command(after_help = "Set OTTLA_BIN to run that binary in place of a fresh release build.")]
enum Chore {
    /// Check that a broker starts, survives a kill and stops
    Smoke { kind: broker::Kind },
}

fn main() -> Result<()> {
    match Chore::parse() {
        Chore::Smoke { kind } => smoke(kind),
    }
}

fn smoke(kind: broker::Kind) -> Result<()> {
    let directory = workspace::scratch("smoke")?;
    let options = broker::Options::new(kind, directory.path());
    let mut broker = broker::Broker::start(options.setting("broker.session.timeout.ms", 4000))?;
    println!("{kind} serves {} as process {}", broker.address(), broker.pid()?);
    broker.kill()?;
    println!("it served again after {:.2?}", broker.restart()?);
    broker.stop()
}
