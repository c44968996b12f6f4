//! ConsumerGroupHeartbeat (KIP-848).

use crate::support::*;

#[tokio::test]
async fn every_version_joins_is_assigned_and_leaves() {
    let broker = Broker::start().await;
    let topic = broker.new_topic(3).await;
    at_each_version(ApiKey::ConsumerGroupHeartbeat, async |version| {
        let group = broker.new_group().await;
        let mut member = group.consumer(&[&topic]).await;
        // In version 0 the coordinator makes up the id.
        member.request.member_id = since(1, version, member.id(), text(""));

        eventually("it owns the topic", async || {
            member.heartbeat_at(version).await.unwrap();
            (!member.owned.is_empty()).then_some(())
        })
        .await;

        assert_eq!(member.owned, [0, 1, 2].map(|index| (topic.id, index)).into());
        let quiet = group.ask_at(version, &member.bare_request()).await;
        assert_eq!((status(quiet.error_code), quiet.assignment), (Ok(()), None), "v{version}");
        assert_eq!((quiet.member_id, quiet.member_epoch), (Some(member.id()), member.epoch()));
        assert_eq!(quiet.heartbeat_interval_ms, 5000);

        let left = group.ask_at(version, &member.bare_request().with_member_epoch(LEAVE)).await;
        assert_eq!((status(left.error_code), left.member_epoch), (Ok(()), LEAVE));
        assert_eq!(member.heartbeat_at(version).await, Err(UnknownMemberId));
        group.await_listing("consumer Empty").await;
    })
    .await;
}

#[tokio::test]
async fn every_version_refuses_a_heartbeat_that_cannot_work() {
    let broker = Broker::start().await;
    let (group, topic) = (broker.new_group().await, broker.new_topic(1).await);
    let member = group.consumer(&[&topic]).await.alone(1).await;
    let newcomer = group.consumer(&[&topic]).await;
    let (joining, staying) = (|| newcomer.full_request(), || member.bare_request());
    let both = [
        (joining().with_group_id(GroupId(text(""))), InvalidRequest),
        (joining().with_rebalance_timeout_ms(-1), InvalidRequest),
        (joining().with_subscribed_topic_names(None), InvalidRequest),
        (joining().with_topic_partitions(None), InvalidRequest),
        (joining().with_topic_partitions(member.full_request().topic_partitions), InvalidRequest),
        (joining().with_instance_id(Some(text(""))), InvalidRequest),
        (joining().with_rack_id(Some(text(""))), InvalidRequest),
        (joining().with_server_assignor(Some(text("sticky"))), UnsupportedAssignor),
        (staying().with_member_id(text("")), InvalidRequest),
        (staying().with_member_epoch(-3), InvalidRequest),
        (staying().with_member_epoch(LEAVE_FOR_A_WHILE), InvalidRequest),
        (staying().with_member_id(text("stranger")), UnknownMemberId),
        (staying().with_member_id(text("stranger")).with_member_epoch(LEAVE), UnknownMemberId),
        (staying().with_member_epoch(member.epoch() + 1), FencedMemberEpoch),
        (staying().with_group_id(broker.new_group().await.id), GroupIdNotFound),
    ];
    let newer = [
        (joining().with_member_id(text("")), InvalidRequest),
        (joining().with_subscribed_topic_regex(Some(text("("))), InvalidRegularExpression),
    ];
    for version in versions(ApiKey::ConsumerGroupHeartbeat) {
        for (request, expected) in both.iter().chain(since(1, version, &newer[..], &[])) {
            let reply = group.ask_at(version, request).await;
            assert_eq!(status(reply.error_code), Err(*expected), "v{version} {request:?}");
            assert!(reply.error_message.is_some_and(|message| !message.is_empty()), "{request:?}");
        }
    }
    assert_eq!(only(group.describe_consumer().await.members).member_epoch, member.epoch());
}

#[tokio::test]
async fn a_partition_moves_only_once_its_owner_has_given_it_up() {
    let broker = Broker::start().await;
    let (group, topic) = (broker.new_group().await, broker.new_topic(2).await);
    let mut first = group.consumer(&[&topic]).await.alone(2).await;
    let mut second = group.consumer(&[&topic]).await;
    let (epoch, still_owning) = (first.epoch(), first.full_request());

    eventually("the first is asked for a partition", async || {
        second.heartbeat().await.unwrap();
        first.heartbeat().await.unwrap();
        (first.owned.len() == 1).then_some(())
    })
    .await;
    assert_eq!(group.ask(&still_owning).await.member_epoch, epoch);
    second.heartbeat().await.unwrap();
    assert!(second.owned.is_empty());
    assert_eq!(&*group.describe_consumer().await.group_state, "Reconciling");

    first.heartbeat().await.unwrap();
    second.heartbeat().await.unwrap();
    assert_eq!(sorted([first.indexes(), second.indexes()]), [[0], [1]]);
    assert!(first.epoch() > epoch && first.epoch() == second.epoch());

    // The reply that raised its epoch may have been lost, but then it owns no more than it should.
    let repeated = group.ask(&first.full_request().with_member_epoch(epoch)).await;
    assert_eq!((status(repeated.error_code), repeated.member_epoch), (Ok(()), first.epoch()));
    assert_eq!(status(group.ask(&still_owning).await.error_code), Err(FencedMemberEpoch));
}

#[tokio::test]
async fn a_member_that_keeps_a_partition_past_its_rebalance_timeout_is_dropped() {
    let broker = Broker::start().await;
    let (group, topic) = (broker.new_group().await, broker.new_topic(2).await);
    let stuck = group.consumer(&[&topic]).await.with(|r| r.with_rebalance_timeout_ms(200));
    let stuck = stuck.alone(2).await;
    let mut second = group.consumer(&[&topic]).await;

    let refusal = eventually("the first is dropped", async || {
        second.heartbeat().await.unwrap();
        status(group.ask(&stuck.full_request()).await.error_code).err()
    });

    assert_eq!(refusal.await, UnknownMemberId);
    assert_eq!(stuck.commit_in(stuck.epoch(), &topic.partition(0), 1).await, Err(UnknownMemberId));
    share([(&mut second, 2)]).await;
}

#[tokio::test]
async fn uniform_evens_out_the_whole_and_moves_no_more_than_it_must() {
    let broker = Broker::start().await;
    let group = broker.new_group().await;
    let topics = [&broker.new_topic(3).await, &broker.new_topic(3).await];
    let (mut a, mut b) = (group.consumer(&topics).await, group.consumer(&topics).await);
    share([(&mut a, 3), (&mut b, 3)]).await;
    let before = (a.owned.clone(), b.owned.clone());

    let mut c = group.consumer(&topics).await;
    share([(&mut a, 2), (&mut b, 2), (&mut c, 2)]).await;

    assert!(a.owned.is_subset(&before.0) && b.owned.is_subset(&before.1));
    assert_eq!(&*group.describe_consumer().await.assignor_name, "uniform");
}

#[tokio::test]
async fn range_gives_a_member_the_same_indexes_of_each_topic() {
    let broker = Broker::start().await;
    let group = broker.new_group().await;
    let topics = [&broker.new_topic(4).await, &broker.new_topic(4).await];
    let member = async || {
        group.consumer(&topics).await.with(|r| r.with_server_assignor(Some(text("range"))))
    };
    let (mut a, mut b) = (member().await, member().await);

    share([(&mut a, 4), (&mut b, 4)]).await;

    assert_eq!(sorted([a.indexes(), b.indexes()]), [[0, 0, 1, 1], [2, 2, 3, 3]]);
    assert_eq!(&*group.describe_consumer().await.assignor_name, "range");
}

#[tokio::test]
async fn the_assignment_follows_a_topic_that_appears_grows_and_goes() {
    let broker = Broker::start().await;
    let (group, awaited) = (broker.new_group().await, Topic::unknown());
    let mut member = group.consumer(&[&awaited]).await.alone(0).await;

    let topic = broker.create(creatable(1, &[]).with_name(awaited.name)).await;
    share([(&mut member, 1)]).await;
    broker.ask(&topic.grow_to(3)).await;
    share([(&mut member, 3)]).await;
    broker.delete(&topic).await;
    share([(&mut member, 0)]).await;
}

#[tokio::test]
async fn each_member_is_assigned_only_what_it_subscribes_to_now() {
    let broker = Broker::start().await;
    let group = broker.new_group().await;
    let (small, large) = (broker.new_topic(1).await, broker.new_topic(3).await);
    let (mut a, mut b) = (group.consumer(&[&small]).await, group.consumer(&[&large]).await);
    share([(&mut a, 1), (&mut b, 3)]).await;

    a.request.subscribed_topic_names = Some(vec![large.name]);
    b.request.subscribed_topic_names = Some(vec![small.name]);

    share([(&mut a, 3), (&mut b, 1)]).await;
}

#[tokio::test]
async fn a_pattern_subscribes_to_the_topics_whose_whole_name_it_matches() {
    let broker = Broker::start().await;
    let (group, stem) = (broker.new_group().await, Topic::unknown().name.0);
    let create =
        async |name: String| broker.create(creatable(1, &[]).with_name(topic_name(&name))).await;
    let matching = [create(format!("{stem}-1")).await, create(format!("{stem}-22")).await];
    create(format!("{stem}-1x")).await;
    create(format!("x{stem}-1")).await;
    let named = broker.new_topic(1).await;
    let pattern = text(&format!(r"{stem}-\d+"));
    let member = group.consumer(&[&named]).await;

    let mut member =
        member.with(|r| r.with_subscribed_topic_regex(Some(pattern.clone()))).alone(3).await;

    assert_eq!(member.owned, [matching[0].id, matching[1].id, named.id].map(|id| (id, 0)).into());
    let described = only(group.describe_consumer().await.members);
    assert_eq!(described.subscribed_topic_regex, Some(pattern));

    member.request.subscribed_topic_regex = Some(text(""));
    share([(&mut member, 1)]).await;
    assert_eq!(member.owned, [(named.id, 0)].into());
}
