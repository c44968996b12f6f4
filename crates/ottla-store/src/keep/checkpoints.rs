//! Taking checkpoints. A chain starts with one that lists every log; each later one adds the logs
//! that have changed. The chain before the current one is kept too, in case of damage.

use ottla_platform::document;

use crate::StoreError;
use crate::format::FileId;
use crate::format::checkpoint::Checkpoint;
use crate::format::manifest::Manifest;
use crate::format::names::Name;
use crate::shared::Shared;

const LONGEST_CHAIN: usize = 8;

/// With very many active logs a checkpoint is large. It then waits for this many times its size
/// in records, so that it takes only a small share of the disk's work.
const RECORDS_PER_CHECKPOINT: u64 = 16;

#[derive(Default)]
pub struct Checkpoints {
    /// Each checkpoint of the current chain, with its size.
    pub chain: Vec<(FileId, u64)>,
    /// Older ones, which go when the next chain begins.
    pub fallbacks: Vec<FileId>,
    /// The bytes sealed since the last one.
    pub uncovered: u64,
    /// The next one need not wait until it is worth its size.
    pub is_wanted: bool,
    /// Taken, and waiting until all that it describes is on disk.
    pending: Option<(FileId, Checkpoint)>,
}

impl Checkpoints {
    pub fn note_sealed(&mut self, size: u64) {
        self.uncovered += size;
    }

    /// Does one piece of work, and returns whether there was any. All sealed files are indexed.
    pub fn advance(
        &mut self,
        shared: &Shared,
        manifest: &Manifest,
        closing: bool,
    ) -> Result<bool, StoreError> {
        let sealed = manifest.files.iter().rev().find_map(|(id, listed)| Some((*id, listed.seal?)));
        let Some((file, seal)) = sealed else { return Ok(false) };
        if self.pending.is_none() {
            let last_size = self.chain.last().map_or(0, |(_, size)| *size);
            let worthwhile = self.uncovered >= last_size * RECORDS_PER_CHECKPOINT;
            if self.uncovered == 0 || !(worthwhile || self.is_wanted || closing) {
                return Ok(false);
            }
            self.pending = Some((file, self.take(shared)));
            (self.uncovered, self.is_wanted) = (0, false);
            shared.handover.lock().barrier_round = None;
            shared.queue.lock().push_barrier();
            shared.writer.ring();
        }
        let handover = shared.handover.lock();
        let (barrier_round, written) =
            (handover.barrier_round, closing && !handover.writer_left_changes);
        drop(handover);
        let Some(round) = barrier_round.or(written.then_some(seal.last_round.number)) else {
            return Ok(false);
        };
        self.write(shared, round).map(|()| true)
    }

    fn take(&self, shared: &Shared) -> Checkpoint {
        let previous = self.chain.last().map(|(file, _)| *file).filter(|_| !self.chain_is_long());
        let mut logs = shared.logs.lock();
        let (last_log, deleted) =
            (logs.last_id, std::mem::take(&mut logs.deleted_since_checkpoint));
        let written: Vec<_> = logs.written.values().cloned().collect();
        drop(logs);
        let logs = written.iter().filter_map(|log| log.record(previous.is_none())).collect();
        Checkpoint { previous, synced_round: 0, last_log, logs, deleted }
    }

    /// Whether a restart would read about twice what a full checkpoint takes.
    fn chain_is_long(&self) -> bool {
        let added: u64 = self.chain.iter().skip(1).map(|(_, size)| size).sum();
        self.chain.len() >= LONGEST_CHAIN
            || self.chain.first().is_some_and(|(_, full)| added >= *full)
    }

    fn write(&mut self, shared: &Shared, synced_round: u64) -> Result<(), StoreError> {
        let files = &shared.files;
        if !shared.options.sync {
            files.unsealed().iter().try_for_each(|(id, file)| files.sync(*id, &**file))?;
        }
        let (file, checkpoint) = self.pending.as_mut().expect("one is pending");
        checkpoint.synced_round = synced_round;
        let size = document::write(&*files.disk, &files.path(Name::Checkpoint(*file)), checkpoint)?;
        let (file, begins_chain) = (*file, checkpoint.previous.is_none());
        self.pending = None;
        if begins_chain {
            let ended = self.chain.drain(..).map(|(file, _)| file).collect();
            for old in std::mem::replace(&mut self.fallbacks, ended) {
                files.remove(Name::Checkpoint(old))?;
            }
        }
        self.chain.push((file, size));
        Ok(())
    }
}
