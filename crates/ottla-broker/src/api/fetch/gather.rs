//! Reading the records for one reply, within its size limits.

use ottla_partition::Readable;
use ottla_platform::{Lease, MemoryBudget};
use ottla_store::{ReadLimits, Records};

use super::session::Finding;
use crate::api::codes::Coded;
use crate::broker::Broker;

/// What a reply may have, or else one batch, even if no memory is left.
const SMALLEST_REPLY: usize = 64 << 10;

pub struct Gathered {
    pub findings: Vec<Finding>,
    /// For each finding that has been read.
    pub records: Vec<Records>,
    size: usize,
    max_bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Memory,
    Disk,
}

impl Gathered {
    /// Reads from the cache as far as that goes, and the rest off the network thread. Returns the
    /// memory that the records hold, too.
    pub async fn read(
        broker: &Broker,
        findings: Vec<Finding>,
        max_bytes: usize,
    ) -> (Self, Option<Lease>) {
        let wanted: usize = findings
            .iter()
            .filter(|finding| finding.has_records())
            .map(|finding| finding.max_bytes)
            .sum();
        let (max_bytes, mut memory) = take_room(&broker.memory, wanted.min(max_bytes));
        let mut gathered =
            Self { records: Vec::with_capacity(findings.len()), findings, size: 0, max_bytes };
        if !gathered.read_on(Source::Memory) {
            let read = move || {
                gathered.read_on(Source::Disk);
                gathered
            };
            gathered = broker.platform.blocking(read).await;
        }
        memory.iter_mut().for_each(|memory| memory.shrink_to(gathered.size));
        (gathered, memory)
    }

    pub fn is_empty(&self) -> bool {
        self.size == 0
    }

    /// Whether the reply need not wait for more.
    pub fn satisfies(&self, min_bytes: usize) -> bool {
        let mut available = 0;
        for (finding, records) in self.findings.iter().zip(&self.records) {
            if !matches!(finding.outcome, Ok((_, _, Readable::Offsets(_)))) {
                return true;
            }
            // Waiting would not make room for what was left out.
            available +=
                if records.more { finding.max_bytes.max(records.size) } else { records.size };
        }
        available >= min_bytes
    }

    /// Returns whether it got to the end.
    fn read_on(&mut self, source: Source) -> bool {
        for finding in &mut self.findings[self.records.len()..] {
            let limits = ReadLimits {
                max_bytes: finding.max_bytes.min(self.max_bytes.saturating_sub(self.size)),
                at_least_one: self.size == 0,
            };
            let records = match &finding.outcome {
                Ok((partition, _, Readable::Offsets(offsets))) if !offsets.is_empty() => {
                    if limits.max_bytes == 0 && !limits.at_least_one {
                        Records { more: true, ..Records::default() }
                    } else if source == Source::Memory {
                        let Some(records) = partition.read_cached(offsets.clone(), limits) else {
                            return false;
                        };
                        records
                    } else {
                        partition.read(offsets.clone(), limits).unwrap_or_else(|error| {
                            finding.outcome = Err(error.code());
                            Records::default()
                        })
                    }
                }
                _ => Records::default(),
            };
            self.size += records.size;
            self.records.push(records);
        }
        true
    }
}

/// A reply holds its memory until the client has read it, which a paused one may not do for
/// minutes. So nobody waits for it: as it runs short, replies get smaller.
fn take_room(memory: &MemoryBudget, wanted: usize) -> (usize, Option<Lease>) {
    let share = wanted.min(memory.available() / 4);
    let lease = (wanted > 0).then(|| memory.try_lease(share)).flatten();
    (lease.as_ref().map_or(0, Lease::bytes).max(wanted.min(SMALLEST_REPLY)), lease)
}
