//! The committed offset of one group for one partition, which several clients write and read.
//!
//! Every commit has an offset of its own, so a fetch shows which one it saw. Moments are counted in
//! the calls that are made here.

use std::collections::BTreeMap;

use crate::{Invariant, Violation};

#[derive(Default)]
pub struct CommittedOffset {
    now: i64,
    /// By offset, which is the moment that it was sent: when it was first known to be committed.
    commits: BTreeMap<i64, Option<i64>>,
    /// The last to be sent of those that are known to be committed.
    newest: Option<i64>,
}

impl CommittedOffset {
    /// The offset for a commit that is about to be sent, once.
    pub fn next(&mut self) -> i64 {
        self.now += 1;
        self.commits.insert(self.now, None);
        self.now
    }

    pub fn acknowledged(&mut self, offset: i64) {
        self.now += 1;
        self.commits.entry(offset).or_default().get_or_insert(self.now);
        self.newest = self.newest.max(Some(offset));
    }

    /// The group turned its sender away.
    pub fn refused(&mut self, offset: i64) {
        self.commits.remove(&offset);
    }

    /// What a fetch that is sent now must not fall behind.
    pub fn newest(&self) -> Option<i64> {
        self.newest
    }

    pub fn fetched(&mut self, offset: Option<i64>, newest: Option<i64>) -> Result<(), Violation> {
        let is_stale = match offset.map(|offset| self.commits.get(&offset)) {
            None => newest.is_some(),
            Some(None) => {
                return Invariant::OnlyAcceptedCommitsShow.broken(format!("{offset:?} is shown"));
            }
            // A commit that overlapped the newest may have come after it.
            Some(Some(known_at)) => known_at.is_some_and(|known_at| Some(known_at) < newest),
        };
        if is_stale {
            let detail = format!("{offset:?} is shown, after {newest:?} was committed");
            return Invariant::AcknowledgedCommitsStay.broken(detail);
        }
        // What a client was shown is as good as a promise.
        offset.into_iter().for_each(|offset| self.acknowledged(offset));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(committed: &mut CommittedOffset, offset: Option<i64>) -> Result<(), Invariant> {
        committed.fetched(offset, committed.newest()).map_err(|violation| violation.invariant)
    }

    #[test]
    fn an_offset_may_go_back_only_to_a_commit_that_overlapped() {
        let mut committed = CommittedOffset::default();
        let earlier = committed.next();
        committed.acknowledged(earlier);
        let [overlapping, newest, refused] = [(); 3].map(|()| committed.next());
        committed.acknowledged(newest);
        committed.refused(refused);

        assert_eq!(verdict(&mut committed, None), Err(Invariant::AcknowledgedCommitsStay));
        assert_eq!(verdict(&mut committed, Some(earlier)), Err(Invariant::AcknowledgedCommitsStay));
        assert_eq!(verdict(&mut committed, Some(refused)), Err(Invariant::OnlyAcceptedCommitsShow));
        assert_eq!(verdict(&mut committed, Some(overlapping)), Ok(()));
    }
}
