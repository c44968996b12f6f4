//! Incremental fetch sessions (KIP-227).

use ottla_client::messages::fetch_request::ForgottenTopic;

use crate::support::*;

/// The last version that names topics, and the newest.
const BY_NAME_AND_BY_ID: [i16; 2] = [12, 18];

fn forget(partition: &Partition) -> FetchRequest {
    let forgotten = ForgottenTopic::default()
        .with_topic(partition.topic.name.clone())
        .with_topic_id(partition.topic.id)
        .with_partitions(vec![partition.index]);
    fetch([]).with_forgotten_topics_data(vec![forgotten])
}

#[tokio::test]
async fn every_version_answers_in_full_once_and_then_with_what_has_changed() {
    let broker = Broker::start().await;
    for version in versions_from(7, ApiKey::Fetch) {
        let [quiet, busy] = broker.new_partitions().await;
        let (mut session, full) =
            Session::open(&broker, version, fetch([(&quiet, 0), (&busy, 0)])).await;
        assert_ne!(session.id, 0, "v{version}");
        assert_holds(&full, &[(0, &[]), (1, &[])]);

        let unchanged = session.next(fetch([])).await;
        assert_eq!((unchanged.session_id, unchanged.responses), (session.id, vec![]));

        broker.append(&busy, &["news"]).await;
        assert_holds(&session.next(fetch([])).await, &[(1, &["news"])]);
        // Only the client moves its position.
        assert_holds(&session.next(fetch([])).await, &[(1, &["news"])]);
        assert_holds(&session.next(busy.fetch(1)).await, &[]);
        assert_holds(&session.next(busy.fetch(0)).await, &[(1, &["news"])]);
    }
}

#[tokio::test]
async fn a_fetch_that_names_no_partition_waits_on_the_whole_session() {
    let broker = Broker::start().await;
    for version in BY_NAME_AND_BY_ID {
        let [first, second] = broker.new_partitions().await;
        let (mut session, _) =
            Session::open(&broker, version, fetch([(&first, 0), (&second, 0)])).await;

        let mut waiting = session.next(long_poll(fetch([])));
        assert_waits(&mut waiting).await;
        broker.append(&second, &["wake"]).await;
        assert_holds(&waiting.await, &[(1, &["wake"])]);

        let mut waiting = session.next(long_poll(second.fetch(1)));
        assert_waits(&mut waiting).await;
        broker.append(&first, &["again"]).await;
        assert_holds(&waiting.await, &[(0, &["again"])]);
    }
}

#[tokio::test]
async fn partitions_join_and_leave_a_session() {
    let broker = Broker::start().await;
    for version in versions_from(7, ApiKey::Fetch) {
        let [leaving, joining] = broker.new_partitions().await;
        let (mut session, _) = Session::open(&broker, version, leaving.fetch(0)).await;

        // A newcomer's watermarks are news, though it has no records.
        assert_holds(&session.next(joining.fetch(0)).await, &[(1, &[])]);
        broker.append(&leaving, &["unwanted"]).await;
        broker.append(&joining, &["wanted"]).await;
        assert_holds(&session.next(forget(&leaving)).await, &[(1, &["wanted"])]);
        assert_holds(&session.next(joining.fetch(1)).await, &[]);
        assert_holds(&session.next(leaving.fetch(0)).await, &[(0, &["unwanted"])]);
    }
}

#[tokio::test]
async fn a_session_ends_with_its_last_partition() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    let (mut session, _) = Session::open(&broker, 18, partition.fetch(0)).await;

    let last = session.next(forget(&partition)).await;
    assert_eq!((status(last.error_code), last.session_id), (Ok(()), 0));
    assert_eq!(status(session.next(fetch([])).await.error_code), Err(FetchSessionIdNotFound));
}

#[tokio::test]
async fn a_moved_watermark_is_reported_once_even_without_room_for_its_records() {
    let broker = Broker::start().await;
    let [first, second] = broker.new_partitions().await;
    let mut full = fetch([(&first, 0), (&second, 0)]);
    full.topics[0].partitions[1].partition_max_bytes = 1;
    let (mut session, _) = Session::open(&broker, 18, full).await;
    broker.append(&first, &["fits"]).await;
    broker.append(&second, &["left out"]).await;

    let reply = session.next(fetch([])).await;
    assert_holds(&reply, &[(0, &["fits"]), (1, &[])]);
    assert_eq!(reply.responses[0].partitions[1].high_watermark, 1);
    // What was left out is not forgotten.
    assert_holds(&session.next(first.fetch(1)).await, &[(1, &["left out"])]);
}

#[tokio::test]
async fn partitions_take_turns_when_a_reply_has_room_for_only_one() {
    let broker = Broker::start().await;
    let partitions = broker.new_partitions::<3>().await;
    let (mut session, _) = Session::open(&broker, 18, fetch(partitions.iter().zip([0; 3]))).await;
    for partition in &partitions {
        broker.append(partition, &["backlog"]).await;
    }

    let mut turns = Vec::new();
    for _ in 0..6 {
        let reply = session.next(fetch([]).with_max_bytes(1)).await;
        let served = values_by_partition(&reply).into_iter().filter(|(_, v)| !v.is_empty());
        turns.push(only(served.collect()).0);
    }
    assert_eq!(turns, [0, 1, 2, 0, 1, 2]);
}

#[tokio::test]
async fn a_partitions_error_is_repeated_until_it_is_cured() {
    let broker = Broker::start().await;
    for version in BY_NAME_AND_BY_ID {
        let [good, beyond] = broker.new_partitions().await;
        let (mut session, _) =
            Session::open(&broker, version, fetch([(&good, 0), (&beyond, 9)])).await;

        for _ in 0..2 {
            let failed = session.next(long_poll(fetch([]))).await.sole();
            assert_eq!(status(failed.error_code), Err(OffsetOutOfRange), "v{version}");
        }
        assert_holds(&session.next(beyond.fetch(0)).await, &[(1, &[])]);
        assert_holds(&session.next(fetch([])).await, &[]);
    }
}

#[tokio::test]
async fn a_diverging_epoch_is_reported_though_nothing_else_has_changed() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    broker.append(&partition, &["only"]).await;
    let (mut session, _) = Session::open(&broker, 18, partition.fetch(1)).await;

    let mut ahead = partition.fetch(5);
    ahead.topics[0].partitions[0].last_fetched_epoch = 0;
    for request in [ahead, fetch([])] {
        assert_eq!(session.next(request).await.sole().diverging_epoch.end_offset, 1);
    }
}

#[tokio::test]
async fn a_partition_that_does_not_exist_yet_is_served_once_it_does() {
    let broker = Broker::start().await;
    for version in BY_NAME_AND_BY_ID {
        let later = broker.new_topic(1).await.partition(1);
        let (mut session, full) = Session::open(&broker, version, later.fetch(0)).await;
        assert_eq!(status(full.sole().error_code), Err(UnknownTopicOrPartition), "v{version}");

        broker.ask(&later.topic.grow_to(2)).await;
        broker.settle_created(&later).await;
        broker.append(&later, &["at last"]).await;
        assert_holds(&session.next(fetch([])).await, &[(1, &["at last"])]);
    }
}

#[tokio::test]
async fn a_session_never_reads_a_new_topic_through_an_old_id() {
    let broker = Broker::start().await;
    let old = broker.new_partition().await;
    let (mut session, _) = Session::open(&broker, 18, old.fetch(0)).await;
    let new = broker.recreate(&old.topic).await.partition(0);
    broker.append(&new, &["new"]).await;

    let stale = session.next(fetch([])).await.sole();
    assert!(matches!(status(stale.error_code), Err(InconsistentTopicId | UnknownTopicId)));
    assert_eq!(stale.records, Some(Bytes::new()));

    let replace = forget(&old).with_topics(new.fetch(0).topics);
    assert_holds(&session.next(replace).await, &[(0, &["new"])]);
}

#[tokio::test]
async fn a_wrong_id_or_epoch_fails_the_request_and_leaves_the_session_alone() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    for version in versions_from(7, ApiKey::Fetch) {
        let (mut session, _) = Session::open(&broker, version, partition.fetch(0)).await;
        session.next(fetch([])).await;
        let cases = [
            (session.id ^ 0x2aaa_aaaa, 2, FetchSessionIdNotFound),
            (session.id, 1, InvalidFetchSessionEpoch),
            (session.id, 3, InvalidFetchSessionEpoch),
        ];
        for (id, epoch, expected) in cases {
            let request = long_poll(partition.fetch(0)).with_session_id(id);
            let refused = broker.ask_at(version, &request.with_session_epoch(epoch)).await;
            assert_eq!(status(refused.error_code), Err(expected), "v{version}");
            assert_eq!((refused.session_id, refused.responses), (0, vec![]));
        }
        assert_holds(&session.next(fetch([])).await, &[]);
    }
}

#[tokio::test]
async fn a_session_cannot_switch_between_names_and_ids() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    for (opened, continued) in [(12, 13), (13, 12)] {
        let (session, _) = Session::open(&broker, opened, partition.fetch(0)).await;
        let request = partition.fetch(0).with_session_id(session.id).with_session_epoch(1);
        let refused = broker.ask_at(continued, &request).await;
        assert_eq!(status(refused.error_code), Err(FetchSessionTopicIdError), "from v{opened}");
    }
}

#[tokio::test]
async fn a_full_fetch_closes_the_session_that_it_names() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    for (epoch, opens_another) in [(-1, false), (0, true)] {
        let (mut session, _) = Session::open(&broker, 18, partition.fetch(0)).await;

        let request = partition.fetch(0).with_session_id(session.id).with_session_epoch(epoch);
        let full = broker.ask(&request).await;
        assert_holds(&full, &[(0, &[])]);
        assert_eq!(full.session_id != 0, opens_another);
        assert_eq!(status(session.next(fetch([])).await.error_code), Err(FetchSessionIdNotFound));
    }
}
