//! Writing a batch.

use bytes::Bytes;

use crate::batch::{self, MAGIC, at, attribute, put};
use crate::{BATCH_HEADER_SIZE, Compression, Header, ProducerId, Timestamp, varint};

/// Gathers records into a batch as a producer sends it: at offset 0, with no leader epoch.
///
/// ```
/// use ottla_records::{Batch, BatchBuilder, Codec, Timestamp};
///
/// let mut builder = BatchBuilder::new(Codec::Lz4);
/// builder.push(Timestamp(1_000), Some(b"key"), Some(b"value"));
/// builder.push(Timestamp(1_001), None, Some(b"another"));
/// let bytes = builder.build();
///
/// assert_eq!(Batch::first(&bytes).unwrap().offset_count(), 2);
/// ```
#[derive(Clone, Debug)]
pub struct BatchBuilder {
    compression: Compression,
    producer: Option<(ProducerId, i16, i32)>,
    count: i32,
    base_timestamp: Timestamp,
    max_timestamp: Timestamp,
    records: Vec<u8>,
}

impl BatchBuilder {
    pub fn new(compression: impl Into<Compression>) -> Self {
        Self {
            compression: compression.into(),
            producer: None,
            count: 0,
            base_timestamp: Timestamp::NONE,
            max_timestamp: Timestamp::NONE,
            records: Vec::new(),
        }
    }

    /// Begins another batch, in the same buffer.
    pub fn clear(&mut self) {
        self.records.clear();
        *self = Self { records: std::mem::take(&mut self.records), ..Self::new(self.compression) };
    }

    /// Makes the batch an idempotent producer's.
    pub fn producer(&mut self, id: ProducerId, epoch: i16, first_sequence: i32) -> &mut Self {
        self.producer = Some((id, epoch, first_sequence));
        self
    }

    pub fn push(
        &mut self,
        timestamp: Timestamp,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> &mut Self {
        self.push_with_headers(timestamp, key, value, [])
    }

    pub fn push_with_headers<'h>(
        &mut self,
        timestamp: Timestamp,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl IntoIterator<Item = Header<'h>, IntoIter: Clone>,
    ) -> &mut Self {
        if self.count == 0 {
            self.base_timestamp = timestamp;
        }
        let timestamp_delta = timestamp.0.wrapping_sub(self.base_timestamp.0);
        let offset_delta = i64::from(self.count);
        let headers = headers.into_iter();
        let header_count = headers.clone().count() as i64;
        let header_fields = headers.flat_map(|header| [Some(header.key), header.value]);

        let attributes = [0];
        let numbers = [timestamp_delta, offset_delta, header_count].map(varint::size);
        let strings = [key, value].into_iter().chain(header_fields.clone());
        let size = attributes.len()
            + numbers.iter().sum::<usize>()
            + strings.map(varint::nullable_size).sum::<usize>();

        let out = &mut self.records;
        varint::write(out, size as i64);
        out.extend_from_slice(&attributes);
        varint::write(out, timestamp_delta);
        varint::write(out, offset_delta);
        varint::write_nullable(out, key);
        varint::write_nullable(out, value);
        varint::write(out, header_count);
        header_fields.for_each(|field| varint::write_nullable(out, field));

        self.count += 1;
        self.max_timestamp = self.max_timestamp.max(timestamp);
        self
    }

    /// # Panics
    /// If the batch takes more than the 2 GiB that the format can describe.
    pub fn build(&self) -> Bytes {
        let mut header = [0; BATCH_HEADER_SIZE];
        put(&mut header, at::LEADER_EPOCH, (-1_i32).to_be_bytes());
        put(&mut header, at::MAGIC, [MAGIC]);
        put(&mut header, at::LAST_OFFSET_DELTA, (self.count - 1).to_be_bytes());
        put(&mut header, at::BASE_TIMESTAMP, self.base_timestamp.0.to_be_bytes());
        put(&mut header, at::MAX_TIMESTAMP, self.max_timestamp.0.to_be_bytes());
        put(&mut header, at::RECORD_COUNT, self.count.to_be_bytes());
        let (id, epoch, sequence) = self.producer.unwrap_or((ProducerId(-1), -1, -1));
        batch::put_producer(&mut header, id.0, epoch, sequence);
        assemble(header, &self.records, self.compression)
    }

    /// The records so far, uncompressed, and the timestamp that theirs are relative to.
    pub(crate) fn records(&self) -> (&[u8], Timestamp) {
        (&self.records, self.base_timestamp)
    }
}

/// Joins a header and uncompressed records, and sets the codec, the length and the CRC.
pub(crate) fn assemble(
    header: [u8; BATCH_HEADER_SIZE],
    records: &[u8],
    compression: Compression,
) -> Bytes {
    let mut bytes = Vec::with_capacity(header.len() + records.len());
    bytes.extend_from_slice(&header);
    compression.compress(records, &mut bytes);
    let length = i32::try_from(bytes.len() - at::LEADER_EPOCH).expect("a batch is under 2 GiB");
    put(&mut bytes, at::LENGTH, length.to_be_bytes());
    batch::put_attribute(&mut bytes, attribute::CODEC, compression.codec as u16);
    batch::seal(&mut bytes);
    // The codec had room for its worst case, which the batch should not hold on to.
    bytes.into_boxed_slice().into()
}
