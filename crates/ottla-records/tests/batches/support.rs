//! Batches for tests, and ways to spoil them. The positions of fields are stated here a second
//! time, from Kafka's description of the format, so that a wrong one in the crate shows.

use std::time::Duration;

use bytes::Bytes;
use ottla_records::{
    BATCH_HEADER_SIZE, Batch, BatchBuilder, BatchError, Codec, Rules, Timestamp, ValidBatch,
    validate,
};

pub const LENGTH: usize = 8;
pub const MAGIC: usize = 16;
pub const CRC: usize = 17;
/// The low byte, which has all the bits that are in use.
pub const ATTRIBUTES: usize = 22;
pub const LAST_OFFSET_DELTA: usize = 23;
pub const MAX_TIMESTAMP: usize = 35;
pub const RECORD_COUNT: usize = 57;

pub const NOW: i64 = 1_800_000_000_000;
pub const HOUR: i64 = 3_600_000;

/// A topic with Kafka's defaults.
pub const RULES: Rules = Rules {
    max_batch_bytes: 1_048_588,
    now: Timestamp(NOW),
    timestamp_after_max: Duration::from_millis(HOUR as u64),
    max_expanded_bytes: 16 << 20,
    ..Rules::PERMISSIVE
};

/// A record that owns its parts: offset, timestamp, key, value and headers.
pub type Owned = (u64, i64, Option<Vec<u8>>, Option<Vec<u8>>, Vec<(Vec<u8>, Option<Vec<u8>>)>);

pub fn records_of(batch: Batch<'_>) -> Vec<Owned> {
    let own = |bytes: Option<&[u8]>| bytes.map(<[u8]>::to_vec);
    let mut records = Vec::new();
    let read = batch.for_each_record(|r| {
        let headers = r.headers.map(|header| (header.key.to_vec(), own(header.value))).collect();
        records.push((r.offset.0, r.timestamp.0, own(r.key), own(r.value), headers));
    });
    read.unwrap();
    records
}

/// One record, with a key, for each timestamp.
pub fn timed(codec: Codec, timestamps: &[i64]) -> Bytes {
    let mut builder = BatchBuilder::new(codec);
    for &timestamp in timestamps {
        builder.push(Timestamp(timestamp), Some(b"key"), Some(b"value"));
    }
    builder.build()
}

pub fn with_value(codec: Codec, value: &[u8]) -> Bytes {
    BatchBuilder::new(codec).push(Timestamp(NOW), None, Some(value)).build()
}

/// Makes the length and the CRC true.
pub fn resealed(mut batch: Vec<u8>) -> Bytes {
    let length = (batch.len() - LENGTH - 4) as u32;
    batch[LENGTH..][..4].copy_from_slice(&length.to_be_bytes());
    let crc = crc_fast::crc32_iscsi(&batch[CRC + 4..]);
    batch[CRC..][..4].copy_from_slice(&crc.to_be_bytes());
    batch.into()
}

pub fn patched(batch: &[u8], at: usize, field: &[u8]) -> Bytes {
    let mut batch = batch.to_vec();
    batch[at..][..field.len()].copy_from_slice(field);
    resealed(batch)
}

pub fn body(batch: &[u8]) -> &[u8] {
    &batch[BATCH_HEADER_SIZE..]
}

/// The header of `batch`, before a body in `codec`.
pub fn with_body(batch: &[u8], codec: Codec, body: &[u8]) -> Bytes {
    patched(&[&batch[..BATCH_HEADER_SIZE], body].concat(), ATTRIBUTES, &[codec as u8])
}

/// An uncompressed batch, however malformed its records, as a zstd one.
pub fn as_zstd(batch: &[u8]) -> Bytes {
    with_body(batch, Codec::Zstd, &zstd::bulk::compress(body(batch), 1).unwrap())
}

#[track_caller]
pub fn accepted(batch: &Bytes, rules: &Rules) -> ValidBatch {
    let valid = validate(batch.clone(), rules).unwrap();
    assert!(valid.batch().crc_matches());
    valid
}

#[track_caller]
pub fn refused(batch: &[u8], rules: &Rules) -> BatchError {
    validate(Bytes::copy_from_slice(batch), rules).unwrap_err()
}

/// Kafka's error code for the batch.
pub fn code(batch: &[u8], rules: &Rules) -> i16 {
    match validate(Bytes::copy_from_slice(batch), rules) {
        Ok(_) => 0,
        Err(BatchError::Undecodable(_)) => -1,
        Err(BatchError::Corrupt(_)) => 2,
        Err(BatchError::TooLarge { .. }) => 10,
        Err(BatchError::InvalidTimestamps(_)) => 32,
        Err(BatchError::UnsupportedCodec) => 76,
        Err(
            BatchError::Invalid(_)
            | BatchError::InvalidRecords(_)
            | BatchError::ExpandsTooFar { .. },
        ) => 87,
    }
}

/// Bytes that no codec can shrink.
pub fn noise(size: usize) -> Vec<u8> {
    let words = (0_u32..).map(|index| twox_hash::XxHash32::oneshot(0, &index.to_le_bytes()));
    words.flat_map(u32::to_le_bytes).take(size).collect()
}
