//! The LZ4 frame format, as far as Kafka reads it: one frame of independent blocks, with no
//! dictionary. Walking the frame here lets each block expand straight into its place, with no
//! context and no buffer of the frame's block size, which some clients set to 4 MiB.

use lz4::block::{CompressionMode, compress_to_buffer, decompress_to_buffer};
use twox_hash::XxHash32;

use super::{Stop, append, take, take_array};

const MAGIC: [u8; 4] = 0x184d_2204_u32.to_le_bytes();

/// Version 1 with independent blocks. Only the three options below may be added to it.
const PLAIN_FLAGS: u8 = 0x60;
const HAS_BLOCK_CHECKSUMS: u8 = 0x10;
const HAS_CONTENT_SIZE: u8 = 0x08;
const HAS_CONTENT_CHECKSUM: u8 = 0x04;

/// In a block's length: the block is not compressed.
const STORED: u32 = 1 << 31;

/// The code for blocks of 64 KiB, which Kafka writes.
const SMALL_BLOCKS: u8 = 0x40;

/// At its default level Kafka uses the fast compressor, and at any other the thorough one.
const DEFAULT_LEVEL: i32 = 9;

pub(super) fn expand(mut input: &[u8], out: &mut [u8]) -> Result<usize, Stop> {
    let (flags, max_block_size) = read_header(&mut input)?;
    let mut size = 0;
    loop {
        let length = u32::from_le_bytes(take_array(&mut input)?);
        let block = take(&mut input, (length & !STORED) as usize)?;
        if block.is_empty() {
            break;
        }
        if block.len() > max_block_size {
            return Err(Stop::Malformed("an LZ4 block is larger than its frame allows"));
        }
        if flags & HAS_BLOCK_CHECKSUMS != 0
            && u32::from_le_bytes(take_array(&mut input)?) != XxHash32::oneshot(0, block)
        {
            return Err(Stop::Malformed("an LZ4 block does not match its checksum"));
        }
        size += if length & STORED == 0 {
            expand_block(block, max_block_size, &mut out[size..])?
        } else {
            let room = out[size..].get_mut(..block.len()).ok_or(Stop::Full { at_least: 0 })?;
            room.copy_from_slice(block);
            block.len()
        };
    }
    // Kafka skips this checksum too. The batch's CRC has covered the same bytes.
    if flags & HAS_CONTENT_CHECKSUM != 0 {
        take(&mut input, size_of::<u32>())?;
    }
    Ok(size)
}

/// Returns the frame's flags and the most that one block may hold.
fn read_header(input: &mut &[u8]) -> Result<(u8, usize), Stop> {
    if take_array(input)? != MAGIC {
        return Err(Stop::Malformed("the records are not an LZ4 frame"));
    }
    let descriptor = *input;
    let [flags, block_code] = take_array(input)?;
    if flags & !(HAS_BLOCK_CHECKSUMS | HAS_CONTENT_SIZE | HAS_CONTENT_CHECKSUM) != PLAIN_FLAGS {
        return Err(Stop::Malformed("an LZ4 frame needs independent blocks and no dictionary"));
    }
    if !matches!(block_code, 0x40 | 0x50 | 0x60 | 0x70) {
        return Err(Stop::Malformed("the LZ4 frame has an unknown block size"));
    }
    if flags & HAS_CONTENT_SIZE != 0 {
        take(input, size_of::<u64>())?;
    }
    let descriptor = &descriptor[..descriptor.len() - input.len()];
    if take_array(input)? != [header_checksum(descriptor)] {
        return Err(Stop::Malformed("the LZ4 frame's header does not match its checksum"));
    }
    Ok((flags, block_size(block_code)))
}

fn expand_block(block: &[u8], max_block_size: usize, out: &mut [u8]) -> Result<usize, Stop> {
    let room = out.len().min(max_block_size);
    // The library fails alike on a bad block and on too little room.
    decompress_to_buffer(block, Some(room as i32), out).map_err(|_| {
        if room < max_block_size {
            Stop::Full { at_least: 0 }
        } else {
            Stop::Malformed("an LZ4 block is malformed")
        }
    })
}

pub(super) fn compress(input: &[u8], level: Option<i32>, out: &mut Vec<u8>) {
    let descriptor = [PLAIN_FLAGS, SMALL_BLOCKS];
    out.extend_from_slice(&MAGIC);
    out.extend_from_slice(&descriptor);
    out.push(header_checksum(&descriptor));
    let level = level.filter(|&level| level != DEFAULT_LEVEL);
    for block in input.chunks(block_size(SMALL_BLOCKS)) {
        append(out, size_of::<u32>() + block.len(), |room| {
            let (length, room) = room.split_at_mut(size_of::<u32>());
            let mode = level.map(CompressionMode::HIGHCOMPRESSION);
            // It fails when the block would grow.
            let (size, stored) = match compress_to_buffer(block, mode, false, room) {
                Ok(size) => (size, 0),
                Err(_) => {
                    room.copy_from_slice(block);
                    (block.len(), STORED)
                }
            };
            length.copy_from_slice(&(size as u32 | stored).to_le_bytes());
            length.len() + size
        });
    }
    out.extend_from_slice(&0_u32.to_le_bytes());
}

fn block_size(code: u8) -> usize {
    1 << (8 + 2 * (code >> 4))
}

fn header_checksum(descriptor: &[u8]) -> u8 {
    XxHash32::oneshot(0, descriptor).to_le_bytes()[1]
}
