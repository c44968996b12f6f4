//! The consumer protocol.

use ottla_coordinator::groups::GroupError::*;
use ottla_coordinator::groups::{Cause, ConsumerHeartbeat, GroupState, OffsetReader};

use crate::requests::*;
use crate::shard::{Shard, secs};

/// `a` joins at epoch 2 and `b` at 3. Returns the partitions that `a` is told it may keep.
fn start_handover(shard: &mut Shard) -> Vec<i32> {
    let a = shard.beat(&first_beat("a")).unwrap();
    assert_eq!((a.member_epoch, assigned(&a)), (2, vec![0, 1, 2, 3]));
    let b = shard.beat(&first_beat("b")).unwrap();
    assert_eq!((b.member_epoch, assigned(&b)), (3, vec![]));
    let a = shard.beat(&beat("a", 2)).unwrap();
    assert_eq!((a.member_epoch, assigned(&a).len()), (2, 2));
    assigned(&a)
}

#[test]
fn partition_moves_only_once_its_owner_has_let_go() {
    let mut shard = Shard::new();
    let kept = start_handover(&mut shard);
    shard.beat_owning("a", 2, &[0, 1, 2, 3]).unwrap();
    shard.reload();
    assert_eq!(shard.beat(&beat("b", 3)).unwrap().assignment, None);
    assert_eq!(shard.state(), GroupState::Reconciling);

    assert_eq!(shard.beat_owning("a", 2, &kept).unwrap().member_epoch, 3);
    let gained = assigned(&shard.beat(&beat("b", 3)).unwrap());
    assert!(gained.len() == 2 && gained.iter().all(|index| !kept.contains(index)));
    assert_eq!(shard.state(), GroupState::Stable);

    let written = shard.log.len();
    assert_eq!(shard.beat(&beat("b", 3)).unwrap().assignment, None);
    assert_eq!(shard.log.len(), written);
}

#[test]
fn member_that_does_not_let_go_in_time_is_removed() {
    let mut shard = Shard::new();
    start_handover(&mut shard);
    shard.pass(REBALANCE);
    assert_eq!(shard.last_cause(), Cause::RevocationTimeout);
    assert_eq!(shard.beat(&beat("a", 2)), Err(UnknownMemberId));
    assert_eq!(assigned(&shard.beat(&beat("b", 3)).unwrap()), [0, 1, 2, 3]);
}

#[test]
fn epoch_before_is_good_only_for_a_member_that_missed_a_reply() {
    let mut shard = Shard::new();
    let kept = start_handover(&mut shard);
    shard.beat_owning("a", 2, &kept).unwrap();
    assert_eq!(shard.beat_owning("a", 2, &kept).unwrap().member_epoch, 3);
    assert_eq!(shard.beat_owning("a", 2, &[0, 1, 2, 3]), Err(FencedMemberEpoch));
    assert_eq!(shard.beat_owning("a", 1, &kept), Err(FencedMemberEpoch));
    assert_eq!(shard.beat_owning("a", 4, &kept), Err(FencedMemberEpoch));
}

#[test]
fn older_epoch_commits_only_what_the_member_has_owned_since() {
    let mut shard = Shard::new();
    shard.beat(&first_beat("a")).unwrap();
    shard.grow_topic("t", 1);
    assert_eq!(shard.beat(&beat("a", 2)).unwrap().member_epoch, 3);
    assert_eq!(shard.last_cause(), Cause::TopicsChanged);
    shard.reload();

    assert_eq!(shard.commit(claim("a", 2), "t", 0, 1), Ok(()));
    assert_eq!(shard.commit(claim("a", 2), "t", 4, 1), Err(StaleMemberEpoch));
    assert_eq!(shard.commit(claim("a", 3), "t", 4, 1), Ok(()));
    assert_eq!(shard.commit(claim("a", 4), "t", 0, 1), Err(StaleMemberEpoch));
    assert_eq!(shard.commit(standalone(), "t", 0, 1), Err(UnknownMemberId));
    let reader = OffsetReader { group: GROUP, member_id: Some("a"), member_epoch: 2 };
    assert_eq!(shard.groups.offsets(reader), Err(StaleMemberEpoch));
}

#[test]
fn instance_id_passes_on_only_after_its_holder_has_stepped_away() {
    let mut shard = Shard::new();
    let as_static = |beat| ConsumerHeartbeat { instance_id: Some("i"), ..beat };
    let old = shard.beat(&as_static(first_beat("old"))).unwrap();
    assert_eq!(shard.beat(&as_static(first_beat("new"))), Err(UnreleasedInstanceId));

    assert_eq!(shard.beat(&as_static(beat("old", -2))).unwrap().member_epoch, -2);
    let new = shard.beat(&as_static(first_beat("new"))).unwrap();
    assert_eq!((new.member_epoch, new.assignment), (old.member_epoch, old.assignment));
    assert_eq!(shard.beat(&as_static(beat("old", 2))), Err(FencedInstanceId));
}

#[test]
fn pattern_matches_whole_names_and_follows_the_metadata() {
    let mut shard = Shard::new();
    shard.create_topic("log-1", 1);
    shard.create_topic("catalog-1", 8);
    let by_pattern =
        |regex| ConsumerHeartbeat { topics: None, regex: Some(regex), ..first_beat("a") };
    assert_eq!(assigned(&shard.beat(&by_pattern(r"log-\d|x")).unwrap()), [0]);

    shard.create_topic("log-2", 2);
    assert_eq!(assigned(&shard.beat(&beat("a", 2)).unwrap()), [0, 0, 1]);
    for bad in ["(", "a)|(b", "((a{999}){999}){999}"] {
        assert!(matches!(shard.beat(&by_pattern(bad)), Err(InvalidRegularExpression(_))), "{bad}");
    }

    shard.beat(&beat("a", -1)).unwrap();
    shard.step(|groups, step| groups.delete_group(GROUP, step)).unwrap();
    assert_eq!(shard.live_keys(), 0);
}

#[test]
fn members_that_come_within_the_interval_share_one_assignment() {
    let mut shard = Shard::with(|config, _| config.consumer.assignment_interval = secs(1));
    assert_eq!(assigned(&shard.beat(&first_beat("a")).unwrap()).len(), 4);
    for id in ["b", "c", "d"] {
        assert_eq!(shard.beat(&first_beat(id)).unwrap().member_epoch, 2);
    }
    assert_eq!(shard.state(), GroupState::Assigning);
    shard.pass(secs(1));
    assert_eq!(assigned(&shard.beat(&beat("a", 2)).unwrap()).len(), 1);
}

#[test]
fn members_choose_the_assignor() {
    let mut shard = Shard::new();
    let choose = |name, beat| ConsumerHeartbeat { assignor: Some(name), ..beat };
    assert_eq!(shard.beat(&choose("mine", first_beat("a"))), Err(UnsupportedAssignor));
    shard.beat(&first_beat("a")).unwrap();
    assert_eq!(shard.beat(&choose("range", beat("a", 2))).unwrap().member_epoch, 3);
    assert_eq!(shard.groups.describe_consumer(GROUP, &shard.image).unwrap().assignor, "range");
}

#[test]
fn malformed_heartbeats_create_no_group() {
    let mut shard = Shard::new();
    for bad in [
        first_beat(" "),
        ConsumerHeartbeat { group: "", ..first_beat("a") },
        ConsumerHeartbeat { rebalance_timeout: None, ..first_beat("a") },
        ConsumerHeartbeat { topics: None, ..first_beat("a") },
        ConsumerHeartbeat { owned: None, ..first_beat("a") },
        beat("a", -2),
        beat("a", -3),
    ] {
        assert!(matches!(shard.beat(&bad), Err(InvalidRequest(_))), "{bad:?}");
    }
    assert!(matches!(shard.beat(&beat("a", 5)), Err(GroupIdNotFound(_))));
    assert_eq!(shard.kind(), None);
}

#[test]
fn thousand_members_settle_with_a_few_records_each() {
    let mut shard = Shard::with(|config, _| config.consumer.assignment_interval = secs(1));
    shard.grow_topic("t", 9_996);
    let mut members = Vec::from_iter((0..1_000).map(|index| (format!("m{index}"), 0, Vec::new())));
    for _ in 0..4 {
        for (id, epoch, owned) in &mut members {
            let reply = match epoch {
                0 => shard.beat(&first_beat(id)).unwrap(),
                _ => shard.beat_owning(id, *epoch, owned).unwrap(),
            };
            *epoch = reply.member_epoch;
            if reply.assignment.is_some() {
                *owned = assigned(&reply);
            }
        }
        shard.pass(secs(5));
    }
    assert_eq!(shard.state(), GroupState::Stable);
    assert!(members.iter().all(|(_, _, owned)| owned.len() == 10));
    assert!(shard.log.len() < 7 * members.len(), "{} records", shard.log.len());
}
