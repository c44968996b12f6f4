//! Finding a log's runs in sealed files, with no memory held per log or per run.
//!
//! Each sealed file has an index. So that a search need not try them all, every eight neighbours
//! are summed up in a catalog, and every eight catalogs in a larger one. What is left over stands
//! on a few shelves, oldest first, and a search tries each of those.

mod merge;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use parking_lot::Mutex;

pub use merge::Merge;

use crate::StoreError;
use crate::files::Files;
use crate::format::FileId;
use crate::format::manifest::Manifest;
use crate::format::names::Name;
use crate::format::run::Run;
use crate::format::table::TableWriter;

const FAN_IN: usize = 8;

/// One table, for consecutive data files.
pub struct Shelf {
    pub first: FileId,
    pub last: FileId,
    pub file_count: usize,
}

pub type Shelves = Arc<[Arc<Shelf>]>;

impl Shelf {
    pub fn of(file: FileId) -> Arc<Self> {
        Arc::new(Self { first: file, last: file, file_count: 1 })
    }

    pub fn name(&self) -> Name {
        match self.file_count {
            1 => Name::Index(self.first),
            _ => Name::Catalog(self.first, self.last),
        }
    }

    fn level(&self) -> u32 {
        self.file_count.ilog(FAN_IN)
    }
}

pub struct Index(Mutex<Shelves>);

impl Index {
    /// Shelves the files of `manifest`, all sealed and indexed, under the largest catalogs there.
    pub fn new(manifest: &Manifest, names: &BTreeSet<Name>) -> Self {
        let mut shelves: Vec<Arc<Shelf>> = Vec::new();
        for &first in manifest.files.keys() {
            if shelves.last().is_some_and(|shelf| shelf.last >= first) {
                continue;
            }
            let catalogs = Name::Catalog(first, first)..=Name::Catalog(first, manifest.last_file);
            shelves.push(match names.range(catalogs).next_back() {
                Some(&Name::Catalog(_, last)) => {
                    let file_count = manifest.files.range(first..=last).count();
                    Arc::new(Shelf { first, last, file_count })
                }
                _ => Shelf::of(first),
            });
        }
        Self(Mutex::new(shelves.into()))
    }

    pub fn shelves(&self) -> Shelves {
        self.0.lock().clone()
    }

    /// Puts `new` in the place of whatever is shelved for `files`.
    pub fn replace(&self, files: RangeInclusive<FileId>, new: impl Iterator<Item = Arc<Shelf>>) {
        let mut shelves = self.0.lock();
        let before = shelves.iter().filter(|shelf| shelf.last < *files.start());
        let after = shelves.iter().filter(|shelf| shelf.first > *files.end());
        *shelves = before.cloned().chain(new).chain(after.cloned()).collect();
    }

    /// Neighbours that are due to be summed up, of those that are `usable`.
    pub fn due_for_merge(&self, usable: impl Fn(Name) -> bool) -> Option<Vec<Arc<Shelf>>> {
        let alike = |group: &&[Arc<Shelf>]| {
            group.iter().all(|shelf| shelf.level() == group[0].level() && usable(shelf.name()))
        };
        self.shelves().windows(FAN_IN).find(alike).map(<[_]>::to_vec)
    }
}

/// Writes the index of a data file, and leaves `runs` in its order.
pub fn write_index(files: &Files, file: FileId, runs: &mut [Run]) -> Result<(), StoreError> {
    runs.sort_by_key(|run| run.log);
    let mut table = TableWriter::create(&*files.disk, files.path(Name::Index(file)))?;
    runs.iter().try_for_each(|run| table.push(*run))?;
    table.finish(&*files.disk)?;
    files.forget(Name::Index(file));
    Ok(())
}
