//! gzip (RFC 1952): one or more members, each with its own header and checksum.

use std::cell::{Cell, RefCell};

use libdeflater::{CompressionLvl, Compressor};

use super::{Stop, append};
use inflater::Inflater;

/// The magic number, and deflate as the method.
const MEMBER_START: [u8; 3] = [0x1f, 0x8b, 8];

const DEFAULT_LEVEL: i32 = 6;

thread_local! {
    static INFLATER: RefCell<Inflater> = RefCell::new(Inflater::new());
    static DEFLATER: Cell<Option<(i32, Compressor)>> = const { Cell::new(None) };
}

pub(super) fn expand(mut input: &[u8], out: &mut [u8]) -> Result<usize, Stop> {
    INFLATER.with_borrow_mut(|inflater| {
        let mut size = 0;
        loop {
            let (read, written) = inflater.member(input, &mut out[size..])?;
            input = &input[read..];
            size += written;
            // Java reads on into a further member, and ignores anything else.
            if !input.starts_with(&MEMBER_START) {
                return Ok(size);
            }
        }
    })
}

pub(super) fn compress(input: &[u8], level: Option<i32>, out: &mut Vec<u8>) {
    // Kafka spells its default as -1.
    let level = level.filter(|level| (1..=9).contains(level)).unwrap_or(DEFAULT_LEVEL);
    let mut deflater = match DEFLATER.take() {
        Some((kept_level, deflater)) if kept_level == level => deflater,
        _ => Compressor::new(CompressionLvl::new(level).expect("libdeflate has levels 1 to 9")),
    };
    append(out, deflater.gzip_compress_bound(input.len()), |room| {
        deflater.gzip_compress(input, room).expect("the output has room for the worst case")
    });
    DEFLATER.set(Some((level, deflater)));
}

/// `libdeflater` does not say where a member ended. Records in a second member would go
/// unchecked, yet reach consumers, so we call the one function of libdeflate that does say.
#[allow(unsafe_code)]
mod inflater {
    use std::ptr::NonNull;

    use libdeflate_sys as sys;

    use super::Stop;

    pub struct Inflater(NonNull<sys::libdeflate_decompressor>);

    impl Inflater {
        pub fn new() -> Self {
            // SAFETY: the call has no preconditions.
            let state = unsafe { sys::libdeflate_alloc_decompressor() };
            Self(NonNull::new(state).expect("out of memory"))
        }

        /// Expands the member that `input` starts with. Returns the bytes read and written.
        pub fn member(&mut self, input: &[u8], out: &mut [u8]) -> Result<(usize, usize), Stop> {
            let (mut read, mut written) = (0, 0);
            // SAFETY: the state is live and ours alone. Each buffer goes with its own length,
            // which libdeflate keeps within, and it holds no pointer after it returns.
            let result = unsafe {
                sys::libdeflate_gzip_decompress_ex(
                    self.0.as_ptr(),
                    input.as_ptr().cast(),
                    input.len(),
                    out.as_mut_ptr().cast(),
                    out.len(),
                    &raw mut read,
                    &raw mut written,
                )
            };
            match result {
                sys::libdeflate_result_LIBDEFLATE_SUCCESS => Ok((read, written)),
                sys::libdeflate_result_LIBDEFLATE_INSUFFICIENT_SPACE => {
                    Err(Stop::Full { at_least: 0 })
                }
                _ => Err(Stop::Malformed("the records are not valid gzip")),
            }
        }
    }

    impl Drop for Inflater {
        fn drop(&mut self) {
            // SAFETY: the state came from `libdeflate_alloc_decompressor`, and is freed only here.
            unsafe { sys::libdeflate_free_decompressor(self.0.as_ptr()) }
        }
    }
}
