//! The members of a classic group, with their sessions and the requests that they have waiting.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use ottla_platform::Instant;

use crate::Ticket;
use crate::groups::{
    Agenda, Context, Count, GroupError, Identity, Instances, OVERHEAD, Reply, Tally, Vitals, weigh,
};
use crate::record::ClassicProtocol;

pub(crate) const NO_COMMON_PROTOCOL: GroupError = GroupError::InconsistentGroupProtocol(
    "the member offers no protocol that all of the group's members support",
);

/// A first join that has waited this long was probably given up, by a client that cannot say so
/// because it has not learnt its id.
const FIRST_JOIN_TIMEOUT: Duration = Duration::from_mins(5);

pub(crate) struct Member {
    pub identity: Identity,
    pub rebalance_timeout: Duration,
    pub session_timeout: Duration,
    /// Never empty. The preferred one is first.
    pub protocols: Vec<ClassicProtocol>,
    /// The last that it was given. A cooperative member holds it throughout a rebalance.
    pub assignment: Bytes,
    pub vitals: Vitals,
    pub(super) session: Session,
}

#[derive(Default)]
pub(super) struct Session {
    /// `None` while it waits for an answer, and so cannot be expected to heartbeat.
    ends: Option<Instant>,
    parked: Option<Parked>,
    owes_sync: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Parked {
    FirstJoin(Ticket),
    Join(Ticket),
    Sync(Ticket),
}

impl Member {
    pub fn new(
        identity: Identity,
        rebalance_timeout: Duration,
        session_timeout: Duration,
        protocols: Vec<ClassicProtocol>,
    ) -> Self {
        let (assignment, vitals, session) = Default::default();
        Self {
            identity,
            rebalance_timeout,
            session_timeout,
            protocols,
            assignment,
            vitals,
            session,
        }
    }

    pub fn id(&self) -> &Arc<str> {
        &self.identity.member_id
    }

    pub(super) fn metadata(&self, protocol: &str) -> &Bytes {
        let named = self.protocols.iter().find(|offered| *offered.name == *protocol);
        &named.unwrap_or(&self.protocols[0]).metadata
    }

    pub(super) fn has_joined(&self) -> bool {
        matches!(self.session.parked, Some(Parked::FirstJoin(_) | Parked::Join(_)))
    }

    pub(super) fn owes_sync(&self) -> bool {
        self.session.owes_sync
    }

    pub(super) fn extend_session(&mut self, now: Instant) {
        if self.session.parked.is_none() {
            self.session.ends = Some(now + self.session_timeout);
        }
    }

    /// It counts the group's id as well, which an upgrade would write in three records for each.
    pub(super) fn weight(&self, group: &str) -> usize {
        let Identity { member_id, instance_id, client_id, client_host } = &self.identity;
        3 * weigh([group, member_id])
            + weigh([&**client_id, client_host].into_iter().chain(instance_id.as_deref()))
            + weigh_protocols(&self.protocols)
    }
}

pub(crate) fn weigh_protocols(protocols: &[ClassicProtocol]) -> usize {
    protocols.iter().map(|offered| offered.name.len() + offered.metadata.len() + OVERHEAD).sum()
}

#[derive(Default)]
pub(super) struct Roster {
    members: BTreeMap<Arc<str>, Member>,
    instances: Instances,
    protocols: Tally<Arc<str>>,
    sessions: Agenda,
    joined: usize,
    bytes: usize,
}

impl Roster {
    pub fn len(&self) -> usize {
        self.members.len()
    }

    /// How many wait for the next generation.
    pub fn joined(&self) -> usize {
        self.joined
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn instances(&self) -> &Instances {
        &self.instances
    }

    pub fn get(&self, id: &str) -> Option<&Member> {
        self.members.get(id)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Member> {
        self.members.values()
    }

    pub fn ids(&self) -> Vec<Arc<str>> {
        self.members.keys().cloned().collect()
    }

    pub fn admit(&mut self, instance: Option<&str>, id: &str) -> Result<&mut Member, GroupError> {
        self.instances.admit(instance, id)?;
        self.members.get_mut(id).ok_or(GroupError::UnknownMemberId)
    }

    /// Adds a member, and starts its session.
    pub fn insert(&mut self, mut member: Member, cx: &Context<'_, '_>) {
        self.count(&member, Count::In, cx);
        member.extend_session(cx.step.now);
        self.sessions.wake_by(member.id(), cx.step.now + member.session_timeout);
        self.members.insert(member.id().clone(), member);
    }

    /// Whatever it has waiting gets `error`.
    pub fn remove(
        &mut self,
        id: &str,
        error: GroupError,
        cx: &mut Context<'_, '_>,
    ) -> Option<Member> {
        self.refuse(id, error, cx);
        let member = self.members.remove(id)?;
        self.count(&member, Count::Out, cx);
        self.sessions.cancel(id);
        Some(member)
    }

    fn count(&mut self, member: &Member, count: Count, cx: &Context<'_, '_>) {
        self.instances.count(member.identity.instance_id.as_ref(), member.id(), count);
        for protocol in &member.protocols {
            self.protocols.count(&protocol.name, count);
        }
        count.adjust(&mut self.bytes, member.weight(cx.group));
    }

    /// Holds a member's request. An earlier one, which its client has given up on, is refused.
    pub fn park(&mut self, id: &str, request: Parked, cx: &mut Context<'_, '_>) {
        self.refuse(id, GroupError::RebalanceInProgress, cx);
        let member = self.members.get_mut(id).expect("only a member's request is parked");
        let is_first = matches!(request, Parked::FirstJoin(_));
        let ends = is_first.then(|| cx.step.now + FIRST_JOIN_TIMEOUT);
        member.session = Session { ends, parked: Some(request), owes_sync: false };
        self.joined += usize::from(member.has_joined());
        if let Some(ends) = ends {
            self.sessions.wake_by(member.id(), ends);
        }
    }

    /// Answers what the member has waiting, if anything, and starts its session again.
    pub fn answer(
        &mut self,
        id: &str,
        cx: &mut Context<'_, '_>,
        reply: impl FnOnce(&Member) -> Reply,
    ) {
        let Some(member) = self.members.get_mut(id) else { return };
        let Some(Parked::FirstJoin(ticket) | Parked::Join(ticket) | Parked::Sync(ticket)) =
            member.session.parked
        else {
            return;
        };
        cx.reply(ticket, reply(member));
        self.joined -= usize::from(member.has_joined());
        member.session.parked = None;
        member.extend_session(cx.step.now);
        self.sessions.wake_by(member.id(), cx.step.now + member.session_timeout);
    }

    fn refuse(&mut self, id: &str, error: GroupError, cx: &mut Context<'_, '_>) {
        self.answer(id, cx, |member| match error {
            _ if !member.has_joined() => Reply::Sync(Err(error)),
            GroupError::UnknownMemberId => Reply::refuse_join(error, ""),
            _ => Reply::refuse_join(error, member.id().clone()),
        });
    }

    pub fn refuse_all(&mut self, cx: &mut Context<'_, '_>) {
        for id in self.ids() {
            self.refuse(&id, GroupError::RebalanceInProgress, cx);
        }
    }

    /// A generation has begun. Each member gets a whole session in which to sync.
    pub fn expect_syncs(&mut self, now: Instant) {
        for member in self.members.values_mut() {
            member.session.owes_sync = true;
            member.extend_session(now);
        }
    }

    /// A member that the leader left out gets nothing.
    pub fn assign(&mut self, assignments: &[(&str, &[u8])]) {
        for member in self.members.values_mut() {
            member.assignment = Bytes::new();
        }
        for (id, assignment) in assignments {
            if let Some(member) = self.members.get_mut(*id) {
                member.assignment = Bytes::copy_from_slice(assignment);
            }
        }
    }

    pub fn all_support(&self, protocol: &str) -> bool {
        self.protocols.of(protocol) == self.len()
    }

    /// Each member votes for its favourite among the protocols that all support. A tie goes by the
    /// order of one member's list. Empty if there are no members.
    pub fn elect_protocol(&self) -> Arc<str> {
        let mut votes = Tally::default();
        for member in self.iter() {
            if let Some(choice) = member.protocols.iter().find(|p| self.all_support(&p.name)) {
                votes.count(&choice.name, Count::In);
            }
        }
        let candidates = self.iter().take(1).flat_map(|member| member.protocols.iter().rev());
        let winner = candidates.max_by_key(|protocol| votes.of(&protocol.name));
        winner.map(|protocol| protocol.name.clone()).unwrap_or_default()
    }

    pub fn rebalance_timeout(&self) -> Duration {
        self.iter().map(|member| member.rebalance_timeout).max().unwrap_or_default()
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.sessions.next()
    }

    /// The members whose sessions are over. They must be removed.
    pub fn expired(&mut self, now: Instant) -> Vec<Arc<str>> {
        let mut expired = Vec::new();
        while let Some(id) = self.sessions.pop_due(now) {
            match self.members[&id].session.ends {
                Some(ends) if ends <= now => expired.push(id),
                Some(ends) => self.sessions.wake_by(&id, ends),
                None => {}
            }
        }
        expired
    }
}
