//! Snappy, which has two forms in Kafka: one raw block (librdkafka, franz-go), or the framing of
//! xerial's snappy-java, where a header is followed by blocks that each have a big-endian length.

use std::cell::RefCell;

use snap::raw::{Decoder, Encoder, decompress_len, max_compress_len};

use super::{Stop, append, take, take_array};

/// The magic, the writer's version, and the oldest version that can read it.
const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_MAGIC_SIZE: usize = 8;
const XERIAL_BLOCK_SIZE: usize = 32 << 10;

thread_local! {
    static ENCODER: RefCell<Encoder> = RefCell::new(Encoder::new());
}

pub(super) fn expand(mut input: &[u8], out: &mut [u8]) -> Result<usize, Stop> {
    if !starts_with_header(input) {
        return expand_block(input, out, 0);
    }
    let mut size = 0;
    // Like snappy-java, read on through a second header, and ignore a tail too short for a length.
    while input.len() >= size_of::<u32>() {
        if starts_with_header(input) {
            take(&mut input, XERIAL_HEADER.len())?;
        } else {
            let length = u32::from_be_bytes(take_array(&mut input)?);
            size = expand_block(take(&mut input, length as usize)?, out, size)?;
        }
    }
    Ok(size)
}

/// The versions are not looked at: some clients write them little-endian.
fn starts_with_header(input: &[u8]) -> bool {
    input.starts_with(&XERIAL_HEADER[..XERIAL_MAGIC_SIZE])
}

/// Expands a block to `out[start..]`, and returns where it ends.
fn expand_block(block: &[u8], out: &mut [u8], start: usize) -> Result<usize, Stop> {
    let malformed = |_| Stop::Malformed("the records are not valid snappy");
    let end = start.saturating_add(decompress_len(block).map_err(malformed)?);
    let room = out.get_mut(start..end).ok_or(Stop::Full { at_least: end })?;
    Decoder::new().decompress(block, room).map_err(malformed)?;
    Ok(end)
}

pub(super) fn compress(input: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(XERIAL_HEADER);
    ENCODER.with_borrow_mut(|encoder| {
        for block in input.chunks(XERIAL_BLOCK_SIZE) {
            append(out, size_of::<u32>() + max_compress_len(block.len()), |room| {
                let (length, room) = room.split_at_mut(size_of::<u32>());
                let size = encoder.compress(block, room).expect("there is room for the worst case");
                length.copy_from_slice(&(size as u32).to_be_bytes());
                length.len() + size
            });
        }
    });
}
