//! Reading the records for one reply, within its size limits.

use ottla_partition::Readable;
use ottla_platform::Lease;
use ottla_store::{ReadLimits, Records};

use super::session::Finding;
use crate::api::codes::Coded;
use crate::broker::Broker;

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
    /// memory for that rest too.
    pub async fn read(
        broker: &Broker,
        findings: Vec<Finding>,
        max_bytes: usize,
    ) -> (Self, Option<Lease>) {
        let mut gathered =
            Self { records: Vec::with_capacity(findings.len()), findings, size: 0, max_bytes };
        if gathered.read_on(Source::Memory) {
            return (gathered, None);
        }
        let wanted: usize = gathered.findings[gathered.records.len()..]
            .iter()
            .map(|finding| finding.max_bytes)
            .sum();
        // No one reply may take all that there is.
        let room =
            wanted.min(max_bytes.saturating_sub(gathered.size)).min(broker.memory.capacity() / 4);
        let mut memory = broker.memory.lease(room).await;
        let cached = gathered.size;
        gathered.max_bytes = cached + room;
        let read = move || {
            gathered.read_on(Source::Disk);
            gathered
        };
        let gathered = broker.platform.blocking(read).await;
        memory.shrink_to(gathered.size - cached);
        (gathered, Some(memory))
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
