//! The buffers that rounds are built in. A round takes the next blocks of the current slab, and
//! runs on into another. The cache and replies hold slices; once they let go, the slab is reused.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};
use ottla_platform::BLOCK_SIZE;

use crate::aligned;

/// More than this many are only ever free at once when the cache shrinks.
const MOST_FREE: usize = 16;

pub struct Slabs {
    size: usize,
    /// Until the first round, and again after an idle spell, there is no current slab.
    is_in_use: bool,
    current: BytesMut,
    room: usize,
    /// The pieces of the round that is being built.
    pieces: Vec<Bytes>,
    /// Oldest first.
    filled: VecDeque<BytesMut>,
    free: Vec<BytesMut>,
}

/// A slab whose pages are all there. Their first touch costs many times the copy into them, so
/// while the cache grows the keeper pays for it, and not the writer.
pub fn touched_slab(size: usize) -> BytesMut {
    let mut slab = BytesMut::with_capacity(size + BLOCK_SIZE);
    slab.resize(size + BLOCK_SIZE, 0);
    slab.clear();
    slab
}

impl Slabs {
    pub fn new(size: usize) -> Self {
        let (current, pieces, filled, free) = Default::default();
        Self { size, is_in_use: false, current, room: 0, pieces, filled, free }
    }

    pub fn put(&mut self, mut bytes: &[u8]) {
        while bytes.len() > self.room {
            let (fits, rest) = bytes.split_at(self.room);
            self.current.extend_from_slice(fits);
            self.next_slab();
            bytes = rest;
        }
        self.current.extend_from_slice(bytes);
        self.room -= bytes.len();
    }

    /// Ends the round, which must be a whole number of blocks.
    pub fn take_round(&mut self) -> Vec<Bytes> {
        self.end_piece();
        std::mem::take(&mut self.pieces)
    }

    /// Takes back the slabs that have left a cache of `cached` bytes. Returns the bytes of those
    /// that something else still holds.
    pub fn recycle(&mut self, cached: usize) -> usize {
        let cached_in_filled = cached.saturating_sub(self.size - self.room);
        let mut evicted = self.filled.len().saturating_sub(cached_in_filled.div_ceil(self.size));
        let mut held = 0;
        while held < evicted {
            if self.filled[held].try_reclaim(self.size + BLOCK_SIZE) {
                self.free.extend(self.filled.remove(held));
                evicted -= 1;
            } else {
                held += 1;
            }
        }
        self.free.truncate(MOST_FREE);
        held * self.size
    }

    /// Takes in new slabs, and returns how many more it could use.
    pub fn restock(&mut self, new: &mut Vec<BytesMut>) -> usize {
        self.free.append(new);
        (MOST_FREE / 2).saturating_sub(self.free.len())
    }

    /// Frees the spare slabs, and the current one too once all before it and the cache are gone.
    pub fn free_unused(&mut self, cached: usize) {
        self.free.clear();
        if cached == 0 && self.filled.is_empty() {
            *self = Self::new(self.size);
        }
    }

    pub fn is_empty(&self) -> bool {
        !self.is_in_use
    }

    fn end_piece(&mut self) {
        if !self.current.is_empty() {
            self.pieces.push(self.current.split().freeze());
        }
    }

    fn next_slab(&mut self) {
        self.end_piece();
        let fresh = || BytesMut::with_capacity(self.size + BLOCK_SIZE);
        let mut next = self.free.pop().unwrap_or_else(fresh);
        aligned::align(&mut next);
        let filled = std::mem::replace(&mut self.current, next);
        if std::mem::replace(&mut self.is_in_use, true) {
            self.filled.push_back(filled);
        }
        self.room = self.size;
    }
}
