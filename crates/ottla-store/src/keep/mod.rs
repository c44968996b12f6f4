//! The keeper: all the store's work that no acknowledgement waits for.

mod checkpoints;
mod tables;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use ottla_platform::{Next, Worker};

pub use checkpoints::Checkpoints;

use self::tables::Tables;
use crate::StoreError;
use crate::format::manifest::Manifest;
use crate::format::names::Name;
use crate::index::{self, Shelf};
use crate::shared::{Shared, Status};
use crate::write::{ActiveFile, FilledFile, Leaving, touched_slab};

const RETRY_WHEN_FULL: Duration = Duration::from_secs(1);

/// What passes between the keeper and the others.
#[derive(Default)]
pub struct Handover {
    /// The writer's next file, already in the manifest.
    pub spare: Option<ActiveFile>,
    pub filled: VecDeque<FilledFile>,
    /// The round that passed the keeper's barrier.
    pub barrier_round: Option<u64>,
    pub writer_is_done: bool,
    /// The disk was full to the end, so the owners' state is ahead of it.
    pub writer_left_changes: bool,
    /// For a cache that is growing.
    pub slabs: Vec<BytesMut>,
    pub slabs_wanted: usize,
    pub unreadable_tables: BTreeSet<Name>,
}

pub struct Keeper {
    shared: Arc<Shared>,
    manifest: Manifest,
    manifest_is_stale: bool,
    /// Created, and waiting for the manifest.
    spare: Option<ActiveFile>,
    unindexed: VecDeque<FilledFile>,
    checkpoints: Checkpoints,
    tables: Tables,
}

impl Worker for Keeper {
    fn step(&mut self) -> Next {
        if self.shared.has_failed() {
            return Next::Done;
        }
        match self.try_step() {
            Ok(next) => next,
            Err(error) if error.is_shortage() && self.shared.queue.lock().admit().is_ok() => {
                Next::WhenWokenOrAfter(RETRY_WHEN_FULL)
            }
            Err(error) => {
                self.shared.fail(error);
                Next::Done
            }
        }
    }
}

impl Keeper {
    pub fn new(shared: Arc<Shared>, manifest: Manifest, checkpoints: Checkpoints) -> Self {
        let (unindexed, tables) = Default::default();
        Self {
            shared,
            manifest,
            manifest_is_stale: false,
            spare: None,
            unindexed,
            checkpoints,
            tables,
        }
    }

    fn try_step(&mut self) -> Result<Next, StoreError> {
        // Read first: once it is set, the writer hands over nothing more.
        let closing = self.shared.handover.lock().writer_is_done;
        // A new spare waits for the last index, so that a keeper that is behind holds the writer
        // back before memory fills with runs.
        if self.unindexed.is_empty() || self.manifest_is_stale {
            self.turn_over(closing)?;
        }
        if self.index_next()? || self.checkpoints.advance(&self.shared, &self.manifest, closing)? {
            return Ok(Next::Now);
        }
        if closing {
            self.shared.status.send_replace(Status::Closed);
            return Ok(Next::Done);
        }
        Ok(if self.supply_slab() || self.tables.advance(&self.shared, &self.manifest)? {
            Next::Now
        } else {
            Next::WhenWoken
        })
    }

    /// Seals the files that the writer has left, and readies its next one.
    fn turn_over(&mut self, closing: bool) -> Result<(), StoreError> {
        let Shared { platform, options, files, handover, .. } = &*self.shared;
        let (filled, has_spare) = {
            let mut handover = handover.lock();
            (std::mem::take(&mut handover.filled), handover.spare.is_some())
        };
        for filled in filled {
            files.settle(filled.id, &*filled.file, filled.seal.size)?;
            self.manifest
                .files
                .entry(filled.id)
                .and_modify(|listed| listed.seal = Some(filled.seal));
            self.manifest_is_stale = true;
            self.checkpoints.note_sealed(filled.seal.size);
            self.checkpoints.is_wanted |= filled.reason == Leaving::Idle;
            self.unindexed.push_back(filled);
        }
        if !has_spare && self.spare.is_none() && !closing {
            self.spare = Some(ActiveFile::create(platform, options, files, &mut self.manifest)?);
            self.manifest_is_stale = true;
        }
        if self.manifest_is_stale {
            self.manifest.write(&*files.disk, &files.directory)?;
            self.manifest_is_stale = false;
        }
        if let Some(spare) = self.spare.take() {
            handover.lock().spare = Some(spare);
            self.shared.writer.ring();
        }
        Ok(())
    }

    fn supply_slab(&self) -> bool {
        let handover = self.shared.handover.lock();
        let is_wanted = handover.slabs.len() < handover.slabs_wanted;
        drop(handover);
        if is_wanted {
            let slab = touched_slab(self.shared.options.sizes.slab);
            self.shared.handover.lock().slabs.push(slab);
        }
        is_wanted
    }

    fn index_next(&mut self) -> Result<bool, StoreError> {
        let Some(FilledFile { id, runs, .. }) = self.unindexed.front_mut() else {
            return Ok(false);
        };
        index::write_index(&self.shared.files, *id, runs)?;
        self.shared.index.replace(*id..=*id, [Shelf::of(*id)].into_iter());
        for of_one_log in runs.chunk_by(|a, b| a.log == b.log) {
            let log = self.shared.logs.lock().written.get(&of_one_log[0].log).cloned();
            log.inspect(|log| log.forget_through(*id));
        }
        self.unindexed.pop_front();
        Ok(true)
    }
}
