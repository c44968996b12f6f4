//! What clients cannot make a shard hold.

use ottla_coordinator::groups::GroupError::*;
use ottla_coordinator::groups::{Caller, Claim, ConsumerHeartbeat, Footprint, Join};

use crate::requests::*;
use crate::shard::Shard;

#[test]
fn full_groups_refuse_newcomers_but_not_their_members() {
    let mut shard = Shard::with(|config, _| config.classic.max_size = 2);
    shard.settle_pair(&join(""), &static_join("b"));
    assert!(matches!(shard.join_now(&join("")), Err(GroupMaxSizeReached(_))));
    shard.join_now(&static_join("b")).unwrap();

    let mut shard = Shard::with(|config, _| config.consumer.max_size = 1);
    shard.beat(&first_beat("a")).unwrap();
    assert!(matches!(shard.beat(&first_beat("b")), Err(GroupMaxSizeReached(_))));
    shard.beat(&first_beat("a")).unwrap();
}

#[test]
fn group_shrinks_to_a_lowered_limit() {
    let mut shard = Shard::new();
    let (a, b) = shard.settle_pair(&join(""), &join(""));
    shard.config.classic.max_size = 1;
    shard.reload();
    let first = shard.join(&join(&b.member_id));
    assert!(matches!(shard.join_now(&join(&a.member_id)), Err(GroupMaxSizeReached(_))));
    assert_eq!(shard.joined(first).unwrap().members.len(), 1);
}

#[test]
fn ids_that_are_handed_out_are_limited_until_they_lapse() {
    let mut shard = Shard::with(|_, limits| limits.pending_members = 1);
    shard.get_member_id();
    let another = Join { requires_member_id: true, ..join("") };
    assert!(matches!(shard.join_now(&another), Err(GroupMaxSizeReached(_))));
    shard.pass(SESSION);
    assert_eq!(shard.join_now(&another), Err(MemberIdRequired));
}

#[test]
fn metadata_is_limited_for_a_member_and_for_its_group() {
    let mut shard =
        Shard::with(|_, limits| (limits.member_bytes, limits.group_bytes) = (2_000, 3_000));
    let bytes = [0; 4_000];
    let stating = |len| Join { protocols: vec![("range", &bytes[..len])], ..join("") };
    assert!(matches!(shard.join_now(&stating(2_000)), Err(InvalidRequest(_))));
    let member = shard.join_now(&stating(1_500)).unwrap();
    assert!(matches!(shard.join_now(&stating(1_500)), Err(GroupMaxSizeReached(_))));
    let refused = shard.sync_now(claim_of(&member), &[(&member.member_id, &bytes)]);
    assert!(matches!(refused, Err(InvalidRequest(_))));
}

#[test]
fn subscription_that_members_share_counts_once() {
    let mut shard = Shard::with(|_, limits| limits.group_bytes = 8_000);
    let (shared, own) = ("s".repeat(4_000), "o".repeat(4_000));
    let wanting = |id, topic| ConsumerHeartbeat { topics: Some(vec![topic]), ..first_beat(id) };
    for id in ["a", "b", "c"] {
        shard.beat(&wanting(id, &shared)).unwrap();
    }
    assert!(matches!(shard.beat(&wanting("d", &own)), Err(GroupMaxSizeReached(_))));
}

#[test]
fn no_string_reaches_a_record_that_cannot_hold_it() {
    let mut shard = Shard::new();
    let (longest, too_long) = ("x".repeat(32_767), "x".repeat(32_768));
    assert_eq!(shard.join_now(&Join { group: &too_long, ..join("") }), Err(InvalidGroupId));
    assert!(matches!(shard.join_now(&static_join(&too_long)), Err(InvalidRequest(_))));
    assert!(matches!(shard.beat(&first_beat(&too_long)), Err(InvalidRequest(_))));

    let caller = Caller { client_id: &longest, ..CALLER };
    let member = shard.settle_alone(&Join { caller, ..static_join(&longest) }, b"");
    shard.reload();
    assert_eq!(shard.heartbeat(claim_of(&member)), Ok(()));
}

#[test]
fn long_group_id_cannot_blow_up_a_commit_or_a_deletion() {
    let mut shard = Shard::with(|_, limits| limits.group_bytes = 2_500);
    let group = "g".repeat(1_000);
    let claim = Claim { group: &group, ..standalone() };
    let offsets = [0, 1, 2].map(|index| offset_at(shard.partition("t", index), 1));
    assert_eq!(shard.commit_all(&commit(claim, &offsets))[0], Err(InvalidCommitOffsetSize));
    let outcomes = [0, 1, 2, 0].map(|index| shard.commit(claim, "t", index, 1));
    assert_eq!(outcomes, [Ok(()), Ok(()), Err(InvalidCommitOffsetSize), Ok(())]);
}

#[test]
fn groups_and_patterns_are_limited() {
    let mut shard = Shard::with(|_, limits| (limits.groups, limits.patterns) = (1, 1));
    let matching = |id, regex| ConsumerHeartbeat { regex: Some(regex), ..first_beat(id) };
    shard.beat(&matching("a", "t.*")).unwrap();
    shard.beat(&matching("b", "t.*")).unwrap();
    assert!(matches!(shard.beat(&matching("c", "u.*")), Err(InvalidRegularExpression(_))));
    assert_eq!(shard.join_now(&Join { group: "more", ..join("") }), Err(CoordinatorNotAvailable));
}

#[test]
fn full_node_refuses_growth_and_goes_on_serving_what_it_has() {
    let mut shard = Shard::new();
    let member = shard.settle_alone(&join(""), b"");
    shard.commit(claim_of(&member), "t", 0, 1).unwrap();
    let other = Claim { group: "other", ..standalone() };
    shard.commit(other, "t", 0, 1).unwrap();
    let held = shard.groups.bytes_of(GROUP) + shard.groups.bytes_of("other");
    shard.footprint = Footprint::new(held);

    // A machine that is thrown away gives its share back.
    for _ in 0..2 {
        shard.reload();
        assert_eq!(shard.commit(claim_of(&member), "t", 0, 2), Ok(()));
        assert_eq!(shard.commit(claim_of(&member), "t", 1, 2), Err(CoordinatorNotAvailable));
        assert_eq!(shard.join_now(&join("")), Err(CoordinatorNotAvailable));
        assert_eq!(
            shard.join_now(&Join { group: "new", ..join("") }),
            Err(CoordinatorNotAvailable)
        );
    }
    shard.step(|groups, step| groups.delete_group("other", step)).unwrap();
    assert_eq!(shard.commit(claim_of(&member), "t", 1, 2), Ok(()));
}

#[test]
fn short_requests_cannot_make_an_assignment_huge() {
    let mut shard = Shard::with(|_, limits| limits.subscribed_pairs = 5);
    let wanting = |id, name| ConsumerHeartbeat {
        regex: Some("t.*"),
        topics: Some(vec![name]),
        ..first_beat(id)
    };
    shard.beat(&wanting("a", "own-a")).unwrap();
    shard.beat(&wanting("b", "own-b")).unwrap();
    assert!(matches!(shard.beat(&wanting("c", "own-c")), Err(GroupMaxSizeReached(_))));
    shard.beat(&wanting("c", "own-a")).unwrap();
}
