//! The project's chores, run as `cargo xtask`: the same locally and in CI. They drive real
//! processes from outside, and never know a broker's internals.

#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

mod bench;
mod broker;
mod crash;
mod image;
mod interop;
mod kafka;
mod lint;
mod power_cut;
mod process;
mod programs;
mod workspace;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
#[command(after_help = "Set OTTLA_BIN to run that binary in place of a fresh release build.")]
enum Chore {
    /// Measure Ottla and Kafka under the same load
    Bench(bench::Options),
    #[command(hide = true)]
    BenchFloor(bench::floor::Options),
    /// Kill the broker under load, again and again, and check what it acknowledged
    Crash(crash::Arguments),
    /// Run real clients and Kafka's tools against the broker
    Interop(interop::Arguments),
    /// Run the formatters and linters of every language
    Lint,
    /// Cut the power to a file system under load, and check what was acknowledged (needs root)
    PowerCut(power_cut::Arguments),
}

fn main() -> Result<()> {
    match Chore::parse() {
        Chore::Bench(options) => bench::run(&options),
        Chore::BenchFloor(options) => bench::floor::serve(&options),
        Chore::Crash(arguments) => crash::run(arguments),
        Chore::Interop(arguments) => interop::run(arguments),
        Chore::Lint => lint::lint(),
        Chore::PowerCut(arguments) => power_cut::run(arguments),
    }
}
