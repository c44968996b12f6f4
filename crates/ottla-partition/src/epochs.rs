//! Where each leader epoch begins in a log. With it a follower or a consumer finds the last offset
//! on which its log and the leader's agree (KIP-101, KIP-279, KIP-320).

use ottla_records::{LeaderEpoch, Offset};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EpochHistory {
    /// Epochs and offsets both rise strictly.
    starts: Vec<EpochStart>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct EpochStart {
    epoch: LeaderEpoch,
    offset: Offset,
}

impl EpochHistory {
    /// Notes that `epoch` owns the log from `offset` on: a leader has begun there, or a batch of
    /// that epoch lies there. Epochs that this leaves empty, or contradicts, are forgotten.
    pub fn observe(&mut self, epoch: LeaderEpoch, offset: Offset) {
        if self.starts.last().is_some_and(|last| last.epoch == epoch && last.offset <= offset) {
            return;
        }
        let kept = self.starts.partition_point(|old| old.epoch < epoch && old.offset < offset);
        self.starts.truncate(kept);
        self.starts.push(EpochStart { epoch, offset });
    }

    /// The largest known epoch that is not above `epoch`, and the offset where it ends. An epoch
    /// older than all is echoed, with the first known start. One newer than all has no answer.
    pub fn end_of(&self, epoch: LeaderEpoch, log_end: Offset) -> Option<(LeaderEpoch, Offset)> {
        let (reached, later) =
            self.starts.split_at(self.starts.partition_point(|start| start.epoch <= epoch));
        let floor = reached.last().map(|start| start.epoch);
        match later.first() {
            Some(next) => Some((floor.unwrap_or(epoch), next.offset)),
            None => (floor == Some(epoch)).then_some((epoch, log_end)),
        }
    }

    /// The epoch that wrote `offset`, or that will.
    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        let begun = self.starts.partition_point(|start| start.offset <= offset);
        self.starts[..begun].last().map(|start| start.epoch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn history(observed: &[(u32, u64)]) -> EpochHistory {
        let mut history = EpochHistory::default();
        for &(epoch, offset) in observed {
            history.observe(LeaderEpoch(epoch), Offset(offset));
        }
        history
    }

    fn end_of(history: &EpochHistory, epoch: u32) -> Option<(u32, u64)> {
        history.end_of(LeaderEpoch(epoch), Offset(99)).map(|(epoch, end)| (epoch.0, end.0))
    }

    #[test]
    fn an_epoch_ends_where_the_next_known_one_starts() {
        let history = history(&[(2, 10), (4, 20), (7, 35)]);

        assert_eq!(end_of(&history, 7), Some((7, 99)), "the current one");
        assert_eq!(end_of(&history, 4), Some((4, 35)), "an older one");
        assert_eq!(end_of(&history, 3), Some((2, 20)), "one that wrote nothing here");
        assert_eq!(end_of(&history, 1), Some((1, 10)), "one older than all");
        assert_eq!(end_of(&history, 8), None, "a future one");
        assert_eq!(end_of(&EpochHistory::default(), 0), None);
    }

    #[test]
    fn later_batches_of_an_epoch_leave_its_start_alone() {
        assert_eq!(history(&[(1, 0), (1, 5), (2, 8), (2, 8), (2, 9)]), history(&[(1, 0), (2, 8)]));
    }

    #[test]
    fn a_leader_that_wrote_nothing_is_forgotten() {
        let history = history(&[(1, 0), (2, 8), (3, 8)]);

        assert_eq!(end_of(&history, 2), Some((1, 8)));
        assert_eq!(history.epoch_at(Offset(8)), Some(LeaderEpoch(3)));
    }

    #[test]
    fn what_the_log_contradicts_is_forgotten() {
        assert_eq!(history(&[(1, 0), (2, 8), (3, 12), (4, 5)]), history(&[(1, 0), (4, 5)]));
        assert_eq!(history(&[(1, 0), (3, 8), (2, 12)]), history(&[(1, 0), (2, 12)]));
        assert_eq!(history(&[(1, 0), (2, 8), (2, 6)]), history(&[(1, 0), (2, 6)]));
    }

    #[test]
    fn an_offset_belongs_to_the_last_epoch_that_began_by_then() {
        let history = history(&[(2, 10), (4, 20)]);
        let epochs = [9, 10, 19, 20, 500].map(|offset| history.epoch_at(Offset(offset)));

        assert_eq!(epochs, [None, Some(2), Some(2), Some(4), Some(4)].map(|e| e.map(LeaderEpoch)));
    }

    #[test]
    fn a_checkpoint_brings_the_history_back() {
        let history = history(&[(2, 10), (4, 20)]);
        let bytes = postcard::to_stdvec(&history).unwrap();

        assert_eq!(postcard::from_bytes(&bytes), Ok(history));
    }
}
