//! ListOffsets and OffsetForLeaderEpoch.

use crate::support::*;

const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;
const EARLIEST_PENDING_UPLOAD: i64 = -6;

/// An offset, a timestamp and a leader epoch.
type Found = Result<(i64, i64, i32), ResponseError>;

const NOTHING: Found = Ok((-1, -1, -1));

async fn look_up(broker: &Client, version: i16, request: &ListOffsetsRequest) -> Found {
    let answer = broker.ask_at(version, request).await.sole();
    let found = (answer.offset, answer.timestamp, answer.leader_epoch);
    assert!(answer.error_code == 0 || Ok(found) == NOTHING, "{answer:?}");
    status(answer.error_code).map(|()| found)
}

#[tokio::test]
async fn each_special_timestamp_is_answered_from_the_version_that_brought_it() {
    let broker = Broker::start().await;
    let (partition, time) = (broker.new_partition().await, recently());
    broker.produce(&partition, timed(Codec::Gzip, &[time, time + 9, time + 9])).await.unwrap();
    broker.produce(&partition, timed(Codec::Gzip, &[time + 9, time + 1])).await.unwrap();

    for version in versions(ApiKey::ListOffsets) {
        let epoch = since(4, version, 0, -1);
        let cases = [
            (LATEST, 1, Ok((5, -1, epoch))),
            (EARLIEST, 1, Ok((0, -1, epoch))),
            (MAX_TIMESTAMP, 7, Ok((1, time + 9, epoch))),
            (EARLIEST_LOCAL, 8, Ok((0, -1, epoch))),
            (LATEST_TIERED, 9, NOTHING),
            (EARLIEST_PENDING_UPLOAD, 11, NOTHING),
            (-7, i16::MAX, NOTHING),
        ];
        for (timestamp, first, expected) in cases {
            for isolation in [0, since(2, version, 1, 0)] {
                let request = partition.list_offsets(timestamp).with_isolation_level(isolation);
                let expected = since(first, version, expected, Err(UnsupportedVersion));
                let found = look_up(&broker, version, &request).await;
                assert_eq!(found, expected, "v{version} at {timestamp}");
            }
        }
    }
}

#[tokio::test]
async fn an_empty_partition_starts_and_ends_at_0_and_has_no_timestamps() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    let start = Ok((0, -1, 0));
    for (timestamp, expected) in
        [(LATEST, start), (EARLIEST, start), (MAX_TIMESTAMP, NOTHING), (0, NOTHING)]
    {
        let found = look_up(&broker, 11, &partition.list_offsets(timestamp)).await;
        assert_eq!(found, expected, "at {timestamp}");
    }
}

#[tokio::test]
async fn a_time_finds_the_first_record_at_or_after_it_in_every_codec() {
    let broker = Broker::start().await;
    let time = recently();
    // Time runs backwards both within a batch and between batches.
    let log = [[10, 30, 20], [5, 25, 15], [40, 40, 60]].map(|batch| batch.map(|ms| time + ms));
    for codec in Codec::ALL {
        let partition = broker.new_partition().await;
        for timestamps in &log {
            broker.produce(&partition, timed(codec, timestamps)).await.unwrap();
        }
        for version in versions(ApiKey::ListOffsets) {
            for target in [0, 10, 11, 20, 30, 31, 41, 60, 61].map(|ms| time + ms) {
                let first = (0..).zip(log.concat()).find(|(_, timestamp)| *timestamp >= target);
                let epoch = since(4, version, 0, -1);
                let expected = first.map_or(NOTHING, |(offset, time)| Ok((offset, time, epoch)));
                let found = look_up(&broker, version, &partition.list_offsets(target)).await;
                assert_eq!(found, expected, "v{version}, {codec:?}, at +{}", target - time);
            }
        }
    }
}

#[tokio::test]
async fn an_unknown_partition_has_neither_offsets_nor_epochs() {
    let broker = Broker::start().await;
    let topic = broker.new_topic(1).await;
    for missing in [topic.partition(1), topic.partition(-1), Topic::unknown().partition(0)] {
        for version in versions(ApiKey::ListOffsets) {
            let found = look_up(&broker, version, &missing.list_offsets(LATEST)).await;
            assert_eq!(found, Err(UnknownTopicOrPartition), "v{version} {missing:?}");
        }
        for version in versions(ApiKey::OffsetForLeaderEpoch) {
            let end = broker.ask_at(version, &missing.end_of_epoch(0)).await.sole();
            assert_eq!(status(end.error_code), Err(UnknownTopicOrPartition), "v{version}");
            assert_eq!((end.leader_epoch, end.end_offset), (-1, -1));
        }
    }
}

#[tokio::test]
async fn a_partition_that_is_listed_twice_fails_alone() {
    let broker = Broker::start().await;
    let [twice, once] = broker.new_partitions().await;
    let mut request = twice.list_offsets(LATEST);
    for more in [twice.list_offsets(EARLIEST), once.list_offsets(LATEST)] {
        request.topics[0].partitions.extend(only(more.topics).partitions);
    }

    let answers = only(broker.ask(&request).await.topics).partitions;
    let mut outcomes: Vec<_> = answers.iter().map(|a| (a.partition_index, a.error_code)).collect();
    outcomes.sort_unstable();
    outcomes.dedup();
    assert_eq!(outcomes, [(0, InvalidRequest.code()), (1, 0)]);
}

#[tokio::test]
async fn the_current_epoch_ends_where_the_log_does_and_a_future_one_nowhere() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    for (log_end, version) in (0..).zip(versions(ApiKey::OffsetForLeaderEpoch)) {
        for (epoch, expected) in [(0, (0, log_end)), (1, (-1, -1)), (-1, (-1, -1))] {
            let end = broker.ask_at(version, &partition.end_of_epoch(epoch)).await.sole();
            assert_eq!(status(end.error_code), Ok(()));
            assert_eq!((end.leader_epoch, end.end_offset), expected, "v{version}, epoch {epoch}");
        }
        broker.append(&partition, &["more"]).await;
    }
}

#[tokio::test]
async fn a_client_that_knows_a_later_epoch_than_the_leader_is_not_served() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    partition.assert_admits(&broker, 0, Ok(())).await;
    partition.assert_admits(&broker, 1, Err(UnknownLeaderEpoch)).await;
}
