//! A shard's records in its partition: writing them, and reading them back.

use std::ops::Range;

use bytes::Bytes;
use ottla_partition::{Commit, Partition, PartitionError};
use ottla_records::{Batch, BatchBuilder, Codec, LeaderEpoch, Offset, Timestamp, batches};
use ottla_store::ReadLimits;

use crate::{Machine, Stored};

/// What one read of a load takes in.
const READ_BYTES: usize = 1 << 20;

/// A partition, for as long as it leads in one epoch.
#[derive(Clone)]
pub struct Log {
    pub partition: Partition,
    epoch: LeaderEpoch,
}

impl PartialEq for Log {
    fn eq(&self, other: &Self) -> bool {
        (self.partition.id(), self.epoch) == (other.partition.id(), other.epoch)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    #[error("at offset {0}, {1}")]
    Read(Offset, PartitionError),
    #[error("the record at offset {0} cannot be understood: {1}")]
    Undecodable(Offset, String),
    #[error("the records from offset {0} on are missing")]
    Missing(Offset),
}

impl Log {
    pub fn if_leader(partition: &Partition) -> Option<Self> {
        Some(Self {
            epoch: partition.latest(None).ok()?.leader_epoch?,
            partition: partition.clone(),
        })
    }

    /// Returns where the log then ends. The partition's `flush` must follow.
    pub fn append(&self, batch: Bytes, now: Timestamp) -> Result<Offset, PartitionError> {
        self.partition.append(batch, self.epoch, now)
    }

    /// What to wait for until the log is committed up to `end`, unless it is.
    pub fn commit_of(&self, end: Offset) -> Result<Option<Commit>, PartitionError> {
        self.partition.commit_of(end, self.epoch)
    }

    /// All offsets, once they are committed. An earlier machine's last records may still be on
    /// their way to the disk, and the next one must not overlook them.
    pub async fn settled(&self) -> Result<Range<Offset>, PartitionError> {
        let offsets = self.partition.assigned_offsets(self.epoch)?;
        while let Some(commit) = self.commit_of(offsets.end)? {
            std::future::poll_fn(|cx| commit.poll(cx)).await;
        }
        Ok(offsets)
    }

    /// Applies the first of the `unread` batches, and takes them off. It blocks.
    pub fn replay_some<M: Machine>(
        &self,
        machine: &mut M,
        unread: &mut Range<Offset>,
    ) -> Result<(), ReplayError> {
        let limits = ReadLimits { max_bytes: READ_BYTES, at_least_one: true };
        let read = self.partition.read(unread.clone(), limits);
        let records = read.map_err(|error| ReplayError::Read(unread.start, error))?;
        if records.size == 0 {
            return Err(ReplayError::Missing(unread.start));
        }
        for batch in records.pieces.iter().flat_map(|piece| batches(piece)) {
            replay(machine, batch)?;
            unread.start = batch.end_offset();
        }
        Ok(())
    }
}

fn replay<M: Machine>(machine: &mut M, batch: Batch<'_>) -> Result<(), ReplayError> {
    let mut first_error = None;
    let read = batch.for_each_record(|record| {
        match M::Record::decode(record.key.unwrap_or_default(), record.value) {
            Ok(known) => known.iter().for_each(|record| machine.apply(record)),
            Err(error) => _ = first_error.get_or_insert((record.offset, error.to_string())),
        }
    });
    let error = first_error.or(read.err().map(|error| (batch.base_offset(), error.to_string())));
    error.map_or(Ok(()), |(offset, reason)| Err(ReplayError::Undecodable(offset, reason)))
}

/// Turns the records of a step into a batch, in buffers that it keeps for the next.
pub struct Encoder {
    builder: BatchBuilder,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl Default for Encoder {
    fn default() -> Self {
        Self { builder: BatchBuilder::new(Codec::Uncompressed), key: Vec::new(), value: Vec::new() }
    }
}

impl Encoder {
    pub fn batch(&mut self, records: &[impl Stored], now: Timestamp) -> Bytes {
        let Self { builder, key, value } = self;
        builder.clear();
        for record in records {
            key.clear();
            value.clear();
            record.encode_key(key);
            let has_value = record.encode_value(value);
            builder.push(now, Some(key), has_value.then_some(value));
        }
        builder.build()
    }
}
