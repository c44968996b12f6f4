//! Committed offsets, and the end of offsets and groups.

use std::time::Duration;

use ottla_coordinator::Machine;
use ottla_coordinator::groups::GroupError::*;
use ottla_coordinator::groups::{Claim, Commit, GroupState, Join, PartitionCommit};
use ottla_records::LeaderEpoch;

use crate::requests::*;
use crate::shard::{Shard, secs};

const RETENTION: Duration = secs(60);

fn forgetful() -> Shard {
    let mut shard = Shard::with(|config, _| config.offsets_retention = RETENTION);
    shard.create_topic("other", 1);
    shard
}

#[test]
fn partitions_of_a_commit_fail_alone_and_the_rest_survive_a_reload() {
    let mut shard = Shard::new();
    let at =
        |index, metadata| PartitionCommit { metadata, ..offset_at(shard.partition("t", index), 3) };
    let long = "x".repeat(4_097);
    let offsets = [at(0, "note"), at(4, ""), at(1, &long)];
    let outcomes = shard.commit_all(&commit(standalone(), &offsets));
    assert_eq!(outcomes, [Ok(()), Err(UnknownPartition), Err(OffsetMetadataTooLarge)]);

    shard.reload();
    let kept = shard.offsets().get("t", 0).unwrap();
    assert_eq!(
        (kept.offset, kept.leader_epoch, &*kept.metadata),
        (3, Some(LeaderEpoch(5)), "note")
    );
    assert_eq!((shard.offset("t", 1), shard.state()), (None, GroupState::Empty));
}

#[test]
fn commit_needs_a_member_unless_the_group_has_none() {
    let mut shard = Shard::new();
    assert!(matches!(shard.commit(claim("a", 1), "t", 0, 1), Err(GroupIdNotFound(_))));
    let offsets = [offset_at(shard.partition("t", 0), 1)];
    let old = Commit { knows_member_epochs: false, ..commit(claim("a", 1), &offsets) };
    assert_eq!(shard.commit_all(&old), [Err(IllegalGeneration)]);

    let member = shard.settle_alone(&join(""), b"");
    assert_eq!(shard.commit(standalone(), "t", 0, 1), Err(UnknownMemberId));
    shard.leave(&[leaver(&member.member_id)]);
    assert_eq!(shard.commit(standalone(), "t", 0, 1), Ok(()));
}

#[test]
fn standalone_offsets_age_from_their_commits_and_leave_an_idle_shard() {
    let mut shard = forgetful();
    shard.commit(standalone(), "t", 0, 1).unwrap();
    shard.pass(secs(30));
    shard.commit(standalone(), "t", 1, 1).unwrap();
    shard.pass(secs(29));
    assert_eq!(shard.offset("t", 0), Some(1));
    shard.pass(secs(2));
    assert_eq!((shard.offset("t", 0), shard.offset("t", 1)), (None, Some(1)));
    shard.pass(secs(30));
    assert_eq!((shard.kind(), shard.live_keys(), shard.groups.next_deadline()), (None, 0, None));
}

#[test]
fn commit_may_bring_its_own_retention() {
    let mut shard = Shard::new();
    let offsets = [offset_at(shard.partition("t", 0), 1)];
    shard.commit_all(&Commit { retention: Some(secs(5)), ..commit(standalone(), &offsets) });
    assert_eq!(shard.offset("t", 0), Some(1));
    shard.pass(secs(6));
    assert_eq!(shard.offset("t", 0), None);
}

/// For a group that has just emptied, long after its commit to `t`.
fn assert_offset_ages_from_now(shard: &mut Shard) {
    shard.pass(secs(30));
    shard.reload();
    shard.pass(secs(29));
    assert_eq!(shard.offset("t", 0), Some(1));
    shard.pass(secs(2));
    assert_eq!((shard.kind(), shard.live_keys()), (None, 0));
}

#[test]
fn classic_group_keeps_subscribed_offsets_until_it_has_long_been_empty() {
    let mut shard = forgetful();
    let member = shard.settle_alone(&join(""), b"");
    shard.commit(claim_of(&member), "t", 0, 1).unwrap();
    shard.commit(claim_of(&member), "other", 0, 1).unwrap();
    shard.pass_beating(RETENTION * 2, claim_of(&member));
    assert_eq!((shard.offset("t", 0), shard.offset("other", 0)), (Some(1), None));
    shard.leave(&[leaver(&member.member_id)]);
    assert_offset_ages_from_now(&mut shard);
}

#[test]
fn consumer_group_keeps_subscribed_offsets_until_it_has_long_been_empty() {
    let mut shard = forgetful();
    shard.beat(&first_beat("a")).unwrap();
    shard.commit(claim("a", 2), "t", 0, 1).unwrap();
    shard.commit(claim("a", 2), "other", 0, 1).unwrap();
    for _ in 0..4 {
        shard.pass(secs(30));
        shard.beat(&beat("a", 2)).unwrap();
    }
    assert_eq!((shard.offset("t", 0), shard.offset("other", 0)), (Some(1), None));
    shard.beat(&beat("a", -1)).unwrap();
    assert_offset_ages_from_now(&mut shard);
}

#[test]
fn nothing_expires_during_a_rebalance() {
    let mut shard = forgetful();
    let slow = shard.settle_alone(&join(""), b"");
    shard.commit(claim_of(&slow), "other", 0, 1).unwrap();
    shard.join(&Join { rebalance_timeout: RETENTION * 3, ..join("") });
    shard.pass_beating(RETENTION * 2, claim_of(&slow));
    assert_eq!(shard.offset("other", 0), Some(1));
}

#[test]
fn recreated_topic_inherits_no_offsets_in_any_group() {
    let mut shard = Shard::new();
    for group in ["a", "b", GROUP] {
        shard.commit(Claim { group, ..standalone() }, "t", 0, 1).unwrap();
    }
    shard.delete_topic("t");
    assert_eq!(shard.offset("t", 0), None);

    // The tombstone is still to be written, and must not erase this commit.
    shard.create_topic("t", 1);
    shard.commit(standalone(), "t", 0, 2).unwrap();
    shard.pass(Duration::ZERO);
    shard.reload();
    assert_eq!((shard.offset("t", 0), shard.live_keys()), (Some(2), 1));
}

#[test]
fn topic_recreated_while_the_shard_was_unloaded_inherits_no_offsets() {
    let mut shard = Shard::new();
    shard.commit(standalone(), "t", 0, 1).unwrap();
    let log = shard.log.clone();
    shard.load(&[]);
    shard.delete_topic("t");
    shard.create_topic("t", 1);

    shard.load(&log);
    assert_eq!(shard.offset("t", 0), None);
    shard.pass(Duration::ZERO);
    assert_eq!(shard.live_keys(), 0);
}

#[test]
fn only_what_is_not_in_use_can_be_deleted() {
    let mut shard = forgetful();
    let delete_group =
        |shard: &mut Shard| shard.step(|groups, step| groups.delete_group(GROUP, step));
    let member = shard.settle_alone(&join(""), b"");
    shard.commit(claim_of(&member), "t", 0, 1).unwrap();
    shard.commit(claim_of(&member), "other", 0, 1).unwrap();

    let topics = [("t", vec![0]), ("other", vec![0])];
    let outcomes = shard.step(|groups, step| groups.delete_offsets(GROUP, &topics, step));
    assert_eq!(outcomes, Ok(vec![Err(GroupSubscribedToTopic), Ok(())]));
    assert_eq!((shard.offset("t", 0), shard.offset("other", 0)), (Some(1), None));
    assert_eq!(delete_group(&mut shard), Err(NonEmptyGroup));

    shard.leave(&[leaver(&member.member_id)]);
    assert_eq!((delete_group(&mut shard), shard.live_keys()), (Ok(()), 0));
    assert!(matches!(delete_group(&mut shard), Err(GroupIdNotFound(_))));
    assert!(matches!(shard.groups.describe_classic(GROUP), Err(GroupIdNotFound(_))));
}

#[test]
fn ten_thousand_groups_load_and_then_expire_together() {
    let mut shard = forgetful();
    for index in 0..10_000 {
        shard.commit(Claim { group: &index.to_string(), ..standalone() }, "t", 0, 1).unwrap();
    }
    shard.reload();
    assert_eq!(shard.groups.list().count(), 10_000);
    shard.pass(RETENTION);
    assert_eq!((shard.live_keys(), shard.groups.next_deadline()), (0, None));
}
