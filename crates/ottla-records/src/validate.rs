//! The checks on what a producer sends for one partition. They run in Kafka's order, so that a
//! batch with two faults gets the error that Kafka would give it.

use std::time::Duration;

use bytes::Bytes;

use crate::batch::{self, MAGIC, at, attribute};
use crate::builder::assemble;
use crate::record::Records;
use crate::{
    BATCH_HEADER_SIZE, Batch, BatchBuilder, BatchError, Codec, Compression, MAX_EXPANDED_BYTES,
    MAX_RECORD_ERRORS, Record, RecordError, RecordFault, Timestamp, TimestampType,
};

/// What the topic and the request allow.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// `max.message.bytes`: bounds the batch as it was sent, and again as it is stored.
    pub max_batch_bytes: usize,
    /// `compression.type` with its level. `None` keeps the producer's codec.
    pub compression: Option<Compression>,
    /// `message.timestamp.type`.
    pub timestamp_type: TimestampType,
    pub now: Timestamp,
    /// `message.timestamp.before.max.ms`.
    pub timestamp_before_max: Duration,
    /// `message.timestamp.after.max.ms`.
    pub timestamp_after_max: Duration,
    /// True for a compacted topic.
    pub keys_required: bool,
    /// True from Produce v7.
    pub zstd_allowed: bool,
    /// `max.decompressed.message.bytes`: bounds each record of a compressed batch.
    pub max_decompressed_record_bytes: usize,
    /// Bounds all the records of a compressed batch together, up to [`MAX_EXPANDED_BYTES`].
    pub max_expanded_bytes: usize,
}

impl Rules {
    /// Accepts any well-formed batch, and keeps its codec and its timestamps.
    pub const PERMISSIVE: Self = Self {
        max_batch_bytes: usize::MAX,
        compression: None,
        timestamp_type: TimestampType::CreateTime,
        now: Timestamp(0),
        timestamp_before_max: Duration::MAX,
        timestamp_after_max: Duration::MAX,
        keys_required: false,
        zstd_allowed: true,
        max_decompressed_record_bytes: usize::MAX,
        max_expanded_bytes: MAX_EXPANDED_BYTES,
    };

    fn check_size(&self, size: usize) -> Result<(), BatchError> {
        if size > self.max_batch_bytes {
            return Err(BatchError::TooLarge { size, limit: self.max_batch_bytes });
        }
        Ok(())
    }
}

/// One batch that is fit for the log: its CRC holds, it has a record for each of its offsets, and
/// under CreateTime its max timestamp is true.
#[derive(Clone, Debug)]
pub struct ValidBatch {
    bytes: Bytes,
    expanded_size: usize,
}

impl ValidBatch {
    #[inline]
    pub fn batch(&self) -> Batch<'_> {
        Batch::framed(&self.bytes)
    }

    pub fn into_bytes(self) -> Bytes {
        self.bytes
    }

    /// The size of the records as they were sent, but uncompressed: what checking them cost.
    pub fn expanded_size(&self) -> usize {
        self.expanded_size
    }

    /// A copy whose records all have the broker's time. Every batch for a LogAppendTime topic
    /// needs this, since [`validate`] leaves its max timestamp alone.
    #[must_use]
    pub fn with_append_time(&self, now: Timestamp) -> Self {
        let bytes = with_max_timestamp(self.batch(), TimestampType::LogAppendTime, now);
        Self { bytes, expanded_size: self.expanded_size }
    }
}

/// Checks one partition's `records` of a Produce request. A batch that needs no change, as nearly
/// all do, comes back in the same memory.
pub fn validate(mut records: Bytes, rules: &Rules) -> Result<ValidBatch, BatchError> {
    let batch = only_batch(&records, rules)?;
    let codec = check_header(batch, rules)?;
    let (changed, expanded_size) = batch.read_records(rules.max_expanded_bytes, |records| {
        let expanded_size = records.unread().len();
        let records = match codec {
            Codec::Uncompressed => records,
            _ => records.with_max_record_size(rules.max_decompressed_record_bytes),
        };
        let findings = check_records(batch, records.clone(), rules)?;
        Ok((amend(batch, codec, records, findings, rules)?, expanded_size))
    })?;
    records.truncate(batch.size());
    Ok(ValidBatch { bytes: changed.unwrap_or(records), expanded_size })
}

/// Kafka drops a tail that is less than a whole batch.
fn only_batch<'a>(records: &'a [u8], rules: &Rules) -> Result<Batch<'a>, BatchError> {
    let size = whole_entry(records)?.ok_or(BatchError::Invalid("there is no whole batch"))?;
    let (first, rest) = records.split_at(size);
    if first[at::MAGIC] != MAGIC {
        return Err(BatchError::Invalid("the batch is in a format older than magic 2"));
    }
    let batch = Batch::first(first)?;
    if !rules.zstd_allowed && batch.codec() == Some(Codec::Zstd) {
        return Err(BatchError::UnsupportedCodec);
    }
    if whole_entry(rest)?.is_some() {
        return Err(BatchError::Invalid("a request may hold only one batch for each partition"));
    }
    Ok(batch)
}

/// The size of the batch or old-format message that `bytes` starts with, if all of it is there.
fn whole_entry(bytes: &[u8]) -> Result<Option<usize>, BatchError> {
    /// A message of magic 0 with neither key nor value.
    const SMALLEST_ENTRY: usize = 26;

    if bytes.len() < at::LEADER_EPOCH {
        return Ok(None);
    }
    let size = batch::framed_size(bytes)
        .filter(|&size| size >= SMALLEST_ENTRY)
        .ok_or(BatchError::Corrupt("a batch's length is too small for any format"))?;
    if bytes.get(at::MAGIC).is_some_and(|&magic| magic > MAGIC) {
        return Err(BatchError::Corrupt("a batch's magic is unknown"));
    }
    Ok((size <= bytes.len()).then_some(size))
}

fn check_header(batch: Batch<'_>, rules: &Rules) -> Result<Codec, BatchError> {
    if i64::from_be_bytes(batch.field(at::BASE_OFFSET)) != 0 {
        return Err(BatchError::Invalid("a producer's batch must start at offset 0"));
    }
    rules.check_size(batch.size())?;
    if !batch.crc_matches() {
        return Err(BatchError::Corrupt("the batch does not match its CRC"));
    }
    let codec = batch.known_codec()?;
    if batch.record_count() <= 0 {
        return Err(BatchError::Invalid("the batch has no records"));
    }
    if batch.last_offset_delta() != batch.record_count() - 1 {
        return Err(BatchError::Invalid("the batch's offsets do not match its count of records"));
    }
    if batch.is_control() {
        return Err(BatchError::Invalid("only the broker may write a control batch"));
    }
    if batch.producer().is_some_and(|producer| producer.first_sequence < 0) {
        return Err(BatchError::Invalid("the batch has a producer id but no sequence number"));
    }
    Ok(codec)
}

/// What reading every record of an acceptable batch has shown.
#[derive(Clone, Copy)]
struct Findings {
    max_timestamp: Timestamp,
    offsets_consecutive: bool,
}

fn check_records(
    batch: Batch<'_>,
    mut records: Records<'_>,
    rules: &Rules,
) -> Result<Findings, BatchError> {
    let record_rules = RecordRules::new(batch, rules);
    let mut findings = Findings { max_timestamp: Timestamp::NONE, offsets_consecutive: true };
    let mut faults = Faults::default();
    let mut index = 0;
    while let Some(record) = records.next_record()? {
        if let Some(fault) = record_rules.fault_in(&record) {
            faults.note(RecordError { index, fault });
        }
        findings.max_timestamp = findings.max_timestamp.max(record.timestamp);
        findings.offsets_consecutive &= record.offset.to_wire() == i64::from(index);
        index += 1;
    }
    faults.into_result().map(|()| findings)
}

/// The rules for each record, worked out once for a batch.
struct RecordRules {
    keys_required: bool,
    keeps_create_time: bool,
    claims_append_time: bool,
    earliest: Timestamp,
    latest: Timestamp,
}

impl RecordRules {
    fn new(batch: Batch<'_>, rules: &Rules) -> Self {
        let millis = |bound: Duration| i64::try_from(bound.as_millis()).unwrap_or(i64::MAX);
        Self {
            keys_required: rules.keys_required,
            keeps_create_time: rules.timestamp_type == TimestampType::CreateTime,
            claims_append_time: batch.timestamp_type() == TimestampType::LogAppendTime,
            earliest: Timestamp(rules.now.0.saturating_sub(millis(rules.timestamp_before_max))),
            latest: Timestamp(rules.now.0.saturating_add(millis(rules.timestamp_after_max))),
        }
    }

    #[inline(always)]
    fn fault_in(&self, record: &Record<'_>) -> Option<RecordFault> {
        let (timestamp, earliest, latest) = (record.timestamp, self.earliest, self.latest);
        if self.keys_required && record.key.is_none() {
            Some(RecordFault::MissingKey)
        } else if self.keeps_create_time && timestamp != Timestamp::NONE {
            (timestamp < earliest || timestamp > latest)
                .then_some(RecordFault::TimestampOutOfRange { timestamp, earliest, latest })
        } else {
            self.claims_append_time.then_some(RecordFault::ClaimsAppendTime)
        }
    }
}

#[derive(Default)]
struct Faults {
    first: Vec<RecordError>,
    any_in_timestamp: bool,
}

impl Faults {
    #[cold]
    fn note(&mut self, error: RecordError) {
        self.any_in_timestamp |= error.fault != RecordFault::MissingKey;
        if self.first.len() < MAX_RECORD_ERRORS {
            self.first.push(error);
        }
    }

    fn into_result(self) -> Result<(), BatchError> {
        if self.first.is_empty() {
            Ok(())
        } else if self.any_in_timestamp {
            Err(BatchError::InvalidTimestamps(self.first))
        } else {
            Err(BatchError::InvalidRecords(self.first))
        }
    }
}

/// The batch as it must be stored, by the cheapest change that will do. `None` if it is so already.
fn amend(
    batch: Batch<'_>,
    codec: Codec,
    mut records: Records<'_>,
    findings: Findings,
    rules: &Rules,
) -> Result<Option<Bytes>, BatchError> {
    let compression = rules.compression.unwrap_or(codec.into());
    // Two cases go further than Kafka, which stores both as they are: an uncompressed batch whose
    // records would share offsets, and a claim of LogAppendTime. That claim has hidden the
    // records' own timestamps from the checks, and dropping it would bring them back.
    let records_are_sound =
        findings.offsets_consecutive && batch.timestamp_type() == TimestampType::CreateTime;

    if records_are_sound && compression.codec == codec {
        let misleads = rules.timestamp_type == TimestampType::CreateTime
            && batch.max_timestamp() != findings.max_timestamp;
        return Ok(misleads.then(|| {
            with_max_timestamp(batch, TimestampType::CreateTime, findings.max_timestamp)
        }));
    }

    let mut renumbered = BatchBuilder::new(Codec::Uncompressed);
    let (body, base_timestamp) = if records_are_sound {
        (records.unread(), batch.base_timestamp())
    } else {
        while let Some(Record { timestamp, key, value, headers, .. }) = records.next_record()? {
            renumbered.push_with_headers(timestamp, key, value, headers);
        }
        renumbered.records()
    };
    // Renumbering can double the size of tiny records, and what we store we must be able to read.
    if body.len() > MAX_EXPANDED_BYTES {
        return Err(BatchError::ExpandsTooFar { limit: MAX_EXPANDED_BYTES });
    }
    if compression.codec == Codec::Uncompressed {
        rules.check_size(BATCH_HEADER_SIZE + body.len())?;
    }
    let mut header = batch.field::<BATCH_HEADER_SIZE>(0);
    batch::put_attribute(&mut header, !attribute::TRANSACTIONAL, 0);
    batch::put(&mut header, at::BASE_TIMESTAMP, base_timestamp.0.to_be_bytes());
    batch::put_max_timestamp(&mut header, TimestampType::CreateTime, findings.max_timestamp);
    let rebuilt = assemble(header, body, compression);
    rules.check_size(rebuilt.len())?;
    Ok(Some(rebuilt))
}

fn with_max_timestamp(batch: Batch<'_>, kind: TimestampType, timestamp: Timestamp) -> Bytes {
    let mut bytes = batch.as_bytes().to_vec();
    batch::put_max_timestamp(&mut bytes, kind, timestamp);
    batch::seal(&mut bytes);
    bytes.into()
}
