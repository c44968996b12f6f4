//! FindCoordinator, ListGroups, DescribeGroups, ConsumerGroupDescribe and DeleteGroups.

use crate::support::*;

/// Read, Delete, Describe, DescribeConfigs and AlterConfigs, each as the bit of its code.
const GROUP_OPERATIONS: i32 = 1 << 3 | 1 << 6 | 1 << 8 | 1 << 10 | 1 << 11;

#[tokio::test]
async fn every_version_finds_this_node_as_a_groups_coordinator() {
    let broker = Broker::start().await;
    let (group, node) = (broker.new_group().await, broker.node_id().await);
    for version in versions(ApiKey::FindCoordinator) {
        let found = broker.find_coordinator(version, 0, &group.id).await;
        assert_eq!((status(found.error_code), found.node_id), (Ok(()), node), "v{version}");
        assert_eq!(format!("{}:{}", found.host, found.port), broker.address());
    }
}

#[tokio::test]
async fn every_version_lists_groups_of_each_kind_and_the_newer_ones_filter() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    let groups = [broker.new_group().await, broker.new_group().await, broker.new_group().await];
    groups[0].commit(&partition, 1).await.unwrap();
    groups[1].classic(&partition.topic).await.alone().await;
    groups[2].consumer(&[&partition.topic]).await.alone(1).await;
    let list = async |version, request: ListGroupsRequest| {
        let all = broker.list_groups(version, &request).await;
        groups.each_ref().map(|group| all.iter().find(|one| one.group_id == group.id).cloned())
    };

    let expected = [
        ("", "Empty", "classic"),
        ("consumer", "Stable", "classic"),
        ("consumer", "Stable", "consumer"),
    ];
    for version in versions(ApiKey::ListGroups) {
        let listed = list(version, ListGroupsRequest::default()).await.map(Option::unwrap);
        for (listed, (protocol_type, state, kind)) in listed.iter().zip(expected) {
            let seen = (&*listed.protocol_type, &*listed.group_state, &*listed.group_type);
            let expected =
                (protocol_type, since(4, version, state, ""), since(5, version, kind, ""));
            assert_eq!(seen, expected, "v{version}");
        }
    }

    let filters: [(&[&str], &[&str], _); 6] = [
        (&["Empty"], &[], [true, false, false]),
        (&["sTABLE", "Dead"], &[], [false, true, true]),
        (&["nonsense"], &[], [false; 3]),
        (&[], &["Consumer"], [false, false, true]),
        (&[], &["nonsense"], [false; 3]),
        (&["Stable"], &["classic"], [false, true, false]),
    ];
    for (states, types, expected) in filters {
        let request = ListGroupsRequest::default()
            .with_states_filter(states.iter().copied().map(text).collect())
            .with_types_filter(types.iter().copied().map(text).collect());
        let listed = list(if types.is_empty() { 4 } else { 5 }, request).await;
        assert_eq!(listed.map(|listed| listed.is_some()), expected, "{states:?} {types:?}");
    }
}

#[tokio::test]
async fn every_version_describes_a_stable_classic_group() {
    let (broker, topic) = (Broker::start().await, Topic::unknown());
    let group = broker.new_group().await;
    let member = group.classic(&topic).await.with_instance("one").alone().await;
    for version in versions(ApiKey::DescribeGroups) {
        let request = group.describe_request().with_include_authorized_operations(version >= 3);
        let got = only(group.ask_at(version, &request).await.groups);

        assert_eq!((status(got.error_code), &got.group_id), (Ok(()), &group.id), "v{version}");
        let seen = (&*got.group_state, &*got.protocol_type, &*got.protocol_data);
        assert_eq!(seen, ("Stable", "consumer", "range"));
        assert_eq!(got.authorized_operations, since(3, version, GROUP_OPERATIONS, i32::MIN));
        let got = only(got.members);
        assert_eq!((&*got.client_id, &*got.client_host), ("ottla", "/127.0.0.1"));
        assert_eq!(got.member_id, member.id());
        assert_eq!(got.group_instance_id, since(4, version, Some(text("one")), None));
        assert_eq!(
            (got.member_metadata, got.member_assignment),
            (subscription(&topic), "all".into())
        );
    }
    assert_eq!(group.describe_classic().await.authorized_operations, i32::MIN);
}

#[tokio::test]
async fn a_classic_group_that_is_not_stable_shows_its_last_assignment_and_no_protocol() {
    let (broker, topic) = (Broker::start().await, Topic::unknown());
    let group = broker.new_group().await;
    let assert_shows = async |state: &str, members: usize| {
        let got = group.describe_classic().await;
        let seen = (&*got.group_state, &*got.protocol_type, &*got.protocol_data, got.members.len());
        assert_eq!(seen, (state, "consumer", "", members));
        for member in got.members {
            let shown = (member.member_metadata, member.member_assignment);
            assert_eq!(shown, (Bytes::new(), "leader's".into()), "{state}");
        }
    };
    let mut member = group.classic(&topic).await.alone().await;

    member.admit(group.classic(&topic).await).await.leave().await.unwrap();
    assert_shows("PreparingRebalance", 1).await;
    member.join().await.unwrap();
    assert_shows("CompletingRebalance", 1).await;
    member.leave().await.unwrap();
    group.await_listing("classic Empty").await;
    assert_shows("Empty", 0).await;
}

#[tokio::test]
async fn a_group_that_is_unknown_or_not_classic_is_described_as_dead() {
    let broker = Broker::start().await;
    let (unknown, consumers) = (broker.new_group().await, broker.new_group().await);
    consumers.consumer(&[&Topic::unknown()]).await.alone(0).await;
    for version in versions(ApiKey::DescribeGroups) {
        for group in [&unknown, &consumers] {
            let got = only(group.ask_at(version, &group.describe_request()).await.groups);
            let expected = since(6, version, Err(GroupIdNotFound), Ok(()));
            assert_eq!(
                (status(got.error_code), &*got.group_state),
                (expected, "Dead"),
                "v{version}"
            );
            assert_eq!((&got.group_id, got.members.len()), (&group.id, 0));
        }
    }
}

#[tokio::test]
async fn every_version_describes_a_consumer_group() {
    let broker = Broker::start().await;
    let (group, topic) = (broker.new_group().await, broker.new_topic(2).await);
    let member = group.consumer(&[&topic]).await;
    let member =
        member.with(|r| r.with_instance_id(Some(text("one"))).with_rack_id(Some(text("a"))));
    let member = member.alone(2).await;
    let request = group.consumer_describe_request().with_include_authorized_operations(true);
    for version in versions(ApiKey::ConsumerGroupDescribe) {
        let got = only(group.ask_at(version, &request).await.groups);

        assert_eq!((status(got.error_code), &got.group_id), (Ok(()), &group.id), "v{version}");
        assert_eq!((&*got.group_state, &*got.assignor_name), ("Stable", "uniform"));
        assert_eq!((got.group_epoch, got.assignment_epoch), (member.epoch(), member.epoch()));
        assert_eq!(got.authorized_operations, GROUP_OPERATIONS);
        let got = only(got.members);
        assert_eq!((got.member_id, got.member_epoch), (member.id(), member.epoch()));
        assert_eq!((got.instance_id, got.rack_id), (Some(text("one")), Some(text("a"))));
        assert_eq!((&*got.client_id, &*got.client_host), ("ottla", "/127.0.0.1"));
        assert_eq!(only(got.subscribed_topic_names), topic.name);
        assert_eq!(got.member_type, since(1, version, 1, -1));
        for assignment in [got.assignment, got.target_assignment] {
            let got = only(assignment.topic_partitions);
            assert_eq!((got.topic_id, &got.topic_name), (topic.id, &topic.name));
            assert_eq!(sorted(got.partitions), [0, 1]);
        }
    }
}

/// Java's admin client asks DescribeGroups next.
#[tokio::test]
async fn a_group_that_is_unknown_or_classic_is_no_consumer_group() {
    let broker = Broker::start().await;
    let (unknown, classic) = (broker.new_group().await, broker.new_group().await);
    classic.commit(&broker.new_partition().await, 1).await.unwrap();
    let ids = vec![GroupId(text("")), unknown.id, classic.id];
    let request = ConsumerGroupDescribeRequest::default().with_group_ids(ids.clone());
    for version in versions(ApiKey::ConsumerGroupDescribe) {
        let groups = broker.ask_at(version, &request).await.groups;
        let outcome = |id| status(groups.iter().find(|got| got.group_id == id).unwrap().error_code);
        let expected = [Err(InvalidGroupId), Err(GroupIdNotFound), Err(GroupIdNotFound)];
        assert_eq!(Vec::from_iter(ids.iter().cloned().map(outcome)), expected, "v{version}");
    }
}

#[tokio::test]
async fn every_version_deletes_a_group_with_its_offsets_once_it_is_empty() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    at_each_version(ApiKey::DeleteGroups, async |version| {
        let groups = [broker.new_group().await, broker.new_group().await];
        let classic = groups[0].classic(&partition.topic).await.alone().await;
        let mut consumer = groups[1].consumer(&[&partition.topic]).await.alone(1).await;
        classic.commit(&partition, 1).await.unwrap();
        consumer.commit_in(consumer.epoch(), &partition, 1).await.unwrap();
        for group in &groups {
            assert_eq!(group.remove_at(version).await, Err(NonEmptyGroup), "v{version}");
            assert_eq!(group.offset(&partition).await, 1);
        }

        classic.leave().await.unwrap();
        consumer.leave(LEAVE).await.unwrap();

        for group in &groups {
            assert_eq!(group.remove_at(version).await, Ok(()), "v{version}");
            assert_eq!((group.listing().await, group.offset(&partition).await), (None, NO_OFFSET));
            assert_eq!(group.remove_at(version).await, Err(GroupIdNotFound), "v{version}");
        }
    })
    .await;
}
