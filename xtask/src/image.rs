//! A journalled ext4 file system of our own, in a file on a loop device.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::fs::{FallocateFlags, fallocate, major, minor};
use rustix::ioctl::{Opcode, Setter, ioctl, opcode};

use crate::process;

/// `EXT4_IOC_SHUTDOWN`, and its flag for flushing neither data nor the journal.
const SHUT_DOWN: Opcode = opcode::read::<u32>(b'X', 125);
const WITHOUT_FLUSHING: u32 = 2;

/// It is unmounted on drop. Its file stays.
pub struct Image {
    file: PathBuf,
    mount_point: PathBuf,
    is_mounted: bool,
}

impl Image {
    /// Makes one of `size` bytes in `directory`, and mounts it there.
    pub fn new(directory: &Path, size: u64) -> Result<Self> {
        ensure!(rustix::process::geteuid().is_root(), "mounting an ext4 image needs root");
        let directory = directory.canonicalize()?;
        let (file, mount_point) = (directory.join("ext4.img"), directory.join("mount"));
        fallocate(File::create_new(&file)?, FallocateFlags::empty(), 0, size)?;
        // By default a kernel thread would finish the formatting while we measure.
        let eager = "nodiscard,lazy_itable_init=0,lazy_journal_init=0";
        let features =
            ["-q", "-O", "has_journal", "-b", "4096", "-m", "0", "-N", "262144", "-E", eager];
        process::run(Command::new("mkfs.ext4").args(features).arg(&file))?;
        fs::create_dir(&mount_point)?;

        let mut image = Self { file, mount_point, is_mounted: false };
        image.mount()?;
        Ok(image)
    }

    /// Where it is mounted.
    pub fn path(&self) -> &Path {
        &self.mount_point
    }

    /// Stops all writing to the device at once, so that what was not synced is lost. Every call on
    /// the file system fails until it is [mounted again](Self::remount).
    pub fn cut_power(&self) -> Result<()> {
        let root = File::open(&self.mount_point)?;
        // Were the image not mounted, this would be the machine's own file system.
        self.ensure_holds(&root)?;
        // SAFETY: the descriptor is on ext4, where this opcode reads one `u32` and writes nothing.
        #[allow(unsafe_code)]
        let outcome = unsafe { ioctl(&root, Setter::<SHUT_DOWN, u32>::new(WITHOUT_FLUSHING)) };
        outcome.context("shutting the file system down")
    }

    /// Nothing may have a file open on it.
    pub fn remount(&mut self) -> Result<()> {
        self.unmount()?;
        self.mount()
    }

    /// Asks the descriptor, since what a path leads to can change.
    fn ensure_holds(&self, open: &File) -> Result<()> {
        let device = open.metadata()?.dev();
        let about = format!("/sys/dev/block/{}:{}/loop/backing_file", major(device), minor(device));
        let backing = fs::read_to_string(about).unwrap_or_default();
        ensure!(
            Path::new(backing.trim_end_matches('\n')) == self.file,
            "{} is not on the loop device of {}",
            self.mount_point.display(),
            self.file.display(),
        );
        Ok(())
    }

    fn mount(&mut self) -> Result<()> {
        let device = attach(&self.file)?;
        let mounted = mount_device(&device, &self.mount_point);
        self.is_mounted = mounted.is_ok();
        // A device that is mounted is detached once it is unmounted.
        if let Err(error) = process::run(Command::new("losetup").args(["--detach", &device])) {
            eprintln!("{error:#}");
        }
        mounted
    }

    fn unmount(&mut self) -> Result<()> {
        if self.is_mounted {
            process::run(Command::new("umount").arg(&self.mount_point))?;
            self.is_mounted = false;
        }
        Ok(())
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        if let Err(error) = self.unmount() {
            eprintln!("{error:#}");
        }
    }
}

fn attach(file: &Path) -> Result<String> {
    let mut losetup = Command::new("losetup");
    losetup.args(["--find", "--show", "--direct-io=on"]).arg(file).stderr(Stdio::inherit());
    let output = losetup.output().context("starting losetup")?;
    ensure!(output.status.success(), "{losetup:?} ended with {}", output.status);
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

fn mount_device(device: &str, mount_point: &Path) -> Result<()> {
    // Otherwise every byte would pass through the page cache once more, under the image.
    let direct = fs::read_to_string(device.replace("/dev/", "/sys/block/") + "/loop/dio")?;
    ensure!(direct.trim() == "1", "{device} cannot use direct I/O on this file system");
    process::run(Command::new("mount").args(["-t", "ext4", device]).arg(mount_point))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_where_the_image_is_not_mounted_is_not_taken_for_it() {
        let directory = tempfile::tempdir().unwrap();
        let (file, mount_point) = (directory.path().join("ext4.img"), directory.path().into());
        let image = Image { file, mount_point, is_mounted: false };
        let refusal = image.ensure_holds(&File::open(image.path()).unwrap()).unwrap_err();
        assert!(refusal.to_string().contains("is not on the loop device"), "{refusal}");
    }
}
