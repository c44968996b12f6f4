use std::path::PathBuf;

use ottla_platform::MemoryBudget;

const MIB: u64 = 1 << 20;

#[derive(Clone)]
pub struct Options {
    pub directory: PathBuf,
    /// Whether to begin a store if none is there. Otherwise its absence is an error.
    pub create: bool,
    /// Whether a round is synced before its owners are told of it.
    pub sync: bool,
    /// The most that recent rounds may take in memory while readers trail.
    pub cache_limit: usize,
    /// The cache takes only what this leaves spare.
    pub budget: MemoryBudget,
    pub sizes: Sizes,
}

/// Tests shrink these, to reach in kilobytes what otherwise takes gigabytes.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// A file is sealed at this many bytes. It bounds what a restart reads.
    pub file: u64,
    /// Or at this many runs. It bounds the index that is held in memory.
    pub file_runs: usize,
    /// The most that one round carries, unless one batch is larger.
    pub round: usize,
    /// The same for a run, which is the unit that is read and verified.
    pub run: usize,
    /// How far ahead of the writer the file's space is taken.
    pub reserve_step: u64,
    /// Appends leave this much of the disk for indexes, checkpoints and metadata.
    pub spare_space: u64,
    /// Rounds are built in buffers of this size, a whole number of blocks.
    pub slab: usize,
    /// What the cache holds while readers keep up.
    pub least_cache: usize,
}

impl Default for Sizes {
    fn default() -> Self {
        Self {
            file: 128 * MIB,
            file_runs: 256 << 10,
            round: 16 * MIB as usize,
            run: 64 << 10,
            reserve_step: 16 * MIB,
            spare_space: 64 * MIB,
            slab: 2 * MIB as usize,
            least_cache: 16 * MIB as usize,
        }
    }
}
