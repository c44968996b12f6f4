//! Members that start together, and who owns what among them.

use std::cell::RefCell;

use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::timeout;

use super::PATIENCE;
use super::member::Member;

/// Runs a whole group until each member owns an equal share of all `partitions`. No assignor has a
/// reason to move one after that.
pub async fn settle(members: &mut [Member<'_>], partitions: u32) -> Result<()> {
    let ledger = RefCell::new(Ledger::new(members.len(), partitions as usize));
    let run = async |member: &mut Member<'_>| {
        while !ledger.borrow().is_settled() {
            let before = member.owned().to_vec();
            member.step().await?;
            ledger.borrow_mut().change(&before, member.owned())?;
        }
        Ok(())
    };
    let mut runs = FuturesUnordered::from_iter(members.iter_mut().map(run));
    timeout(PATIENCE, runs.next()).await.context("the group did not settle")?.unwrap_or(Ok(()))
}

struct Ledger {
    is_owned: Vec<bool>,
    share: usize,
    /// The members that own more or less than their share.
    uneven: usize,
}

impl Ledger {
    fn new(members: usize, partitions: usize) -> Self {
        assert!(partitions > 0 && partitions.is_multiple_of(members));
        Self { is_owned: vec![false; partitions], share: partitions / members, uneven: members }
    }

    fn change(&mut self, before: &[i32], after: &[i32]) -> Result<()> {
        for &index in before {
            self.is_owned[index as usize] = false;
        }
        for &index in after {
            let is_owned = self.is_owned.get_mut(index as usize).context("no such partition")?;
            ensure!(!std::mem::replace(is_owned, true), "partition {index} has two owners");
        }
        self.uneven += usize::from(before.len() == self.share);
        self.uneven -= usize::from(after.len() == self.share);
        Ok(())
    }

    fn is_settled(&self) -> bool {
        self.uneven == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_is_settled_only_once_the_last_handover_is_complete() {
        let mut ledger = Ledger::new(2, 4);
        let changes: [(&[i32], &[i32]); 3] =
            [(&[], &[0, 1, 2, 3]), (&[0, 1, 2, 3], &[0, 1]), (&[], &[2, 3])];
        let settled = changes.map(|(before, after)| {
            ledger.change(before, after).unwrap();
            ledger.is_settled()
        });
        assert_eq!(settled, [false, false, true]);
    }

    #[test]
    fn a_second_owner_fails_the_run() {
        let mut ledger = Ledger::new(2, 4);
        ledger.change(&[], &[0, 1]).unwrap();
        assert!(ledger.change(&[], &[1, 2]).is_err());
    }
}
