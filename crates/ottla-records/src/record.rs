//! Reading the records inside a batch.

use crate::{Batch, BatchError, MAX_EXPANDED_BYTES, Offset, Timestamp, TimestampType, varint};

/// One record, as a consumer sees it.
#[derive(Clone, Debug)]
pub struct Record<'a> {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Headers<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    /// Meant to be UTF-8, which Kafka does not check.
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
}

/// The headers of a record, in order.
#[derive(Clone, Debug)]
pub struct Headers<'a>(&'a [u8]);

impl Batch<'_> {
    /// Shows `visit` each record in turn, up to the first that is malformed. Expands a compressed
    /// batch, to [`MAX_EXPANDED_BYTES`] at most. Does not check the CRC.
    pub fn for_each_record(&self, mut visit: impl FnMut(Record<'_>)) -> Result<(), BatchError> {
        self.read_records(MAX_EXPANDED_BYTES, |mut records| {
            while let Some(record) = records.next_record()? {
                visit(record);
            }
            Ok(())
        })
    }

    /// The first record at or after `from` whose timestamp is at or after `target`. Expands a
    /// compressed batch, to [`MAX_EXPANDED_BYTES`] at most, unless its header rules it out.
    pub fn find_timestamp(
        &self,
        target: Timestamp,
        from: Offset,
    ) -> Result<Option<(Offset, Timestamp)>, BatchError> {
        if self.max_timestamp() < target || self.end_offset() <= from {
            return Ok(None);
        }
        self.read_records(MAX_EXPANDED_BYTES, |mut records| {
            while let Some(Record { offset, timestamp, .. }) = records.next_record()? {
                if offset >= from && timestamp >= target {
                    return Ok(Some((offset, timestamp)));
                }
            }
            Ok(None)
        })
    }

    #[inline]
    pub(crate) fn read_records<T>(
        &self,
        max_expanded_bytes: usize,
        read: impl FnOnce(Records<'_>) -> Result<T, BatchError>,
    ) -> Result<T, BatchError> {
        self.known_codec()?.expand(self.body(), max_expanded_bytes, |unread| {
            read(Records {
                unread,
                left: self.record_count(),
                max_record_size: usize::MAX,
                base_offset: self.base_offset(),
                base_timestamp: self.base_timestamp(),
                append_time: (self.timestamp_type() == TimestampType::LogAppendTime)
                    .then(|| self.max_timestamp()),
            })
        })
    }
}

/// A cursor over the expanded records of one batch.
#[derive(Clone)]
pub(crate) struct Records<'a> {
    unread: &'a [u8],
    left: i32,
    max_record_size: usize,
    base_offset: Offset,
    base_timestamp: Timestamp,
    append_time: Option<Timestamp>,
}

impl<'a> Records<'a> {
    pub fn with_max_record_size(self, max_record_size: usize) -> Self {
        Self { max_record_size, ..self }
    }

    pub fn unread(&self) -> &'a [u8] {
        self.unread
    }

    /// Inlined, so that a caller pays only for the fields that it looks at.
    #[inline(always)]
    pub fn next_record(&mut self) -> Result<Option<Record<'a>>, BatchError> {
        if self.left <= 0 {
            return match self.unread {
                [] => Ok(None),
                _ => invalid("the batch holds more than its count of records"),
            };
        }
        self.left -= 1;
        let Some(Some(fields)) = varint::read_nullable(&mut self.unread) else {
            return invalid("the batch holds less than its count of records");
        };
        if fields.len() > self.max_record_size {
            return invalid("a record is larger than max.decompressed.message.bytes");
        }
        match self.parse(fields) {
            None => invalid("a record's fields do not add up to its length"),
            record => Ok(record),
        }
    }

    #[inline(always)]
    fn parse(&self, mut fields: &'a [u8]) -> Option<Record<'a>> {
        let _unused_attributes = fields.split_off_first()?;
        let timestamp_delta = varint::read_i64(&mut fields)?;
        let offset_delta = varint::read_i32(&mut fields)?;
        let key = varint::read_nullable(&mut fields)?;
        let value = varint::read_nullable(&mut fields)?;
        let header_count = u32::try_from(varint::read_i32(&mut fields)?).ok()?;
        let headers = Headers(fields);
        for _ in 0..header_count {
            read_header(&mut fields)?;
        }
        let create_time = Timestamp(self.base_timestamp.0.wrapping_add(timestamp_delta));
        fields.is_empty().then_some(Record {
            offset: Offset(self.base_offset.0.wrapping_add_signed(offset_delta.into())),
            timestamp: self.append_time.unwrap_or(create_time),
            key,
            value,
            headers,
        })
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = Header<'a>;

    fn next(&mut self) -> Option<Header<'a>> {
        read_header(&mut self.0)
    }
}

#[inline(always)]
fn read_header<'a>(input: &mut &'a [u8]) -> Option<Header<'a>> {
    Some(Header { key: varint::read_nullable(input)??, value: varint::read_nullable(input)? })
}

#[inline(always)]
fn invalid<T>(reason: &'static str) -> Result<T, BatchError> {
    std::hint::cold_path();
    Err(BatchError::Invalid(reason))
}
