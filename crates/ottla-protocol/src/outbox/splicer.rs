//! The buffer that the generated encoders write to. They hand each `records` value to one
//! `put_slice`, where we know it by its address and keep a reference instead of a copy.

use std::any::Any;
use std::ops::Range;
use std::{ptr, vec};

use bytes::buf::UninitSlice;
use bytes::{BufMut, Bytes};
use kafka_protocol::protocol::buf::ByteBufMut;

use super::{EncodeError, Outbox, Splice};
use crate::messages::{FetchResponse, ProduceRequest};

/// Copying less than this is cheaper than another slice in a vectored write.
const MIN_SPLICE: usize = 512;

static MARKER: [u8; 1] = [0];

/// The marker's length, as the encoders write it before flexible versions.
const MARKER_LENGTH: [u8; 4] = 1i32.to_be_bytes();

/// A stand-in for a `records` value that consists of several chunks, which are handed to
/// [`Outbox::push_response`] beside the message.
pub fn spliced_records() -> Bytes {
    Bytes::from_static(&MARKER)
}

pub struct Splicer<'a> {
    outbox: &'a mut Outbox,
    payloads: vec::IntoIter<Vec<Bytes>>,
    lacks_payload: bool,
    /// The large `records` that the message holds itself, in the order of the wire.
    own_records: vec::IntoIter<&'a Bytes>,
}

impl<'a> Splicer<'a> {
    pub fn new(outbox: &'a mut Outbox, message: &'a dyn Any, payloads: Vec<Vec<Bytes>>) -> Self {
        let copied = payloads.iter().flatten().map(Bytes::len).filter(|&len| len < MIN_SPLICE);
        outbox.inline.reserve(copied.sum());
        let own_records = large_records_in(message).into_iter();
        Self { outbox, payloads: payloads.into_iter(), lacks_payload: false, own_records }
    }

    pub fn finish(self) -> Result<(), EncodeError> {
        let matched = !self.lacks_payload && self.payloads.len() == 0;
        if matched { Ok(()) } else { Err(EncodeError::PayloadMismatch) }
    }

    /// Replaces the marker's length, which has just been written, with the next payload's, and
    /// appends that payload. One too long for its length makes the frame too long as well.
    fn put_payload(&mut self) {
        let Some(chunks) = self.payloads.next() else {
            self.lacks_payload = true;
            return;
        };
        let len: usize = chunks.iter().map(Bytes::len).sum();
        let inline = &mut self.outbox.inline;
        if inline.ends_with(&MARKER_LENGTH) {
            inline.truncate(inline.len() - MARKER_LENGTH.len());
            inline.put_u32(len as u32);
        } else {
            // A flexible version has a varint of the length plus one: here the single byte 2.
            inline.pop();
            let mut rest = len + 1;
            while rest >= 0x80 {
                inline.push(rest as u8 | 0x80);
                rest >>= 7;
            }
            inline.push(rest as u8);
        }
        chunks.into_iter().for_each(|chunk| self.put_chunk(chunk));
    }

    fn put_large(&mut self, slice: &[u8]) {
        match self.own_records.as_slice().first() {
            Some(&records) if ptr::eq(slice, &records[..]) => {
                self.own_records.next();
                self.put_chunk(records.clone());
            }
            _ => self.outbox.inline.extend_from_slice(slice),
        }
    }

    fn put_chunk(&mut self, bytes: Bytes) {
        let Outbox { inline, splices, spliced_len, .. } = self.outbox;
        if bytes.len() < MIN_SPLICE {
            inline.extend_from_slice(&bytes);
        } else {
            *spliced_len += bytes.len();
            splices.push_back(Splice { at: inline.len(), bytes });
        }
    }
}

/// `put_slice` sees only a borrowed slice, so the owners have to be found beforehand.
fn large_records_in(message: &dyn Any) -> Vec<&Bytes> {
    let large = |records: &&Bytes| records.len() >= MIN_SPLICE;
    if let Some(produce) = message.downcast_ref::<ProduceRequest>() {
        let partitions = produce.topic_data.iter().flat_map(|topic| &topic.partition_data);
        partitions.flat_map(|partition| &partition.records).filter(large).collect()
    } else if let Some(fetch) = message.downcast_ref::<FetchResponse>() {
        let partitions = fetch.responses.iter().flat_map(|topic| &topic.partitions);
        partitions.flat_map(|partition| &partition.records).filter(large).collect()
    } else {
        Vec::new()
    }
}

#[allow(unsafe_code, reason = "the encoders take only a `BufMut`, which is an unsafe trait")]
// SAFETY: the three methods that the trait's contract covers all go straight to one `Vec`.
unsafe impl BufMut for Splicer<'_> {
    fn remaining_mut(&self) -> usize {
        self.outbox.inline.remaining_mut()
    }

    fn chunk_mut(&mut self) -> &mut UninitSlice {
        self.outbox.inline.chunk_mut()
    }

    unsafe fn advance_mut(&mut self, len: usize) {
        // SAFETY: our caller has initialized `len` bytes of `chunk_mut`, which is this `Vec`'s.
        unsafe { self.outbox.inline.advance_mut(len) }
    }

    #[inline]
    fn put_slice(&mut self, slice: &[u8]) {
        if ptr::eq(slice, &MARKER[..]) {
            self.put_payload();
        } else if slice.len() >= MIN_SPLICE {
            self.put_large(slice);
        } else {
            self.outbox.inline.extend_from_slice(slice);
        }
    }
}

/// Only the library's record batch encoder goes back in a buffer. Messages never do.
impl ByteBufMut for Splicer<'_> {
    fn offset(&self) -> usize {
        self.outbox.inline.offset()
    }

    fn seek(&mut self, offset: usize) {
        self.outbox.inline.seek(offset);
    }

    fn range(&mut self, range: Range<usize>) -> &mut [u8] {
        self.outbox.inline.range(range)
    }
}
