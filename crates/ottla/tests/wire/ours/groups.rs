//! What a coordinator keeps across a restart, what it forgets, and when.

use crate::support::*;

#[tokio::test]
async fn commits_and_deletions_survive_any_ending_and_so_does_the_committed_leader_epoch() {
    let mut node = Node::start().await;
    let ([kept, dropped], id) = (node.new_partitions().await, node.new_group().await.id);
    for (offset, signal) in [(1, Signal::KILL), (2, Signal::TERM), (3, Signal::KILL)] {
        let (group, removed) = (node.group(&id).await, node.new_group().await);
        let epoch = node.leader_epoch(&kept).await;
        let mut request = group.commit_request(&[(&kept, offset), (&dropped, 9)]);
        request.topics[0].partitions[0].committed_leader_epoch = epoch;
        request.topics[0].partitions[0].committed_metadata = Some(text("note"));
        assert_eq!(outcomes(group.ask(&request).await), [Ok(()); 2]);
        assert_eq!(group.delete_offset(&dropped).await, Ok(Ok(())));
        removed.commit(&kept, 9).await.unwrap();
        removed.remove().await.unwrap();

        node = node.restart(signal).await;

        let (group, removed) = (node.group(&id).await, node.group(&removed.id).await);
        let got = group.fetch_offsets(9, group.offsets_query(&[])).await.sole();
        let got = (got.committed_offset, got.committed_leader_epoch, got.metadata);
        assert_eq!(got, (offset, epoch, Some(text("note"))), "{signal:?}");
        assert!(node.leader_epoch(&kept).await >= epoch);
        assert_eq!((removed.listing().await, removed.offsets().await), (None, Ok(Vec::new())));
    }
}

#[tokio::test]
async fn a_deleted_topics_offsets_do_not_come_back_with_a_restart() {
    let node = Node::start().await;
    let (group, old) = (node.new_group().await, node.new_partition().await);
    group.commit(&old, 1).await.unwrap();
    let new = node.recreate(&old.topic).await.partition(0);

    let node = node.restart(Signal::KILL).await;

    let group = node.group(&group.id).await;
    assert_eq!((group.offset(&new).await, group.offsets().await), (NO_OFFSET, Ok(Vec::new())));
}

#[tokio::test]
async fn a_classic_group_carries_on_after_a_kill_without_a_rebalance() {
    let node = Node::start().await;
    let (group, partition) = (node.new_group().await, node.new_partition().await);
    let instance = async || group.classic(&partition.topic).await.with_instance("one");
    let mut leader = group.classic(&partition.topic).await.alone().await;
    let mut replaced = leader.admit(instance().await).await;
    let mut follower = instance().await;
    follower.join().await.unwrap();

    let node = node.restart(Signal::KILL).await;

    for (member, share) in [(&mut leader, "leader's"), (&mut follower, "follower's")] {
        member.reconnect(&node).await;
        assert_eq!(member.heartbeat().await, Ok(()));
        assert_eq!(member.sync(&[]).await.unwrap(), share);
        assert_eq!(member.commit(&partition, 1).await, Ok(()));
    }
    replaced.reconnect(&node).await;
    assert_eq!(replaced.heartbeat().await, Err(FencedInstanceId));
}

#[tokio::test]
async fn a_consumer_group_resumes_a_handover_after_a_kill() {
    let node = Node::with("group.consumer.assignment.interval.ms", "0").await;
    let (group, topic) = (node.new_group().await, node.new_topic(2).await);
    let mut first = group.consumer(&[&topic]).await.alone(2).await;
    let mut second = group.consumer(&[&topic]).await;
    second.heartbeat().await.unwrap();
    assert_eq!(status(group.ask(&first.full_request()).await.error_code), Ok(()));
    let before = group.describe_consumer().await;

    let node = node.restart(Signal::KILL).await;

    first.reconnect(&node).await;
    second.reconnect(&node).await;
    assert_eq!(first.group.describe_consumer().await, before);
    second.heartbeat().await.unwrap();
    assert!(second.owned.is_empty(), "the first has given up nothing");
    share([(&mut first, 1), (&mut second, 1)]).await;
}

#[tokio::test]
async fn what_was_never_written_is_forgotten_with_the_leadership() {
    let node = Node::start().await;
    let (group, topic) = (node.new_group().await, Topic::unknown());
    let mut member = group.classic(&topic).await.alone().await;
    let mut pending = group.classic(&topic).await;
    assert_eq!(status(pending.join_once(9).await.error_code), Err(MemberIdRequired));

    let node = node.restart(Signal::KILL).await;

    member.reconnect(&node).await;
    pending.reconnect(&node).await;
    assert_eq!(pending.join().await, Err(UnknownMemberId));
    assert_eq!(member.heartbeat().await, Ok(()));
}

#[tokio::test]
async fn a_consumer_that_never_returns_after_a_restart_is_dropped() {
    let launch = Launch::new();
    let node = launch.start().await;
    let group = node.new_group().await;
    let mut member = group.consumer(&[&node.new_topic(1).await]).await.alone(1).await;
    node.stop(Signal::KILL).await;

    let node = with_short_sessions(launch).start().await;

    member.reconnect(&node).await;
    member.group.await_listing("consumer Empty").await;
    assert_eq!(member.heartbeat().await, Err(UnknownMemberId));
}

#[tokio::test]
async fn a_silent_consumer_is_dropped_when_its_session_ends() {
    let node = with_short_sessions(Launch::new()).start().await;
    let group = node.new_group().await;
    let mut member = group.consumer(&[&node.new_topic(1).await]).await;
    member.heartbeat().await.unwrap();

    group.await_listing("consumer Empty").await;

    assert_eq!(member.heartbeat().await, Err(UnknownMemberId));
}

fn with_short_sessions(launch: Launch) -> Launch {
    launch
        .set("group.consumer.min.session.timeout.ms", "200")
        .set("group.consumer.session.timeout.ms", "200")
        .set("group.consumer.min.heartbeat.interval.ms", "50")
        .set("group.consumer.heartbeat.interval.ms", "50")
}

/// The setting is in minutes, but the oldest commits may ask for a retention of their own.
#[tokio::test]
async fn an_offset_outlives_its_retention_for_as_long_as_a_member_subscribes_to_its_topic() {
    let node = Node::start().await;
    let (used, unused) = (node.new_partition().await, node.new_partition().await);
    let group = node.new_group().await;
    let member = group.classic(&used.topic).await.alone().await;
    for (partition, offset) in [(&used, 1), (&unused, 2)] {
        let request = member.commit_request(partition, offset).with_retention_time_ms(1);
        assert_eq!(outcomes(group.ask_at(2, &request).await), [Ok(())]);
    }
    let expiry = async |of| {
        eventually("it expires", async || (group.offset(of).await == NO_OFFSET).then_some(())).await
    };

    expiry(&unused).await;
    assert_eq!(group.offset(&used).await, 1);
    member.leave().await.unwrap();
    expiry(&used).await;
}

/// Before the first FindCoordinator there is no coordinator, which is an error for any group.
#[tokio::test]
async fn a_groups_error_goes_on_each_partition_where_offset_fetch_has_no_other_place() {
    let node = Node::start().await;
    let [a, b] = node.new_partitions().await;
    let group = node.unprepared_group(&GroupId(text("early"))).await;
    for version in versions(ApiKey::OffsetFetch) {
        let reply = group.fetch_offsets(version, group.offsets_query(&[&a, &b])).await;

        let partitions = reply.topics.iter().flat_map(|topic| &topic.partitions);
        let each = Vec::from_iter(partitions.map(|p| (status(p.error_code), p.committed_offset)));
        let on_partitions = (Ok(()), vec![(Err(NotCoordinator), NO_OFFSET); 2]);
        let expected = since(2, version, (Err(NotCoordinator), Vec::new()), on_partitions);
        assert_eq!((status(reply.error_code), each), expected, "v{version}");
    }
}

#[tokio::test]
async fn a_pattern_picks_up_a_new_topic() {
    let node = Node::with("group.consumer.assignment.interval.ms", "0").await;
    let member = node.new_group().await.consumer(&[]).await;
    let member = member.with(|request| request.with_subscribed_topic_regex(Some(text("wire-.*"))));
    let mut member = member.alone(0).await;

    node.new_topic(2).await;

    share([(&mut member, 2)]).await;
}

#[tokio::test]
async fn the_offsets_topic_cannot_grow_since_its_groups_would_move() {
    let node = Node::start().await;
    assert_eq!(node.find_coordinator(4, 0, "group").await.error_code, 0);
    let name = topic_name("__consumer_offsets");
    let offsets = Topic { id: node.describe(&name).await.topic_id, name };

    assert_eq!(
        status(only(node.ask(&offsets.grow_to(51)).await.results).error_code),
        Err(InvalidRequest)
    );
    assert_eq!(node.describe(&offsets.name).await.partitions.len(), 50);
}

#[tokio::test]
async fn a_reply_about_many_large_groups_comes_in_parts() {
    let node = Node::with("offset.metadata.max.bytes", "30000").await;
    let topic = node.new_topic(300).await;
    let partitions: Vec<_> = (0..300).map(|index| topic.partition(index)).collect();
    let mut queries = Vec::new();
    for _ in 0..3 {
        let group = node.new_group().await;
        let mut commit = group.commit_request(&Vec::from_iter(partitions.iter().map(|of| (of, 1))));
        for partition in commit.topics.iter_mut().flat_map(|topic| &mut topic.partitions) {
            partition.committed_metadata = Some(text(&"m".repeat(30_000)));
        }
        assert_eq!(outcomes(group.ask(&commit).await), [Ok(()); 300]);
        queries.push(group.offsets_query(&[]));
    }

    let codes = async |queries: &[_]| {
        let reply =
            node.ask_at(9, &OffsetFetchRequest::default().with_groups(queries.to_vec())).await;
        Vec::from_iter(reply.groups.iter().map(|group| status(group.error_code)))
    };
    assert_eq!(codes(&queries).await, [Ok(()), Ok(()), Err(CoordinatorLoadInProgress)]);
    assert_eq!(codes(&queries[2..]).await, [Ok(())]);
}

#[tokio::test]
async fn a_node_in_this_process_tells_why_a_group_rebalanced() {
    let directory = tempfile::tempdir().unwrap();
    let settings = [
        ("listeners", "PLAINTEXT://127.0.0.1:0"),
        ("log.dirs", directory.path().to_str().unwrap()),
    ];
    let config = ottla::Config::from_pairs(settings).unwrap();
    let node = ottla::Node::start(ottla::Platform::real(), config).await.unwrap();
    let client = Client::connect(&node.listeners()[0].addresses[0].to_string()).await;
    let (group, topic) = (client.new_group().await, client.new_topic(1).await);
    let member = group.classic(&topic).await.alone().await;

    let (identity, evidence) = only(node.group_activity(&group.id).await.unwrap().members);
    assert_eq!((&*identity.member_id, evidence.connection_closed), (&*member.id(), Some(false)));
    member.leave().await.unwrap();
    let rebalances = node.group_activity(&group.id).await.unwrap().rebalances;
    let causes = Vec::from_iter(rebalances.iter().map(|rebalance| rebalance.cause.to_string()));
    assert_eq!(causes, ["a member joined", "a member left"]);
    node.stop().await.unwrap();
}
