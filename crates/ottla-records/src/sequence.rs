//! How an idempotent producer numbers its records.

use crate::ProducerId;

/// The producer of a batch, and the sequence numbers of its first and last records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sequenced {
    pub producer_id: ProducerId,
    pub producer_epoch: i16,
    /// -1 in a transaction marker.
    pub first_sequence: i32,
    /// Below the first if the batch spans the wrap from `i32::MAX` to 0.
    pub last_sequence: i32,
}

impl Sequenced {
    /// A batch whose last record comes `last_delta` after its first.
    #[inline]
    pub fn spanning(
        producer_id: ProducerId,
        producer_epoch: i16,
        first_sequence: i32,
        last_delta: i32,
    ) -> Self {
        let last_sequence =
            if first_sequence < 0 { -1 } else { sequence_after(first_sequence, last_delta) };
        Self { producer_id, producer_epoch, first_sequence, last_sequence }
    }

    /// How far the last record comes after the first. Never negative.
    #[inline]
    pub fn last_delta(&self) -> i32 {
        self.last_sequence.wrapping_sub(self.first_sequence) & i32::MAX
    }
}

/// The sequence number `records` further on. After `i32::MAX` comes 0.
#[inline]
pub fn sequence_after(sequence: i32, records: i32) -> i32 {
    sequence.wrapping_add(records) & i32::MAX
}
