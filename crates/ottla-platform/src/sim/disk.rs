//! A disk in memory that can be made to fail.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, IoSlice};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::contents::Contents;
use super::names::{Change, Inode, Names};
use crate::{Access, BLOCK_SIZE, Disk, DiskLock, File, Space};

/// How a process ends without warning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crash {
    /// The operating system lives on, and keeps all that was written.
    Kill,
    /// What was not synced may be lost, torn or scrambled.
    PowerLoss,
}

/// The test's handle on a disk. The code under test gets [`SimDisk::mount`].
#[derive(Clone)]
pub struct SimDisk(Arc<Mutex<State>>);

struct State {
    random: SmallRng,
    directories: BTreeMap<PathBuf, Names>,
    files: BTreeMap<Inode, Contents>,
    locks: BTreeSet<PathBuf>,
    /// Counts crashes. What a process opened is dead once it has crashed.
    life: u64,
    capacity: u64,
    syncs_work: bool,
    /// How many more changes succeed, and then the crash, or an I/O error if there is none.
    fuse: Option<(u64, Option<Crash>)>,
    before_call: Option<Arc<dyn Fn() + Send + Sync>>,
    /// Each open file has a clone.
    handles: Arc<()>,
}

impl SimDisk {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            random: SmallRng::seed_from_u64(seed),
            directories: BTreeMap::new(),
            files: BTreeMap::new(),
            locks: BTreeSet::new(),
            life: 0,
            capacity: 1 << 40,
            syncs_work: true,
            fuse: None,
            before_call: None,
            handles: Arc::default(),
        })))
    }

    /// The disk as one process sees it. After a crash every call on it fails: mount again.
    pub fn mount(&self) -> Arc<dyn Disk> {
        Arc::new(Mount { state: self.0.clone(), life: self.0.lock().life })
    }

    pub fn crash(&self, crash: Crash) {
        self.0.lock().crash(crash);
    }

    /// Crashes in the middle of a change, once `changes` others have succeeded.
    pub fn crash_after(&self, changes: u64, crash: Crash) {
        self.0.lock().fuse = Some((changes, Some(crash)));
    }

    /// Fails one change with an I/O error, once `changes` others have succeeded.
    pub fn fail_after(&self, changes: u64) {
        self.0.lock().fuse = Some((changes, None));
    }

    /// Whether a planned crash or error is still to come.
    pub fn has_fault_planned(&self) -> bool {
        self.0.lock().fuse.is_some()
    }

    pub fn set_capacity(&self, bytes: u64) {
        self.0.lock().capacity = bytes;
    }

    /// Makes every file sync a lie, to show that a test notices.
    pub fn ignore_syncs(&self) {
        self.0.lock().syncs_work = false;
    }

    /// Runs `hook` ahead of each call on the disk: that is when other threads get on with things.
    pub fn before_each_call(&self, hook: impl Fn() + Send + Sync + 'static) {
        self.0.lock().before_call = Some(Arc::new(hook));
    }

    pub fn open_files(&self) -> usize {
        Arc::strong_count(&self.0.lock().handles) - 1
    }

    /// Damages one byte of a file, as a failing medium would.
    pub fn flip_byte(&self, path: &Path, position: u64) {
        let mut state = self.0.lock();
        let inode = state.find(path).expect("no such file");
        state.contents(inode).flip(position);
    }
}

impl State {
    fn crash(&mut self, crash: Crash) {
        self.life += 1;
        self.fuse = None;
        self.locks.clear();
        if crash == Crash::PowerLoss {
            self.directories.values_mut().for_each(|names| names.lose_power(&mut self.random));
            self.files.values_mut().for_each(|contents| contents.lose_power(&mut self.random));
        }
    }

    /// Counts one change against the fuse. If it blows, `partly` does what got done before.
    fn begin_change(&mut self, partly: impl FnOnce(&mut Self, Option<Crash>)) -> io::Result<()> {
        match &mut self.fuse {
            None => {}
            Some((changes @ 1.., _)) => *changes -= 1,
            &mut Some((0, crash)) => {
                self.fuse = None;
                partly(self, crash);
                if let Some(crash) = crash {
                    self.crash(crash);
                }
                return Err(io::Error::other("simulated fault"));
            }
        }
        Ok(())
    }

    fn change_name(&mut self, path: &Path, change: Change) -> io::Result<()> {
        self.begin_change(|_, _| ())?;
        self.names(split(path).0)?.change(change);
        Ok(())
    }

    fn names(&mut self, directory: &Path) -> io::Result<&mut Names> {
        self.directories.get_mut(directory).ok_or(ErrorKind::NotFound.into())
    }

    fn find(&mut self, path: &Path) -> io::Result<Inode> {
        let (directory, name) = split(path);
        self.names(directory)?.visible.get(&name).copied().ok_or(ErrorKind::NotFound.into())
    }

    fn contents(&mut self, inode: Inode) -> &mut Contents {
        self.files.entry(inode).or_default()
    }

    fn available(&self) -> u64 {
        let linked = self.directories.values().flat_map(|names| names.visible.values());
        self.capacity.saturating_sub(linked.map(|inode| self.files[inode].size()).sum())
    }

    fn make_room(&mut self, inode: Inode, size: u64) -> io::Result<()> {
        let growth = size.saturating_sub(self.contents(inode).size());
        if growth > 0 && growth > self.available() {
            return Err(ErrorKind::StorageFull.into());
        }
        Ok(())
    }
}

fn split(path: &Path) -> (&Path, String) {
    let name = path.file_name().expect("a file has a name").to_string_lossy().into_owned();
    (path.parent().expect("a file is in a directory"), name)
}

#[derive(Clone)]
struct Mount {
    state: Arc<Mutex<State>>,
    life: u64,
}

impl Mount {
    fn state(&self) -> io::Result<MutexGuard<'_, State>> {
        let hook = self.state.lock().before_call.clone();
        hook.inspect(|hook| hook());
        let state = self.state.lock();
        if state.life != self.life {
            return Err(io::Error::other("the process has crashed"));
        }
        Ok(state)
    }

    fn file(&self, state: &State, inode: Inode, access: Access) -> Arc<dyn File> {
        Arc::new(SimFile { mount: self.clone(), inode, access, _handle: state.handles.clone() })
    }
}

impl Disk for Mount {
    fn create_directory(&self, path: &Path) -> io::Result<()> {
        let mut state = self.state()?;
        state.begin_change(|_, _| ())?;
        for directory in path.ancestors() {
            state.directories.entry(directory.into()).or_default();
        }
        Ok(())
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let mut state = self.state()?;
        let mut names: Vec<_> = state.names(directory)?.visible.keys().cloned().collect();
        let children = state.directories.keys().filter(|path| path.parent() == Some(directory));
        names.extend(children.map(|path| split(path).1));
        names.sort();
        Ok(names)
    }

    fn sync_directory(&self, directory: &Path) -> io::Result<()> {
        let mut state = self.state()?;
        state.begin_change(|_, _| ())?;
        state.names(directory)?.sync();
        Ok(())
    }

    fn create(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        let mut state = self.state()?;
        let inode = state.find(path).unwrap_or(state.files.len() as Inode);
        state.change_name(path, Change { unlink: None, link: Some((split(path).1, inode)) })?;
        state.contents(inode).set_size(0);
        Ok(self.file(&state, inode, access))
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        let mut state = self.state()?;
        let inode = state.find(path)?;
        Ok(self.file(&state, inode, access))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        assert_eq!(from.parent(), to.parent());
        let mut state = self.state()?;
        let link = Some((split(to).1, state.find(from)?));
        state.change_name(from, Change { unlink: Some(split(from).1), link })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut state = self.state()?;
        state.find(path)?;
        state.change_name(path, Change { unlink: Some(split(path).1), link: None })
    }

    fn space(&self, _: &Path) -> io::Result<Space> {
        let state = self.state()?;
        Ok(Space { total: state.capacity, available: state.available() })
    }

    fn lock(&self, path: &Path) -> io::Result<DiskLock> {
        if !self.state()?.locks.insert(path.into()) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(Lock { mount: self.clone(), path: path.into() }))
    }
}

struct Lock {
    mount: Mount,
    path: PathBuf,
}

impl Drop for Lock {
    fn drop(&mut self) {
        if let Ok(mut state) = self.mount.state() {
            state.locks.remove(&self.path);
        }
    }
}

struct SimFile {
    mount: Mount,
    inode: Inode,
    access: Access,
    _handle: Arc<()>,
}

impl SimFile {
    fn check_alignment(&self, buffer: &[u8], position: u64) {
        let bits = buffer.as_ptr().addr() | buffer.len() | position as usize;
        assert!(
            self.access == Access::Buffered || bits.is_multiple_of(BLOCK_SIZE),
            "unaligned I/O"
        );
    }
}

impl File for SimFile {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        self.check_alignment(buffer, position);
        Ok(self.mount.state()?.contents(self.inode).read(buffer, position, self.access))
    }

    fn write_pieces_at(&self, pieces: &mut [IoSlice<'_>], position: u64) -> io::Result<()> {
        let mut bytes = Vec::new();
        for piece in pieces {
            self.check_alignment(piece, position);
            bytes.extend_from_slice(piece);
        }
        let mut state = self.mount.state()?;
        state.make_room(self.inode, position + bytes.len() as u64)?;
        state.begin_change(|state, _| {
            let written = state.random.random_range(0..=bytes.len());
            state.contents(self.inode).write(&bytes[..written], position);
        })?;
        state.contents(self.inode).write(&bytes, position);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.mount.state()?;
        state.begin_change(|state, crash| {
            if crash.is_none() {
                state.contents(self.inode).forget_unsynced();
            }
        })?;
        if state.syncs_work {
            state.contents(self.inode).sync();
        }
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.mount.state()?.contents(self.inode).size())
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        let mut state = self.mount.state()?;
        state.make_room(self.inode, size)?;
        state.begin_change(|_, _| ())?;
        state.contents(self.inode).set_size(size);
        Ok(())
    }

    fn reserve(&self, size: u64) -> io::Result<()> {
        self.set_size(size.max(self.size()?))
    }
}
