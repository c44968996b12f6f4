//! JoinGroup, SyncGroup, Heartbeat and LeaveGroup.

use tokio::join;

use crate::support::*;

#[tokio::test]
async fn every_version_makes_the_first_member_the_leader() {
    let (broker, topic) = (Broker::start().await, Topic::unknown());
    at_each_version(ApiKey::JoinGroup, async |version| {
        let mut member = broker.new_group().await.classic(&topic).await;
        if version >= 4 {
            let named = member.join_once(version).await;
            assert_eq!(
                (status(named.error_code), named.generation_id),
                (Err(MemberIdRequired), -1)
            );
        }

        let joined = member.join_once(version).await;

        assert_eq!((status(joined.error_code), joined.generation_id), (Ok(()), 1), "v{version}");
        assert!(member.id().starts_with("ottla-"), "it starts with the client id: {joined:?}");
        assert_eq!((joined.leader, joined.skip_assignment), (member.id(), false));
        assert_eq!(joined.protocol_type, since(7, version, Some(text("consumer")), None));
        assert_eq!(joined.protocol_name, Some(text("range")));
        let listed = only(joined.members);
        assert_eq!((listed.member_id, listed.metadata), (member.id(), subscription(&topic)));
        assert_eq!(member.sync(&[(member.id(), "all".into())]).await.unwrap(), "all");
    })
    .await;
}

#[tokio::test]
async fn every_version_refuses_a_join_that_cannot_work() {
    let (broker, topic) = (Broker::start().await, Topic::unknown());
    let group = broker.new_group().await;
    let member = group.classic(&topic).await.alone().await;
    let plain = || member.request.clone().with_member_id(text(""));
    let new_id = broker.new_group().await.id;
    let cases = [
        (plain().with_group_id(GroupId(text(""))), InvalidGroupId),
        (plain().with_session_timeout_ms(5999), InvalidSessionTimeout),
        (plain().with_session_timeout_ms(1_800_001), InvalidSessionTimeout),
        (plain().with_member_id(text("stranger")), UnknownMemberId),
        (plain().with_member_id(text("stranger")).with_group_id(new_id), UnknownMemberId),
        (plain().with_protocol_type(text("connect")), InconsistentGroupProtocol),
        (plain().with_protocols(Vec::new()), InconsistentGroupProtocol),
        (plain().with_protocols(protocols(&["other"], &Bytes::new())), InconsistentGroupProtocol),
    ];
    for version in versions(ApiKey::JoinGroup) {
        for (request, expected) in &cases {
            let reply = group.ask_at(version, request).await;
            let seen = (status(reply.error_code), reply.generation_id, reply.members.len());
            assert_eq!(seen, (Err(*expected), -1, 0), "v{version} {request:?}");
        }
    }
    assert_eq!(member.heartbeat().await, Ok(()), "a refused join disturbs nobody");
}

#[tokio::test]
async fn a_newcomer_waits_for_the_others_and_a_follower_for_its_leader() {
    let (broker, topic) = (Broker::start().await, Topic::unknown());
    let group = broker.new_group().await;
    let mut leader = group.classic(&topic).await.alone().await;
    let mut follower = group.classic(&topic).await;

    let mut joining = Box::pin(follower.join());
    assert_waits(&mut joining).await;
    let (led, followed) = join!(leader.rejoin_when_told(), joining);
    let followed = followed.unwrap();

    assert_eq!((led.generation_id, followed.generation_id), (2, 2));
    assert_eq!((followed.leader, followed.members), (leader.id(), Vec::new()));
    let members = sorted(led.members.into_iter().map(|member| member.member_id));
    assert_eq!(members, sorted([leader.id(), follower.id()]));
    assert_eq!(follower.heartbeat().await, Ok(()));

    let mut syncing = follower.sync(&[]);
    assert_waits(&mut syncing).await;
    assert_eq!(leader.sync(&[(follower.id(), "all".into())]).await.unwrap(), "");
    assert_eq!(syncing.await.unwrap(), "all");
}

#[tokio::test]
async fn a_follower_that_joins_again_starts_a_rebalance_only_if_it_has_changed() {
    let (broker, topic) = (Broker::start().await, Topic::unknown());
    let group = broker.new_group().await;
    let mut leader = group.classic(&topic).await.alone().await;
    let mut follower = leader.admit(group.classic(&topic).await).await;

    assert_eq!(follower.join().await.unwrap().generation_id, 2);
    assert_eq!(leader.heartbeat().await, Ok(()));

    // This is how a cooperative consumer hands over what it has given up.
    let changed = subscription(&Topic::unknown());
    follower.request.protocols[0].metadata = changed.clone();
    let (led, _) = join!(leader.rejoin_when_told(), follower.join());
    assert_eq!(led.generation_id, 3);
    assert!(led.members.iter().any(|member| member.metadata == changed), "{led:?}");
}

#[tokio::test]
async fn another_protocol_type_is_carried_unread_in_a_protocol_that_all_know() {
    let (broker, topic) = (Broker::start().await, Topic::unknown());
    let group = broker.new_group().await;
    let opaque = Bytes::from_static(b"\xff not a subscription");
    let worker = async |names| {
        let member = group.classic(&topic).await;
        member.with(|r| {
            r.with_protocol_type(text("connect")).with_protocols(protocols(names, &opaque))
        })
    };
    let mut new = worker(&["sessioned", "compatible", "default"]).await.alone().await;
    let mut old = worker(&["compatible", "default"]).await;

    let (led, _) = join!(new.rejoin_when_told(), old.join());

    assert_eq!(led.protocol_type, Some(text("connect")));
    assert_eq!(led.protocol_name, Some(text("compatible")));
    assert_eq!(Vec::from_iter(led.members.iter().map(|m| &m.metadata)), [&opaque; 2]);
}

#[tokio::test]
async fn every_version_syncs_with_a_member_of_the_current_generation() {
    let (broker, topic) = (Broker::start().await, Topic::unknown());
    at_each_version(ApiKey::SyncGroup, async |version| {
        let group = broker.new_group().await;
        let mut member = group.classic(&topic).await;
        member.join().await.unwrap();
        let plain = || member.sync_request(&[(member.id(), "first".into())]);

        let mut cases = vec![
            (plain().with_generation_id(2), IllegalGeneration),
            (plain().with_member_id(text("stranger")), UnknownMemberId),
            (plain().with_group_id(broker.new_group().await.id), UnknownMemberId),
            (plain().with_group_id(GroupId(text(""))), InvalidGroupId),
        ];
        if version >= 5 {
            cases.push((plain().with_protocol_name(Some(text("x"))), InconsistentGroupProtocol));
            cases.push((plain().with_protocol_type(Some(text("x"))), InconsistentGroupProtocol));
        }
        for (request, expected) in cases {
            let reply = group.ask_at(version, &request).await;
            assert_eq!(status(reply.error_code), Err(expected), "v{version} {request:?}");
        }

        // A generation's assignment is made once.
        for request in [plain(), member.sync_request(&[(member.id(), "second".into())])] {
            let reply = group.ask_at(version, &request).await;
            assert_eq!((status(reply.error_code), reply.assignment), (Ok(()), "first".into()));
            assert_eq!(reply.protocol_type, since(5, version, Some(text("consumer")), None));
            assert_eq!(reply.protocol_name, since(5, version, Some(text("range")), None));
        }
    })
    .await;
}

#[tokio::test]
async fn a_follower_that_waits_for_a_leader_who_leaves_is_sent_back_to_join() {
    let (broker, topic) = (Broker::start().await, Topic::unknown());
    let group = broker.new_group().await;
    let mut leader = group.classic(&topic).await.alone().await;
    let mut follower = group.classic(&topic).await;
    join!(leader.rejoin_when_told(), follower.join()).1.unwrap();
    let mut syncing = follower.sync(&[]);
    assert_waits(&mut syncing).await;

    leader.leave().await.unwrap();

    assert_eq!(syncing.await, Err(RebalanceInProgress));
    assert_eq!(follower.sync(&[]).await, Err(RebalanceInProgress));
    let joined = follower.join().await.unwrap();
    assert_eq!((joined.generation_id, joined.leader), (3, follower.id()));
}

#[tokio::test]
async fn every_version_of_heartbeat_tells_a_member_where_it_stands() {
    let (broker, topic) = (Broker::start().await, Topic::unknown());
    let group = broker.new_group().await;
    let mut leader = group.classic(&topic).await.alone().await;
    let follower = leader.admit(group.classic(&topic).await).await;
    let assert_answers = async |request: HeartbeatRequest, expected| {
        for version in versions(ApiKey::Heartbeat) {
            let reply = group.ask_at(version, &request).await;
            assert_eq!(status(reply.error_code), expected, "v{version} {request:?}");
        }
    };
    let plain = || leader.heartbeat_request();

    assert_answers(plain(), Ok(())).await;
    assert_answers(plain().with_generation_id(1), Err(IllegalGeneration)).await;
    assert_answers(plain().with_member_id(text("stranger")), Err(UnknownMemberId)).await;
    assert_answers(plain().with_group_id(broker.new_group().await.id), Err(UnknownMemberId)).await;
    assert_answers(plain().with_group_id(GroupId(text(""))), Err(InvalidGroupId)).await;
    follower.leave().await.unwrap();
    assert_answers(plain(), Err(RebalanceInProgress)).await;
}

#[tokio::test]
async fn every_version_lets_a_member_leave_once() {
    let (broker, topic) = (Broker::start().await, Topic::unknown());
    at_each_version(ApiKey::LeaveGroup, async |version| {
        let group = broker.new_group().await;
        let stranger = group.classic(&topic).await.with(|r| r.with_member_id(text("stranger")));
        assert_eq!(stranger.leave_at(version).await, Err(UnknownMemberId), "v{version}");
        let member = group.classic(&topic).await.alone().await;

        assert_eq!(member.leave_at(version).await, Ok(()), "v{version}");

        assert_eq!(member.leave_at(version).await, Err(UnknownMemberId), "v{version}");
        assert_eq!(member.heartbeat().await, Err(UnknownMemberId));
        group.await_listing("classic Empty").await;
    })
    .await;
}

#[tokio::test]
async fn a_silent_member_is_dropped_when_its_session_ends() {
    let (broker, topic) = (Broker::start().await, Topic::unknown());
    let group = broker.new_group().await;
    let mut leader = group.classic(&topic).await.alone().await;
    let shortest = group.classic(&topic).await.with(|r| r.with_session_timeout_ms(6000));
    let silent = leader.admit(shortest).await;

    let joined = leader.rejoin_when_told().await;

    assert_eq!(only(joined.members).member_id, leader.id());
    assert_eq!(silent.heartbeat().await, Err(UnknownMemberId));
}

/// This is what makes a Java consumer that overran `max.poll.interval.ms` fail its commit.
#[tokio::test]
async fn a_member_that_misses_the_rebalance_is_dropped_and_cannot_commit() {
    let broker = Broker::start().await;
    let (group, partition) = (broker.new_group().await, broker.new_partition().await);
    let mut leader = group.classic(&partition.topic).await.alone().await;
    let slow = group.classic(&partition.topic).await.with(|r| r.with_rebalance_timeout_ms(200));
    let slow = leader.admit(slow).await;

    // The group waits for as long as its most patient member asks.
    leader.request.rebalance_timeout_ms = 200;
    let joined = leader.join().await.unwrap();

    assert_eq!(only(joined.members).member_id, leader.id());
    assert_eq!(slow.commit(&partition, 1).await, Err(UnknownMemberId));
    assert_eq!(group.offset(&partition).await, NO_OFFSET);
}

#[tokio::test]
async fn a_leader_that_never_assigns_is_dropped() {
    let (broker, topic) = (Broker::start().await, Topic::unknown());
    let group = broker.new_group().await;
    let mut leader = group.classic(&topic).await.alone().await;

    leader.request.rebalance_timeout_ms = 200;
    leader.join().await.unwrap();

    group.await_listing("classic Empty").await;
    assert_eq!(leader.sync(&[]).await, Err(UnknownMemberId));
}
