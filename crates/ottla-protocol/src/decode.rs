//! Decoding in bounded time and memory.
//!
//! A decoded message can be a hundred times larger than its bytes: two of them make an array
//! element or an unknown tag. The frame's length is therefore no useful bound, and we meter what
//! the generated decoders read. Strings and records are slices of the frame, so their length is
//! free.

use std::ops::Range;

use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::protocol::buf::{ByteBuf, NotEnoughBytesError};

use crate::messages::ResponseHeader;
use crate::{ApiKey, Decodable, HeaderVersion, Request, ResponseError, StrBytes};

/// What a field costs at least, so that a run of one-byte fields is not cheap.
const MIN_FIELD_COST: usize = 4;

/// The widest field that is not a slice: a UUID.
const MAX_FIELD_COST: usize = 16;

/// What a string, a byte string or an unknown tag costs, whatever its length.
const SLICE_COST: usize = size_of::<Bytes>();

/// An array is allocated before its elements are read, so it may declare only one element for
/// this many bytes of the budget.
const BUDGET_PER_ELEMENT: usize = 32;

/// Enough for the metadata of two million partitions.
const RESPONSE_BUDGET: usize = 128 << 20;

/// Kafka defines no tag for a request header yet.
const MAX_HEADER_TAGS: u32 = 64;

/// Why a frame cannot be understood.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// The request header is cut short or has an impossible length in it.
    #[error("the request header is malformed")]
    BadHeader,
    /// The request names an API that Kafka does not have.
    #[error("there is no API with the key {0}")]
    UnknownApi(i16),
    /// The message has more fields than its budget allows.
    #[error("the message has too many fields: they take more than {0} bytes")]
    OverBudget(usize),
    /// The bytes are not a message of that version, or declare too long an array.
    #[error("the message is malformed, or an array in it is too long: {0}")]
    Malformed(String),
}

impl From<TryGetError> for DecodeError {
    fn from(_: TryGetError) -> Self {
        Self::BadHeader
    }
}

/// What precedes every request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestHeader {
    /// Which request follows.
    pub api_key: ApiKey,
    /// Its version, which may be one that does not exist.
    pub api_version: i16,
    /// The number that the reply must carry.
    pub correlation_id: i32,
    /// The client's name for itself. It is a slice of the frame: copy it to keep it.
    pub client_id: Option<StrBytes>,
}

/// Takes the header off a request's frame, and leaves the body.
///
/// ApiVersions at an unknown version must be answered, though its layout is unknown. Nothing
/// after its correlation id is read.
pub fn decode_request_header(frame: &mut Bytes) -> Result<RequestHeader, DecodeError> {
    let key = frame.try_get_i16()?;
    let api_key = ApiKey::try_from(key).map_err(|()| DecodeError::UnknownApi(key))?;
    let api_version = frame.try_get_i16()?;
    let correlation_id = frame.try_get_i32()?;
    let mut header = RequestHeader { api_key, api_version, correlation_id, client_id: None };

    if api_key == ApiKey::ApiVersions {
        let known = api_key.valid_versions();
        if !(known.min..=known.max).contains(&api_version) {
            return Ok(header);
        }
    }
    header.client_id = take_client_id(frame)?;
    if api_key.request_header_version(api_version) >= 2 {
        skip_header_tags(frame)?;
    }
    Ok(header)
}

fn take_client_id(frame: &mut Bytes) -> Result<Option<StrBytes>, DecodeError> {
    let Ok(len) = usize::try_from(frame.try_get_i16()?) else { return Ok(None) };
    let id = frame.try_get_bytes(len).map_err(|_| DecodeError::BadHeader)?;
    // The id is only a label, so one in another encoding is no reason to refuse a client.
    let repaired = |_| String::from_utf8_lossy(&id).into_owned().into();
    Ok(Some(StrBytes::from_utf8(id.clone()).unwrap_or_else(repaired)))
}

fn skip_header_tags(frame: &mut Bytes) -> Result<(), DecodeError> {
    let count = take_varint(frame)?;
    if count > MAX_HEADER_TAGS {
        return Err(DecodeError::BadHeader);
    }
    for _ in 0..count {
        let (_tag, len) = (take_varint(frame)?, take_varint(frame)?);
        frame.try_get_bytes(len as usize).map_err(|_| DecodeError::BadHeader)?;
    }
    Ok(())
}

fn take_varint(frame: &mut Bytes) -> Result<u32, DecodeError> {
    let mut value = 0;
    for shift in (0..u32::BITS).step_by(7) {
        let byte = frame.try_get_u8()?;
        value |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(DecodeError::BadHeader)
}

/// The budget to [`decode`] a request with. Where an API lists topics or partitions, it admits
/// 100,000 partitions that each have a topic of their own.
pub fn decode_budget(api_key: ApiKey) -> usize {
    use ApiKey::*;
    match api_key {
        // These come before authentication.
        ApiVersions | SaslHandshake | SaslAuthenticate => 2 << 10,
        DescribeCluster | InitProducerId | Heartbeat | AddOffsetsToTxn | EndTxn => 2 << 10,
        Metadata | DescribeTopicPartitions | DeleteTopics | FindCoordinator => 6 << 20,
        _ => 10 << 20,
    }
}

/// Decodes a message from the start of `bytes`, and ignores what follows it.
///
/// `budget` bounds the bytes of its fields, the contents of strings and records aside. The
/// message takes at most about ten times that in memory. Its strings and records are slices that
/// keep the whole frame alive, so copy those that outlast the request.
pub fn decode<M: Decodable>(
    bytes: &mut Bytes,
    version: i16,
    budget: usize,
) -> Result<M, DecodeError> {
    let max_elements = (budget / BUDGET_PER_ELEMENT).max(MAX_FIELD_COST);
    let mut metered = Metered { bytes, budget, max_elements };
    M::decode(&mut metered, version).map_err(|error| {
        if metered.budget < MAX_FIELD_COST {
            DecodeError::OverBudget(budget)
        } else {
            DecodeError::Malformed(error.to_string().trim_end().to_owned())
        }
    })
}

/// Decodes the frame that answers an `R` of that `version`, into its correlation id and its body.
pub fn decode_response<R: Request>(
    frame: &mut Bytes,
    version: i16,
) -> Result<(i32, R::Response), DecodeError> {
    let header_version = R::Response::header_version(version);
    let header: ResponseHeader = decode(frame, header_version, RESPONSE_BUDGET)?;
    // A broker that does not know our version of ApiVersions says so in version 0 (KIP-511).
    let refused = R::KEY == ApiKey::ApiVersions as i16
        && frame.starts_with(&ResponseError::UnsupportedVersion.code().to_be_bytes());
    let body = decode(frame, if refused { 0 } else { version }, RESPONSE_BUDGET)?;
    Ok((header.correlation_id, body))
}

/// Bytes that seem to end where the budget does.
struct Metered<'a> {
    bytes: &'a mut Bytes,
    budget: usize,
    max_elements: usize,
}

impl Buf for Metered<'_> {
    /// The decoders hold each field's width and each array's declared length against this.
    #[inline]
    fn remaining(&self) -> usize {
        self.bytes.len().min(self.budget).min(self.max_elements)
    }

    #[inline]
    fn chunk(&self) -> &[u8] {
        &self.bytes[..self.remaining()]
    }

    #[inline]
    fn advance(&mut self, len: usize) {
        self.budget = self.budget.saturating_sub(len.max(MIN_FIELD_COST));
        self.bytes.advance(len);
    }
}

impl ByteBuf for Metered<'_> {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.bytes.slice(range)
    }

    #[inline]
    fn get_bytes(&mut self, len: usize) -> Bytes {
        self.budget = self.budget.saturating_sub(SLICE_COST);
        self.bytes.split_to(len)
    }

    #[inline]
    fn try_get_bytes(&mut self, len: usize) -> Result<Bytes, NotEnoughBytesError> {
        if len <= self.bytes.len() { Ok(self.get_bytes(len)) } else { Err(NotEnoughBytesError) }
    }
}
