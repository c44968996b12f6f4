//! Cutting a stream into frames: a 32-bit length, then that many bytes.

mod memory;

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use ottla_platform::{Buffer, Instant};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::time::timeout;

pub use memory::FrameMemory;
use memory::SMALL_FRAME;

/// The size of the length that starts a frame.
pub const PREFIX: usize = size_of::<i32>();

/// How much one read takes in before the frames in it are known.
const READ_AHEAD: usize = 64 << 10;

/// A big frame is mostly followed by another, and whatever is read ahead has to be copied.
const READ_AHEAD_AFTER_BIG_FRAME: usize = 512;

/// What one connection may send.
#[derive(Clone, Copy, Debug)]
pub struct FrameLimits {
    /// The longest frame, without its length prefix.
    pub max_len: usize,
    /// How long a frame may take once it has begun, waits for memory included.
    pub timeout: Duration,
}

/// Why no more frames can be read from a connection.
#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    /// The declared length is negative or above the limit.
    #[error("a frame declares {declared} bytes, but must have 0 to {max_len}{}", hint(*declared))]
    BadLength {
        /// The length in the frame's prefix.
        declared: i32,
        /// The limit.
        max_len: usize,
    },
    /// A frame was begun and not finished in time.
    #[error("a frame was still incomplete after {0:?}: its sender stalled, or memory was short")]
    TimedOut(Duration),
    /// The stream ended inside a frame.
    #[error("the connection was closed in the middle of a frame")]
    Truncated,
    /// The stream failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// What a length is, when it is really the start of another protocol.
fn hint(declared: i32) -> &'static str {
    match &declared.to_be_bytes() {
        [0x16, 0x03, ..] => " (it looks like TLS, and this is a plaintext connection)",
        b"GET " | b"POST" | b"HEAD" | b"HTTP" => " (it looks like HTTP)",
        _ => "",
    }
}

/// Reads one connection's frames. Between frames it holds no buffer.
///
/// Every frame has a buffer of about its own size, charged until its last slice is dropped.
/// Small frames are copied there from one large read; a big one is read straight into it.
#[derive(Debug)]
pub struct FrameReader {
    memory: FrameMemory,
    limits: FrameLimits,
    ahead: Option<ReadAhead>,
    last_was_big: bool,
    frame: PartialFrame,
}

/// Bytes that were read and belong to no frame yet. There is at least one.
#[derive(Debug)]
struct ReadAhead {
    buffer: Buffer,
    taken: usize,
}

#[derive(Debug, Default)]
struct PartialFrame {
    prefix: [u8; PREFIX],
    prefix_filled: usize,
    body: Option<Buffer>,
    body_filled: usize,
    /// When it first had to wait.
    waiting_since: Option<Instant>,
}

impl FrameReader {
    /// A reader for a new connection.
    pub fn new(memory: FrameMemory, limits: FrameLimits) -> Self {
        Self { memory, limits, ahead: None, last_was_big: false, frame: PartialFrame::default() }
    }

    /// The next frame without its length prefix, or `None` if the stream ends between frames.
    /// After an error, close the connection.
    ///
    /// Cancelling it loses nothing. It may wait for the memory of earlier frames, so keep
    /// working on those meanwhile. A begun frame's timeout is noticed only in here.
    pub async fn next(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
    ) -> Result<Option<Bytes>, FrameError> {
        if !self.has_begun() && poll_fn(|cx| self.poll_read_start(cx, stream)).await? == 0 {
            return Ok(None);
        }
        // Most frames are already here, and need neither the clock nor a timer.
        if let Some(frame) = self.finish_frame(stream).now_or_never() {
            return frame.map(Some);
        }
        let waited = self.frame.waiting_since.get_or_insert_with(Instant::now).elapsed();
        match timeout(self.limits.timeout.saturating_sub(waited), self.finish_frame(stream)).await {
            Ok(frame) => frame.map(Some),
            Err(_) => Err(FrameError::TimedOut(self.limits.timeout)),
        }
    }

    /// Waits until another frame has begun, or the stream has ended. It takes no memory for that
    /// frame, and cancelling it loses nothing.
    pub async fn has_more(&mut self, stream: &mut (impl AsyncRead + Unpin)) -> io::Result<bool> {
        if !self.has_begun() {
            self.frame.prefix_filled =
                poll_fn(|cx| poll_read(cx, stream, &mut self.frame.prefix)).await?;
        }
        Ok(self.has_begun())
    }

    fn has_begun(&self) -> bool {
        self.ahead.is_some() || self.frame.prefix_filled > 0
    }

    /// Reads the first bytes of a frame, and as many more as there is memory for. The buffer is
    /// borrowed anew for each poll, so that a waiting connection has none.
    fn poll_read_start(
        &mut self,
        cx: &mut Context<'_>,
        stream: &mut (impl AsyncRead + Unpin),
    ) -> Poll<io::Result<usize>> {
        let len = if self.last_was_big { READ_AHEAD_AFTER_BIG_FRAME } else { READ_AHEAD };
        let Some(mut buffer) = self.memory.try_read_ahead(len) else {
            self.frame.prefix_filled = ready!(poll_read(cx, stream, &mut self.frame.prefix))?;
            return Poll::Ready(Ok(self.frame.prefix_filled));
        };
        let read = ready!(poll_read(cx, stream, &mut buffer))?;
        buffer.truncate(read);
        self.ahead = (read > 0).then_some(ReadAhead { buffer, taken: 0 });
        Poll::Ready(Ok(read))
    }

    async fn finish_frame(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
    ) -> Result<Bytes, FrameError> {
        let Self { memory, limits, ahead, frame, .. } = self;
        while frame.prefix_filled < PREFIX {
            let rest = &mut frame.prefix[frame.prefix_filled..];
            frame.prefix_filled += fill(rest, ahead, stream).await?;
        }
        let (declared, max_len) = (i32::from_be_bytes(frame.prefix), limits.max_len);
        let len = usize::try_from(declared).ok().filter(|&len| len <= max_len);
        let len = len.ok_or(FrameError::BadLength { declared, max_len })?;

        while frame.body_filled < len {
            let filled = frame.body_filled;
            match &mut frame.body {
                Some(body) if filled < body.len() => {
                    frame.body_filled += fill(&mut body[filled..], ahead, stream).await?;
                }
                body => {
                    let arrived = filled + ahead.as_ref().map_or(0, |ahead| ahead.rest().len());
                    let mut larger = memory.buffer_for(len, arrived).await;
                    larger[..filled].copy_from_slice(body.as_deref().unwrap_or_default());
                    *body = Some(larger);
                }
            }
        }
        self.last_was_big = len > SMALL_FRAME;
        Ok(std::mem::take(&mut self.frame).body.map_or_else(Bytes::new, Buffer::freeze))
    }
}

impl ReadAhead {
    fn rest(&self) -> &[u8] {
        &self.buffer[self.taken..]
    }
}

/// Puts at least one byte into `target`, from what was read ahead or else from the stream.
async fn fill(
    target: &mut [u8],
    read_ahead: &mut Option<ReadAhead>,
    stream: &mut (impl AsyncRead + Unpin),
) -> Result<usize, FrameError> {
    let Some(ahead) = read_ahead else {
        return match poll_fn(|cx| poll_read(cx, stream, target)).await? {
            0 => Err(FrameError::Truncated),
            read => Ok(read),
        };
    };
    let len = target.len().min(ahead.rest().len());
    target[..len].copy_from_slice(&ahead.rest()[..len]);
    ahead.taken += len;
    if ahead.rest().is_empty() {
        *read_ahead = None;
    }
    Ok(len)
}

fn poll_read(
    cx: &mut Context<'_>,
    stream: &mut (impl AsyncRead + Unpin),
    target: &mut [u8],
) -> Poll<io::Result<usize>> {
    let mut target = ReadBuf::new(target);
    Pin::new(stream).poll_read(cx, &mut target).map_ok(|()| target.filled().len())
}
