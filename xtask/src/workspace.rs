//! Where things are in the repository, and where what we fetch or build is kept.

use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

/// A path given relative to the root of the repository.
pub fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(relative)
}

/// Cargo's output directory.
pub fn target() -> PathBuf {
    std::env::var_os("CARGO_TARGET_DIR").map_or_else(|| path("target"), |dir| path("").join(dir))
}

/// The cargo that started us, at the root of the repository.
pub fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or(OsString::from("cargo")));
    cargo.current_dir(path(""));
    // Build scripts watch these, and would run again if they saw xtask's own.
    for (name, _) in std::env::vars_os() {
        let name = name.to_string_lossy();
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&*name);
        }
    }
    cargo
}

/// A new directory that is removed on drop. It is under `target`, since `/tmp` may be memory.
pub fn scratch(prefix: &str) -> Result<TempDir> {
    TempDir::with_prefix_in(format!("{prefix}-"), own_directory()?).context("making a directory")
}

/// Runs `work` in a scratch directory, which stays if it fails.
pub fn keeping_evidence<T>(prefix: &str, work: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let directory = scratch(prefix)?;
    work(directory.path()).inspect_err(|_| {
        eprintln!("the broker's data and log stay in {}", directory.keep().display());
    })
}

/// The directory `name`, which `fill` makes anew whenever one of the files `inputs` has changed.
pub fn cached(
    name: &str,
    inputs: &[PathBuf],
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    for input in inputs {
        fs::read(input).with_context(|| format!("reading {}", input.display()))?.hash(&mut hasher);
    }
    let directory = own_directory()?.join(name);
    let stamp = directory.join(format!("complete-{:016x}", hasher.finish()));

    let lock = File::create(directory.with_extension("lock"))?;
    lock.lock()?;
    if !stamp.exists() {
        eprintln!("preparing {}", directory.display());
        if directory.exists() {
            fs::remove_dir_all(&directory)?;
        }
        fs::create_dir(&directory)?;
        fill(&directory).with_context(|| format!("preparing {}", directory.display()))?;
        File::create(stamp)?;
    }
    Ok(directory)
}

fn own_directory() -> Result<PathBuf> {
    let directory = target().join("xtask");
    fs::create_dir_all(&directory).with_context(|| format!("making {}", directory.display()))?;
    Ok(directory)
}
