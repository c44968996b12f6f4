//! Making, spoiling and reading record batches.

use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use ottla_client::messages::fetch_response::PartitionData;
use ottla_records::{BATCH_HEADER_SIZE, BATCH_PREFIX_SIZE, Batch, BatchBuilder, Timestamp};

use super::*;

/// Where the fields of a batch's header start.
pub mod field {
    pub const LENGTH: usize = 8;
    pub const MAGIC: usize = 16;
    pub const CRC: usize = 17;
    /// The low byte, which has all the bits that are in use.
    pub const ATTRIBUTES: usize = 22;
    pub const LAST_OFFSET_DELTA: usize = 23;
    pub const MAX_TIMESTAMP: usize = 35;
    pub const RECORD_COUNT: usize = 57;
}

pub const HOUR: i64 = 3_600_000;

/// A fixed time that is recent enough for retention to leave its records alone.
pub fn recently() -> i64 {
    static TIME: LazyLock<i64> = LazyLock::new(|| {
        SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64 - HOUR
    });
    *TIME
}

pub fn batch(values: &[&str]) -> Bytes {
    compressed(Codec::Uncompressed, values)
}

pub fn compressed(codec: Codec, values: &[&str]) -> Bytes {
    let mut builder = BatchBuilder::new(codec);
    for value in values {
        builder.push(Timestamp(recently()), None, Some(value.as_bytes()));
    }
    builder.build()
}

/// One record for each timestamp.
pub fn timed(codec: Codec, timestamps: &[i64]) -> Bytes {
    let mut builder = BatchBuilder::new(codec);
    for &timestamp in timestamps {
        builder.push(Timestamp(timestamp), None, Some(b"timed"));
    }
    builder.build()
}

#[derive(Clone, Copy, Debug)]
pub struct Producer {
    pub id: i64,
    pub epoch: i16,
}

impl Producer {
    pub fn batch(self, first_sequence: i32, values: &[&str]) -> Bytes {
        let mut bytes = batch(values).to_vec();
        let id = ottla_records::ProducerId(self.id);
        ottla_records::set_producer(&mut bytes, id, self.epoch, first_sequence);
        bytes.into()
    }

    pub fn bumped(self) -> Self {
        Self { epoch: self.epoch + 1, ..self }
    }
}

/// Overwrites a field, and makes the length and the CRC true.
pub fn patched(batch: &[u8], at: usize, value: &[u8]) -> Bytes {
    let mut batch = batch.to_vec();
    batch[at..][..value.len()].copy_from_slice(value);
    let length = (batch.len() - field::LENGTH - 4) as u32;
    batch[field::LENGTH..][..4].copy_from_slice(&length.to_be_bytes());
    let crc = crc_fast::crc32_iscsi(&batch[BATCH_PREFIX_SIZE..]);
    batch[field::CRC..][..4].copy_from_slice(&crc.to_be_bytes());
    batch.into()
}

/// With a bit flipped, so that the CRC is wrong.
pub fn damaged(batch: &[u8]) -> Bytes {
    let mut batch = batch.to_vec();
    *batch.last_mut().unwrap() ^= 1;
    batch.into()
}

pub fn body(batch: &[u8]) -> &[u8] {
    &batch[BATCH_HEADER_SIZE..]
}

/// The header of `batch`, before a body in `codec`.
pub fn with_body(batch: &[u8], codec: Codec, body: &[u8]) -> Bytes {
    patched(&[&batch[..BATCH_HEADER_SIZE], body].concat(), field::ATTRIBUTES, &[codec as u8])
}

/// The whole batches of a successful fetch. Kafka may add the start of one more.
#[track_caller]
pub fn batches(fetched: &PartitionData) -> Vec<Batch<'_>> {
    assert_eq!(status(fetched.error_code), Ok(()));
    let records = fetched.records.as_ref().expect("records are never null");
    let batches: Vec<_> = ottla_records::batches(records).collect();
    assert!(batches.iter().all(Batch::crc_matches), "a wrong CRC in {batches:?}");
    batches
}

#[track_caller]
pub fn records<T>(fetched: &PartitionData, read: impl Fn(ottla_records::Record) -> T) -> Vec<T> {
    let mut all = Vec::new();
    for batch in batches(fetched) {
        batch.for_each_record(|record| all.push(read(record))).unwrap();
    }
    all
}

#[track_caller]
pub fn values(fetched: &PartitionData) -> Vec<String> {
    records(fetched, |record| String::from_utf8_lossy(record.value.unwrap_or_default()).into())
}

/// The values of each partition in a reply, by index.
#[track_caller]
pub fn values_by_partition(response: &FetchResponse) -> Vec<(i32, Vec<String>)> {
    assert_eq!(status(response.error_code), Ok(()));
    let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
    partitions.map(|fetched| (fetched.partition_index, values(fetched))).collect()
}

#[track_caller]
pub fn assert_holds(response: &FetchResponse, expected: &[(i32, &[&str])]) {
    let owned = |values: &[&str]| values.iter().map(|&value| value.to_owned()).collect();
    let expected: Vec<_> = expected.iter().map(|(index, values)| (*index, owned(values))).collect();
    assert_eq!(values_by_partition(response), expected);
}
