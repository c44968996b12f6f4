use std::fs::{self, OpenOptions};
use std::io::{self, IoSlice};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use crate::{Access, Disk, DiskLock, File, Space};

pub struct SystemDisk;

impl Disk for SystemDisk {
    fn create_directory(&self, path: &Path) -> io::Result<()> {
        let path = std::path::absolute(path)?;
        let created = path.ancestors().take_while(|ancestor| !ancestor.exists()).count();
        fs::create_dir_all(&path)?;
        path.ancestors().skip(1).take(created).try_for_each(|parent| self.sync_directory(parent))
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let mut names = fs::read_dir(directory)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect::<io::Result<Vec<_>>>()?;
        names.sort();
        Ok(names)
    }

    fn sync_directory(&self, directory: &Path) -> io::Result<()> {
        fs::File::open(directory)?.sync_all()
    }

    fn create(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        with_access(private_file().create(true).truncate(true).open(path)?, access)
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        with_access(private_file().open(path)?, access)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn space(&self, directory: &Path) -> io::Result<Space> {
        let stats = rustix::fs::statvfs(directory)?;
        Ok(Space {
            total: stats.f_blocks * stats.f_frsize,
            available: stats.f_bavail * stats.f_frsize,
        })
    }

    fn lock(&self, path: &Path) -> io::Result<DiskLock> {
        let file = private_file().create(true).truncate(false).open(path)?;
        file.try_lock()?;
        Ok(Box::new(file))
    }
}

fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).mode(0o600);
    options
}

fn with_access(file: fs::File, access: Access) -> io::Result<Arc<dyn File>> {
    if access == Access::Direct {
        bypass_page_cache(&file)?;
    }
    Ok(Arc::new(SystemFile(file)))
}

#[cfg(target_os = "linux")]
fn bypass_page_cache(file: &fs::File) -> io::Result<()> {
    match rustix::fs::fcntl_setfl(file, rustix::fs::OFlags::DIRECT) {
        // This file system has no direct I/O.
        Err(rustix::io::Errno::INVAL) => Ok(()),
        result => Ok(result?),
    }
}

#[cfg(not(target_os = "linux"))]
fn bypass_page_cache(_: &fs::File) -> io::Result<()> {
    Ok(())
}

struct SystemFile(fs::File);

impl File for SystemFile {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.0.read_at(&mut buffer[filled..], position + filled as u64) {
                Ok(0) => break,
                Ok(read) => filled += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }

    fn write_pieces_at(&self, mut pieces: &mut [IoSlice<'_>], mut position: u64) -> io::Result<()> {
        IoSlice::advance_slices(&mut pieces, 0);
        while !pieces.is_empty() {
            let written =
                rustix::io::retry_on_intr(|| rustix::io::pwritev(&self.0, pieces, position))?;
            if written == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            IoSlice::advance_slices(&mut pieces, written);
            position += written as u64;
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.0.set_len(size)
    }

    fn reserve(&self, size: u64) -> io::Result<()> {
        let current = self.size()?;
        if size <= current {
            return Ok(());
        }
        let flags = rustix::fs::FallocateFlags::empty();
        match rustix::fs::fallocate(&self.0, flags, current, size - current) {
            // Such a file system promises no space ahead of a write.
            Err(rustix::io::Errno::OPNOTSUPP) => self.set_size(size),
            result => Ok(result?),
        }
    }
}
