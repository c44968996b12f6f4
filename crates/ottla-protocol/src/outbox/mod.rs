//! One connection's outgoing bytes.

mod splicer;

use std::any::Any;
use std::collections::VecDeque;
use std::io::{self, IoSlice};

use bytes::Bytes;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use crate::frame::PREFIX;
use crate::messages::{RequestHeader, ResponseHeader};
use crate::{Encodable, HeaderVersion, Request, StrBytes};
use splicer::Splicer;
pub use splicer::spliced_records;

/// The most slices that one system call takes.
const MAX_SLICES: usize = 1024;

/// What an empty outbox keeps allocated: room for a few small replies.
const IDLE_BYTES: usize = 1 << 10;
const IDLE_SPLICES: usize = 4;

/// Why a message cannot be sent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    /// The version does not exist, or the message has a value that it cannot carry.
    #[error("the message cannot be written in version {version}: {reason}")]
    Unrepresentable {
        /// The version asked for.
        version: i16,
        /// What is in the way.
        reason: String,
    },
    /// There is not exactly one payload for each [`spliced_records`] in the message.
    #[error("the payloads do not match the message's spliced records")]
    PayloadMismatch,
    /// The frame's length does not fit its prefix.
    #[error("a frame of {0} bytes is too long")]
    TooLong(usize),
}

/// Frames that wait to be written.
///
/// Their fields share one buffer, so that many small frames take one write. Large records stay
/// where they are, and are spliced in as the bytes go out. A push that fails changes nothing.
#[derive(Debug, Default)]
pub struct Outbox {
    inline: Vec<u8>,
    /// How much of `inline` has been written.
    written: usize,
    splices: VecDeque<Splice>,
    /// The unwritten bytes in `splices`.
    spliced_len: usize,
}

/// Bytes, never none, that go out just before `inline[at]`.
#[derive(Debug)]
struct Splice {
    at: usize,
    bytes: Bytes,
}

impl Outbox {
    /// An empty outbox.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many bytes wait to be written.
    pub fn len(&self) -> usize {
        self.inline.len() - self.written + self.spliced_len
    }

    /// Whether everything has been written.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Queues a response. Each [`spliced_records`] in it, in the order of the wire, stands for
    /// the chunks of one of the `payloads`.
    pub fn push_response<M: Encodable + HeaderVersion + Any>(
        &mut self,
        correlation_id: i32,
        response: &M,
        version: i16,
        payloads: Vec<Vec<Bytes>>,
    ) -> Result<(), EncodeError> {
        let header = ResponseHeader::default().with_correlation_id(correlation_id);
        self.push(&header, response, version, payloads)
    }

    /// Queues a request.
    pub fn push_request<R: Request + Any>(
        &mut self,
        correlation_id: i32,
        client_id: Option<StrBytes>,
        request: &R,
        version: i16,
    ) -> Result<(), EncodeError> {
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(correlation_id)
            .with_client_id(client_id);
        self.push(&header, request, version, Vec::new())
    }

    fn push<M: Encodable + HeaderVersion + Any>(
        &mut self,
        header: &impl Encodable,
        body: &M,
        version: i16,
        payloads: Vec<Vec<Bytes>>,
    ) -> Result<(), EncodeError> {
        self.drop_written();
        let before = (self.inline.len(), self.splices.len(), self.spliced_len);
        self.append_frame(header, body, version, payloads).inspect_err(|_| {
            self.inline.truncate(before.0);
            self.splices.truncate(before.1);
            self.spliced_len = before.2;
        })
    }

    fn append_frame<M: Encodable + HeaderVersion + Any>(
        &mut self,
        header: &impl Encodable,
        body: &M,
        version: i16,
        payloads: Vec<Vec<Bytes>>,
    ) -> Result<(), EncodeError> {
        let prefix_at = self.inline.len();
        self.inline.extend_from_slice(&[0; PREFIX]);
        let len_before = self.len();

        let mut splicer = Splicer::new(self, body, payloads);
        header
            .encode(&mut splicer, M::header_version(version))
            .and_then(|()| body.encode(&mut splicer, version))
            .map_err(|error| EncodeError::Unrepresentable { version, reason: error.to_string() })?;
        splicer.finish()?;

        let len = self.len() - len_before;
        let prefix = i32::try_from(len).map_err(|_| EncodeError::TooLong(len))?;
        self.inline[prefix_at..][..PREFIX].copy_from_slice(&prefix.to_be_bytes());
        Ok(())
    }

    /// Keeps the buffer from growing for ever under a peer that reads, but never catches up.
    fn drop_written(&mut self) {
        if self.written > self.inline.len() / 2 {
            self.inline.drain(..self.written);
            self.splices.iter_mut().for_each(|splice| splice.at -= self.written);
            self.written = 0;
        }
    }

    /// Writes everything. Cancelling it loses nothing: more may be pushed, and the next call
    /// goes on where this one stopped.
    pub async fn flush(&mut self, stream: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        while !self.is_empty() {
            let written = if self.splices.is_empty() {
                stream.write(&self.inline[self.written..]).await?
            } else {
                stream.write_vectored(&self.next_slices()).await?
            };
            if written == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            self.advance(written);
        }
        self.written = 0;
        self.inline.clear();
        if self.inline.capacity() > IDLE_BYTES {
            self.inline = Vec::new();
        }
        self.splices.shrink_to(IDLE_SPLICES);
        stream.flush().await
    }

    fn next_slices(&self) -> Vec<IoSlice<'_>> {
        let mut from = self.written;
        let spliced = self.splices.iter().flat_map(|splice| {
            [&self.inline[std::mem::replace(&mut from, splice.at)..splice.at], &splice.bytes[..]]
        });
        let tail = &self.inline[self.splices.back().map_or(self.written, |last| last.at)..];
        let mut slices = Vec::with_capacity(MAX_SLICES.min(2 * self.splices.len() + 1));
        let all = spliced.chain([tail]).filter(|slice| !slice.is_empty());
        slices.extend(all.take(MAX_SLICES).map(IoSlice::new));
        slices
    }

    fn advance(&mut self, mut len: usize) {
        while let Some(splice) = self.splices.front_mut() {
            let inline = len.min(splice.at - self.written);
            let spliced = (len - inline).min(splice.bytes.len());
            self.written += inline;
            self.spliced_len -= spliced;
            len -= inline + spliced;
            if spliced < splice.bytes.len() {
                return bytes::Buf::advance(&mut splice.bytes, spliced);
            }
            self.splices.pop_front();
        }
        self.written += len;
    }
}
