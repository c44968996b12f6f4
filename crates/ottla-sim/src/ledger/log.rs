//! What is known of one partition's log.

use std::collections::BTreeMap;

use bytes::Bytes;
use ottla_records::{BATCH_PREFIX_SIZE, Batch, LeaderEpoch, Offset, PartitionId, ProducerId};

use crate::{Invariant, Violation};

/// A batch's producer and first sequence.
type Name = (ProducerId, i32);

pub struct Log {
    partition: PartitionId,
    sent: BTreeMap<Name, Bytes>,
    offsets: BTreeMap<Name, Offset>,
    stored: BTreeMap<Offset, Stored>,
    ends: Ends,
    listed_epoch: i32,
}

struct Stored {
    name: Name,
    end: Offset,
    is_acknowledged: bool,
    /// Known once a consumer has seen it. It tells a batch that stayed from one that vanished
    /// and was sent again.
    epoch: Option<LeaderEpoch>,
}

/// How far a log was known to reach at some moment.
#[derive(Clone, Copy)]
pub struct Ends {
    acknowledged: Offset,
    seen: Offset,
}

impl Log {
    pub fn new(partition: PartitionId) -> Self {
        let (sent, offsets, stored) = Default::default();
        let ends = Ends { acknowledged: Offset(0), seen: Offset(0) };
        Self { partition, sent, offsets, stored, ends, listed_epoch: 0 }
    }

    pub fn acknowledged_batches(&self) -> usize {
        self.stored.values().filter(|stored| stored.is_acknowledged).count()
    }

    pub fn ends(&self) -> Ends {
        self.ends
    }

    pub fn end(&self) -> Offset {
        self.ends.acknowledged.max(self.ends.seen)
    }

    pub fn sent(&mut self, batch: &Bytes) {
        self.sent.insert(name_of(parse(batch)).expect("it is idempotent"), batch.clone());
    }

    pub fn acknowledged(&mut self, batch: &Bytes, offset: Offset) -> Result<(), Violation> {
        let stored = self.place(parse(batch), offset)?;
        stored.is_acknowledged = true;
        let end = stored.end;
        self.ends.acknowledged = self.ends.acknowledged.max(end);
        Ok(())
    }

    /// A consumer got `batch` when it had read up to `position`.
    pub fn seen(&mut self, batch: Batch<'_>, position: Offset) -> Result<(), Violation> {
        let (offset, epoch) = (batch.base_offset(), batch.leader_epoch());
        if offset != position {
            return self.broken(Invariant::StoredInOrder, format!("{offset} follows {position}"));
        }
        let earlier = std::mem::replace(&mut self.place(batch, offset)?.epoch, epoch);
        if earlier.is_some() && earlier != epoch {
            let detail = format!("{offset} was written in {earlier:?}, and now in {epoch:?}");
            return self.broken(Invariant::SeenRecordsStay, detail);
        }
        let before = self.stored.range(..offset).next_back().and_then(|(_, stored)| stored.epoch);
        if epoch.is_none() || epoch < before {
            let detail = format!("at {offset}, {epoch:?} follows {before:?}");
            return self.broken(Invariant::LeaderEpochsNeverFall, detail);
        }
        self.ends.seen = self.ends.seen.max(batch.end_offset());
        Ok(())
    }

    /// A node said that the log ends at `end`, to a request that was sent when `known` held.
    pub fn ends_at(&self, end: Offset, known: Ends) -> Result<(), Violation> {
        let promises = [
            (Invariant::AcknowledgedRecordsStay, known.acknowledged),
            (Invariant::SeenRecordsStay, known.seen),
        ];
        match promises.into_iter().find(|&(_, reached)| end < reached) {
            Some((promise, reached)) => {
                self.broken(promise, format!("it had reached {reached}, and ends at {end}"))
            }
            None => Ok(()),
        }
    }

    pub fn listed_in_epoch(&mut self, epoch: i32) -> Result<(), Violation> {
        let before = std::mem::replace(&mut self.listed_epoch, epoch);
        if epoch < before {
            return self.broken(Invariant::LeaderEpochsNeverFall, format!("{before} to {epoch}"));
        }
        Ok(())
    }

    /// Notes that `batch` lies at `offset`, which must agree with all that was learnt before.
    fn place(&mut self, batch: Batch<'_>, offset: Offset) -> Result<&mut Stored, Violation> {
        let body = &batch.as_bytes()[BATCH_PREFIX_SIZE..];
        let was_sent = |name: &Name| {
            self.sent.get(name).is_some_and(|sent| sent[BATCH_PREFIX_SIZE..] == *body)
        };
        let Some(name) = name_of(batch).filter(|name| was_sent(name) && batch.crc_matches()) else {
            return self
                .broken(Invariant::StoredAsSent, format!("nobody sent what is at {offset}"));
        };

        let end = Offset(offset.0 + batch.offset_count());
        if let Some((at, other)) = self.stored.range(..end).next_back()
            && other.end > offset
            && other.name != name
        {
            let promise = match other.is_acknowledged {
                true => Invariant::AcknowledgedRecordsStay,
                false => Invariant::SeenRecordsStay,
            };
            return self.broken(promise, format!("{name:?} has replaced {:?} at {at}", other.name));
        }

        let first = *self.offsets.entry(name).or_insert(offset);
        if first != offset {
            let detail = format!("{name:?} is at {first} and at {offset}");
            return self.broken(Invariant::StoredOnce, detail);
        }
        let earlier = self.offsets.range((name.0, 0)..name).next_back();
        let later = self.offsets.range(name..=(name.0, i32::MAX)).nth(1);
        if earlier.is_some_and(|(_, &at)| at > offset) || later.is_some_and(|(_, &at)| at < offset)
        {
            let detail = format!("{name:?} is at {offset}, between {earlier:?} and {later:?}");
            return self.broken(Invariant::StoredInOrder, detail);
        }
        let new = Stored { name, end, is_acknowledged: false, epoch: None };
        Ok(self.stored.entry(offset).or_insert(new))
    }

    fn broken<T>(&self, invariant: Invariant, detail: String) -> Result<T, Violation> {
        invariant.broken(format!("{}: {detail}", self.partition))
    }
}

fn parse(batch: &Bytes) -> Batch<'_> {
    Batch::first(batch).expect("we built it")
}

fn name_of(batch: Batch<'_>) -> Option<Name> {
    batch.producer().map(|sequenced| (sequenced.producer_id, sequenced.first_sequence))
}

#[cfg(test)]
mod tests;
