//! A record batch (magic 2) as it lies on the wire and on disk: a fixed header, then its records,
//! which are compressed as a whole.

use std::{fmt, iter};

use crate::{BatchError, Codec, LeaderEpoch, Offset, ProducerId, Sequenced, Timestamp};

/// The bytes before the first record.
pub const BATCH_HEADER_SIZE: usize = 61;

/// The bytes up to and including the CRC, which the CRC does not cover.
pub const BATCH_PREFIX_SIZE: usize = 21;

pub(crate) const MAGIC: u8 = 2;

/// Where each field of the header starts. All are big-endian.
pub(crate) mod at {
    pub const BASE_OFFSET: usize = 0;
    pub const LENGTH: usize = 8;
    /// The length counts from here.
    pub const LEADER_EPOCH: usize = 12;
    pub const MAGIC: usize = 16;
    pub const CRC: usize = 17;
    pub const ATTRIBUTES: usize = 21;
    pub const LAST_OFFSET_DELTA: usize = 23;
    pub const BASE_TIMESTAMP: usize = 27;
    pub const MAX_TIMESTAMP: usize = 35;
    pub const PRODUCER_ID: usize = 43;
    pub const PRODUCER_EPOCH: usize = 51;
    pub const BASE_SEQUENCE: usize = 53;
    pub const RECORD_COUNT: usize = 57;
}

/// The bits of the attributes field.
pub(crate) mod attribute {
    pub const CODEC: u16 = 0x07;
    pub const LOG_APPEND_TIME: u16 = 0x08;
    pub const TRANSACTIONAL: u16 = 0x10;
    pub const CONTROL: u16 = 0x20;
}

/// Who set the timestamps of a batch's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimestampType {
    /// The producer, for each record.
    CreateTime,
    /// The broker. The batch's max timestamp then stands for every record's own.
    LogAppendTime,
}

/// A view of one batch. Its bytes may be garbage: no method panics on them.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    /// At least a header long.
    bytes: &'a [u8],
}

/// The batches that `bytes` starts with, up to the first that is cut short or malformed.
pub fn batches(mut bytes: &[u8]) -> impl Iterator<Item = Batch<'_>> {
    iter::from_fn(move || {
        let batch = Batch::first(bytes).ok()?;
        bytes = &bytes[batch.size()..];
        Some(batch)
    })
}

/// Gives a batch its place in the log. The CRC stays valid.
///
/// # Panics
/// If `batch` is shorter than [`BATCH_PREFIX_SIZE`].
pub fn stamp(batch: &mut [u8], base_offset: Offset, epoch: LeaderEpoch) {
    put(batch, at::BASE_OFFSET, base_offset.to_wire().to_be_bytes());
    put(batch, at::LEADER_EPOCH, epoch.to_wire().to_be_bytes());
}

/// Gives a finished batch to another producer, or another place in its sequence, and a new CRC.
///
/// # Panics
/// If `batch` is shorter than a header.
pub fn set_producer(batch: &mut [u8], id: ProducerId, epoch: i16, first_sequence: i32) {
    put_producer(batch, id.0, epoch, first_sequence);
    seal(batch);
}

impl<'a> Batch<'a> {
    /// The batch that `bytes` starts with. Only its framing and its magic are checked.
    #[inline]
    pub fn first(bytes: &'a [u8]) -> Result<Self, BatchError> {
        const CUT_SHORT: BatchError = BatchError::Corrupt("the batch is cut short");
        if bytes.len() < BATCH_HEADER_SIZE {
            return Err(CUT_SHORT);
        }
        if bytes[at::MAGIC] != MAGIC {
            return Err(BatchError::Corrupt("the batch's magic is not 2"));
        }
        let size = framed_size(bytes)
            .filter(|&size| size >= BATCH_HEADER_SIZE)
            .ok_or(BatchError::Corrupt("the batch's length is less than its header's"))?;
        Ok(Self { bytes: bytes.get(..size).ok_or(CUT_SHORT)? })
    }

    /// For bytes that are known to be exactly one batch.
    #[inline]
    pub(crate) fn framed(bytes: &'a [u8]) -> Self {
        Self { bytes }
    }

    #[inline]
    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// A negative offset, which no log holds, reads as 0.
    #[inline]
    pub fn base_offset(&self) -> Offset {
        Offset::from_wire(i64::from_be_bytes(self.field(at::BASE_OFFSET))).unwrap_or_default()
    }

    /// How many offsets the batch spans. After compaction it may hold fewer records.
    #[inline]
    pub fn offset_count(&self) -> u64 {
        u64::try_from(self.last_offset_delta()).map_or(0, |delta| delta + 1)
    }

    #[inline]
    pub fn end_offset(&self) -> Offset {
        self.base_offset() + self.offset_count()
    }

    #[inline]
    pub fn leader_epoch(&self) -> Option<LeaderEpoch> {
        LeaderEpoch::from_wire(i32::from_be_bytes(self.field(at::LEADER_EPOCH)))
    }

    #[inline]
    pub fn max_timestamp(&self) -> Timestamp {
        Timestamp(i64::from_be_bytes(self.field(at::MAX_TIMESTAMP)))
    }

    #[inline]
    pub fn timestamp_type(&self) -> TimestampType {
        match self.attributes() & attribute::LOG_APPEND_TIME {
            0 => TimestampType::CreateTime,
            _ => TimestampType::LogAppendTime,
        }
    }

    /// `None` if the attributes name no codec that Kafka has.
    #[inline]
    pub fn codec(&self) -> Option<Codec> {
        Codec::from_id(self.attributes() & attribute::CODEC)
    }

    #[inline]
    pub fn is_transactional(&self) -> bool {
        self.attributes() & attribute::TRANSACTIONAL != 0
    }

    #[inline]
    pub fn is_control(&self) -> bool {
        self.attributes() & attribute::CONTROL != 0
    }

    /// `None` unless an idempotent or transactional producer wrote the batch.
    #[inline]
    pub fn producer(&self) -> Option<Sequenced> {
        let id = i64::from_be_bytes(self.field(at::PRODUCER_ID));
        (id >= 0).then(|| {
            Sequenced::spanning(
                ProducerId(id),
                i16::from_be_bytes(self.field(at::PRODUCER_EPOCH)),
                i32::from_be_bytes(self.field(at::BASE_SEQUENCE)),
                self.last_offset_delta(),
            )
        })
    }

    pub fn crc_matches(&self) -> bool {
        u32::from_be_bytes(self.field(at::CRC)) == crc_of(self.bytes)
    }

    #[inline]
    pub(crate) fn known_codec(&self) -> Result<Codec, BatchError> {
        self.codec().ok_or(BatchError::Undecodable("the batch names an unknown codec"))
    }

    #[inline]
    pub(crate) fn attributes(&self) -> u16 {
        u16::from_be_bytes(self.field(at::ATTRIBUTES))
    }

    #[inline]
    pub(crate) fn last_offset_delta(&self) -> i32 {
        i32::from_be_bytes(self.field(at::LAST_OFFSET_DELTA))
    }

    #[inline]
    pub(crate) fn record_count(&self) -> i32 {
        i32::from_be_bytes(self.field(at::RECORD_COUNT))
    }

    #[inline]
    pub(crate) fn base_timestamp(&self) -> Timestamp {
        Timestamp(i64::from_be_bytes(self.field(at::BASE_TIMESTAMP)))
    }

    /// The records, still compressed.
    #[inline]
    pub(crate) fn body(&self) -> &'a [u8] {
        &self.bytes[BATCH_HEADER_SIZE..]
    }

    #[inline]
    pub(crate) fn field<const N: usize>(&self, at: usize) -> [u8; N] {
        *self.bytes[at..].first_chunk().expect("a batch is at least a header long")
    }
}

impl fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("offsets", &(self.base_offset().0..self.end_offset().0))
            .field("size", &self.size())
            .field("codec", &self.codec())
            .field("producer", &self.producer())
            .finish_non_exhaustive()
    }
}

/// The size that the batch at the start of `bytes` claims, if that is readable and not negative.
#[inline]
pub(crate) fn framed_size(bytes: &[u8]) -> Option<usize> {
    let length = i32::from_be_bytes(*bytes.get(at::LENGTH..)?.first_chunk()?);
    Some(usize::try_from(length).ok()? + at::LEADER_EPOCH)
}

pub(crate) fn put<const N: usize>(batch: &mut [u8], at: usize, field: [u8; N]) {
    batch[at..at + N].copy_from_slice(&field);
}

pub(crate) fn put_producer(batch: &mut [u8], id: i64, epoch: i16, first_sequence: i32) {
    put(batch, at::PRODUCER_ID, id.to_be_bytes());
    put(batch, at::PRODUCER_EPOCH, epoch.to_be_bytes());
    put(batch, at::BASE_SEQUENCE, first_sequence.to_be_bytes());
}

pub(crate) fn put_max_timestamp(batch: &mut [u8], kind: TimestampType, timestamp: Timestamp) {
    let bit = match kind {
        TimestampType::CreateTime => 0,
        TimestampType::LogAppendTime => attribute::LOG_APPEND_TIME,
    };
    put_attribute(batch, attribute::LOG_APPEND_TIME, bit);
    put(batch, at::MAX_TIMESTAMP, timestamp.0.to_be_bytes());
}

pub(crate) fn put_attribute(batch: &mut [u8], mask: u16, bits: u16) {
    let others = Batch::framed(batch).attributes() & !mask;
    put(batch, at::ATTRIBUTES, (others | bits).to_be_bytes());
}

/// Makes the CRC true, after the last change to what it covers.
pub(crate) fn seal(batch: &mut [u8]) {
    put(batch, at::CRC, crc_of(batch).to_be_bytes());
}

fn crc_of(batch: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(&batch[BATCH_PREFIX_SIZE..])
}
