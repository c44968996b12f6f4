//! The logs as recovery rebuilds them: from a chain of checkpoints, then round by round.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ottla_platform::document::{self, DocumentError};
use ottla_records::{Batch, PartitionId};

use super::scan::Scanner;
use crate::error::At;
use crate::files::Files;
use crate::format::checkpoint::{Checkpoint, Point, Shape};
use crate::format::names::Name;
use crate::format::round::{Entry, Round};
use crate::format::run::Trust;
use crate::format::{FileId, LogId};
use crate::keep::Checkpoints;
use crate::log::{LogState, Stage};
use crate::{Log, Recover, StoreError};

struct Rebuilt<O> {
    partition: PartitionId,
    shape: Shape,
    /// What the checkpoint's record already holds: rounds for the shape, batches for the owner.
    shape_reach: u64,
    owner_reach: Point,
    owner: O,
    replayed: bool,
}

#[derive(Default)]
pub struct Rebuild<O> {
    logs: BTreeMap<LogId, Rebuilt<O>>,
    /// Those of a checkpoint that replay has deleted since.
    pub deleted: Vec<LogId>,
    pub last_log: LogId,
    /// A round that the checkpoint knew to be synced.
    pub synced_round: u64,
    pub checkpoints: Checkpoints,
}

impl<O: Recover> Rebuild<O> {
    /// Starts from the newest checkpoint whose whole chain can be read, or else from nothing.
    pub fn from_checkpoints(files: &Files, names: &BTreeSet<Name>) -> Result<Self, StoreError> {
        let mut candidates = names.iter().rev().filter_map(|name| match name {
            Name::Checkpoint(file) => Some(*file),
            _ => None,
        });
        while let Some(newest) = candidates.next() {
            if let Some(mut rebuild) = Self::from_chain(files, newest)? {
                let chain = &rebuild.checkpoints.chain;
                let others = candidates.filter(|file| chain.iter().all(|(link, _)| link != file));
                rebuild.checkpoints.fallbacks = others.collect();
                return Ok(rebuild);
            }
            tracing::warn!("{} cannot be used", files.path(Name::Checkpoint(newest)).display());
            files.remove(Name::Checkpoint(newest))?;
        }
        Ok(Self::default())
    }

    fn from_chain(files: &Files, newest: FileId) -> Result<Option<Self>, StoreError> {
        let path = files.path(Name::Checkpoint(newest));
        let checkpoint: Checkpoint = match document::read(&*files.disk, &path) {
            Ok(Some(checkpoint)) => checkpoint,
            Ok(None) | Err(DocumentError::Damaged { .. }) => return Ok(None),
            Err(error) => return Err(error.into()),
        };
        let earlier = match checkpoint.previous {
            Some(previous) => Self::from_chain(files, previous)?,
            None => Some(Self::default()),
        };
        let Some(mut rebuild) = earlier else { return Ok(None) };
        for record in checkpoint.logs {
            let Some(owner) = O::restore(&record.owner_state) else { return Ok(None) };
            let (partition, shape, owner_reach) =
                (record.partition, record.shape, record.owner_reach);
            let log = Rebuilt {
                partition,
                shape_reach: shape.round,
                shape,
                owner_reach,
                owner,
                replayed: false,
            };
            rebuild.logs.insert(record.id, log);
        }
        checkpoint.deleted.iter().for_each(|log| drop(rebuild.logs.remove(log)));
        (rebuild.last_log, rebuild.synced_round) = (checkpoint.last_log, checkpoint.synced_round);
        let size =
            files.disk.open(&path, ottla_platform::Access::Buffered).and_then(|file| file.size());
        rebuild.checkpoints.chain.push((newest, size.at(&path)?));
        Ok(Some(rebuild))
    }

    /// The last file that needs no replay.
    pub fn covered(&self) -> FileId {
        self.checkpoints.chain.last().map(|(file, _)| *file).unwrap_or_default()
    }

    pub fn replay(
        &mut self,
        round: &Round,
        scanner: &mut Scanner,
        trust: Trust,
    ) -> Result<(), StoreError> {
        self.checkpoints.note_sealed(round.header.length.into());
        for (entry, run) in round.located() {
            if let Entry::Create { log, partition } = *entry {
                self.last_log = self.last_log.max(log);
                let (shape, owner_reach, owner) = Default::default();
                let new = Rebuilt {
                    partition,
                    shape,
                    shape_reach: 0,
                    owner_reach,
                    owner,
                    replayed: true,
                };
                self.logs.entry(log).or_insert(new);
            }
            // A checkpoint that is ahead may have left out a log that was about to be deleted.
            let Some(log) = self.logs.get_mut(&entry.log()) else { continue };
            log.replayed = true;
            if round.number() > log.shape_reach {
                log.shape.apply(entry, round.number());
            }
            match entry {
                Entry::Truncate { cut, owner_state, .. } if *cut > log.owner_reach => {
                    let damaged = || StoreError::Damaged {
                        path: scanner.path.clone(),
                        position: round.position,
                    };
                    log.owner = O::restore(owner_state).ok_or_else(damaged)?;
                }
                Entry::Delete { log } => {
                    self.logs.remove(log);
                    self.deleted.push(*log);
                    continue;
                }
                _ => {}
            }
            let Some(run) = run else { continue };
            let bytes = scanner.bytes(run.bytes().start, run.length as usize)?;
            let start = |batch: Batch<'_>| Point {
                generation: run.generation,
                offset: batch.base_offset(),
            };
            for batch in run.batches(bytes, trust) {
                match batch {
                    Ok(batch) if start(batch) < log.owner_reach => {}
                    Ok(batch) => log.owner.replay(batch, round.header.written_at),
                    Err(offsets) => tracing::error!(
                        "offsets {} to {} of partition {} are damaged, and will not be served",
                        offsets.start,
                        offsets.end.0 - 1,
                        log.partition
                    ),
                }
            }
        }
        Ok(())
    }

    pub fn take_logs(&mut self) -> Vec<Arc<Log<O>>> {
        let finish = |(id, log): (LogId, Rebuilt<O>)| {
            let state = LogState {
                assigned: log.shape.tip(),
                stage: Stage::Written,
                shape: log.shape,
                recent: Default::default(),
                changed_since_checkpoint: log.replayed,
            };
            Arc::new(Log::new(id, log.partition, state, log.owner))
        };
        std::mem::take(&mut self.logs).into_iter().map(finish).collect()
    }
}
