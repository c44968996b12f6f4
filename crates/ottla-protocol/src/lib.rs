//! Kafka's wire protocol, for both ends: framing, bounded decoding and spliced encoding.
//!
//! A [`FrameReader`] cuts a stream into frames, [`decode`] turns them into [`messages`], and an
//! [`Outbox`] queues messages for the way back. This crate never knows what a message means, nor
//! any state beyond one connection's bytes.
#![warn(missing_docs)]

mod decode;
mod frame;
mod outbox;

pub use decode::{
    DecodeError, RequestHeader, decode, decode_budget, decode_request_header, decode_response,
};
pub use frame::{FrameError, FrameLimits, FrameMemory, FrameReader};
pub use kafka_protocol::messages::ApiKey;
pub use kafka_protocol::protocol::{
    Decodable, Encodable, HeaderVersion, Message, Request, StrBytes, VersionRange,
};
pub use kafka_protocol::{ResponseError, messages, protocol};
pub use outbox::{EncodeError, Outbox, spliced_records};
