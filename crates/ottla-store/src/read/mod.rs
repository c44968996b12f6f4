//! Reading batches: find the runs, take each from the cache or the disk, and cut to size.

mod search;
mod walk;

use std::ops::{ControlFlow, Range};

use bytes::Bytes;
use ottla_records::{Batch, Offset};

pub use search::{Cut, FoundRecord};

use self::walk::{Part, Visit};
use crate::format::names::Name;
use crate::format::run::{Run, Trust};
use crate::shared::Shared;
use crate::{Log, ReadError, StoreError};

#[derive(Clone, Copy, Debug)]
pub struct ReadLimits {
    pub max_bytes: usize,
    /// Return the first batch even if it is larger, so that the reader can move on.
    pub at_least_one: bool,
}

/// Whole batches, in pieces.
#[derive(Debug, Default)]
pub struct Records {
    pub pieces: Vec<Bytes>,
    pub size: usize,
    /// A batch was left out to stay within the limit, or because of damage.
    pub more: bool,
}

pub struct Reader<'a> {
    pub shared: &'a Shared,
    pub log: &'a Log,
}

/// A run's bytes. Those from the disk have to be verified.
struct Loaded {
    bytes: Bytes,
    trust: Trust,
}

impl Reader<'_> {
    pub fn read_cached(&self, offsets: Range<Offset>, limits: ReadLimits) -> Option<Records> {
        let (parts, more) = self.locate(offsets, limits, false).ok()??;
        let mut records = Records { pieces: Vec::with_capacity(parts.len()), size: 0, more };
        for part in &parts {
            let bytes = self.shared.cache.lock().get(&part.run)?;
            let loaded = Loaded { bytes, trust: Trust::Intact };
            if self.take(part, loaded, limits, &mut records).ok()?.is_break() {
                break;
            }
        }
        Some(records)
    }

    pub fn read(&self, offsets: Range<Offset>, limits: ReadLimits) -> Result<Records, ReadError> {
        let (parts, more) = self.locate(offsets, limits, true)?.unwrap_or_default();
        let mut records = Records { more, ..Records::default() };
        match self.load(&parts, |part, loaded| self.take(part, loaded, limits, &mut records)) {
            Err(error) if records.size == 0 => return Err(error),
            // The reader meets the error when it asks for what follows.
            Err(_) => records.more = true,
            Ok(()) => {}
        }
        // The pieces keep whole runs alive, and the caller accounts only for their own size.
        let loaded: usize = parts.iter().map(|part| part.run.length as usize).sum();
        if records.size > 0 && loaded > 2 * records.size {
            records.pieces = vec![records.pieces.concat().into()];
        }
        Ok(records)
    }

    /// The runs that a read needs, and whether others follow them.
    fn locate(
        &self,
        offsets: Range<Offset>,
        limits: ReadLimits,
        may_use_disk: bool,
    ) -> Result<Option<(Vec<Part>, bool)>, StoreError> {
        let (mut parts, mut size, mut more) = (Vec::new(), 0, false);
        let located = self.walk(offsets, may_use_disk, |part| {
            if size >= limits.max_bytes.max(limits.at_least_one.into()) {
                more = true;
                return Visit::Stop;
            }
            if !part.run.is_summary() {
                size += if part.is_whole() { part.run.length as usize } else { 0 };
                parts.push(part);
            }
            Visit::Enter
        })?;
        Ok(located.then_some((parts, more)))
    }

    /// Gets each part's run in turn. Neighbours on disk come in one read.
    fn load(
        &self,
        mut parts: &[Part],
        mut each: impl FnMut(&Part, Loaded) -> Result<ControlFlow<()>, ReadError>,
    ) -> Result<(), ReadError> {
        while let Some(first) = parts.first() {
            let cached = self.shared.cache.lock().get(&first.run);
            let (count, bytes, trust) = match cached {
                Some(bytes) => (1, bytes, Trust::Intact),
                None => {
                    let pairs = parts.windows(2);
                    let last = pairs.take_while(|p| are_neighbours(&p[0].run, &p[1].run)).count();
                    let (start, end) = (first.run.bytes().start, parts[last].run.bytes().end);
                    let bytes =
                        self.shared.files.read(first.run.file, start, (end - start) as usize)?;
                    (last + 1, bytes, Trust::Unverified)
                }
            };
            let start = first.run.bytes().start;
            for part in parts.split_off(..count).unwrap_or_default() {
                let skip = (part.run.bytes().start - start) as usize;
                let bytes = bytes.slice(skip..skip + part.run.length as usize);
                if each(part, Loaded { bytes, trust })?.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Adds as much of a part as the limits allow.
    fn take(
        &self,
        part: &Part,
        loaded: Loaded,
        limits: ReadLimits,
        records: &mut Records,
    ) -> Result<ControlFlow<()>, ReadError> {
        let fits = records.size + loaded.bytes.len() <= limits.max_bytes;
        if fits && part.is_whole() && loaded.trust == Trust::Intact {
            records.size += loaded.bytes.len();
            records.pieces.push(loaded.bytes);
            return Ok(ControlFlow::Continue(()));
        }
        let mut taken: Option<Range<usize>> = None;
        let flow = self.each_batch(part, &loaded, |batch| {
            let is_owed = records.size == 0 && limits.at_least_one;
            if records.size + batch.size() > limits.max_bytes && !is_owed {
                records.more = true;
                return ControlFlow::Break(());
            }
            let start = batch.as_bytes().as_ptr().addr() - loaded.bytes.as_ptr().addr();
            taken.get_or_insert(start..start).end += batch.size();
            records.size += batch.size();
            ControlFlow::Continue(())
        });
        records.pieces.extend(taken.map(|taken| loaded.bytes.slice(taken)));
        flow
    }

    /// The batches of a part, up to the first damage in it.
    fn each_batch(
        &self,
        part: &Part,
        loaded: &Loaded,
        mut each: impl FnMut(Batch<'_>) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, ReadError> {
        let Range { start, end } = part.offsets;
        for batch in part.run.batches(&loaded.bytes, loaded.trust) {
            match batch {
                Ok(batch) if batch.end_offset() <= start => {}
                Ok(batch) if batch.end_offset() > end => break,
                Ok(batch) if each(batch).is_break() => return Ok(ControlFlow::Break(())),
                Ok(_) => {}
                Err(offsets) if offsets.end <= start || offsets.start >= end => {}
                Err(offsets) => {
                    let path = self.shared.files.path(Name::Data(part.run.file));
                    let cause = StoreError::Damaged { path, position: part.run.bytes().start };
                    return Err(ReadError::Damaged { offsets, cause });
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}

/// A reply keeps the bytes between two runs alive with them, so those may only be few.
fn are_neighbours(run: &Run, next: &Run) -> bool {
    run.file == next.file && next.bytes().start - run.bytes().end <= u64::from(next.length)
}
