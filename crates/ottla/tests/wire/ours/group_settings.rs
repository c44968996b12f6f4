//! The settings and the limits of groups.

use futures_util::future::join_all;

use crate::support::*;

#[tokio::test]
async fn a_full_group_refuses_newcomers_until_a_member_leaves() {
    let launch = Launch::new().set("group.max.size", "1").set("group.consumer.max.size", "1");
    let (node, topic) = (launch.start().await, Topic::unknown());

    let group = node.new_group().await;
    let member = group.classic(&topic).await.alone().await;
    for version in versions(ApiKey::JoinGroup) {
        let refused = group.classic(&topic).await.join_at(version).await;
        assert_eq!(refused, Err(GroupMaxSizeReached), "v{version}");
    }
    assert_eq!(member.heartbeat().await, Ok(()));
    member.leave().await.unwrap();
    group.classic(&topic).await.alone().await;

    let group = node.new_group().await;
    let mut member = group.consumer(&[&topic]).await.alone(0).await;
    let mut newcomer = group.consumer(&[&topic]).await;
    assert_eq!(newcomer.heartbeat().await, Err(GroupMaxSizeReached));
    member.leave(LEAVE).await.unwrap();
    assert_eq!(newcomer.heartbeat().await, Ok(()));
}

#[tokio::test]
async fn member_ids_that_are_never_used_cannot_pile_up() {
    const MOST: usize = 10_000;
    let node = Node::start().await;
    let group = node.new_group().await;
    let mut first = group.classic(&Topic::unknown()).await;

    let replies = join_all((0..=MOST).map(|_| group.ask(&first.request))).await;

    let named = replies.iter().filter(|reply| status(reply.error_code) == Err(MemberIdRequired));
    assert_eq!((named.count(), status(replies[MOST].error_code)), (MOST, Err(GroupMaxSizeReached)));
    first.request.member_id = replies[0].member_id.clone();
    assert_eq!(first.leave().await, Ok(()));
    first.request.member_id = text("");
    assert_eq!(status(first.join_once(9).await.error_code), Err(MemberIdRequired));
}

#[tokio::test]
async fn a_member_that_states_too_much_is_refused_and_disturbs_nobody() {
    let node = Node::start().await;
    let (group, topic) = (node.new_group().await, Topic::unknown());
    let member = group.classic(&topic).await.alone().await;
    let stating = async |bytes: usize| {
        let protocols = protocols(&["range"], &vec![0; bytes].into());
        group.classic(&topic).await.with(|request| request.with_protocols(protocols))
    };

    assert_eq!(stating(2 << 20).await.join().await, Err(InvalidRequest));
    assert_eq!(member.heartbeat().await, Ok(()));

    member.leave().await.unwrap();
    stating(1_000_000).await.alone_with(vec![0; 4 << 20].into()).await;
}

#[tokio::test]
async fn the_offsets_topic_and_a_commits_note_follow_their_settings() {
    let launch = Launch::new().set("offsets.topic.num.partitions", "3");
    let node = launch.set("offset.metadata.max.bytes", "4").start().await;
    let (group, [short, long]) = (node.new_group().await, node.new_partitions().await);
    let mut request = group.commit_request(&[(&short, 1), (&long, 2)]);
    for (entry, note) in request.topics[0].partitions.iter_mut().zip(["four", "five!"]) {
        entry.committed_metadata = Some(text(note));
    }

    assert_eq!(outcomes(group.ask(&request).await), [Ok(()), Err(OffsetMetadataTooLarge)]);
    assert_eq!(node.describe(&topic_name(OFFSETS_TOPIC)).await.partitions.len(), 3);
}

#[tokio::test]
async fn a_replication_factor_that_was_set_is_not_lowered_to_fit() {
    let node = Node::with("offsets.topic.replication.factor", "3").await;
    let found = node.find_coordinator(4, 0, "group").await;
    assert_eq!(status(found.error_code), Err(CoordinatorNotAvailable));
    let described = node.describe(&topic_name(OFFSETS_TOPIC)).await;
    assert_eq!(status(described.error_code), Err(UnknownTopicOrPartition));
}

#[tokio::test]
async fn an_initial_delay_that_was_set_is_waited_out() {
    let node = Node::with("group.initial.rebalance.delay.ms", "200000").await;
    let group = node.new_group().await;
    let mut member = group.classic(&Topic::unknown()).await;
    member.join_once(9).await;

    let mut joining = member.group.ask(&member.request);

    group.await_listing("classic PreparingRebalance").await;
    assert_waits(&mut joining).await;
}

#[tokio::test]
async fn the_consumer_protocol_can_be_turned_off() {
    let node = Node::with("group.coordinator.rebalance.protocols", "classic").await;
    let (group, topic) = (node.new_group().await, Topic::unknown());
    assert_eq!(group.consumer(&[&topic]).await.heartbeat().await, Err(UnsupportedVersion));
    group.classic(&topic).await.alone().await;
}

#[tokio::test]
async fn a_live_group_keeps_its_protocol_where_migration_is_off() {
    let node = Node::with("group.consumer.migration.policy", "disabled").await;
    let (group, topic) = (node.new_group().await, node.new_topic(1).await);
    let classic = group.classic(&topic).await.alone_with(assignment(&topic, &[0])).await;
    let mut consumer = group.consumer(&[&topic]).await;

    assert_eq!(consumer.heartbeat().await, Err(GroupIdNotFound));
    classic.leave().await.unwrap();
    assert_eq!(consumer.heartbeat().await, Ok(()));
}
