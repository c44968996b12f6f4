//! What a group's journal adds up to. Entering a line fails if it breaks a promise: a partition
//! has one owner at a time, no record is missed, and no acknowledged commit is lost.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

#[derive(Debug, Default)]
pub struct Ledger {
    /// By `TOPIC:PARTITION`.
    partitions: BTreeMap<String, Partition>,
    /// The lines other than reads and commits, each with the member that it is about.
    history: Vec<(String, String)>,
}

#[derive(Debug, Default)]
pub struct Partition {
    pub owner: Option<String>,
    /// Every record below this has been read.
    pub read: usize,
    /// The highest commit that was acknowledged.
    pub committed: usize,
    /// A commit beyond this shows that the present owner is at work.
    mark: usize,
}

impl Ledger {
    pub fn expect_topic(&mut self, topic: &str, partitions: usize) {
        self.partitions.extend((0..partitions).map(|p| (format!("{topic}:{p}"), <_>::default())));
    }

    pub fn partition(&self, topic: &str, index: usize) -> &Partition {
        &self.partitions[&format!("{topic}:{index}")]
    }

    /// Every event of `member` but its reads and commits, oldest first.
    pub fn history_of(&self, member: &str) -> Vec<String> {
        let own = self.history.iter().filter(|(name, _)| name == member);
        own.map(|(_, event)| event.clone()).collect()
    }

    pub fn enter(&mut self, line: &str) -> Result<()> {
        let (member, report) = line.split_once(' ').context("no event")?;
        let mut words = report.split(' ');
        let event = words.next().unwrap_or_default();
        if !matches!(event, "read" | "committed") {
            self.history.push((member.to_owned(), report.to_owned()));
        }
        match event {
            "assigned" => words.try_for_each(|word| self.find(word)?.assign(member)),
            "revoked" | "stalled" => {
                words.try_for_each(|word| self.find(word).map(|p| p.release(member)))
            }
            "killed" | "left" => {
                self.partitions.values_mut().for_each(|partition| partition.release(member));
                Ok(())
            }
            "read" => words.try_for_each(|word| {
                let (partition, offset) = self.find_position(word)?;
                partition.read(member, offset).with_context(|| word.to_owned())
            }),
            "committed" => words.try_for_each(|word| {
                let (partition, offset) = self.find_position(word)?;
                partition.commit(offset).with_context(|| word.to_owned())
            }),
            "refused" => Ok(()),
            _ => bail!("unknown event"),
        }
    }

    /// From now on, only work that is still to come counts towards [`Self::is_settled`].
    pub fn mark(&mut self) {
        self.partitions.values_mut().for_each(|partition| partition.mark = partition.read);
    }

    /// Whether `members` share the partitions evenly, and each has committed new work on all of its.
    pub fn is_settled(&self, members: &[&str]) -> bool {
        let share = |member| self.partitions.values().filter(|p| p.is_owned_by(member)).count();
        let fair = self.partitions.len() / members.len();
        members.iter().all(|&member| (fair..=fair + 1).contains(&share(member)))
            && self.partitions.values().all(|p| p.owner.is_some() && p.committed > p.mark)
    }

    /// The state of each partition and the latest history, for an error message.
    pub fn summary(&self) -> String {
        let partitions = self.partitions.iter().map(|(name, state)| format!("{name} {state:?}\n"));
        let latest = &self.history[self.history.len().saturating_sub(12)..];
        partitions.chain(latest.iter().map(|(name, event)| format!("{name} {event}\n"))).collect()
    }

    fn find(&mut self, name: &str) -> Result<&mut Partition> {
        self.partitions.get_mut(name).with_context(|| format!("{name} is not subscribed to"))
    }

    fn find_position(&mut self, word: &str) -> Result<(&mut Partition, usize)> {
        let (name, offset) = word.rsplit_once(':').context("no offset")?;
        Ok((self.find(name)?, offset.parse()?))
    }
}

impl Partition {
    fn is_owned_by(&self, member: &str) -> bool {
        self.owner.as_deref() == Some(member)
    }

    fn assign(&mut self, member: &str) -> Result<()> {
        if let Some(owner) = self.owner.as_ref().filter(|&owner| owner != member) {
            bail!("two owners: {owner} has not let go");
        }
        self.owner = Some(member.to_owned());
        self.mark = self.read;
        Ok(())
    }

    fn release(&mut self, member: &str) {
        self.owner.take_if(|owner| owner == member);
    }

    fn read(&mut self, member: &str, offset: usize) -> Result<()> {
        ensure!(self.is_owned_by(member), "the owner is {:?}", self.owner);
        ensure!(offset <= self.read, "records were missed, from {} on", self.read);
        ensure!(offset >= self.committed, "the commit of {} was lost", self.committed);
        self.read = self.read.max(offset + 1);
        Ok(())
    }

    fn commit(&mut self, offset: usize) -> Result<()> {
        ensure!(offset <= self.read, "records from {} on have not been read", self.read);
        self.committed = self.committed.max(offset);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In which `a` has read two records of `t:0` and committed the first, followed by `lines`.
    fn ledger(lines: &[&str]) -> Result<Ledger> {
        let mut ledger = Ledger::default();
        ledger.expect_topic("t", 1);
        let start = ["a assigned t:0", "a read t:0:0 t:0:1", "a committed t:0:1"];
        start.iter().chain(lines).try_for_each(|line| ledger.enter(line))?;
        Ok(ledger)
    }

    #[test]
    fn each_broken_promise_is_named() {
        for (lines, complaint) in [
            (&["b assigned t:0"][..], "two owners"),
            (&["b revoked t:0", "b assigned t:0"], "two owners"),
            (&["a revoked t:0", "a read t:0:2"], "the owner is None"),
            (&["a killed", "b assigned t:0", "b read t:0:3"], "missed"),
            (&["a killed", "b assigned t:0", "b read t:0:0"], "lost"),
            (&["a committed t:0:3"], "not been read"),
            (&["a assigned other:0"], "not subscribed"),
        ] {
            let error = format!("{:#}", ledger(lines).unwrap_err());
            assert!(error.contains(complaint), "{lines:?}: {error}");
        }
    }

    #[test]
    fn a_successor_may_repeat_uncommitted_records_but_settles_only_on_new_ones() -> Result<()> {
        let mut ledger =
            ledger(&["a killed", "b assigned t:0", "b read t:0:1", "b committed t:0:2"])?;
        assert!(!ledger.is_settled(&["b"]));
        ledger.enter("b read t:0:2")?;
        ledger.enter("b committed t:0:3")?;
        assert!(ledger.is_settled(&["b"]));
        ledger.mark();
        assert!(!ledger.is_settled(&["b"]));
        Ok(())
    }
}
