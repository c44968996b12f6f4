//! The files that are open for reading. Their number is capped, however many there are on disk.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use ottla_platform::{Access, Disk, File};
use parking_lot::Mutex;

use crate::error::At;
use crate::format::FileId;
use crate::format::names::Name;
use crate::format::table::Table;
use crate::{StoreError, aligned};

/// Of data files, and again of tables.
const MOST_OPEN: usize = 64;

pub struct Files {
    pub disk: Arc<dyn Disk>,
    pub directory: PathBuf,
    /// These are read through the writer's handle: direct and buffered I/O do not mix.
    unsealed: Mutex<BTreeMap<FileId, Arc<dyn File>>>,
    sealed: RecentlyUsed<dyn File>,
    tables: RecentlyUsed<Table>,
}

impl Files {
    pub fn new(disk: Arc<dyn Disk>, directory: PathBuf) -> Self {
        let (sealed, tables) = (RecentlyUsed(Mutex::default()), RecentlyUsed(Mutex::default()));
        Self { disk, directory, unsealed: Mutex::default(), sealed, tables }
    }

    pub fn path(&self, name: Name) -> PathBuf {
        name.path(&self.directory)
    }

    /// Reads part of a data file into a buffer of about its size. What lies past the file's end
    /// reads as zeros, which no checksum accepts.
    pub fn read(&self, id: FileId, position: u64, length: usize) -> Result<Bytes, StoreError> {
        let unsealed = self.unsealed.lock().get(&id).cloned();
        let read = match unsealed {
            Some(file) => aligned::read(&*file, position, length),
            None => {
                let file =
                    self.sealed.get(Name::Data(id), || self.open_data(id, Access::Buffered))?;
                let mut bytes = vec![0; length];
                file.read_at(&mut bytes, position).map(|_| bytes.into())
            }
        };
        read.map_err(|source| StoreError::Io { path: self.path(Name::Data(id)), source })
    }

    pub fn open_data(&self, id: FileId, access: Access) -> Result<Arc<dyn File>, StoreError> {
        let path = self.path(Name::Data(id));
        self.disk.open(&path, access).at(&path)
    }

    pub fn table(&self, name: Name) -> Result<Arc<Table>, StoreError> {
        self.tables.get(name, || Table::open(&*self.disk, self.path(name)).map(Arc::new))
    }

    /// A failure is never tried again: the kernel may have dropped the pages.
    pub fn sync(&self, id: FileId, file: &dyn File) -> Result<(), StoreError> {
        file.sync().map_err(|source| StoreError::Sync { path: self.path(Name::Data(id)), source })
    }

    pub fn note_unsealed(&self, id: FileId, file: Arc<dyn File>) {
        self.unsealed.lock().insert(id, file);
    }

    /// Gives back the space after a file's last round, and syncs it, ready to be sealed.
    pub fn settle(&self, id: FileId, file: &dyn File, size: u64) -> Result<(), StoreError> {
        let path = self.path(Name::Data(id));
        file.set_size(size).map_err(|source| StoreError::Sync { path, source })?;
        self.sync(id, file)?;
        self.unsealed.lock().remove(&id);
        Ok(())
    }

    pub fn unsealed(&self) -> BTreeMap<FileId, Arc<dyn File>> {
        self.unsealed.lock().clone()
    }

    /// Closes a table whose file was replaced or removed.
    pub fn forget(&self, name: Name) {
        self.tables.0.lock().retain(|(open, _)| *open != name);
    }

    /// Removes a file that nothing needs, so it does no harm if a power cut brings it back.
    pub fn remove(&self, name: Name) -> Result<(), StoreError> {
        self.forget(name);
        let path = self.path(name);
        match self.disk.remove(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
            result => result.at(&path),
        }
    }
}

/// The most recently used comes first.
struct RecentlyUsed<T: ?Sized>(Mutex<VecDeque<(Name, Arc<T>)>>);

impl<T: ?Sized> RecentlyUsed<T> {
    fn get(
        &self,
        name: Name,
        open: impl FnOnce() -> Result<Arc<T>, StoreError>,
    ) -> Result<Arc<T>, StoreError> {
        let mut files = self.0.lock();
        let known = files.iter().position(|(open, _)| *open == name);
        let file = match known.and_then(|index| files.remove(index)) {
            Some((_, file)) => file,
            None => parking_lot::MutexGuard::unlocked(&mut files, open)?,
        };
        files.push_front((name, file.clone()));
        files.truncate(MOST_OPEN);
        Ok(file)
    }
}
