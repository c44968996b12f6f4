//! Short ways to say what clients of the group `g` say.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use ottla_coordinator::Ticket;
use ottla_coordinator::groups::*;
use ottla_records::{LeaderEpoch, PartitionId};

use crate::shard::{Shard, secs};

pub const GROUP: &str = "g";
pub const SESSION: Duration = secs(10);
pub const REBALANCE: Duration = secs(30);
pub const CALLER: Caller<'_> = Caller { client_id: "app", host: "/127.0.0.1", connection: 7 };

/// A subscription to `t`, at version 0.
pub const WANTS_T: &[u8] = b"\0\0\0\0\0\x01\0\x01t\xff\xff\xff\xff";

pub fn join(member_id: &str) -> Join<'_> {
    Join {
        caller: CALLER,
        group: GROUP,
        member_id,
        instance_id: None,
        session_timeout: SESSION,
        rebalance_timeout: REBALANCE,
        protocol_type: "consumer",
        protocols: vec![("range", WANTS_T)],
        reason: None,
        requires_member_id: false,
        can_skip_assignment: true,
    }
}

pub fn static_join(instance: &str) -> Join<'_> {
    Join { instance_id: Some(instance), ..join("") }
}

pub fn claim(member_id: &str, generation: i32) -> Claim<'_> {
    Claim { group: GROUP, member_id, instance_id: None, generation }
}

pub fn claim_of(joined: &Joined) -> Claim<'_> {
    claim(&joined.member_id, joined.generation)
}

pub fn standalone() -> Claim<'static> {
    claim("", -1)
}

pub fn leaver(member_id: &str) -> Leaver<'_> {
    Leaver { member_id, instance_id: None, reason: None }
}

/// A heartbeat that has no news.
pub fn beat(member_id: &str, member_epoch: i32) -> ConsumerHeartbeat<'_> {
    ConsumerHeartbeat {
        caller: CALLER,
        group: GROUP,
        member_id,
        member_epoch,
        instance_id: None,
        rack: None,
        rebalance_timeout: None,
        topics: None,
        regex: None,
        assignor: None,
        owned: None,
        requires_member_id: true,
    }
}

pub fn first_beat(member_id: &str) -> ConsumerHeartbeat<'_> {
    ConsumerHeartbeat {
        rebalance_timeout: Some(REBALANCE),
        topics: Some(vec!["t"]),
        owned: Some(Vec::new()),
        ..beat(member_id, 0)
    }
}

/// The indexes of all partitions that a reply assigns.
pub fn assigned(reply: &ConsumerHeartbeatReply) -> Vec<i32> {
    let topics = reply.assignment.as_ref().expect("the reply has an assignment");
    topics.iter().flat_map(|(_, indexes)| indexes).map(|index| index.cast_signed()).collect()
}

impl Shard {
    pub fn join(&mut self, join: &Join<'_>) -> Ticket {
        self.ask(|groups, ticket, step| groups.join(join, ticket, step))
    }

    pub fn joined(&mut self, ticket: Ticket) -> Result<Joined, GroupError> {
        match self.replies.remove(&ticket) {
            Some(Reply::Join(joined)) => joined.map_err(|refused| refused.error),
            other => panic!("expected the answer to a join, not {other:?}"),
        }
    }

    pub fn join_now(&mut self, join: &Join<'_>) -> Result<Joined, GroupError> {
        let ticket = self.join(join);
        self.joined(ticket)
    }

    pub fn get_member_id(&mut self) -> Arc<str> {
        let ticket = self.join(&Join { requires_member_id: true, ..join("") });
        match self.replies.remove(&ticket) {
            Some(Reply::Join(Err(JoinRefused {
                error: GroupError::MemberIdRequired,
                member_id,
            }))) => member_id,
            other => panic!("expected a member id, not {other:?}"),
        }
    }

    pub fn sync(&mut self, claim: Claim<'_>, assignments: &[(&str, &[u8])]) -> Ticket {
        let assignments = assignments.to_vec();
        let sync = SyncGroup { claim, protocol_type: None, protocol: None, assignments };
        self.ask(|groups, ticket, step| groups.sync(&sync, ticket, step))
    }

    pub fn synced(&mut self, ticket: Ticket) -> Result<Bytes, GroupError> {
        match self.replies.remove(&ticket) {
            Some(Reply::Sync(synced)) => synced.map(|synced| synced.assignment),
            other => panic!("expected the answer to a sync, not {other:?}"),
        }
    }

    pub fn sync_now(
        &mut self,
        claim: Claim<'_>,
        assignments: &[(&str, &[u8])],
    ) -> Result<Bytes, GroupError> {
        let ticket = self.sync(claim, assignments);
        self.synced(ticket)
    }

    /// A stable classic group of one.
    pub fn settle_alone(&mut self, join: &Join<'_>, assignment: &[u8]) -> Joined {
        let joined = self.join_now(join).unwrap();
        self.sync_now(claim_of(&joined), &[(&joined.member_id, assignment)]).unwrap();
        joined
    }

    /// A stable classic group of a leader, assigned `a`, and a follower, assigned `b`.
    pub fn settle_pair(&mut self, leader: &Join<'_>, follower: &Join<'_>) -> (Joined, Joined) {
        let first = self.join_now(leader).unwrap();
        let ticket = self.join(follower);
        let a = self.join_now(&Join { member_id: &first.member_id, ..leader.clone() }).unwrap();
        let b = self.joined(ticket).unwrap();
        self.sync_now(claim_of(&a), &[(&a.member_id, b"a"), (&b.member_id, b"b")]).unwrap();
        self.sync_now(claim_of(&b), &[]).unwrap();
        (a, b)
    }

    pub fn heartbeat(&mut self, claim: Claim<'_>) -> Result<(), GroupError> {
        self.step(|groups, step| groups.heartbeat(claim, CALLER, step))
    }

    /// Lets whole seconds pass, in which a classic member heartbeats and ignores the answers.
    pub fn pass_beating(&mut self, time: Duration, claim: Claim<'_>) {
        for _ in 0..time.as_secs() {
            _ = self.heartbeat(claim);
            self.pass(secs(1));
        }
    }

    pub fn leave(&mut self, leavers: &[Leaver<'_>]) -> Vec<Result<(), GroupError>> {
        self.step(|groups, step| groups.leave(GROUP, leavers, step)).unwrap()
    }

    pub fn beat(
        &mut self,
        beat: &ConsumerHeartbeat<'_>,
    ) -> Result<ConsumerHeartbeatReply, GroupError> {
        self.step(|groups, step| groups.consumer_heartbeat(beat, step))
    }

    /// A heartbeat that says which partitions of `t` the member owns.
    pub fn beat_owning(
        &mut self,
        id: &str,
        epoch: i32,
        owned: &[i32],
    ) -> Result<ConsumerHeartbeatReply, GroupError> {
        let owned = Some(vec![(self.partition("t", 0).topic, owned)]);
        self.beat(&ConsumerHeartbeat { owned, ..beat(id, epoch) })
    }

    pub fn commit_all(&mut self, commit: &Commit<'_>) -> Vec<Result<(), GroupError>> {
        self.step(|groups, step| groups.commit_offsets(commit, step)).unwrap()
    }

    pub fn commit(
        &mut self,
        claim: Claim<'_>,
        topic: &str,
        index: u32,
        offset: i64,
    ) -> Result<(), GroupError> {
        let offsets = [offset_at(self.partition(topic, index), offset)];
        self.commit_all(&commit(claim, &offsets)).remove(0)
    }

    pub fn offsets(&self) -> &Offsets {
        self.groups
            .offsets(OffsetReader { group: GROUP, member_id: None, member_epoch: -1 })
            .unwrap()
    }

    pub fn offset(&self, topic: &str, index: u32) -> Option<i64> {
        self.offsets().get(topic, index).map(|committed| committed.offset)
    }

    pub fn kind(&self) -> Option<(GroupType, GroupState)> {
        self.groups.list().next().map(|group| (group.group_type, group.state))
    }

    pub fn state(&self) -> GroupState {
        self.kind().expect("the group exists").1
    }

    pub fn history(&self) -> Vec<Rebalance> {
        self.groups.activity(GROUP, self.now).unwrap().rebalances
    }

    pub fn last_cause(&self) -> Cause {
        self.history().last().expect("the group has a history").cause
    }
}

pub fn offset_at(partition: PartitionId, offset: i64) -> PartitionCommit<'static> {
    PartitionCommit { partition, offset, leader_epoch: Some(LeaderEpoch(5)), metadata: "" }
}

pub fn commit<'a>(claim: Claim<'a>, offsets: &'a [PartitionCommit<'a>]) -> Commit<'a> {
    Commit { claim, retention: None, knows_member_epochs: true, offsets }
}
