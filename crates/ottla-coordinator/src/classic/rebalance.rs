//! From one generation to the next, and the timeouts on the way.

use std::sync::Arc;
use std::time::Duration;

use ottla_platform::Instant;

use super::{Classic, Gathering, Member, Phase};
use crate::groups::{Cause, Context, GroupError, Reply, earliest};

/// Keeps a rebalance timeout of zero from spinning while only absent static members are left.
const MIN_RETRY: Duration = Duration::from_secs(1);

impl Classic {
    /// Returns false if one is under way already.
    pub(super) fn start_rebalance(&mut self, cx: &mut Context<'_, '_>) -> bool {
        if matches!(self.phase, Phase::Preparing { .. }) {
            return false;
        }
        let now = cx.step.now;
        let limit = now + self.roster.rebalance_timeout();
        self.roster.refuse_all(cx);
        self.sync_by = None;
        self.phase = if matches!(self.phase, Phase::Empty) {
            let gathering = Gathering::first(cx.config.classic.initial_rebalance_delay, now, limit);
            Phase::Preparing { gathering: Some(gathering), join_by: now }
        } else {
            Phase::Preparing { gathering: None, join_by: limit }
        };
        true
    }

    /// For a rebalance that a newcomer has just started.
    pub(super) fn gather_stragglers(&mut self, cx: &Context<'_, '_>) {
        if let Phase::Preparing { gathering: gathering @ None, join_by } = &mut self.phase
            && let Some(stragglers) = self.stragglers.take()
        {
            *gathering = Gathering::of(stragglers, cx.step.now, *join_by);
        }
    }

    /// Begins the next generation, if there is nothing more to wait for.
    pub(super) fn advance(&mut self, cx: &mut Context<'_, '_>) {
        let Phase::Preparing { gathering, join_by } = &mut self.phase else { return };
        let now = cx.step.now;
        if let Some(over) = gathering.take_if(|gathering| gathering.is_over(now)) {
            self.stragglers = over.stragglers(now);
        }
        let all_are_here = self.roster.joined() == self.roster.len() && self.pending.len() == 0;
        if gathering.is_some() || (!all_are_here && now < *join_by) {
            return;
        }

        // A static member keeps its place until its session ends.
        let is_late = |m: &Member| !m.has_joined() && m.identity.instance_id.is_none();
        self.time_out(self.ids_where(is_late), Cause::JoinTimeout, cx);
        let leader = self.leader.as_ref().and_then(|id| self.roster.get(id));
        let leader = leader.into_iter().chain(self.members()).find(|member| member.has_joined());
        self.leader = leader.map(|leader| leader.id().clone());
        if self.leader.is_none() && self.roster.len() > 0 {
            let join_by = now + self.roster.rebalance_timeout().max(MIN_RETRY);
            self.phase = Phase::Preparing { gathering: None, join_by };
        } else {
            self.begin_generation(cx);
        }
    }

    fn begin_generation(&mut self, cx: &mut Context<'_, '_>) {
        self.generation = self.generation.saturating_add(1);
        self.protocol = self.roster.elect_protocol();
        if self.roster.len() == 0 {
            self.phase = Phase::Empty;
            self.stragglers = None;
            self.store(cx);
            return;
        }
        self.phase = Phase::Completing;
        self.store_new_ids(cx);
        for id in self.roster.ids() {
            let joined = self.joined(&id);
            self.roster.answer(&id, cx, |_| Reply::Join(Ok(joined)));
        }
        self.roster.expect_syncs(cx.step.now);
        self.sync_by = Some(cx.step.now + self.roster.rebalance_timeout());
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let rebalance = match &self.phase {
            Phase::Preparing { gathering: Some(gathering), .. } => Some(gathering.until()),
            Phase::Preparing { join_by, .. } => Some(*join_by),
            _ => self.sync_by,
        };
        earliest([rebalance, self.roster.next_deadline(), self.pending.next()])
    }

    pub fn on_deadline(&mut self, cx: &mut Context<'_, '_>) {
        let (now, size) = (cx.step.now, self.roster.len());
        while self.pending.pop_due(now).is_some() {}
        let expired = self.roster.expired(now);
        self.time_out(expired, Cause::SessionTimeout, cx);
        if self.sync_by.take_if(|by| *by <= now).is_some() {
            self.time_out(self.ids_where(Member::owes_sync), Cause::SyncTimeout, cx);
        }
        if self.roster.len() < size {
            self.start_rebalance(cx);
        }
        self.advance(cx);
    }

    fn ids_where(&self, is_chosen: impl Fn(&Member) -> bool) -> Vec<Arc<str>> {
        self.members().filter(|member| is_chosen(member)).map(|m| m.id().clone()).collect()
    }

    fn time_out(&mut self, ids: Vec<Arc<str>>, cause: Cause, cx: &mut Context<'_, '_>) {
        for id in ids {
            if let Some(member) = self.roster.remove(&id, GroupError::UnknownMemberId, cx) {
                cx.note_departure(self.generation, cause, member.identity, member.vitals, None);
            }
        }
    }
}
