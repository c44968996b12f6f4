//! Makes a fast disk's syncs as slow as a cloud disk's or a spinning one's, for any program.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use crate::{process, workspace};

/// Builds the library in `directory`, and returns the environment variable that loads it.
pub fn preload(delay: Duration, directory: &Path) -> Result<(String, String)> {
    let library = std::path::absolute(directory.join("libsync_delay.so"))?;
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=cdylib", "-O", "-Cpanic=abort", "-Cstrip=symbols"]);
    rustc.arg(workspace::path("xtask/src/bench/sync_delay/preload.rs")).arg("-o").arg(&library);
    process::run(rustc.env("SYNC_DELAY_MICROS", delay.as_micros().to_string()))?;
    Ok(("LD_PRELOAD".into(), library.display().to_string()))
}
