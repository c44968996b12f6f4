//! Frames on plain sockets, with no runtime in between and no allocation for payloads.

use std::io::{ErrorKind, Read};
use std::mem;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::{Bytes, BytesMut};
use futures_util::FutureExt;
use ottla_protocol::{Outbox, Request, ResponseError, StrBytes};

pub const LENGTH_PREFIX: usize = 4;

const CLIENT_ID: &str = "ottla-bench";
const LONGEST_REPLY: usize = 256 << 20;

/// The whole frame, with its length.
pub fn encode<R: Request + 'static>(
    request: &R,
    version: i16,
    correlation_id: i32,
) -> Result<Vec<u8>> {
    let (mut outbox, mut frame) = (Outbox::new(), Vec::new());
    let client_id = StrBytes::from_static_str(CLIENT_ID);
    outbox.push_request(correlation_id, Some(client_id), request, version)?;
    outbox.flush(&mut frame).now_or_never().context("a write to memory had to wait")??;
    Ok(frame)
}

pub fn check(error_code: i16) -> Result<(), ResponseError> {
    ResponseError::try_from_code(error_code).map_or(Ok(()), Err)
}

/// One connection's replies, in a buffer that is used again and again.
pub struct Inbox {
    buffer: BytesMut,
    filled: usize,
}

impl Inbox {
    pub fn new() -> Self {
        Self { buffer: BytesMut::zeroed(64 << 10), filled: 0 }
    }

    /// Reads once, and lends each frame that is now whole to `take`. Returns how many there were.
    pub fn receive(
        &mut self,
        mut socket: impl Read,
        mut take: impl FnMut(Bytes) -> Result<()>,
    ) -> Result<usize> {
        match socket.read(&mut self.buffer[self.filled..]) {
            Ok(0) => bail!("the server closed the connection"),
            Ok(read) => self.filled += read,
            Err(error) if error.kind() == ErrorKind::WouldBlock => bail!("no answer came in time"),
            Err(error) => return Err(error.into()),
        }

        let buffer = mem::take(&mut self.buffer).freeze();
        let (mut start, mut frames, mut unfinished) = (0, 0, 0);
        while let Some(prefix) = buffer[start..self.filled].first_chunk() {
            let size = LENGTH_PREFIX + u32::from_be_bytes(*prefix) as usize;
            ensure!(size <= LONGEST_REPLY, "a reply claims {size} bytes");
            if start + size > self.filled {
                unfinished = size;
                break;
            }
            take(buffer.slice(start + LENGTH_PREFIX..start + size))?;
            (start, frames) = (start + size, frames + 1);
        }

        self.buffer = buffer.try_into_mut().map_err(|_| anyhow!("a lent frame was kept"))?;
        if start > 0 {
            self.buffer.copy_within(start..self.filled, 0);
            self.filled -= start;
        }
        if unfinished > self.buffer.len() {
            self.buffer.resize(unfinished, 0);
        }
        Ok(frames)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_come_out_whole_however_the_stream_is_cut() {
        let frames = [vec![1; 3], vec![], vec![2; 200_000], vec![3; 65_532], vec![4; 9]];
        let framed = |frame: &Vec<u8>| [&(frame.len() as u32).to_be_bytes(), &frame[..]].concat();
        let stream: Vec<u8> = frames.iter().flat_map(framed).collect();
        for cut in [3, 1000, 65_536, stream.len()] {
            let (mut inbox, mut seen) = (Inbox::new(), Vec::new());
            let mut take = |frame: Bytes| {
                seen.push(frame.to_vec());
                Ok(())
            };
            for mut piece in stream.chunks(cut) {
                while !piece.is_empty() {
                    inbox.receive(&mut piece, &mut take).unwrap();
                }
            }
            assert_eq!(seen, frames, "cut every {cut} bytes");
        }
    }
}
