//! Memory that direct I/O accepts.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use ottla_platform::{BLOCK_SIZE, File};

pub const BLOCK: u64 = BLOCK_SIZE as u64;

/// Moves the start of an empty buffer to a block boundary, which costs up to a block of it.
pub fn align(buffer: &mut BytesMut) {
    let skip = buffer.as_ptr().align_offset(BLOCK_SIZE);
    buffer.resize(skip, 0);
    buffer.advance(skip);
}

pub fn zeros(length: usize) -> BytesMut {
    let mut buffer = BytesMut::zeroed(length + BLOCK_SIZE);
    buffer.advance(buffer.as_ptr().align_offset(BLOCK_SIZE));
    buffer.truncate(length);
    buffer
}

/// Reads any range of a file through whole blocks.
pub fn read(file: &dyn File, position: u64, length: usize) -> io::Result<Bytes> {
    let skip = (position % BLOCK) as usize;
    let mut buffer = zeros((skip + length).next_multiple_of(BLOCK_SIZE));
    file.read_at(&mut buffer, position - skip as u64)?;
    let part = buffer.freeze().slice(skip..skip + length);
    // A slice keeps its whole buffer alive, which for a small run is mostly padding.
    Ok(if length < 8 * BLOCK_SIZE { Bytes::copy_from_slice(&part) } else { part })
}
