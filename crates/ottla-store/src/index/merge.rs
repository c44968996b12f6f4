//! Summing up several shelves in one catalog, a little at a time.

use std::sync::Arc;

use super::Shelf;
use crate::StoreError;
use crate::format::run::{Key, Run};
use crate::format::table::{Cursor, TableWriter};
use crate::shared::Shared;

/// The writer may be waiting for the keeper, so no step is long.
const RUNS_PER_STEP: usize = 64 << 10;

pub struct Merge {
    pub sources: Vec<Arc<Shelf>>,
    /// Each source's next run, and what follows it.
    heads: Vec<(Run, Cursor)>,
    summary: Option<Run>,
    output: TableWriter,
    shelf: Shelf,
}

impl Merge {
    pub fn begin(shared: &Shared, sources: Vec<Arc<Shelf>>) -> Result<Self, StoreError> {
        let mut heads = Vec::new();
        for source in &sources {
            let mut cursor = shared.files.table(source.name())?.after(Key::default())?;
            if let Some(run) = cursor.next()? {
                heads.push((run, cursor));
            }
        }
        let shelf = Shelf {
            first: sources[0].first,
            last: sources[sources.len() - 1].last,
            file_count: sources.iter().map(|source| source.file_count).sum(),
        };
        let output = TableWriter::create(&*shared.files.disk, shared.files.path(shelf.name()))?;
        Ok(Self { sources, heads, summary: None, output, shelf })
    }

    /// Returns whether all runs have been taken in.
    pub fn advance(&mut self) -> Result<bool, StoreError> {
        for _ in 0..RUNS_PER_STEP {
            let least = (0..self.heads.len()).min_by_key(|&source| self.heads[source].0.key());
            let Some(source) = least else { return Ok(true) };
            let run = self.heads[source].0;
            match self.heads[source].1.next()? {
                Some(next) => self.heads[source].0 = next,
                None => drop(self.heads.swap_remove(source)),
            }
            if !self.summary.as_mut().is_some_and(|summary| summary.absorb(&run))
                && let Some(finished) = self.summary.replace(run.summary())
            {
                self.output.push(finished)?;
            }
        }
        Ok(false)
    }

    /// Shelves the catalog in place of its sources, and returns those.
    pub fn finish(mut self, shared: &Shared) -> Result<Vec<Arc<Shelf>>, StoreError> {
        self.summary.into_iter().try_for_each(|summary| self.output.push(summary))?;
        self.output.finish(&*shared.files.disk)?;
        shared.files.forget(self.shelf.name());
        shared
            .index
            .replace(self.shelf.first..=self.shelf.last, [Arc::new(self.shelf)].into_iter());
        Ok(self.sources)
    }
}
