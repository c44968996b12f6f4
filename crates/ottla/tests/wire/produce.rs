//! Produce: what is stored, what is refused, and who is told.

use futures_util::future::join_all;
use ottla_records::{BATCH_PREFIX_SIZE, BatchBuilder, Header, Timestamp, TimestampType};

use crate::support::*;

#[tokio::test]
async fn every_version_appends_with_either_acknowledgement() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    let mut expected = Vec::new();
    for version in versions(ApiKey::Produce) {
        for acks in [1, -1] {
            let value = format!("v{version} acks={acks}");
            let request = partition.produce(batch(&[&value, "second"])).with_acks(acks);
            let reply = broker.ask_at(version, &request).await;

            let topic = &reply.responses[0];
            assert_eq!(
                topic.name,
                since(13, version, topic_name(""), partition.topic.name.clone())
            );
            assert_eq!(topic.topic_id, since(13, version, partition.topic.id, Uuid::nil()));
            let appended = produce_response::PartitionProduceResponse::default()
                .with_base_offset(expected.len() as i64)
                .with_log_start_offset(since(5, version, 0, -1));
            assert_eq!(reply.sole(), appended, "{value}");
            expected.extend([value, "second".to_owned()]);
        }
    }
    assert_eq!(broker.values(&partition).await, expected);
}

#[tokio::test]
async fn a_batch_comes_back_as_it_was_sent_with_its_offset_and_epoch_filled_in() {
    let broker = Broker::start().await;
    for codec in Codec::ALL {
        let partition = broker.new_partition().await;
        let headers = [Header { key: b"h", value: Some(b"1") }, Header { key: b"h", value: None }];
        let sent = BatchBuilder::new(codec)
            .push_with_headers(Timestamp(recently()), Some(b"key"), Some(&[0, 255]), headers)
            .push(Timestamp(recently() - 5), Some(b""), None)
            .push(Timestamp(recently() + 5), None, Some(b""))
            .build();
        broker.append(&partition, &["first"]).await;
        broker.produce(&partition, sent.clone()).await.unwrap();

        let fetched = broker.fetch(&partition, 1).await;
        let stored = only(batches(&fetched));
        assert_eq!(stored.as_bytes()[BATCH_PREFIX_SIZE..], sent[BATCH_PREFIX_SIZE..], "{codec:?}");
        assert_eq!((stored.base_offset().0, stored.leader_epoch().map(|e| e.0)), (1, Some(0)));
    }
}

#[tokio::test]
async fn pipelined_batches_from_many_connections_each_keep_their_order() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    let clients = join_all((0..4).map(|_| broker.another())).await;
    // A large compressed batch takes longer to check than the small one behind it.
    let value = |client, n: usize| format!("{client} {n} {}", "x".repeat(n % 2 * 20_000));

    let offsets = join_all(clients.iter().enumerate().map(|(index, client)| {
        let batches = (0..100).map(|n| compressed(Codec::Lz4, &[&value(index, n)]));
        join_all(batches.map(|batch| client.ask(&partition.produce(batch))))
    }));
    let offsets = offsets.await;

    let stored = broker.values(&partition).await;
    assert_eq!(stored.len(), 400);
    for (client, replies) in offsets.into_iter().enumerate() {
        let offsets: Vec<_> = replies.into_iter().map(|r| base_offset(r).unwrap()).collect();
        assert!(offsets.is_sorted(), "{offsets:?}");
        assert!((0..).zip(offsets).all(|(n, offset)| stored[offset as usize] == value(client, n)));
    }
}

#[tokio::test]
async fn acks_0_is_stored_without_a_reply() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    let mut socket = broker.socket().await;
    for (offset, version) in (0..).zip(versions(ApiKey::Produce)) {
        let request = partition.produce(batch(&["unanswered"])).with_acks(0);
        socket.send(&framed(&encoded(version, &request))).await;

        let fetched = socket.ask(12, &long_poll(partition.fetch(offset))).await.sole();
        assert_eq!(values(&fetched), ["unanswered"], "v{version}");
    }
}

#[tokio::test]
async fn acks_0_closes_the_connection_on_an_error() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    let records = batch(&["lost"]);
    for version in versions(ApiKey::Produce) {
        let nowhere = partition.topic.partition(1).produce(records.clone());
        for request in [nowhere, partition.produce(damaged(&records))] {
            let mut socket = broker.socket().await;
            socket.send(&framed(&encoded(version, &request.with_acks(0)))).await;
            assert_eq!(socket.receive().await, None, "v{version}");
        }
    }
}

#[tokio::test]
async fn every_version_refuses_a_bad_destination_or_acks() {
    let broker = Broker::start().await;
    let (partition, unknown) = (broker.new_partition().await, Topic::unknown());
    let to = |partition: &Partition| partition.produce(batch(&["refused"]));
    for version in versions(ApiKey::Produce) {
        let cases = [
            (
                to(&unknown.partition(0)),
                since(13, version, UnknownTopicId, UnknownTopicOrPartition),
            ),
            (to(&partition.topic.partition(1)), UnknownTopicOrPartition),
            (to(&partition.topic.partition(-1)), UnknownTopicOrPartition),
            (to(&partition).with_acks(2), InvalidRequiredAcks),
            (to(&partition).with_acks(-2), InvalidRequiredAcks),
        ];
        for (request, expected) in cases {
            let outcome = base_offset(broker.ask_at(version, &request).await);
            assert_eq!(outcome, Err(expected), "v{version} {request:?}");
        }
    }
    assert_eq!(broker.offset_at(&partition, LATEST).await, Ok(0));
    assert_eq!(
        status(broker.describe(&unknown.name).await.error_code),
        Err(UnknownTopicOrPartition)
    );
}

#[tokio::test]
async fn every_version_refuses_a_bad_batch_and_stores_none_of_it() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    let good = batch(&["a", "b", "c"]);
    let with = |at, value: &[u8]| patched(&good, at, value);
    let overcounted = with(field::RECORD_COUNT, &4_i32.to_be_bytes());
    let cases = [
        ("a wrong CRC", damaged(&good), CorruptMessage),
        ("no bytes", Bytes::new(), InvalidRecord),
        ("no records", batch(&[]), InvalidRecord),
        ("half a batch", good.slice(..good.len() - 1), InvalidRecord),
        ("two batches", good.repeat(2).into(), InvalidRecord),
        ("a base offset", with(0, &5_i64.to_be_bytes()), InvalidRecord),
        ("an old magic", with(field::MAGIC, &[1]), InvalidRecord),
        ("the control bit", with(field::ATTRIBUTES, &[0x20]), InvalidRecord),
        ("more records than offsets", overcounted.clone(), InvalidRecord),
        (
            "a missing record",
            patched(&overcounted, field::LAST_OFFSET_DELTA, &3_i32.to_be_bytes()),
            InvalidRecord,
        ),
        ("a negative sequence", Producer { id: 1, epoch: 0 }.batch(-1, &["a"]), InvalidRecord),
    ];
    for version in versions(ApiKey::Produce) {
        for (case, records, expected) in &cases {
            let reply = broker.ask_at(version, &partition.produce(records.clone())).await;
            assert_eq!(base_offset(reply), Err(*expected), "v{version}: {case}");
        }
    }
    assert_eq!(broker.produce(&partition, good).await, Ok(0));
}

#[tokio::test]
async fn partitions_in_one_request_fail_independently() {
    let broker = Broker::start().await;
    let [first, spoilt, last] = broker.new_partitions().await;
    let (missing, good) = (first.topic.partition(3), batch(&["kept"]));
    let request = produce([
        (&first, good.clone()),
        (&spoilt, damaged(&good)),
        (&missing, good.clone()),
        (&last, good),
    ]);

    let mut answers = only(broker.ask(&request).await.responses).partition_responses;
    answers.sort_by_key(|answer| answer.index);
    let outcomes: Vec<_> = answers.iter().map(|answer| status(answer.error_code)).collect();
    assert_eq!(outcomes, [Ok(()), Err(CorruptMessage), Ok(()), Err(UnknownTopicOrPartition)]);
    let stored = broker.ask(&fetch([(&first, 0), (&spoilt, 0), (&last, 0)])).await;
    assert_holds(&stored, &[(0, &["kept"]), (1, &[]), (2, &["kept"])]);
}

#[tokio::test]
async fn max_message_bytes_bounds_a_batch_as_it_is_sent() {
    let broker = Broker::start().await;
    let value = "x".repeat(1_000);
    let limit = batch(&[&value]).len().to_string();
    let partition = broker.new_partition_with(&[("max.message.bytes", &limit)]).await;

    for version in versions(ApiKey::Produce) {
        let request = partition.produce(batch(&[&format!("{value}x")]));
        assert_eq!(base_offset(broker.ask_at(version, &request).await), Err(MessageTooLarge));
    }
    assert_eq!(broker.produce(&partition, batch(&[&value])).await, Ok(0));
    let shrunk = compressed(Codec::Gzip, &[&value.repeat(10)]);
    assert_eq!(broker.produce(&partition, shrunk).await, Ok(1));
}

#[tokio::test]
async fn a_batch_over_a_mebibyte_needs_a_topic_that_allows_it() {
    let broker = Broker::start().await;
    let value = "0123456789".repeat(500_000);
    let usual = broker.new_partition().await;
    let roomy = broker.new_partition_with(&[("max.message.bytes", "6000000")]).await;

    assert_eq!(broker.produce(&usual, batch(&[&value])).await, Err(MessageTooLarge));
    assert_eq!(broker.produce(&roomy, batch(&[&value])).await, Ok(0));
    assert!(broker.values(&roomy).await == [value]);
}

#[tokio::test]
async fn a_compacted_topic_names_the_records_that_lack_a_key() {
    let broker = Broker::start().await;
    let partition = broker.new_partition_with(&[("cleanup.policy", "compact")]).await;
    let now = Timestamp(recently());
    let mut records = BatchBuilder::new(Codec::Uncompressed);
    records.push(now, Some(b"key"), None).push(now, None, Some(b"keyless"));

    for version in versions(ApiKey::Produce) {
        let refused = broker.ask_at(version, &partition.produce(records.build())).await.sole();
        assert_eq!(status(refused.error_code), Err(InvalidRecord), "v{version}");
        let named: Vec<_> = refused.record_errors.iter().map(|error| error.batch_index).collect();
        assert_eq!(named, since(8, version, vec![1], vec![]), "v{version}");
        assert_eq!(refused.error_message.is_some(), version >= 8);
    }
}

#[tokio::test]
async fn min_insync_replicas_is_capped_at_the_number_of_replicas() {
    let broker = Broker::start().await;
    let partition = broker.new_partition_with(&[("min.insync.replicas", "2")]).await;
    assert_eq!(broker.produce(&partition, batch(&["alone"])).await, Ok(0));
}

#[tokio::test]
async fn a_missing_max_timestamp_is_filled_in() {
    let broker = Broker::start().await;
    let time = recently();
    for codec in Codec::ALL {
        let partition = broker.new_partition().await;
        let sent = timed(codec, &[time, time + 9, time + 1]);
        let sent = patched(&sent, field::MAX_TIMESTAMP, &(-1_i64).to_be_bytes());
        broker.produce(&partition, sent).await.unwrap();

        let fetched = broker.fetch(&partition, 0).await;
        assert_eq!(only(batches(&fetched)).max_timestamp().0, time + 9, "{codec:?}");
        assert_eq!(broker.offset_at(&partition, time + 9).await, Ok(1), "{codec:?}");
    }
}

#[tokio::test]
async fn the_producers_timestamps_are_kept_within_the_topics_bounds() {
    let broker = Broker::start().await;
    let bound = (5 * HOUR).to_string();
    let partition = broker.new_partition_with(&[("message.timestamp.before.max.ms", &bound)]).await;
    let time = recently();

    for outside in [time + 10 * HOUR, time - 10 * HOUR] {
        let sent = timed(Codec::Uncompressed, &[time, outside]);
        let refused = broker.ask(&partition.produce(sent)).await.sole();
        assert_eq!(status(refused.error_code), Err(InvalidTimestamp));
        assert_eq!(only(refused.record_errors).batch_index, 1);
    }
    let within = [time + HOUR, time - HOUR];
    broker.produce(&partition, timed(Codec::Uncompressed, &within)).await.unwrap();
    assert_eq!(records(&broker.fetch(&partition, 0).await, |record| record.timestamp.0), within);
}

#[tokio::test]
async fn append_time_replaces_the_producers_and_is_in_the_reply() {
    let broker = Broker::start().await;
    for codec in Codec::ALL {
        let configs = [("message.timestamp.type", "LogAppendTime")];
        let partition = broker.new_partition_with(&configs).await;
        let sent = timed(codec, &[1, recently() + 100 * HOUR]);

        let time = broker.ask(&partition.produce(sent)).await.sole().log_append_time_ms;
        assert!((recently()..recently() + 100 * HOUR).contains(&time), "{codec:?}: {time}");

        let fetched = broker.fetch(&partition, 0).await;
        assert_eq!(only(batches(&fetched)).timestamp_type(), TimestampType::LogAppendTime);
        assert_eq!(records(&fetched, |record| record.timestamp.0), [time, time]);
        let found = broker.ask(&partition.list_offsets(2)).await.sole();
        assert_eq!((found.offset, found.timestamp), (0, time), "{codec:?}");
    }
}
