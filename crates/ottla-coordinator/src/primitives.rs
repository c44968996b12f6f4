//! Kafka's primitive types, in their fixed and their flexible (KIP-482) encodings.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use ottla_records::{Timestamp, TopicId};
use uuid::Uuid;

use crate::BadRecord;

/// The longest string that Kafka's formats can hold.
pub const MAX_STRING_BYTES: usize = i16::MAX as usize;

const CUT_SHORT: BadRecord = BadRecord("it ends inside a field");
const NULL: BadRecord = BadRecord("a field that must have a value is null");

pub type Read<T> = Result<T, BadRecord>;

/// Allocates only for what it has really read, never for a length that the bytes declare.
pub struct Reader<'a> {
    rest: &'a [u8],
    flexible: bool,
    elements_left: usize,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, flexible: false, elements_left: bytes.len() }
    }

    pub fn flexible(self, flexible: bool) -> Self {
        Self { flexible, ..self }
    }

    /// Bounds the elements of all arrays together.
    pub fn with_max_elements(self, elements_left: usize) -> Self {
        Self { elements_left, ..self }
    }

    pub fn u8(&mut self) -> Read<u8> {
        self.fixed().map(u8::from_be_bytes)
    }

    pub fn i16(&mut self) -> Read<i16> {
        self.fixed().map(i16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Read<i32> {
        self.fixed().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Read<i64> {
        self.fixed().map(i64::from_be_bytes)
    }

    pub fn version(&mut self) -> Read<i16> {
        Some(self.i16()?).filter(|&version| version >= 0).ok_or(BadRecord("a version is negative"))
    }

    pub fn partition(&mut self) -> Read<u32> {
        self.i32()?.try_into().map_err(|_| BadRecord("a partition is negative"))
    }

    /// A negative timeout has run out already.
    pub fn millis(&mut self) -> Read<Duration> {
        Ok(Duration::from_millis(self.i32()?.try_into().unwrap_or(0)))
    }

    pub fn timestamp(&mut self) -> Read<Timestamp> {
        self.i64().map(Timestamp)
    }

    pub fn topic_id(&mut self) -> Read<TopicId> {
        Ok(TopicId(Uuid::from_bytes(self.fixed()?)))
    }

    pub fn string(&mut self) -> Read<Arc<str>> {
        self.nullable_string()?.ok_or(NULL)
    }

    pub fn nullable_string(&mut self) -> Read<Option<Arc<str>>> {
        let Some(length) = self.length(|r| r.i16().map(i32::from))? else { return Ok(None) };
        if length > MAX_STRING_BYTES {
            return Err(BadRecord("a string is too long"));
        }
        match str::from_utf8(self.take(length)?) {
            // Most offsets have no metadata, and this one needs no allocation.
            Ok("") => Ok(Some(Arc::default())),
            Ok(text) => Ok(Some(text.into())),
            Err(_) => Err(BadRecord("a string is not UTF-8")),
        }
    }

    pub fn bytes(&mut self) -> Read<Bytes> {
        self.nullable_bytes()?.ok_or(NULL)
    }

    pub fn nullable_bytes(&mut self) -> Read<Option<Bytes>> {
        let Some(length) = self.length(Self::i32)? else { return Ok(None) };
        Ok(Some(Bytes::copy_from_slice(self.take(length)?)))
    }

    pub fn array<T, C: FromIterator<T>>(
        &mut self,
        element: impl FnMut(&mut Self) -> Read<T>,
    ) -> Read<C> {
        self.nullable_array(element)?.ok_or(NULL)
    }

    pub fn nullable_array<T, C: FromIterator<T>>(
        &mut self,
        mut element: impl FnMut(&mut Self) -> Read<T>,
    ) -> Read<Option<C>> {
        let Some(length) = self.length(Self::i32)? else { return Ok(None) };
        self.elements_left =
            self.elements_left.checked_sub(length).ok_or(BadRecord("an array is too long"))?;
        (0..length).map(|_| element(self)).collect::<Read<C>>().map(Some)
    }

    /// Ends a structure whose tagged fields are all unknown to us, and hands it on.
    pub fn end<T>(&mut self, structure: T) -> Read<T> {
        self.tag_zero(|_| Ok(())).map(|_| structure)
    }

    /// Ends a structure, and returns its field with tag 0: the only tag that these formats use.
    pub fn tag_zero<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<Option<T>> {
        let mut field = None;
        for _ in 0..if self.flexible { self.varint()? } else { 0 } {
            let (tag, length) = (self.varint()?, self.varint()?);
            let bytes = self.take(length)?;
            if tag == 0 {
                field = Some(Self::new(bytes).flexible(true));
            }
        }
        field.as_mut().map(read).transpose()
    }

    fn length(&mut self, fixed: impl FnOnce(&mut Self) -> Read<i32>) -> Read<Option<usize>> {
        Ok(if self.flexible { self.varint()?.checked_sub(1) } else { fixed(self)?.try_into().ok() })
    }

    fn varint(&mut self) -> Read<usize> {
        let mut value = 0;
        for shift in (0..u32::BITS).step_by(7) {
            let byte = self.u8()?;
            value |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value as usize);
            }
        }
        Err(BadRecord("a varint is too long"))
    }

    fn fixed<const N: usize>(&mut self) -> Read<[u8; N]> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or(CUT_SHORT)?;
        self.rest = rest;
        Ok(*bytes)
    }

    fn take(&mut self, length: usize) -> Read<&'a [u8]> {
        self.rest.split_off(..length).ok_or(CUT_SHORT)
    }
}

pub struct Writer<'a> {
    out: &'a mut Vec<u8>,
    flexible: bool,
}

impl<'a> Writer<'a> {
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, flexible: false }
    }

    pub fn flexible(self, flexible: bool) -> Self {
        Self { flexible, ..self }
    }

    pub fn u8(&mut self, value: u8) {
        self.out.push(value);
    }

    pub fn i16(&mut self, value: i16) {
        self.out.extend_from_slice(&value.to_be_bytes());
    }

    pub fn i32(&mut self, value: i32) {
        self.out.extend_from_slice(&value.to_be_bytes());
    }

    pub fn i64(&mut self, value: i64) {
        self.out.extend_from_slice(&value.to_be_bytes());
    }

    pub fn partition(&mut self, index: u32) {
        self.i32(index.try_into().expect("a partition's index came from an int32"));
    }

    pub fn millis(&mut self, duration: Duration) {
        self.i32(duration.as_millis().try_into().unwrap_or(i32::MAX));
    }

    pub fn topic_id(&mut self, id: TopicId) {
        self.out.extend_from_slice(id.0.as_bytes());
    }

    pub fn string(&mut self, text: &str) {
        self.nullable_string(Some(text));
    }

    pub fn nullable_string(&mut self, text: Option<&str>) {
        let length = text.map_or(Ok(-1), |text| i16::try_from(text.len()));
        let length = length.expect("a longer string was refused when it arrived");
        if self.flexible {
            self.length(text.map(str::len))
        } else {
            self.i16(length)
        }
        self.out.extend_from_slice(text.unwrap_or_default().as_bytes());
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.nullable_bytes(Some(bytes));
    }

    pub fn nullable_bytes(&mut self, bytes: Option<&[u8]>) {
        self.length(bytes.map(<[u8]>::len));
        self.out.extend_from_slice(bytes.unwrap_or_default());
    }

    pub fn array<T>(
        &mut self,
        elements: impl IntoIterator<Item = T, IntoIter: Clone>,
        mut element: impl FnMut(&mut Self, T),
    ) {
        let elements = elements.into_iter();
        self.length(Some(elements.clone().count()));
        elements.for_each(|item| element(self, item));
    }

    /// Ends a structure that has no tagged field.
    pub fn no_tags(&mut self) {
        if self.flexible {
            self.varint(0);
        }
    }

    /// Ends a structure, with a field of tag 0 if there is a `value`.
    pub fn tag_zero<T>(&mut self, value: Option<T>, field: impl FnOnce(&mut Self, T)) {
        let Some(value) = value.filter(|_| self.flexible) else { return self.no_tags() };
        let (count, tag) = (1, 0);
        self.varint(count);
        self.varint(tag);
        let start = self.out.len();
        field(self, value);
        // The length is known only now, and belongs in front.
        let length = self.out.len() - start;
        self.varint(length);
        self.out[start..].rotate_left(length);
    }

    fn length(&mut self, length: Option<usize>) {
        if self.flexible {
            self.varint(length.map_or(0, |length| length + 1));
        } else {
            self.i32(length.map_or(Ok(-1), i32::try_from).expect("no request holds 2 GiB"));
        }
    }

    fn varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.u8(value as u8 | 0x80);
            value >>= 7;
        }
        self.u8(value as u8);
    }
}

/// The bytes that these digits spell. Blanks may set fields apart.
#[cfg(test)]
pub fn hex(text: &str) -> Vec<u8> {
    let digits = String::from_iter(text.split_whitespace());
    let pairs = (0..digits.len()).step_by(2).map(|at| &digits[at..at + 2]);
    pairs.map(|pair| u8::from_str_radix(pair, 16).unwrap()).collect()
}
