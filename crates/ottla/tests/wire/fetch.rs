//! Fetch outside a session: positions, limits and waiting.

use futures_util::future::join_all;

use crate::support::*;

#[tokio::test]
async fn every_version_returns_whole_batches_and_the_true_watermarks() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    broker.produce(&partition, batch(&["a", "b"])).await.unwrap();
    broker.produce(&partition, batch(&["c", "d"])).await.unwrap();
    let all = ["a", "b", "c", "d"];

    for version in versions(ApiKey::Fetch) {
        for isolation in [0, 1] {
            for (offset, expected) in [(0, &all[..]), (1, &all), (3, &all[2..]), (4, &[])] {
                let request = partition.fetch(offset).with_isolation_level(isolation);
                let reply = broker.ask_at(version, &request).await;
                let (topic, name) = (&reply.responses[0], partition.topic.name.clone());
                assert_eq!(topic.topic, since(13, version, topic_name(""), name));
                assert_eq!(topic.topic_id, since(13, version, partition.topic.id, Uuid::nil()));
                assert_eq!(reply.session_id, 0);

                let fetched = reply.sole();
                assert_eq!(values(&fetched), expected, "v{version} from {offset}");
                assert_eq!((fetched.high_watermark, fetched.last_stable_offset), (4, 4));
                assert_eq!(fetched.log_start_offset, since(5, version, 0, -1));
                assert_eq!(fetched.preferred_read_replica, -1);
                assert_eq!(fetched.aborted_transactions.unwrap_or_default(), []);
            }
        }
    }
}

#[tokio::test]
async fn a_partition_that_was_never_written_has_watermarks_of_0() {
    let broker = Broker::start().await;
    let fetched = broker.fetch(&broker.new_partition().await, 0).await;
    assert_eq!((fetched.error_code, fetched.records), (0, Some(Bytes::new())));
    assert_eq!(
        [fetched.log_start_offset, fetched.last_stable_offset, fetched.high_watermark],
        [0; 3]
    );
}

#[tokio::test]
async fn every_version_reports_an_error_at_once_with_empty_records() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    broker.append(&partition, &["only"]).await;
    for version in versions(ApiKey::Fetch) {
        let no_topic = since(13, version, UnknownTopicId, UnknownTopicOrPartition);
        let cases = [
            (partition.fetch(2), OffsetOutOfRange),
            (partition.fetch(-1), OffsetOutOfRange),
            (partition.fetch(i64::MAX), OffsetOutOfRange),
            (partition.topic.partition(1).fetch(0), UnknownTopicOrPartition),
            (partition.topic.partition(-1).fetch(0), UnknownTopicOrPartition),
            (Topic::unknown().partition(0).fetch(0), no_topic),
        ];
        for (request, expected) in cases {
            let failed = broker.ask_at(version, &long_poll(request.clone())).await.sole();
            assert_eq!(status(failed.error_code), Err(expected), "v{version} {request:?}");
            assert_eq!((failed.records, failed.high_watermark), (Some(Bytes::new()), -1));
        }
    }
}

#[tokio::test]
async fn partitions_in_one_request_fail_independently() {
    let broker = Broker::start().await;
    let [beyond, good] = broker.new_partitions().await;
    broker.append(&good, &["read"]).await;

    let reply = broker.ask(&fetch([(&beyond, 9), (&good, 0)])).await;
    let answers = only(reply.responses).partitions;
    assert_eq!(status(answers[0].error_code), Err(OffsetOutOfRange));
    assert_eq!(values(&answers[1]), ["read"]);
}

#[tokio::test]
async fn a_fetch_of_nothing_does_not_wait() {
    let broker = Broker::start().await;
    assert_holds(&broker.ask(&long_poll(fetch([]))).await, &[]);
}

#[tokio::test]
async fn a_fetch_that_asks_for_no_bytes_does_not_wait() {
    let broker = Broker::start().await;
    let request = long_poll(broker.new_partition().await.fetch(0)).with_min_bytes(0);
    assert_holds(&broker.ask(&request).await, &[(0, &[])]);
}

#[tokio::test]
async fn one_append_wakes_all_that_wait_on_its_partition_and_no_others() {
    let broker = Broker::start().await;
    let [quiet, busy, elsewhere] = broker.new_partitions().await;
    let request = long_poll(fetch([(&quiet, 0), (&busy, 0)]));
    let clients = join_all(versions(ApiKey::Fetch).map(|_| broker.another())).await;
    let waiting = clients.iter().zip(versions(ApiKey::Fetch)).map(|(c, v)| c.ask_at(v, &request));
    let mut waiting: Vec<_> = waiting.collect();

    broker.append(&elsewhere, &["unwatched"]).await;
    assert_waits(waiting.last_mut().unwrap()).await;
    broker.append(&busy, &["news"]).await;

    for reply in join_all(waiting).await {
        assert_holds(&reply, &[(0, &[]), (1, &["news"])]);
    }
}

#[tokio::test]
async fn no_wake_up_is_lost_when_an_append_races_the_fetch() {
    let broker = Broker::start().await;
    let (partition, consumer) = (broker.new_partition().await, broker.another().await);
    for offset in 0..200 {
        let waiting = consumer.ask(&long_poll(partition.fetch(offset)));
        broker.append(&partition, &["next"]).await;
        assert_eq!(values(&waiting.await.sole()), ["next"]);
    }
}

#[tokio::test]
async fn a_fetch_waits_until_its_partitions_together_have_min_bytes() {
    let broker = Broker::start().await;
    let [first, second] = broker.new_partitions().await;
    broker.append(&first, &["a"]).await;
    let three_batches = 3 * batch(&["a"]).len() as i32;
    let request = long_poll(fetch([(&first, 0), (&second, 0)])).with_min_bytes(three_batches);

    let mut waiting = broker.another().await.ask(&request);
    assert_waits(&mut waiting).await;
    broker.append(&second, &["b"]).await;
    assert_waits(&mut waiting).await;
    broker.append(&first, &["c"]).await;

    assert_holds(&waiting.await, &[(0, &["a", "c"]), (1, &["b"])]);
}

#[tokio::test]
async fn a_fetch_returns_what_there_is_when_its_wait_is_over() {
    let broker = Broker::start().await;
    let [some, none] = broker.new_partitions().await;
    broker.append(&some, &["little"]).await;

    let request = fetch([(&some, 0), (&none, 0)]).with_min_bytes(1 << 20).with_max_wait_ms(50);
    assert_holds(&broker.ask(&request).await, &[(0, &["little"]), (1, &[])]);
}

/// Two partitions with three batches each, and the size of one batch.
async fn filled(broker: &Client) -> ([Partition; 2], i32) {
    let partitions = broker.new_partitions().await;
    broker.append(&partitions[0], &["a", "b", "c"]).await;
    broker.append(&partitions[1], &["x", "y", "z"]).await;
    (partitions, batch(&["a"]).len() as i32)
}

fn each_at_most(bytes: i32, mut request: FetchRequest) -> FetchRequest {
    request.topics[0].partitions.iter_mut().for_each(|p| p.partition_max_bytes = bytes);
    request
}

#[tokio::test]
async fn each_partition_keeps_to_its_own_limit() {
    let broker = Broker::start().await;
    let ([first, second], size) = filled(&broker).await;
    for limit in [2 * size, 3 * size - 1] {
        let reply = broker.ask(&each_at_most(limit, fetch([(&first, 0), (&second, 0)]))).await;
        assert_holds(&reply, &[(0, &["a", "b"]), (1, &["x", "y"])]);
    }
}

#[tokio::test]
async fn the_limit_on_the_reply_is_spent_in_the_order_of_the_request() {
    let broker = Broker::start().await;
    let ([first, second], size) = filled(&broker).await;
    let request = fetch([(&second, 0), (&first, 0)]);

    let reply = broker.ask(&request.clone().with_max_bytes(4 * size)).await;
    assert_holds(&reply, &[(1, &["x", "y", "z"]), (0, &["a"])]);
    let reply = broker.ask(&request.with_max_bytes(3 * size)).await;
    assert_holds(&reply, &[(1, &["x", "y", "z"]), (0, &[])]);
    assert_eq!(reply.responses[0].partitions[1].high_watermark, 3);
}

#[tokio::test]
async fn only_the_first_batch_of_a_reply_may_exceed_a_limit() {
    let broker = Broker::start().await;
    let ([first, second], _) = filled(&broker).await;
    for version in versions(ApiKey::Fetch) {
        for limit in [0, 1] {
            let limited =
                |r: FetchRequest| [each_at_most(limit, r.clone()), r.with_max_bytes(limit)];
            for request in limited(fetch([(&first, 0), (&second, 0)])) {
                assert_holds(&broker.ask_at(version, &request).await, &[(0, &["a"]), (1, &[])]);
            }
            for request in limited(fetch([(&first, 3), (&second, 0)])) {
                assert_holds(&broker.ask_at(version, &request).await, &[(0, &[]), (1, &["x"])]);
            }
        }
    }
}

#[tokio::test]
async fn a_consumer_that_is_ahead_of_its_epoch_is_told_where_the_logs_diverge() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    broker.append(&partition, &["a", "b"]).await;
    let after_epoch = |epoch, offset| {
        let mut request = long_poll(partition.fetch(offset));
        request.topics[0].partitions[0].last_fetched_epoch = epoch;
        request
    };

    for version in versions_from(12, ApiKey::Fetch) {
        let agreed = broker.ask_at(version, &after_epoch(0, 1)).await.sole();
        assert_eq!((values(&agreed), agreed.diverging_epoch.epoch), (vec!["b".to_owned()], -1));

        let ahead = broker.ask_at(version, &after_epoch(0, 5)).await.sole();
        assert!(values(&ahead).is_empty());
        assert_eq!((ahead.diverging_epoch.epoch, ahead.diverging_epoch.end_offset), (0, 2));

        let unknown = broker.ask_at(version, &after_epoch(7, 1)).await.sole();
        assert_eq!(status(unknown.error_code), Err(OffsetOutOfRange), "v{version}");
    }
}
