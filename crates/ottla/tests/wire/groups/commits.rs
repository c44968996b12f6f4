//! OffsetCommit, OffsetFetch and OffsetDelete.

use crate::support::*;

#[tokio::test]
async fn what_any_version_commits_every_version_fetches() {
    let broker = Broker::start().await;
    let (group, [_, partition]) = (broker.new_group().await, broker.new_partitions().await);
    let Topic { name, id } = &partition.topic;
    let named = |version| since(10, version, (topic_name(""), *id), (name.clone(), Uuid::nil()));
    for written in versions(ApiKey::OffsetCommit) {
        // Offsets may go back, and need not be in the log.
        let (offset, note) = (100 - i64::from(written), Some(text(&format!("v{written}"))));
        let mut request = group.commit_request(&[(&partition, offset)]);
        request.topics[0].partitions[0].committed_metadata = note.clone();
        request.topics[0].partitions[0].committed_leader_epoch = 7;

        let answer = only(group.ask_at(written, &request).await.topics);
        assert_eq!((answer.name, answer.topic_id), named(written));
        let answer = only(answer.partitions);
        assert_eq!((answer.partition_index, status(answer.error_code)), (1, Ok(())), "v{written}");

        for read in versions(ApiKey::OffsetFetch) {
            let reply = group.fetch_offsets(read, group.offsets_query(&[&partition])).await;
            assert_eq!((reply.topics[0].name.clone(), reply.topics[0].topic_id), named(read));
            let got = reply.sole();
            let epoch = if written >= 6 && read >= 5 { 7 } else { -1 };
            assert_eq!((got.partition_index, status(got.error_code)), (1, Ok(())));
            let got = (got.committed_offset, got.committed_leader_epoch, got.metadata);
            assert_eq!(got, (offset, epoch, note.clone()), "v{written}, then v{read}");
        }
    }
}

#[tokio::test]
async fn what_was_never_committed_is_no_error() {
    let broker = Broker::start().await;
    let [committed, other] = broker.new_partitions().await;
    let (known, unknown) = (broker.new_group().await, broker.new_group().await);
    known.commit(&committed, 1).await.unwrap();
    let beyond = other.topic.partition(9);
    for version in versions(ApiKey::OffsetFetch) {
        for (group, of) in [(&known, &other), (&known, &beyond), (&unknown, &committed)] {
            let got = group.fetch_offsets(version, group.offsets_query(&[of])).await.sole();
            assert_eq!((status(got.error_code), got.metadata), (Ok(()), Some(text(""))));
            assert_eq!((got.committed_offset, got.committed_leader_epoch), (NO_OFFSET, -1));
        }
    }
    assert_eq!(unknown.listing().await, None, "asking creates no group");
}

#[tokio::test]
async fn null_fetches_all_topics_and_an_empty_list_none() {
    let broker = Broker::start().await;
    let group = broker.new_group().await;
    let ([a, b], c) = (broker.new_partitions().await, broker.new_partition().await);
    let reply = group.ask(&group.commit_request(&[(&a, 1), (&b, 2), (&c, 3)])).await;
    assert_eq!(outcomes(reply), [Ok(()); 3]);

    for version in versions_from(2, ApiKey::OffsetFetch) {
        let all = group.fetch_offsets(version, group.offsets_query(&[])).await;
        assert_eq!((sorted_offsets(&all), all.topics.len()), (vec![1, 2, 3], 2), "v{version}");
        let none = group.offsets_query(&[]).with_topics(Some(Vec::new()));
        assert_eq!(group.fetch_offsets(version, none).await.topics, [], "v{version}");
    }
}

#[tokio::test]
async fn one_request_fetches_for_several_groups() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    let groups = [broker.new_group().await, broker.new_group().await];
    groups[0].commit(&partition, 1).await.unwrap();
    groups[1].commit(&partition, 2).await.unwrap();
    let request = OffsetFetchRequest::default()
        .with_groups(groups.iter().map(|group| group.offsets_query(&[&partition])).collect())
        .with_require_stable(true);

    for version in versions_from(8, ApiKey::OffsetFetch) {
        let reply = broker.ask_at(version, &request).await.groups;
        let got = sorted(reply.iter().map(|group| (sorted_offsets(group), &group.group_id)));
        assert_eq!(got, [(vec![1], &groups[0].id), (vec![2], &groups[1].id)], "v{version}");
    }
}

#[tokio::test]
async fn the_partitions_of_a_commit_fail_apart() {
    let broker = Broker::start().await;
    let [fits, too_long] = broker.new_partitions().await;
    let (beyond, unknown) = (fits.topic.partition(2), Topic::unknown().partition(3));
    for version in versions(ApiKey::OffsetCommit) {
        let group = broker.new_group().await;
        let mut request =
            group.commit_request(&[(&fits, 1), (&too_long, 2), (&beyond, 3), (&unknown, 4)]);
        for (entry, length) in request.topics[0].partitions.iter_mut().zip([4096, 4097]) {
            entry.committed_metadata = Some(text(&"x".repeat(length)));
        }

        let reply = group.ask_at(version, &request).await;

        let no_topic = since(10, version, UnknownTopicId, UnknownTopicOrPartition);
        let expected =
            [Ok(()), Err(OffsetMetadataTooLarge), Err(UnknownTopicOrPartition), Err(no_topic)];
        assert_eq!(outcomes(reply), expected, "v{version}");
        assert_eq!(group.offsets().await, Ok(vec![1]));
    }
}

#[tokio::test]
async fn a_null_note_is_fetched_as_an_empty_one() {
    let broker = Broker::start().await;
    let (group, partition) = (broker.new_group().await, broker.new_partition().await);
    let mut request = group.commit_request(&[(&partition, 1)]);
    request.topics[0].partitions[0].committed_metadata = None;
    assert_eq!(outcomes(group.ask(&request).await), [Ok(())]);

    let got = group.fetch_offsets(9, group.offsets_query(&[&partition])).await.sole();
    assert_eq!((got.committed_offset, got.metadata), (1, Some(text(""))));
}

#[tokio::test]
async fn a_deleted_topics_offsets_go_and_its_id_reaches_nothing() {
    let broker = Broker::start().await;
    let group = broker.new_group().await;
    let (old, kept) = (broker.new_partition().await, broker.new_partition().await);
    group.commit(&old, 1).await.unwrap();
    group.commit(&kept, 2).await.unwrap();

    let new = broker.recreate(&old.topic).await.partition(0);

    broker.settle("its offsets are gone", async || group.offsets().await == Ok(vec![2])).await;
    assert_eq!(group.offset(&new).await, NO_OFFSET);
    assert_eq!(group.commit(&old, 3).await, Err(UnknownTopicId));
    assert_eq!(group.commit(&new, 4).await, Ok(()));
    let stale = group.fetch_offsets(10, group.offsets_query(&[&old])).await.sole();
    assert_eq!(
        (status(stale.error_code), stale.committed_offset),
        (Err(UnknownTopicId), NO_OFFSET)
    );
}

#[tokio::test]
async fn a_classic_group_takes_commits_only_from_its_current_generation() {
    let broker = Broker::start().await;
    let (group, partition) = (broker.new_group().await, broker.new_partition().await);
    let member = group.classic(&partition.topic).await.alone().await;
    let new_id = broker.new_group().await.id;
    for version in versions(ApiKey::OffsetCommit) {
        let plain = || member.commit_request(&partition, -9);
        let no_group = since(9, version, GroupIdNotFound, IllegalGeneration);
        let cases = [
            (member.commit_request(&partition, version.into()), Ok(())),
            (plain().with_generation_id_or_member_epoch(2), Err(IllegalGeneration)),
            (plain().with_member_id(text("stranger")), Err(UnknownMemberId)),
            (plain().with_group_id(new_id.clone()), Err(no_group)),
            (group.commit_request(&[(&partition, -9)]), Err(UnknownMemberId)),
        ];
        for (request, expected) in cases {
            let reply = group.ask_at(version, &request).await;
            assert_eq!(outcomes(reply), [expected], "v{version} {request:?}");
        }
        assert_eq!(group.offset(&partition).await, i64::from(version));
    }
    member.leave().await.unwrap();
    assert_eq!(group.commit(&partition, 0).await, Ok(()), "anyone may reset an empty group");
}

#[tokio::test]
async fn a_classic_member_commits_until_it_has_joined_again_and_then_once_it_is_assigned() {
    let broker = Broker::start().await;
    let (group, partition) = (broker.new_group().await, broker.new_partition().await);
    let mut member = group.classic(&partition.topic).await.alone().await;
    member.admit(group.classic(&partition.topic).await).await.leave().await.unwrap();

    member.await_rebalance().await;
    assert_eq!(member.commit(&partition, 1).await, Ok(()));
    member.join().await.unwrap();
    assert_eq!(member.commit(&partition, 2).await, Err(RebalanceInProgress));
    assert_eq!(group.offset(&partition).await, 1);
    member.sync(&[]).await.unwrap();
    assert_eq!(member.commit(&partition, 3).await, Ok(()));
}

#[tokio::test]
async fn a_consumer_group_checks_the_member_and_its_epoch() {
    let broker = Broker::start().await;
    let (group, partition) = (broker.new_group().await, broker.new_partition().await);
    let member = group.consumer(&[&partition.topic]).await.alone(1).await;
    let cases = [
        (member.id(), member.epoch(), Ok(())),
        (member.id(), member.epoch() + 1, Err(StaleMemberEpoch)),
        (text("stranger"), member.epoch(), Err(UnknownMemberId)),
    ];
    for (id, epoch, expected) in cases {
        let request = member.commit_request(epoch, &partition, 1).with_member_id(id.clone());
        for version in versions_from(9, ApiKey::OffsetCommit) {
            assert_eq!(outcomes(group.ask_at(version, &request).await), [expected], "v{version}");
        }
        let query = group.offsets_query(&[]).with_member_id(Some(id)).with_member_epoch(epoch);
        for version in versions_from(9, ApiKey::OffsetFetch) {
            let reply = group.fetch_offsets(version, query.clone()).await;
            assert_eq!(status(reply.error_code), expected, "v{version}");
        }
    }
    let too_old = group.ask_at(8, &member.commit_request(member.epoch(), &partition, 2)).await;
    assert_eq!(outcomes(too_old), [Err(UnsupportedVersion)]);
    assert_eq!(group.commit(&partition, 3).await, Err(UnknownMemberId));
    assert_eq!(group.offset(&partition).await, 1, "anyone may look");
}

#[tokio::test]
async fn an_older_epoch_commits_only_what_the_member_has_owned_since() {
    let broker = Broker::start().await;
    let group = broker.new_group().await;
    let (kept, gained) = (broker.new_partition().await, broker.new_partition().await);
    let mut member = group.consumer(&[&kept.topic]).await.alone(1).await;
    let older = member.epoch();
    member.request.subscribed_topic_names.as_mut().unwrap().push(gained.topic.name.clone());
    share([(&mut member, 2)]).await;
    assert!(member.epoch() > older);

    assert_eq!(member.commit_in(older, &kept, 1).await, Ok(()));
    assert_eq!(member.commit_in(older, &gained, 2).await, Err(StaleMemberEpoch));
    assert_eq!(member.commit_in(older - 1, &kept, 3).await, Err(StaleMemberEpoch));
    assert_eq!(group.offsets().await, Ok(vec![1]));
}

#[tokio::test]
async fn an_offset_is_deleted_unless_a_member_subscribes_to_its_topic() {
    let broker = Broker::start().await;
    let (used, unused) = (broker.new_partition().await, broker.new_partition().await);
    let (classic, consumer) = (broker.new_group().await, broker.new_group().await);
    for group in [&classic, &consumer] {
        group.ask(&group.commit_request(&[(&used, 1), (&unused, 2)])).await;
    }
    let member = classic.classic(&used.topic).await.alone().await;
    consumer.consumer(&[&used.topic]).await.alone(1).await;

    for group in [&classic, &consumer] {
        assert_eq!(group.offsets().await, Ok(vec![1, 2]));
        assert_eq!(group.delete_offset(&used).await, Ok(Err(GroupSubscribedToTopic)));
        assert_eq!(group.delete_offset(&unused).await, Ok(Ok(())));
        assert_eq!(group.delete_offset(&unused).await, Ok(Ok(())));
        for unknown in [unused.topic.partition(1), Topic::unknown().partition(0)] {
            assert_eq!(group.delete_offset(&unknown).await, Ok(Err(UnknownTopicOrPartition)));
        }
        assert_eq!(group.offsets().await, Ok(vec![1]));
    }
    member.leave().await.unwrap();
    assert_eq!(classic.delete_offset(&used).await, Ok(Ok(())));
    assert_eq!(classic.offset(&used).await, NO_OFFSET);
}

#[tokio::test]
async fn no_offset_is_deleted_from_a_group_whose_subscriptions_are_unknown() {
    let broker = Broker::start().await;
    let (group, partition) = (broker.new_group().await, broker.new_partition().await);
    let nameless = broker.unprepared_group(&GroupId(text(""))).await;
    assert_eq!(nameless.delete_offset(&partition).await, Err(InvalidGroupId));
    assert_eq!(group.delete_offset(&partition).await, Err(GroupIdNotFound));

    let worker = group.classic(&Topic::unknown()).await;
    worker.with(|request| request.with_protocol_type(text("connect"))).alone().await;
    assert_eq!(group.delete_offset(&partition).await, Err(NonEmptyGroup));
}
