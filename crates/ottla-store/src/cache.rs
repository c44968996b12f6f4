//! The newest rounds, in the very buffers that they were written from.
//!
//! It holds little while readers keep up. When they trail, it grows to reach the last of them, so
//! that they take nothing of the disk from the writer.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;

use crate::format::FileId;
use crate::format::run::Run;

#[derive(Default)]
pub struct Cache {
    /// Consecutive pieces of the shared log, oldest first.
    pieces: VecDeque<Piece>,
    /// Places here count the bytes written since the store opened.
    head: u64,
    /// Where each file starts, as far back as the cache could ever reach.
    file_starts: VecDeque<(FileId, u64)>,
    limit: u64,
    /// How far behind the head a read was, at most, in this period and in the one before.
    lag: [u64; 2],
    /// Readers who do not take their replies are keeping too many evicted buffers alive.
    pub copy_out: bool,
}

struct Piece {
    start: u64,
    bytes: Bytes,
}

impl Cache {
    pub fn new(limit: usize) -> Self {
        Self { limit: limit as u64, ..Self::default() }
    }

    /// Adds what was written next to `file`.
    pub fn extend(&mut self, file: FileId, pieces: impl IntoIterator<Item = Bytes>) {
        if self.file_starts.back().is_none_or(|(last, _)| *last != file) {
            self.file_starts.push_back((file, self.head));
            while self.file_starts.get(1).is_some_and(|(_, start)| self.head - start > self.limit) {
                self.file_starts.pop_front();
            }
        }
        for bytes in pieces {
            let start = self.head;
            self.head += bytes.len() as u64;
            self.pieces.push_back(Piece { start, bytes });
        }
    }

    pub fn get(&mut self, run: &Run) -> Option<Bytes> {
        let file = self.file_starts.binary_search_by_key(&run.file, |(file, _)| *file).ok()?;
        let start = self.file_starts[file].1 + u64::from(run.position);
        let lag = self.head - start;
        if lag <= self.limit {
            self.lag[0] = self.lag[0].max(lag);
        }
        self.slice(start..start + u64::from(run.length))
    }

    fn slice(&self, wanted: Range<u64>) -> Option<Bytes> {
        let first =
            self.pieces.partition_point(|piece| piece.start <= wanted.start).checked_sub(1)?;
        let part = |piece: &Piece| {
            let end = piece.bytes.len().min((wanted.end - piece.start) as usize);
            wanted.start.saturating_sub(piece.start) as usize..end
        };
        let (piece, length) = (&self.pieces[first], (wanted.end - wanted.start) as usize);
        if part(piece).len() == length && !self.copy_out {
            return Some(piece.bytes.slice(part(piece)));
        }
        let mut copy = Vec::with_capacity(length);
        for piece in self.pieces.range(first..).take_while(|piece| piece.start < wanted.end) {
            copy.extend_from_slice(&piece.bytes[part(piece)]);
        }
        Some(copy.into())
    }

    /// Evicts down to `least` bytes and what trailing readers need, within `room`. Returns
    /// whether it has yet to grow for those readers.
    pub fn trim(&mut self, least: usize, room: usize) -> bool {
        let lag = self.lag[0].max(self.lag[1]);
        let keep = (least as u64).max(lag + lag / 4).min(self.limit).min(room as u64);
        let evicted = self.pieces.partition_point(|piece| self.head - piece.start > keep);
        self.pieces.drain(..evicted);
        if self.pieces.is_empty() {
            self.pieces.shrink_to_fit();
        }
        keep > 2 * least as u64 && keep > (self.size() + least) as u64
    }

    /// Forgets readers that have not been seen for a whole period.
    pub fn begin_period(&mut self) {
        self.lag = [0, self.lag[0]];
    }

    pub fn size(&self) -> usize {
        self.pieces.front().map_or(0, |oldest| (self.head - oldest.start) as usize)
    }
}
