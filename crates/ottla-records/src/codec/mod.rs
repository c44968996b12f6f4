//! The ways in which a batch's records are compressed.
//!
//! Each codec expands into a slice of fixed size and says when that is too small, so one loop
//! here owns the buffer and its limit. What a codec accepts follows Kafka's Java reader: a batch
//! that it cannot read would stop every Java consumer of the partition.

mod gzip;
mod lz4;
mod snappy;
mod zstd;

use std::cell::Cell;

use crate::BatchError;

/// The most that the records of one batch are ever expanded to, whatever the settings say.
pub const MAX_EXPANDED_BYTES: usize = 1 << 30;

const FIRST_BUFFER_SIZE: usize = 256 << 10;

/// A thread keeps no buffer or context that is larger than this.
const MAX_KEPT_SIZE: usize = 4 << 20;

thread_local! {
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// The numbers are those in a batch's attributes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Codec {
    #[default]
    Uncompressed = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

/// A codec, and how hard it tries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Compression {
    pub codec: Codec,
    /// As in Kafka's `compression.<codec>.level`. `None` is Kafka's default.
    pub level: Option<i32>,
}

/// Why a codec stopped.
enum Stop {
    /// The output does not fit. It takes `at_least` bytes, where the input tells.
    Full {
        at_least: usize,
    },
    Malformed(&'static str),
}

impl Codec {
    pub const ALL: [Self; 5] =
        [Self::Uncompressed, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    #[inline]
    pub(crate) fn from_id(id: u16) -> Option<Self> {
        Self::ALL.get(usize::from(id)).copied()
    }

    /// Lends `read` what `input` expands to. The limit does not apply to uncompressed input.
    #[inline]
    pub(crate) fn expand<T>(
        self,
        input: &[u8],
        limit: usize,
        read: impl FnOnce(&[u8]) -> Result<T, BatchError>,
    ) -> Result<T, BatchError> {
        let expand = match self {
            Self::Uncompressed => return read(input),
            Self::Gzip => gzip::expand,
            Self::Snappy => snappy::expand,
            Self::Lz4 => lz4::expand,
            Self::Zstd => zstd::expand,
        };
        // Taken rather than borrowed, so that `read` may expand another batch.
        let mut buffer = BUFFER.take();
        let size = fill(&mut buffer, limit.min(MAX_EXPANDED_BYTES), |out| expand(input, out));
        let result = size.and_then(|size| read(&buffer[..size]));
        if buffer.len() <= MAX_KEPT_SIZE {
            BUFFER.set(buffer);
        }
        result
    }
}

/// Runs `expand` in ever larger buffers until its output fits, and returns the output's size.
///
/// Starting over wastes a third of the last attempt at most, and only on a thread's first large
/// batch or on a huge one. In return the codecs run in their fastest mode, with no window of
/// their own, and only one buffer exists at a time.
fn fill(
    buffer: &mut Vec<u8>,
    limit: usize,
    expand: impl Fn(&mut [u8]) -> Result<usize, Stop>,
) -> Result<usize, BatchError> {
    let mut room = buffer.len().max(FIRST_BUFFER_SIZE).min(limit);
    loop {
        if buffer.len() < room {
            drop(std::mem::take(buffer));
            *buffer = vec![0; room];
        }
        match expand(&mut buffer[..room]) {
            Ok(size) => return Ok(size),
            Err(Stop::Malformed(reason)) => return Err(BatchError::Undecodable(reason)),
            Err(Stop::Full { at_least }) if room == limit || at_least > limit => {
                return Err(BatchError::ExpandsTooFar { limit });
            }
            Err(Stop::Full { at_least }) => room = room.saturating_mul(4).max(at_least).min(limit),
        }
    }
}

impl Compression {
    /// Appends `input`, compressed, to `out`.
    pub(crate) fn compress(self, input: &[u8], out: &mut Vec<u8>) {
        match self.codec {
            Codec::Uncompressed => out.extend_from_slice(input),
            Codec::Gzip => gzip::compress(input, self.level, out),
            Codec::Snappy => snappy::compress(input, out),
            Codec::Lz4 => lz4::compress(input, self.level, out),
            Codec::Zstd => zstd::compress(input, self.level, out),
        }
    }
}

impl From<Codec> for Compression {
    fn from(codec: Codec) -> Self {
        Self { codec, level: None }
    }
}

/// Lets `write` append up to `bound` bytes. It returns how many it wrote.
fn append(out: &mut Vec<u8>, bound: usize, write: impl FnOnce(&mut [u8]) -> usize) {
    let start = out.len();
    out.resize(start + bound, 0);
    let written = write(&mut out[start..]);
    out.truncate(start + written);
}

fn take<'a>(input: &mut &'a [u8], size: usize) -> Result<&'a [u8], Stop> {
    input.split_off(..size).ok_or(Stop::Malformed("the compressed records are cut short"))
}

fn take_array<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], Stop> {
    take(input, N).map(|bytes| std::array::from_fn(|index| bytes[index]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept_after_expanding(size: usize) -> usize {
        let mut compressed = Vec::new();
        Compression::from(Codec::Lz4).compress(&vec![7; size], &mut compressed);
        assert_eq!(Codec::Lz4.expand(&compressed, usize::MAX, |bytes| Ok(bytes.len())), Ok(size));
        BUFFER.take().len()
    }

    #[test]
    fn a_thread_keeps_a_modest_buffer_but_not_a_huge_one() {
        assert_eq!(kept_after_expanding(MAX_KEPT_SIZE), MAX_KEPT_SIZE);
        assert_eq!(kept_after_expanding(MAX_KEPT_SIZE + 1), 0);
    }

    #[test]
    fn the_buffer_never_outgrows_the_limit() {
        let (mut buffer, limit) = (Vec::new(), 3_000_000);
        let endless = fill(&mut buffer, limit, |_| Err(Stop::Full { at_least: 0 }));
        assert_eq!(endless, Err(BatchError::ExpandsTooFar { limit }));
        assert_eq!(buffer.capacity(), limit);
    }

    #[test]
    fn a_declared_size_beyond_the_limit_grows_nothing() {
        let (mut buffer, limit) = (Vec::new(), 3_000_000);
        let declared = fill(&mut buffer, limit, |_| Err(Stop::Full { at_least: limit + 1 }));
        assert_eq!(declared, Err(BatchError::ExpandsTooFar { limit }));
        assert_eq!(buffer.capacity(), FIRST_BUFFER_SIZE);
    }
}
