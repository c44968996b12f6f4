//! What happened in a run, and when.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

/// One line for each fault, each read and write on a socket, and each call on a disk. Clones
/// share it.
#[derive(Clone, Default)]
pub struct Trace(Arc<Mutex<Recording>>);

#[derive(Default)]
struct Recording {
    now: Duration,
    lines: Vec<String>,
}

impl Trace {
    pub fn lines(&self) -> Vec<String> {
        self.0.lock().lines.clone()
    }

    pub(crate) fn advance_to(&self, now: Duration) {
        self.0.lock().now = now;
    }

    pub(crate) fn record(&self, host: &str, event: impl Display) {
        let mut recording = self.0.lock();
        let line = format!("{:>6} ms {host}: {event}", recording.now.as_millis());
        recording.lines.push(line);
    }
}

/// Stands for `bytes` in a line.
pub(crate) fn digest(bytes: &[u8]) -> String {
    format!("{} bytes, {:08x}", bytes.len(), crc_fast::crc32_iscsi(bytes))
}
