//! Questions about a log that its indexes mostly answer.

use std::ops::{ControlFlow, Range};

use ottla_records::{Batch, LeaderEpoch, Offset, Timestamp};

use super::walk::{Part, Visit};
use super::{ReadLimits, Reader};
use crate::ReadError;
use crate::format::checkpoint::Point;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FoundRecord {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub leader_epoch: Option<LeaderEpoch>,
}

/// What a truncation would leave of a log.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    pub end: Offset,
    pub(crate) size: u64,
    pub(crate) planned_at: Point,
}

struct Totals {
    size: u64,
    max_timestamp: Timestamp,
}

impl Totals {
    fn add(&mut self, size: u64, max_timestamp: Timestamp) {
        self.size += size;
        self.max_timestamp = self.max_timestamp.max(max_timestamp);
    }
}

impl Reader<'_> {
    pub fn find_timestamp(
        &self,
        mut offsets: Range<Offset>,
        target: Timestamp,
    ) -> Result<Option<FoundRecord>, ReadError> {
        loop {
            let mut candidate = None;
            self.walk(offsets.clone(), true, |part| match part.run {
                run if run.max_timestamp < target => Visit::Pass,
                run if run.is_summary() => Visit::Enter,
                _ => {
                    candidate = Some(part);
                    Visit::Stop
                }
            })?;
            let Some(part) = candidate else { return Ok(None) };
            let mut found = None;
            self.batches_of(std::slice::from_ref(&part), |batch| {
                // A batch that was validated when it came, and is intact, can be read.
                let record = batch.find_timestamp(target, part.offsets.start).ok().flatten();
                let leader_epoch = batch.leader_epoch();
                found = record.map(|(offset, timestamp)| FoundRecord {
                    offset,
                    timestamp,
                    leader_epoch,
                });
                if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?;
            if found.is_some() {
                return Ok(found);
            }
            // The run's late record lies outside the part that was asked for.
            offsets.start = part.offsets.end;
        }
    }

    pub fn find_max_timestamp(
        &self,
        offsets: Range<Offset>,
    ) -> Result<Option<FoundRecord>, ReadError> {
        match self.totals(offsets.clone())?.max_timestamp {
            Timestamp::NONE => Ok(None),
            largest => self.find_timestamp(offsets, largest),
        }
    }

    pub fn plan_cut(&self, offset: Offset) -> Result<Cut, ReadError> {
        let shape = self.log.state.lock().shape.clone();
        let next = self.read(offset..shape.end, ReadLimits { max_bytes: 0, at_least_one: true })?;
        let next = next.pieces.first().and_then(|piece| Batch::first(piece).ok());
        let end = next.map_or(shape.end, |batch| batch.base_offset()).min(offset);
        let size = shape.size - self.totals(end..shape.end)?.size;
        Ok(Cut { end, size, planned_at: shape.tip() })
    }

    fn totals(&self, offsets: Range<Offset>) -> Result<Totals, ReadError> {
        let mut totals = Totals { size: 0, max_timestamp: Timestamp::NONE };
        let mut partial = Vec::new();
        self.walk(offsets, true, |part| {
            if part.is_whole() {
                totals.add(part.run.length.into(), part.run.max_timestamp);
                return Visit::Pass;
            }
            partial.extend(Some(part).filter(|part| !part.run.is_summary()));
            Visit::Enter
        })?;
        self.batches_of(&partial, |batch| {
            totals.add(batch.size() as u64, batch.max_timestamp());
            ControlFlow::Continue(())
        })?;
        Ok(totals)
    }

    fn batches_of(
        &self,
        parts: &[Part],
        mut each: impl FnMut(Batch<'_>) -> ControlFlow<()>,
    ) -> Result<(), ReadError> {
        self.load(parts, |part, loaded| self.each_batch(part, &loaded, &mut each))
    }
}
