//! An owner whose state is a digest of its log, so that a batch replayed twice, or never, shows.

use std::task::Waker;

use bytes::Bytes;
use ottla_records::{BATCH_PREFIX_SIZE, Batch, Offset, PartitionId, Timestamp, TopicId};
use ottla_store::{Owner, Recover};
use parking_lot::Mutex;

#[derive(Default)]
pub struct Digest(pub Mutex<Known>);

#[derive(Default)]
pub struct Known {
    pub digest: u64,
    pub truncations: u32,
    /// The last end that it was told is durable, and how many truncations it had made by then.
    pub told: Option<(u32, Offset)>,
    pub is_offline: bool,
    pub replayed: usize,
}

/// A batch's prefix has its offset, its epoch and its CRC.
pub fn digest_with(digest: u64, batch: &[u8]) -> u64 {
    let mix = |digest: u64, byte: &u8| (digest ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    batch[..BATCH_PREFIX_SIZE].iter().fold(digest, mix)
}

pub fn snapshot_of(digest: u64) -> Bytes {
    Bytes::copy_from_slice(&digest.to_le_bytes())
}

pub fn partition(index: usize) -> PartitionId {
    PartitionId { topic: TopicId(Default::default()), index: index as u32 }
}

impl Owner for Digest {
    fn on_durable(&self, end: Offset, _: &mut Vec<Waker>) {
        let mut known = self.0.lock();
        let told = Some((known.truncations, end));
        assert!(told >= known.told, "the durable end went back");
        known.told = told;
    }

    fn on_offline(&self, _: &mut Vec<Waker>) {
        self.0.lock().is_offline = true;
    }

    fn snapshot(&self, save: &mut dyn FnMut(Bytes)) {
        let known = self.0.lock();
        save(snapshot_of(known.digest));
    }
}

impl Recover for Digest {
    fn restore(snapshot: &[u8]) -> Option<Self> {
        let digest = u64::from_le_bytes(snapshot.try_into().ok()?);
        Some(Self(Mutex::new(Known { digest, ..Known::default() })))
    }

    fn replay(&mut self, batch: Batch<'_>, _: Timestamp) {
        let known = self.0.get_mut();
        known.digest = digest_with(known.digest, batch.as_bytes());
        known.replayed += 1;
    }
}
