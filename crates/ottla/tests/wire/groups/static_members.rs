//! Members with an instance id, which keep their partitions across their own restart (KIP-345).

use leave_group_request::MemberIdentity;

use crate::support::*;

#[tokio::test]
async fn a_classic_member_that_returns_fences_its_old_self_without_a_rebalance() {
    let broker = Broker::start().await;
    let (group, partition) = (broker.new_group().await, broker.new_partition().await);
    let instance = async |id| group.classic(&partition.topic).await.with_instance(id);
    let mut leader = instance("leader").await.alone().await;
    let mut old = leader.admit(instance("follower").await).await;

    for version in versions_from(5, ApiKey::JoinGroup) {
        let mut new = instance("follower").await;
        let joined = new.join_once(version).await;

        assert_eq!((status(joined.error_code), joined.generation_id), (Ok(()), 2), "v{version}");
        assert!(new.id().starts_with("follower-") && new.id() != old.id(), "{joined:?}");
        assert_eq!(new.sync(&[]).await.unwrap(), "follower's");
        assert_eq!(new.commit(&partition, 1).await, Ok(()));
        assert_eq!(leader.heartbeat().await, Ok(()));

        assert_eq!(old.heartbeat().await, Err(FencedInstanceId));
        assert_eq!(old.sync(&[]).await, Err(FencedInstanceId));
        assert_eq!(old.commit(&partition, 2).await, Err(FencedInstanceId));
        assert_eq!(old.leave().await, Err(FencedInstanceId));
        assert_eq!(old.join_at(version).await, Err(FencedInstanceId));
        old = new;
    }
}

#[tokio::test]
async fn a_leader_that_returns_is_kept_from_assigning_again() {
    let (broker, topic) = (Broker::start().await, Topic::unknown());
    let group = broker.new_group().await;
    let mut old = group.classic(&topic).await.with_instance("leader").alone().await;

    for version in versions_from(5, ApiKey::JoinGroup) {
        let mut new = group.classic(&topic).await.with_instance("leader");
        let joined = new.join_at(version).await.unwrap();

        // Before KIP-814 it is not told that it leads.
        assert_eq!(joined.leader, since(9, version, new.id(), old.id()), "v{version}");
        assert_eq!((joined.generation_id, joined.skip_assignment), (1, version >= 9));
        let instances = Vec::from_iter(joined.members.into_iter().map(|m| m.group_instance_id));
        assert_eq!(instances, since(9, version, vec![Some(text("leader"))], Vec::new()));
        assert_eq!(new.sync(&[]).await.unwrap(), "all");
        old = new;
    }
}

#[tokio::test]
async fn an_administrator_removes_members_by_their_instance_ids() {
    let (broker, topic) = (Broker::start().await, Topic::unknown());
    let group = broker.new_group().await;
    let mut leader = group.classic(&topic).await.alone().await;
    let gone = leader.admit(group.classic(&topic).await.with_instance("gone")).await;
    let named = |id| MemberIdentity::default().with_group_instance_id(Some(text(id)));
    let request = LeaveGroupRequest::default().with_group_id(group.id.clone());

    let reply = group.ask(&request.with_members(vec![named("gone"), named("stranger")])).await;

    let outcomes = reply.members.into_iter().map(|m| (m.group_instance_id, status(m.error_code)));
    let expected = [(Some(text("gone")), Ok(())), (Some(text("stranger")), Err(UnknownMemberId))];
    assert_eq!(Vec::from_iter(outcomes), expected);
    assert_eq!(gone.heartbeat().await, Err(UnknownMemberId));
    assert_eq!(leader.heartbeat().await, Err(RebalanceInProgress));
}

#[tokio::test]
async fn a_consumer_takes_over_an_instance_only_once_its_holder_has_stepped_out() {
    let broker = Broker::start().await;
    let (group, topic) = (broker.new_group().await, broker.new_topic(2).await);
    let instance = async || {
        group.consumer(&[&topic]).await.with(|request| request.with_instance_id(Some(text("one"))))
    };
    let (mut old, mut new) = (instance().await, instance().await);
    let mut other = group.consumer(&[&topic]).await;
    share([(&mut old, 1), (&mut other, 1)]).await;
    let (held, epoch) = (old.owned.clone(), other.epoch());

    assert_eq!(new.heartbeat().await, Err(UnreleasedInstanceId));
    old.leave(LEAVE_FOR_A_WHILE).await.unwrap();
    other.heartbeat().await.unwrap();
    assert_eq!(new.heartbeat().await, Ok(()));

    assert_eq!((&new.owned, new.epoch()), (&held, epoch));
    assert_eq!((other.owned.len(), other.epoch()), (1, epoch));
    assert_eq!(old.heartbeat().await, Err(FencedInstanceId));

    new.leave(LEAVE).await.unwrap();
    share([(&mut other, 2)]).await;
}
