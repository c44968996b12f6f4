//! Keeping the tables few and sound: merging them into catalogs, and rebuilding damaged ones.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::format::manifest::Manifest;
use crate::format::names::Name;
use crate::index::{Merge, Shelf};
use crate::shared::Shared;
use crate::{StoreError, recover};

#[derive(Default)]
pub struct Tables {
    merge: Option<Merge>,
    /// Catalogs that are off the shelves, and go once no reader has them.
    retired: Vec<Arc<Shelf>>,
    /// Indexes whose data file is too damaged to rebuild them from.
    beyond_repair: BTreeSet<Name>,
}

impl Tables {
    /// Does one piece of work, and returns whether there was any.
    pub fn advance(&mut self, shared: &Shared, manifest: &Manifest) -> Result<bool, StoreError> {
        for shelf in self.retired.extract_if(.., |shelf| Arc::strong_count(shelf) == 1) {
            shared.files.remove(shelf.name())?;
        }
        let unreadable = shared.handover.lock().unreadable_tables.pop_first();
        if let Some(name) = unreadable {
            self.merge = None;
            return self.repair(shared, manifest, name).map(|()| true);
        }
        match self.merge(shared) {
            Err(StoreError::Damaged { path, .. }) => {
                let name = path.file_name().and_then(|name| Name::parse(name.to_str()?));
                shared.report_unreadable(name.expect("a merge reads only tables"));
                Ok(true)
            }
            outcome => outcome,
        }
    }

    fn merge(&mut self, shared: &Shared) -> Result<bool, StoreError> {
        let mut merge = match self.merge.take() {
            Some(merge) => merge,
            None => match shared.index.due_for_merge(|name| !self.beyond_repair.contains(&name)) {
                Some(sources) => Merge::begin(shared, sources)?,
                None => return Ok(false),
            },
        };
        if merge.advance()? {
            // A file's own index stays: a catalog only leads to it.
            self.retired
                .extend(merge.finish(shared)?.into_iter().filter(|shelf| shelf.file_count > 1));
        } else {
            self.merge = Some(merge);
        }
        Ok(true)
    }

    fn repair(
        &mut self,
        shared: &Shared,
        manifest: &Manifest,
        name: Name,
    ) -> Result<(), StoreError> {
        if self.beyond_repair.contains(&name) {
            return Ok(());
        }
        tracing::warn!("{} cannot be read; rebuilding it", shared.files.path(name).display());
        match name {
            Name::Index(file) => match recover::rebuild_index(&shared.files, manifest, file) {
                Err(error) if !error.is_shortage() => {
                    tracing::error!("{error}; records in this file may be unreadable");
                    self.beyond_repair.insert(name);
                }
                outcome => outcome?,
            },
            Name::Catalog(first, last)
                if shared.index.shelves().iter().any(|s| s.name() == name) =>
            {
                let files = manifest.files.range(first..=last).map(|(file, _)| Shelf::of(*file));
                shared.index.replace(first..=last, files);
                self.retired.retain(|shelf| shelf.first < first || shelf.last > last);
                shared.files.remove(name)?;
            }
            _ => {}
        }
        Ok(())
    }
}
