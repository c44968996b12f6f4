//! When offsets and groups that nobody uses any longer are deleted (KIP-211).

use std::time::Duration;

use ottla_platform::Instant;
use ottla_records::Timestamp;

use super::{Context, Group, GroupState, Membership};
use crate::offsets::after;
use crate::record::CommittedOffset;

/// A check reads all of a group's offsets, so a busy group gets no more than one in this time.
const MIN_PAUSE: Duration = Duration::from_secs(1);

/// Offsets fall due by the wall clock, which may jump while a timer runs.
const MAX_PAUSE: Duration = Duration::from_mins(10);

/// How long a group with neither members nor offsets stays, for people to see what became of it.
const LINGER: Duration = Duration::from_mins(10);

/// When to check a group next.
#[derive(Default)]
pub(super) struct Expiry(Option<Instant>);

impl Expiry {
    pub fn next_check(&self) -> Option<Instant> {
        self.0
    }

    pub fn check_soon(&mut self, now: Instant) {
        self.check_within(Duration::ZERO, now);
    }

    pub fn check_within(&mut self, wait: Duration, now: Instant) {
        let at = now + wait.clamp(MIN_PAUSE, MAX_PAUSE);
        self.0 = Some(self.0.map_or(at, |planned| planned.min(at)));
    }
}

impl Group {
    pub(super) fn expire_if_due(&mut self, cx: &mut Context<'_, '_>) {
        if self.expiry.0.take_if(|at| *at <= cx.step.now).is_none() {
            return;
        }
        let next = match (self.state(), &self.membership) {
            (GroupState::Stable, _) => self.expire_offsets(None, cx),
            (GroupState::Empty, Membership::None) => self.expire_empty(None, cx),
            (GroupState::Empty, Membership::Classic(c)) => self.expire_empty(c.emptied_at(), cx),
            (GroupState::Empty, Membership::Consumer(c)) => self.expire_empty(c.emptied_at(), cx),
            // The record that ends the rebalance brings the next check.
            _ => None,
        };
        if let Some(next) = next {
            let wait = u64::try_from(next.0.saturating_sub(cx.step.wall_clock.0)).unwrap_or(0);
            self.expiry.check_within(Duration::from_millis(wait), cx.step.now);
        }
    }

    /// Returns when something next falls due.
    fn expire_empty(
        &mut self,
        emptied_at: Option<Timestamp>,
        cx: &mut Context<'_, '_>,
    ) -> Option<Timestamp> {
        let next = self.expire_offsets(emptied_at, cx);
        if !self.offsets.is_empty() {
            return next;
        }
        let end = emptied_at.map(|at| after(at, LINGER.min(cx.config.offsets_retention)));
        let end = end.filter(|&end| end > cx.step.wall_clock);
        if end.is_none() {
            self.erase_membership(cx);
        }
        end
    }

    /// Returns when an offset next falls due.
    ///
    /// The clock starts at the commit or when the group emptied, whichever is later. Counting from
    /// the commit alone would lose the place in a quiet partition whenever its consumers restart;
    /// counting from the emptying alone would lose an offset that was reset only just now.
    fn expire_offsets(
        &mut self,
        emptied_at: Option<Timestamp>,
        cx: &mut Context<'_, '_>,
    ) -> Option<Timestamp> {
        let (now, retention) = (cx.step.wall_clock, cx.config.offsets_retention);
        let due = |offset: &CommittedOffset| {
            let start = emptied_at.map_or(offset.committed_at, |at| at.max(offset.committed_at));
            offset.expires_at.unwrap_or(after(start, retention))
        };
        let first = self.offsets.iter().map(|(_, offset)| due(offset)).min()?;
        if first > now {
            return Some(first);
        }
        let in_use = self.topics_in_use();
        self.offsets
            .delete_where(|topic, offset| due(offset) <= now && !in_use.contains(topic), cx);
        let unused = self.offsets.iter().filter(|(topic, _)| !in_use.contains(topic));
        unused.map(|(_, offset)| due(offset)).min()
    }
}
