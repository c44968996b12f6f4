//! The classic protocol.

use ottla_coordinator::Machine;
use ottla_coordinator::groups::GroupError::*;
use ottla_coordinator::groups::{Cause, Claim, GroupState, Join, Leaver};

use crate::requests::*;
use crate::shard::{Shard, millis, secs};

#[test]
fn followers_wait_for_the_leaders_assignment() {
    let mut shard = Shard::new();
    let first = shard.settle_alone(&join(""), b"all");
    let newcomer = shard.join(&join(""));
    assert_eq!(shard.heartbeat(claim_of(&first)), Err(RebalanceInProgress));

    let leader = shard.join_now(&join(&first.member_id)).unwrap();
    let follower = shard.joined(newcomer).unwrap();
    assert_eq!((leader.generation, leader.members.len()), (2, 2));
    assert_eq!((&follower.leader, follower.members.len()), (&leader.member_id, 0));

    let waiting = shard.sync(claim_of(&follower), &[]);
    assert!(shard.waiting.contains(&waiting));
    let own = shard.sync_now(claim_of(&leader), &[(&follower.member_id, b"yours")]).unwrap();
    assert!(own.is_empty());
    assert_eq!(shard.synced(waiting).unwrap(), "yours");
    assert_eq!(shard.heartbeat(claim_of(&first)), Err(IllegalGeneration));
}

#[test]
fn rebalance_waits_for_an_id_that_was_handed_out_until_its_session_ends() {
    let mut shard = Shard::new();
    let id = shard.get_member_id();
    assert!(id.starts_with("app-"));
    let member = shard.settle_alone(&join(&id), b"");

    let unused = shard.get_member_id();
    let ticket = shard.join(&join(&member.member_id));
    shard.pass(SESSION - millis(1));
    assert!(shard.waiting.contains(&ticket));
    shard.pass(millis(1));
    assert_eq!(shard.joined(ticket).unwrap().members.len(), 1);
    assert_eq!(shard.join_now(&join(&unused)), Err(UnknownMemberId));
}

#[test]
fn bad_joins_are_refused_and_leave_nothing_behind() {
    let mut shard = Shard::new();
    assert_eq!(shard.join_now(&Join { group: "", ..join("") }), Err(InvalidGroupId));
    assert_eq!(shard.join_now(&join("stranger")), Err(UnknownMemberId));
    let hasty = Join { session_timeout: secs(1), ..join("") };
    assert_eq!(shard.join_now(&hasty), Err(InvalidSessionTimeout));
    let mute = Join { protocols: Vec::new(), ..join("") };
    assert!(matches!(shard.join_now(&mute), Err(InconsistentGroupProtocol(_))));
    assert_eq!((shard.kind(), shard.log.len(), shard.groups.next_deadline()), (None, 0, None));
}

#[test]
fn protocol_is_the_favourite_among_those_that_all_support() {
    let mut shard = Shard::with(|config, _| config.classic.initial_rebalance_delay = Some(secs(1)));
    let offer = |names: &[&'static str]| Join {
        protocol_type: "connect",
        protocols: names.iter().map(|&name| (name, name.as_bytes())).collect(),
        ..join("")
    };
    let leader = shard.join(&offer(&["x", "y", "z"]));
    shard.join(&offer(&["x", "z", "y", "z"]));
    shard.join(&offer(&["z", "y"]));
    for misfit in [offer(&["x"]), Join { protocol_type: "consumer", ..offer(&["y"]) }] {
        assert!(matches!(shard.join_now(&misfit), Err(InconsistentGroupProtocol(_))));
    }

    shard.pass(secs(2));
    let joined = shard.joined(leader).unwrap();
    assert_eq!((&*joined.protocol_type, &*joined.protocol), ("connect", "z"));
    assert!(joined.members.iter().all(|member| member.metadata == "z"));
}

#[test]
fn follower_that_joins_again_unchanged_starts_no_rebalance() {
    let mut shard = Shard::new();
    let (leader, follower) = shard.settle_pair(&join(""), &join(""));
    assert_eq!(shard.join_now(&join(&follower.member_id)), Ok(follower));
    assert_eq!(shard.state(), GroupState::Stable);

    let abandoned = shard.join(&join(&leader.member_id));
    assert_eq!(shard.state(), GroupState::PreparingRebalance);
    shard.join(&join(&leader.member_id));
    assert_eq!(shard.joined(abandoned), Err(RebalanceInProgress));
}

#[test]
fn member_that_heartbeats_but_does_not_join_loses_its_place_and_its_commit() {
    let mut shard = Shard::new();
    let slow = shard.settle_alone(&join(""), b"");
    let newcomer = shard.join(&join(""));
    assert_eq!(shard.commit(claim_of(&slow), "t", 0, 1), Ok(()));

    shard.pass_beating(REBALANCE, claim_of(&slow));
    let joined = shard.joined(newcomer).unwrap();
    assert_eq!((&joined.leader, shard.last_cause()), (&joined.member_id, Cause::JoinTimeout));
    assert_eq!(shard.commit(claim_of(&slow), "t", 0, 2), Err(UnknownMemberId));
    assert_eq!(shard.commit(claim_of(&joined), "t", 0, 2), Err(RebalanceInProgress));
}

#[test]
fn leader_that_never_assigns_is_removed() {
    let mut shard = Shard::new();
    let first = shard.join_now(&join("")).unwrap();
    let newcomer = shard.join(&join(""));
    let leader = shard.join_now(&join(&first.member_id)).unwrap();
    let follower = shard.joined(newcomer).unwrap();
    let waiting = shard.sync(claim_of(&follower), &[]);

    shard.pass_beating(REBALANCE, claim_of(&leader));
    assert_eq!(shard.synced(waiting), Err(RebalanceInProgress));
    assert_eq!(shard.last_cause(), Cause::SyncTimeout);
    assert_eq!(shard.heartbeat(claim_of(&leader)), Err(UnknownMemberId));
}

#[test]
fn static_member_restarts_without_a_rebalance_and_fences_its_old_self() {
    let mut shard = Shard::new();
    let (leader, old) = shard.settle_pair(&static_join("a"), &static_join("b"));
    let new = shard.join_now(&static_join("b")).unwrap();
    assert_ne!(new.member_id, old.member_id);

    shard.reload();
    assert_eq!(shard.sync_now(claim_of(&new), &[]).unwrap(), "b");
    assert_eq!(shard.heartbeat(claim_of(&leader)), Ok(()));
    let fenced = Claim { instance_id: Some("b"), ..claim_of(&old) };
    assert_eq!(shard.heartbeat(fenced), Err(FencedInstanceId));
    assert_eq!(shard.commit(fenced, "t", 0, 1), Err(FencedInstanceId));
}

#[test]
fn static_leader_that_restarts_is_kept_from_assigning() {
    let mut shard = Shard::new();
    shard.settle_pair(&static_join("a"), &static_join("b"));
    let modern = shard.join_now(&static_join("a")).unwrap();
    assert!(modern.skip_assignment && modern.leader == modern.member_id);

    let old = shard.join_now(&Join { can_skip_assignment: false, ..static_join("a") }).unwrap();
    assert_eq!((old.leader, old.members, old.skip_assignment), (modern.member_id, vec![], false));
}

#[test]
fn static_member_that_restarted_in_a_lost_rebalance_is_not_fenced() {
    let mut shard = Shard::new();
    let (leader, _) = shard.settle_pair(&join(""), &static_join("b"));
    shard.join(&join(&leader.member_id));
    let new = shard.join_now(&static_join("b")).unwrap();

    shard.reload();
    let claim = Claim { instance_id: Some("b"), ..claim_of(&new) };
    assert_eq!(shard.sync_now(claim, &[]), Err(IllegalGeneration));
}

#[test]
fn each_leaver_of_a_batch_has_its_own_outcome() {
    let mut shard = Shard::new();
    let (a, _) = shard.settle_pair(&join(""), &static_join("b"));
    let by_instance = |id| Leaver { instance_id: Some("b"), ..leaver(id) };
    let leavers = [by_instance("other"), leaver("nobody"), by_instance(""), leaver(&a.member_id)];
    assert_eq!(
        shard.leave(&leavers),
        [Err(FencedInstanceId), Err(UnknownMemberId), Ok(()), Ok(())]
    );
    shard.reload();
    assert_eq!(shard.state(), GroupState::Empty);
}

#[test]
fn delay_that_was_set_repeats_while_members_come() {
    let mut shard = Shard::with(|config, _| config.classic.initial_rebalance_delay = Some(secs(3)));
    let first = shard.join(&join(""));
    shard.pass(secs(1));
    shard.join(&join(""));
    shard.pass(secs(5) - millis(1));
    assert!(shard.waiting.contains(&first));
    shard.pass(millis(1));
    assert_eq!(shard.joined(first).unwrap().members.len(), 2);
}

#[test]
fn by_default_a_lone_member_waits_a_tenth_of_a_second() {
    let mut shard = Shard::with(|config, _| config.classic.initial_rebalance_delay = None);
    let alone = shard.join(&join(""));
    shard.pass(millis(100));
    assert_eq!(shard.joined(alone).unwrap().generation, 1);
}

#[test]
fn by_default_a_fleet_that_straggles_in_takes_two_generations() {
    let mut shard = Shard::with(|config, _| config.classic.initial_rebalance_delay = None);
    let early = shard.join(&join(""));
    shard.pass(millis(200));
    let early = shard.joined(early).unwrap();
    shard.sync_now(claim_of(&early), &[]).unwrap();

    shard.join(&join(""));
    let again = shard.join(&join(&early.member_id));
    for gap in [200, 500, 1_500, 2_500, 2_900] {
        shard.pass(millis(gap));
        shard.join(&join(""));
    }
    shard.pass(secs(3));
    let joined = shard.joined(again).unwrap();
    assert_eq!((joined.generation, joined.members.len()), (2, 7));
}
