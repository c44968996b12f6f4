//! Going through a log's live runs in offset order: in catalogs, in indexes, then in memory.

use std::ops::{ControlFlow, Range};

use ottla_records::Offset;

use super::Reader;
use crate::StoreError;
use crate::format::names::Name;
use crate::format::run::Run;
use crate::format::{FileId, Generation};

/// A run, or a summary of runs, with the part of it that is alive and was asked for.
#[derive(Clone)]
pub struct Part {
    pub run: Run,
    pub offsets: Range<Offset>,
}

impl Part {
    pub fn is_whole(&self) -> bool {
        self.offsets == (self.run.first..self.run.end)
    }
}

pub enum Visit {
    /// On to what follows.
    Pass,
    /// The same, but a summary's runs are visited first.
    Enter,
    Stop,
}

/// What is left to visit of one generation.
struct Stretch<'v, V> {
    generation: Generation,
    offsets: Range<Offset>,
    visit: &'v mut V,
}

impl<V: FnMut(Part) -> Visit> Stretch<'_, V> {
    /// `None` if the run lies beyond it.
    fn offer(&mut self, run: Run) -> Option<Visit> {
        let offsets = run.first.max(self.offsets.start)..run.end.min(self.offsets.end);
        (run.generation == self.generation && !offsets.is_empty())
            .then(|| (self.visit)(Part { run, offsets }))
    }
}

impl Reader<'_> {
    /// `visit` may be called under the log's lock, so it must only take note. Returns false if it
    /// would have had to use the disk and may not.
    pub(super) fn walk(
        &self,
        offsets: Range<Offset>,
        may_use_disk: bool,
        mut visit: impl FnMut(Part) -> Visit,
    ) -> Result<bool, StoreError> {
        let (mut from, mut searched, mut tip) = (offsets.start, FileId(0), None);
        loop {
            let state = self.log.state.lock();
            let truncated =
                *tip.get_or_insert(state.shape.tip().generation) != state.shape.tip().generation;
            let (generation, end) = state.shape.generation_at(from);
            let end = end.min(offsets.end);
            if from >= end || truncated {
                return Ok(true);
            }
            let mut stretch = Stretch { generation, offsets: from..end, visit: &mut visit };
            let has_start = |run: &Run| run.generation == generation && run.first <= from;
            let next =
                state.recent.partition_point(|run| run.key() <= (self.log.id, generation, from));
            // A run leaves memory only after it is shelved, so under the lock it is in one of them.
            let shelves = (!state.recent.range(next.saturating_sub(1)..).take(2).any(has_start))
                .then(|| self.shared.index.shelves())
                .filter(|shelves| shelves.last().is_some_and(|shelf| shelf.last > searched));
            if let Some(shelves) = shelves {
                drop(state);
                if !may_use_disk {
                    return Ok(false);
                }
                for shelf in shelves.iter().skip_while(move |shelf| shelf.last <= searched) {
                    if self.walk_table(shelf.name(), &mut stretch)?.is_break() {
                        return Ok(true);
                    }
                    searched = shelf.last;
                }
                from = stretch.offsets.start;
                if from < end {
                    continue;
                }
            } else {
                let mut visits = state.recent.range(next..).map_while(|run| stretch.offer(*run));
                if visits.any(|visit| matches!(visit, Visit::Stop)) || end == offsets.end {
                    return Ok(true);
                }
            }
            (from, searched) = (end, FileId(0));
        }
    }

    fn walk_table<V: FnMut(Part) -> Visit>(
        &self,
        name: Name,
        stretch: &mut Stretch<'_, V>,
    ) -> Result<ControlFlow<()>, StoreError> {
        if stretch.offsets.is_empty() {
            return Ok(ControlFlow::Continue(()));
        }
        let report = |error: &StoreError| {
            if !error.is_shortage() {
                self.shared.report_unreadable(name);
            }
        };
        let key = (self.log.id, stretch.generation, stretch.offsets.start);
        let table = self.shared.files.table(name);
        let mut cursor = table.and_then(|table| table.after(key)).inspect_err(report)?;
        while let Some(run) =
            cursor.next().inspect_err(report)?.filter(|run| run.log == self.log.id)
        {
            match stretch.offer(run) {
                None => break,
                Some(Visit::Stop) => return Ok(ControlFlow::Break(())),
                Some(Visit::Enter) if run.is_summary() => {
                    if self.walk_table(Name::Index(run.file), stretch)?.is_break() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
                Some(_) => {}
            }
            stretch.offsets.start = run.end;
        }
        Ok(ControlFlow::Continue(()))
    }
}
