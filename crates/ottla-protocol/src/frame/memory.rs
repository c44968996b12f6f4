//! Which memory a frame gets, and when it has to wait.

use ottla_platform::{Buffer, MemoryBudget};

/// Up to this size a frame is small: a heartbeat, a fetch, a few records.
pub const SMALL_FRAME: usize = 64 << 10;

/// Clients keep a request within about 1 MiB unless they are told otherwise.
const ORDINARY_FRAME: usize = 2 << 20;

/// The largest frame that may get its whole buffer before its bytes have come.
const MAX_ADVANCE: usize = 8 << 20;

/// Without an advance, a buffer starts at this size and grows by [`GROWTH`] whenever it is full.
const FIRST_STEP: usize = 1 << 10;
const GROWTH: usize = 4;

/// The memory for the incoming frames of all of a node's connections. Clones share it.
///
/// Small, ordinary and huge frames each have a reserve, so that stalled frames of one size
/// never hold up those of another. Each reserve may be overdrawn by one frame.
#[derive(Clone, Debug)]
pub struct FrameMemory {
    read_ahead: MemoryBudget,
    small: MemoryBudget,
    ordinary: MemoryBudget,
    huge: MemoryBudget,
}

impl FrameMemory {
    /// Sets half of `budget` aside for frames. Call it once, at start-up.
    ///
    /// The other half stays with `budget`, so a request can wait for a lease there while it
    /// still holds its frame.
    pub fn reserve(budget: &MemoryBudget) -> Self {
        let sixteenth = budget.capacity() / 16;
        Self {
            read_ahead: budget.reserve(sixteenth),
            small: budget.reserve(2 * sixteenth),
            ordinary: budget.reserve(4 * sixteenth),
            huge: budget.reserve(sixteenth),
        }
    }

    /// A buffer for bytes whose frames are still unknown. Reading ahead only saves system calls,
    /// so no one waits for it.
    pub(super) fn try_read_ahead(&self, len: usize) -> Option<Buffer> {
        (self.read_ahead.available() >= len).then(|| self.read_ahead.try_buffer(len))?
    }

    /// A buffer for a frame of `len` bytes, of which `arrived` have come. It has room for more
    /// than those, unless they are all.
    pub(super) async fn buffer_for(&self, len: usize, arrived: usize) -> Buffer {
        let reserve = self.reserve_for(len);

        // Growing a buffer copies it, so a frame gets all of it in advance while there is plenty.
        // Mere declarations can thus take half of a reserve, and no more.
        let plenty = len <= MAX_ADVANCE && reserve.available() >= reserve.capacity() / 2 + len;
        let step = if plenty { len } else { arrived.saturating_mul(GROWTH).max(FIRST_STEP) };
        let step = step.min(len);

        // A wait for most of the reserve would block the queue and might never end, as the
        // frame's present buffer is part of that reserve.
        if step > reserve.capacity() / 2 {
            return reserve.overdraw(len).await;
        }
        if let Some(buffer) = reserve.try_buffer(step) {
            return buffer;
        }
        // The reserve may be full of unfinished frames that all wait here. The one that
        // overdraws takes all that it needs, so that it never waits again.
        tokio::select! {
            biased;
            buffer = reserve.buffer(step) => buffer,
            buffer = reserve.overdraw(len) => buffer,
        }
    }

    fn reserve_for(&self, len: usize) -> &MemoryBudget {
        if len <= SMALL_FRAME {
            &self.small
        } else if len <= ORDINARY_FRAME {
            &self.ordinary
        } else {
            &self.huge
        }
    }
}
