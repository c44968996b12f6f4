//! Zstandard (RFC 8878): one or more frames, which need not state their content's size.

use std::cell::{Cell, RefCell};

use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode;
use zstd::zstd_safe::{self, CCtx, DCtx};

use super::{MAX_KEPT_SIZE, Stop, append, take};

const MAGIC: [u8; 4] = 0xfd2f_b528_u32.to_le_bytes();

/// In a frame's first byte after the magic: it has no window apart from its content.
const SINGLE_SEGMENT: u8 = 0x20;

/// The window descriptor for 128 MiB. We expand in one pass and allocate no window, but consumers
/// do, and by default their zstd refuses a larger one.
const MAX_WINDOW: u8 = (27 - 10) << 3;

/// zstd returns an error as its code, negated.
const NO_ROOM: usize = (ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall as usize).wrapping_neg();

const MALFORMED: Stop = Stop::Malformed("the records are not valid zstd");

const DEFAULT_LEVEL: i32 = 3;

thread_local! {
    static DECODER: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
    static ENCODER: Cell<Option<CCtx<'static>>> = const { Cell::new(None) };
}

pub(super) fn expand(mut input: &[u8], out: &mut [u8]) -> Result<usize, Stop> {
    let mut size = 0;
    while !input.is_empty() {
        let frame_size = zstd_safe::find_frame_compressed_size(input).map_err(|_| MALFORMED)?;
        size = expand_frame(take(&mut input, frame_size)?, out, size)?;
    }
    Ok(size)
}

/// Expands a frame to `out[start..]`, and returns where it ends.
fn expand_frame(frame: &[u8], out: &mut [u8], start: usize) -> Result<usize, Stop> {
    if let Some(&[descriptor, window, ..]) = frame.strip_prefix(&MAGIC)
        && descriptor & SINGLE_SEGMENT == 0
        && window > MAX_WINDOW
    {
        return Err(Stop::Malformed("the zstd frame needs a window of more than 128 MiB"));
    }
    let stated = zstd_safe::get_frame_content_size(frame).map_err(|_| MALFORMED)?.unwrap_or(0);
    let at_least = start.saturating_add(usize::try_from(stated).unwrap_or(usize::MAX));
    if at_least > out.len() {
        return Err(Stop::Full { at_least });
    }
    match DECODER.with_borrow_mut(|decoder| decoder.decompress(&mut out[start..], frame)) {
        Ok(size) => Ok(start + size),
        Err(NO_ROOM) => Err(Stop::Full { at_least }),
        Err(_) => Err(MALFORMED),
    }
}

pub(super) fn compress(input: &[u8], level: Option<i32>, out: &mut Vec<u8>) {
    let mut encoder = ENCODER.take().unwrap_or_else(CCtx::create);
    append(out, zstd_safe::compress_bound(input.len()), |room| {
        let level = level.unwrap_or(DEFAULT_LEVEL);
        encoder.compress(room, input, level).expect("there is room for the worst case")
    });
    if encoder.sizeof() <= MAX_KEPT_SIZE {
        ENCODER.set(Some(encoder));
    }
}
