//! Groups that change their protocol.

use bytes::Bytes;
use ottla_coordinator::consumer_protocol::{Assignment, Subscription, TopicPartitions};
use ottla_coordinator::groups::GroupError::*;
use ottla_coordinator::groups::{ConsumerHeartbeat, GroupState, GroupType, Join, Joined};

use crate::requests::*;
use crate::shard::Shard;

fn of_t(partitions: &[u32]) -> Vec<TopicPartitions> {
    vec![TopicPartitions { topic: "t".into(), partitions: partitions.to_vec() }]
}

fn assignment(partitions: &[u32]) -> Bytes {
    Assignment { partitions: of_t(partitions), ..Assignment::default() }.encode()
}

/// A classic member and the consumer `new`, with two partitions each.
fn mix(shard: &mut Shard) -> Joined {
    let old = shard.settle_alone(&join(""), &assignment(&[0, 1, 2, 3]));
    let new = shard.beat(&first_beat("new")).unwrap();
    assert_eq!(assigned(&new), []);
    assert_eq!(shard.heartbeat(claim_of(&old)), Err(RebalanceInProgress));

    let old = shard.join_now(&join(&old.member_id)).unwrap();
    let kept = Assignment::decode(&shard.sync_now(claim_of(&old), &[]).unwrap()).unwrap();
    assert_eq!(kept.partitions[0].partitions.len(), 2);
    assert_eq!(assigned(&shard.beat(&beat("new", new.member_epoch)).unwrap()).len(), 2);
    assert_eq!(shard.kind(), Some((GroupType::Consumer, GroupState::Stable)));
    old
}

#[test]
fn group_goes_to_the_consumer_protocol_and_back_with_its_offsets() {
    let mut shard = Shard::new();
    let old = mix(&mut shard);
    shard.commit(claim_of(&old), "t", 0, 9).unwrap();

    shard.beat(&beat("new", -1)).unwrap();
    shard.reload();
    assert_eq!(shard.kind(), Some((GroupType::Classic, GroupState::PreparingRebalance)));
    assert_eq!(shard.commit(claim_of(&old), "t", 1, 9), Ok(()));
    assert_eq!(shard.join_now(&join(&old.member_id)).unwrap().leader, old.member_id);
    assert_eq!((shard.offset("t", 0), shard.live_keys()), (Some(9), 3));
}

#[test]
fn upgrade_does_not_hand_out_what_a_cooperative_member_is_still_revoking() {
    let mut shard = Shard::new();
    let (topics, owned) = (vec!["t".into()], of_t(&[0, 1, 2, 3]));
    let owning = Subscription { version: 1, topics, owned, ..Subscription::default() }.encode();
    shard.settle_alone(
        &Join { protocols: vec![("sticky", &owning)], ..join("") },
        &assignment(&[0, 1]),
    );
    assert_eq!(assigned(&shard.beat(&first_beat("new")).unwrap()), []);
}

#[test]
fn static_member_changes_protocol_both_ways_and_keeps_its_partitions() {
    let mut shard = Shard::new();
    shard.settle_alone(&static_join("i"), &assignment(&[0, 1, 2, 3]));
    let upgraded = ConsumerHeartbeat { instance_id: Some("i"), ..first_beat("new") };
    assert_eq!(assigned(&shard.beat(&upgraded).unwrap()), [0, 1, 2, 3]);

    let back = shard.join_now(&static_join("i")).unwrap();
    assert_eq!(shard.kind(), Some((GroupType::Classic, GroupState::Stable)));
    assert_eq!(shard.sync_now(claim_of(&back), &[]), Ok(assignment(&[0, 1, 2, 3])));
}

#[test]
fn group_that_cannot_be_upgraded_is_left_alone() {
    let custom = Assignment { user_data: Some("mine".into()), ..Assignment::default() }.encode();
    for (allows_upgrade, protocol_type, assignment) in [
        (false, "consumer", assignment(&[0])),
        (true, "connect", assignment(&[0])),
        (true, "consumer", custom),
        (true, "consumer", "garbage".into()),
    ] {
        let mut shard = Shard::with(|config, _| config.consumer.allows_upgrade = allows_upgrade);
        let member = shard.settle_alone(&Join { protocol_type, ..join("") }, &assignment);
        assert!(matches!(shard.beat(&first_beat("new")), Err(GroupIdNotFound(_))));
        assert_eq!(shard.heartbeat(claim_of(&member)), Ok(()));
    }
}

#[test]
fn classic_members_carry_on_in_a_group_that_may_not_be_downgraded() {
    let mut shard = Shard::with(|config, _| config.consumer.allows_downgrade = false);
    let old = mix(&mut shard);
    shard.beat(&beat("new", -1)).unwrap();
    assert_eq!(shard.heartbeat(claim_of(&old)), Err(RebalanceInProgress));
    let old = shard.join_now(&join(&old.member_id)).unwrap();
    assert_eq!(shard.sync_now(claim_of(&old), &[]), Ok(assignment(&[0, 1, 2, 3])));
    assert_eq!(shard.kind(), Some((GroupType::Consumer, GroupState::Stable)));
}

#[test]
fn with_migration_disabled_only_an_empty_group_changes_protocol() {
    let mut shard = Shard::with(|config, _| {
        (config.consumer.allows_upgrade, config.consumer.allows_downgrade) = (false, false);
    });
    shard.beat(&first_beat("new")).unwrap();
    assert!(matches!(shard.join_now(&join("")), Err(InconsistentGroupProtocol(_))));
    shard.beat(&beat("new", -1)).unwrap();
    let old = shard.settle_alone(&join(""), b"");
    shard.leave(&[leaver(&old.member_id)]);
    assert_eq!(assigned(&shard.beat(&first_beat("new")).unwrap()).len(), 4);
}
