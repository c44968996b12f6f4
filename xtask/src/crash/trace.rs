//! The records that one client was told of, and the rule for where each belongs.

use anyhow::{Context, Result, ensure};

use super::PARTITIONS;

/// The producer deals numbered records to the partitions in turn and gives none up. So each number
/// has one right offset, and a loss, a duplicate or a swap puts some record on a wrong one.
#[derive(Default)]
pub struct Trace {
    partitions: [Vec<Entry>; PARTITIONS],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Entry {
    checksum: u32,
    timestamp: i64,
}

impl Trace {
    /// Takes in a line of `PARTITION OFFSET NUMBER CHECKSUM TIMESTAMP`.
    pub fn add(&mut self, line: &str) -> Result<()> {
        let (partition, offset, number, entry) =
            parse(line).with_context(|| format!("cannot read {line:?}"))?;
        ensure!(
            (partition, offset) == (number % PARTITIONS, number / PARTITIONS),
            "record {number} is at offset {offset} of partition {partition}, not at {} of {}",
            number / PARTITIONS,
            number % PARTITIONS,
        );
        let entries = &mut self.partitions[partition];
        let due = entries.len();
        ensure!(offset == due, "partition {partition} gave offset {offset} when {due} was due");
        entries.push(entry);
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.partitions.iter().map(Vec::len).sum()
    }

    /// The same values at the same offsets.
    pub fn expect_content_of(&self, other: &Self) -> Result<()> {
        self.compare(other, |ours, theirs| ours.checksum == theirs.checksum)
    }

    /// The same values at the same offsets, appended at the same times.
    pub fn expect_same_as(&self, other: &Self) -> Result<()> {
        self.compare(other, Entry::eq)
    }

    fn compare(&self, other: &Self, agree: impl Fn(&Entry, &Entry) -> bool) -> Result<()> {
        for (partition, (ours, theirs)) in self.partitions.iter().zip(&other.partitions).enumerate()
        {
            let (end, other_end) = (ours.len(), theirs.len());
            ensure!(end == other_end, "partition {partition} ends at {end}, not {other_end}");
            for (offset, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
                ensure!(
                    agree(ours, theirs),
                    "offset {offset} of partition {partition} has {ours:?}, not {theirs:?}"
                );
            }
        }
        Ok(())
    }
}

fn parse(line: &str) -> Option<(usize, usize, usize, Entry)> {
    let mut words = line.split(' ');
    let mut index = || words.next()?.parse().ok();
    let (partition, offset, number) = (index()?, index()?, index()?);
    let (checksum, timestamp) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
    Some((partition, offset, number, Entry { checksum, timestamp }))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each is an offset of partition 0, where its record belongs, a checksum and a time.
    fn trace(records: &[(usize, usize, u32, i64)]) -> Result<Trace> {
        let mut trace = Trace::default();
        for (offset, home, checksum, time) in records {
            trace.add(&format!("0 {offset} {} {checksum} {time}", home * PARTITIONS))?;
        }
        Ok(trace)
    }

    #[test]
    fn notices_a_record_out_of_place() {
        let first = (0, 0, 7, 100);
        assert_eq!(trace(&[first, (1, 1, 7, 100)]).unwrap().len(), 2);
        assert!(trace(&[first, (1, 0, 7, 100)]).is_err(), "stored twice");
        assert!(trace(&[first, (1, 2, 7, 100)]).is_err(), "lost, or overtaken");
        assert!(trace(&[first, (2, 2, 7, 100)]).is_err(), "skipped");
        assert!(trace(&[first, first]).is_err(), "delivered twice");
    }

    #[test]
    fn notices_a_record_that_changed_or_was_written_anew() {
        let seen = trace(&[(0, 0, 7, 100)]).unwrap();
        let rewritten = trace(&[(0, 0, 7, 250)]).unwrap();
        assert!(seen.expect_same_as(&seen).is_ok());
        assert!(rewritten.expect_content_of(&seen).is_ok());
        assert!(rewritten.expect_same_as(&seen).is_err());
        assert!(trace(&[(0, 0, 8, 100)]).unwrap().expect_content_of(&seen).is_err());
        assert!(Trace::default().expect_content_of(&seen).is_err());
    }
}
