//! One simulated file: what a reader sees, and what a power cut would leave.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::{Rng, RngCore};

use crate::{Access, BLOCK_SIZE};

const SECTOR_SIZE: usize = 512;
const BLOCK: u64 = BLOCK_SIZE as u64;

type Block = [u8; BLOCK_SIZE];

/// Sparse bytes. A block that is absent reads as zeros.
#[derive(Clone, Default)]
struct Version {
    size: u64,
    blocks: BTreeMap<u64, Arc<Block>>,
}

impl Version {
    fn block(&self, number: u64) -> &Block {
        self.blocks.get(&number).map_or(&[0; BLOCK_SIZE], |block| block)
    }

    fn block_mut(&mut self, number: u64) -> &mut Block {
        Arc::make_mut(self.blocks.entry(number).or_insert_with(|| Arc::new([0; BLOCK_SIZE])))
    }
}

#[derive(Default)]
pub struct Contents {
    visible: Version,
    stable: Version,
    unsynced: BTreeSet<u64>,
    /// Blocks that only the page cache has, and that no sync will write.
    forgotten: BTreeSet<u64>,
}

impl Contents {
    pub fn size(&self) -> u64 {
        self.visible.size
    }

    pub fn read(&self, buffer: &mut [u8], position: u64, access: Access) -> usize {
        let length = buffer.len().min(self.size().saturating_sub(position) as usize);
        for (number, in_block, in_buffer) in pieces(position, length) {
            let is_lost = access == Access::Direct
                && self.forgotten.contains(&number)
                && !self.unsynced.contains(&number);
            let version = if is_lost { &self.stable } else { &self.visible };
            buffer[in_buffer].copy_from_slice(&version.block(number)[in_block]);
        }
        length
    }

    pub fn write(&mut self, bytes: &[u8], position: u64) {
        for (number, in_block, in_buffer) in pieces(position, bytes.len()) {
            self.visible.block_mut(number)[in_block].copy_from_slice(&bytes[in_buffer]);
            self.unsynced.insert(number);
        }
        self.visible.size = self.size().max(position + bytes.len() as u64);
    }

    pub fn set_size(&mut self, size: u64) {
        if size < self.size() {
            let partial = size.next_multiple_of(BLOCK) - size;
            self.write(&vec![0; partial as usize], size);
            let cut = self.visible.blocks.split_off(&size.div_ceil(BLOCK));
            self.unsynced.extend(cut.keys());
        }
        self.visible.size = size;
    }

    pub fn sync(&mut self) {
        for number in std::mem::take(&mut self.unsynced) {
            match self.visible.blocks.get(&number) {
                Some(block) => self.stable.blocks.insert(number, block.clone()),
                None => self.stable.blocks.remove(&number),
            };
        }
        self.stable.size = self.visible.size;
    }

    /// As Linux does after a failed sync: the pages count as clean, though they were not written.
    pub fn forget_unsynced(&mut self) {
        self.forgotten.append(&mut self.unsynced);
    }

    /// Each block that was not synced ends up old, new, torn between the two, or scrambled.
    pub fn lose_power(&mut self, random: &mut SmallRng) {
        // A cut that spares most blocks leaves the writes that are hardest to tell from whole ones.
        let spared = [0.0, 0.5, 0.95, 1.0][random.random_range(0..4)];
        for number in std::mem::take(&mut self.unsynced) {
            let (new, left) = (self.visible.block(number), self.stable.block_mut(number));
            if random.random_bool(spared) {
                *left = *new;
            } else if random.random_bool(0.1) {
                random.fill_bytes(left);
            } else if random.random_bool(0.5) {
                let sectors = left.chunks_mut(SECTOR_SIZE).zip(new.chunks(SECTOR_SIZE));
                sectors.filter(|_| random.random()).for_each(|(old, new)| old.copy_from_slice(new));
            }
        }
        if random.random_bool(spared.max(0.5)) {
            self.stable.size = self.visible.size;
        }
        self.stable.blocks.split_off(&self.stable.size.div_ceil(BLOCK));
        self.visible = self.stable.clone();
    }

    pub fn flip(&mut self, position: u64) {
        for version in [&mut self.visible, &mut self.stable] {
            version.block_mut(position / BLOCK)[(position % BLOCK) as usize] ^= 0x10;
        }
    }
}

/// Cuts a range of bytes at block boundaries: the block, the part of it, and the part of the range.
fn pieces(position: u64, length: usize) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let (start, at) = (done, position + done as u64);
        let skip = (at % BLOCK) as usize;
        let take = (BLOCK_SIZE - skip).min(length - done);
        done += take;
        (take > 0).then_some((at / BLOCK, skip..skip + take, start..done))
    })
}
