//! Where the benchmark keeps its data.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::fs::{FallocateFlags, fallocate};
use tempfile::TempDir;

use super::machine;
use crate::{process, workspace};

const LARGEST_IMAGE: u64 = 64 << 30;

/// A directory that goes on drop, with the file system that we made for it, if any.
pub struct Volume {
    mount: Option<PathBuf>,
    directory: TempDir,
}

impl Volume {
    pub fn new(parent: Option<&Path>, journalled: bool) -> Result<Self> {
        let directory = match parent {
            Some(parent) => TempDir::with_prefix_in("bench-", parent)
                .with_context(|| format!("making a directory in {}", parent.display()))?,
            None => workspace::scratch("bench")?,
        };
        let mount = journalled.then(|| mount_journalled(directory.path())).transpose()?;
        Ok(Self { mount, directory })
    }

    pub fn path(&self) -> &Path {
        self.mount.as_deref().unwrap_or(self.directory.path())
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        if let Some(mount) = &self.mount
            && let Err(error) = process::run(Command::new("umount").arg(mount))
        {
            eprintln!("{error:#}");
        }
    }
}

fn mount_journalled(directory: &Path) -> Result<PathBuf> {
    ensure!(rustix::process::geteuid().is_root(), "--journalled mounts an image, so it needs root");
    let image = directory.join("ext4.img");
    let size = LARGEST_IMAGE.min(machine::free_space(directory)? / 4 * 3);
    fallocate(File::create(&image)?, FallocateFlags::empty(), 0, size)?;
    // By default a kernel thread would finish the formatting while we measure.
    let eager = "nodiscard,lazy_itable_init=0,lazy_journal_init=0";
    let features =
        ["-q", "-O", "has_journal", "-b", "4096", "-m", "0", "-N", "262144", "-E", eager];
    process::run(Command::new("mkfs.ext4").args(features).arg(&image))?;

    let device = attach(&image)?;
    let mounted = mount_device(&device, directory.join("mount"));
    // A device that is mounted is detached once it is unmounted.
    if let Err(error) = process::run(Command::new("losetup").args(["--detach", &device])) {
        eprintln!("{error:#}");
    }
    mounted
}

fn attach(image: &Path) -> Result<String> {
    let mut losetup = Command::new("losetup");
    losetup.args(["--find", "--show", "--direct-io=on"]).arg(image).stderr(Stdio::inherit());
    let output = losetup.output().context("starting losetup")?;
    ensure!(output.status.success(), "{losetup:?} ended with {}", output.status);
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

fn mount_device(device: &str, mount: PathBuf) -> Result<PathBuf> {
    // Otherwise every byte would pass through the page cache once more, under the image.
    let direct = fs::read_to_string(device.replace("/dev/", "/sys/block/") + "/loop/dio")?;
    ensure!(direct.trim() == "1", "{device} cannot use direct I/O on this file system");
    fs::create_dir(&mount)?;
    process::run(Command::new("mount").args(["-t", "ext4", device]).arg(&mount))?;
    Ok(mount)
}
