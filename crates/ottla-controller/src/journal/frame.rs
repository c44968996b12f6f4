//! The unit that is written at once: whole blocks, which hold one value under one checksum.
//!
//! A frame is a [`Header`], the value in postcard's encoding, a CRC-32C of both, and zeros up to
//! the end of the block.

use std::io;

use ottla_platform::{BLOCK_SIZE, File};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

const MAGIC: [u8; 8] = *b"OTTLRAFT";
const VERSION: u32 = 1;
const CHECKSUM_SIZE: usize = 4;

/// One use of a file. Files are reused without being cleared, and this tells the frames of the
/// present use from what was there before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Generation {
    pub number: u64,
    /// Random, so that no user can put a valid frame inside a value.
    pub salt: u64,
}

/// Every version keeps this layout, so that any release can tell a newer frame from damage.
#[derive(FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct Header {
    magic: [u8; 8],
    version: U32,
    generation: U64,
    salt: U64,
    position: U64,
    length: U64,
}

impl Header {
    fn generation(&self) -> Generation {
        Generation { number: self.generation.get(), salt: self.salt.get() }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it has format version {0}, which this release cannot read")]
    UnknownVersion(u32),
    #[error("it is damaged at byte {0}")]
    Damaged(u64),
}

pub fn encode(generation: Generation, position: u64, value: &impl Serialize) -> Vec<u8> {
    let mut frame = postcard::to_extend(value, vec![0; size_of::<Header>()]).expect("plain data");
    let header = Header {
        magic: MAGIC,
        version: VERSION.into(),
        generation: generation.number.into(),
        salt: generation.salt.into(),
        position: position.into(),
        length: ((frame.len() - size_of::<Header>()) as u64).into(),
    };
    frame[..size_of::<Header>()].copy_from_slice(header.as_bytes());
    frame.extend(crc_fast::crc32_iscsi(&frame).to_le_bytes());
    frame.resize(frame.len().next_multiple_of(BLOCK_SIZE), 0);
    frame
}

/// Reads a value and the position after its frame. `None` means that no whole frame of that
/// generation is there.
pub fn read<T: DeserializeOwned>(
    file: &dyn File,
    generation: Generation,
    position: u64,
) -> Result<Option<(T, u64)>, FrameError> {
    let mut frame = vec![0; BLOCK_SIZE];
    file.read_at(&mut frame, position)?;
    let (header, _) = Header::read_from_prefix(&frame).expect("a header fits in a block");
    let belongs_here = header.magic == MAGIC
        && header.generation() == generation
        && header.position == position
        && header.length <= file.size()?;
    if !belongs_here {
        return Ok(None);
    }
    let covered = size_of::<Header>() + header.length.get() as usize;
    frame.resize((covered + CHECKSUM_SIZE).next_multiple_of(BLOCK_SIZE), 0);
    file.read_at(&mut frame[BLOCK_SIZE..], position + BLOCK_SIZE as u64)?;
    let (covered, rest) = frame.split_at(covered);
    if !rest.starts_with(&crc_fast::crc32_iscsi(covered).to_le_bytes()) {
        return Ok(None);
    }
    if header.version != VERSION {
        return Err(FrameError::UnknownVersion(header.version.get()));
    }
    let value = postcard::from_bytes(&covered[size_of::<Header>()..]);
    Ok(Some((value.or(Err(FrameError::Damaged(position)))?, position + frame.len() as u64)))
}
