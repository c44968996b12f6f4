//! What a partition remembers of its idempotent producers (KIP-98), so that it can tell a retry
//! from a new batch, and either from one that has overtaken a lost one.

use std::collections::BTreeMap;

use arrayvec::ArrayVec;
use ottla_records::{Offset, ProducerId, Sequenced, Timestamp, sequence_after};
use serde::{Deserialize, Serialize};

/// A producer has at most this many requests in flight, so it never retries an older batch.
const BATCHES_KEPT: usize = 5;

/// The epoch of a producer that the partition does not know.
const NO_EPOCH: i16 = -1;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Producers {
    /// A node of the map has room for eleven values, and most partitions have one or two
    /// producers. Boxed, the first takes 340 bytes in all; inline, it would take 1,700.
    by_id: BTreeMap<ProducerId, Box<Producer>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Producer {
    epoch: i16,
    /// By the broker's clock. Kafka goes by the records' timestamps, and so forgets a producer
    /// that is still at work if it writes old data.
    last_active: Timestamp,
    /// The latest batches of this epoch, oldest first.
    recent: ArrayVec<Appended, BATCHES_KEPT>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Appended {
    first_sequence: i32,
    /// From the first record to the last, in sequence numbers and in offsets alike.
    last_delta: i32,
    base_offset: Offset,
    max_timestamp: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Append it.
    New,
    /// It is in the log already. Answer as for the first time.
    Duplicate { base_offset: Offset, end_offset: Offset, timestamp: Timestamp },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SequenceError {
    /// INVALID_PRODUCER_EPOCH (47).
    #[error("the producer's epoch is {sent}, but it has already written in epoch {current}")]
    StaleEpoch { sent: i16, current: i16 },
    /// OUT_OF_ORDER_SEQUENCE_NUMBER (45).
    #[error("the batch starts at sequence number {sent}, but {expected} comes next")]
    OutOfOrder { sent: i32, expected: i32 },
}

impl Producers {
    /// Decides what the leader does with a client's batch.
    pub fn check(&self, batch: Sequenced) -> Result<Verdict, SequenceError> {
        let producer = self.by_id.get(&batch.producer_id);
        let current = producer.map_or(NO_EPOCH, |producer| producer.epoch);
        if batch.producer_epoch < current {
            return Err(SequenceError::StaleEpoch { sent: batch.producer_epoch, current });
        }
        let recent = match producer {
            Some(producer) if batch.producer_epoch == current => producer.recent.as_slice(),
            _ => &[],
        };
        if let Some(earlier) = recent.iter().find(|earlier| earlier.has_sequences_of(batch)) {
            return Ok(earlier.as_duplicate());
        }
        // A stranger may start anywhere, even in an empty log: it may be one that we have
        // forgotten (KIP-360). A new epoch starts at 0.
        let expected = recent.last().map_or(0, |last| sequence_after(last.last_sequence(), 1));
        if current != NO_EPOCH && batch.first_sequence != expected {
            return Err(SequenceError::OutOfOrder { sent: batch.first_sequence, expected });
        }
        Ok(Verdict::New)
    }

    /// Notes a batch of data that is in the log. It checks nothing: in replay, and on a follower,
    /// the log is right.
    pub fn record(
        &mut self,
        batch: Sequenced,
        base_offset: Offset,
        max_timestamp: Timestamp,
        now: Timestamp,
    ) {
        let epoch = batch.producer_epoch;
        let producer = self.by_id.entry(batch.producer_id).or_insert_with(|| {
            Box::new(Producer { epoch, last_active: now, recent: ArrayVec::new() })
        });
        if producer.epoch != epoch {
            producer.epoch = epoch;
            producer.recent.clear();
        }
        if producer.recent.is_full() {
            producer.recent.remove(0);
        }
        producer.recent.push(Appended {
            first_sequence: batch.first_sequence,
            last_delta: batch.last_delta(),
            base_offset,
            max_timestamp,
        });
        producer.last_active = producer.last_active.max(now);
    }

    /// Whether the producer's latest batch here was in this very epoch.
    pub fn knows(&self, id: ProducerId, epoch: i16) -> bool {
        self.by_id.get(&id).is_some_and(|producer| producer.epoch == epoch)
    }

    /// Forgets the producers whose last append was before `before`. Visits every producer.
    pub fn expire(&mut self, before: Timestamp) {
        self.by_id.retain(|_, producer| producer.last_active >= before);
        if self.is_empty() {
            // An emptied map keeps its root.
            *self = Self::default();
        }
    }

    /// The last append of the producer that has been idle longest. Visits every producer.
    pub fn oldest_activity(&self) -> Option<Timestamp> {
        self.by_id.values().map(|producer| producer.last_active).min()
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }
}

impl Appended {
    fn last_sequence(&self) -> i32 {
        sequence_after(self.first_sequence, self.last_delta)
    }

    fn has_sequences_of(&self, batch: Sequenced) -> bool {
        self.first_sequence == batch.first_sequence && self.last_sequence() == batch.last_sequence
    }

    fn as_duplicate(&self) -> Verdict {
        Verdict::Duplicate {
            base_offset: self.base_offset,
            end_offset: self.base_offset + (u64::from(self.last_delta.cast_unsigned()) + 1),
            timestamp: self.max_timestamp,
        }
    }
}

#[cfg(test)]
mod tests;
