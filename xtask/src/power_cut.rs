//! `cargo xtask power-cut`: the load and the checks of `crash`, but each kill also takes all that
//! the file system had not synced. It tears no sectors: the simulator does that.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::broker::{Kind, Options};
use crate::image::Image;
use crate::{crash, workspace};

const BASE_SPACE: u64 = 1 << 30;
/// A round's records, and the space that a broker had reserved when it died.
const SPACE_PER_ROUND: u64 = 32 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// The broker to run. Kafka does not sync by default, so expect it to fail
    #[arg(long, default_value = "ottla")]
    against: Kind,
    /// How many times to cut the power
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

pub fn run(Arguments { against, rounds }: Arguments) -> Result<()> {
    // Dying at once would leave the image mounted.
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    let summary = workspace::keeping_evidence("power-cut", |directory| {
        let mut image = Image::new(directory, BASE_SPACE + u64::from(rounds) * SPACE_PER_ROUND)?;
        let data = image.path().join("data");
        let options = Options::new(against, directory).setting("log.dirs", data.display());
        crash::kill_under_load(options, rounds.into(), |broker| {
            ensure!(!interrupted.load(Ordering::Relaxed), "interrupted");
            // A broker whose power fails gets no chance to react to errors from its disk.
            broker.freeze()?;
            image.cut_power()?;
            broker.kill()?;
            image.remount()
        })
    })?;
    println!("{summary}");
    Ok(())
}
