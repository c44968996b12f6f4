//! What survives a stop or a kill, and what changes with each start.

use futures_util::FutureExt;
use futures_util::future::join_all;

use crate::support::*;

const ENDINGS: [Signal; 3] = [Signal::TERM, Signal::INT, Signal::KILL];

#[tokio::test]
async fn all_that_was_acknowledged_survives_any_ending_with_the_sync_on_or_off() {
    for sync in ["true", "false"] {
        let mut node = Node::with("log.sync.enable", sync).await;
        let partition = node.new_partition().await;
        let mut acknowledged = Vec::new();
        for signal in ENDINGS.repeat(2) {
            for acks in [-1, 1] {
                let value = format!("acks={acks} before {signal:?}");
                let reply = node.ask(&partition.produce(batch(&[&value])).with_acks(acks)).await;
                assert_eq!(base_offset(reply), Ok(acknowledged.len() as i64), "sync {sync}");
                acknowledged.push(value);
            }
            node = node.restart(signal).await;
            assert_eq!(node.values(&partition).await, acknowledged, "sync {sync}");
        }
    }
}

#[tokio::test]
async fn the_cluster_and_its_topics_stay_as_they_were() {
    for signal in ENDINGS {
        let node = Node::start().await;
        let cluster_id = node.cluster().await.cluster_id;
        let grown = node.create(creatable(1, &[("max.message.bytes", "100")])).await;
        node.ask(&grown.grow_to(3)).await;
        let (deleted, replaced) = (node.new_partition().await, node.new_partition().await);
        node.append(&deleted, &["gone"]).await;
        node.append(&replaced, &["gone"]).await;
        node.delete(&deleted.topic).await;
        let successor = node.recreate(&replaced.topic).await.partition(0);

        let node = node.restart(signal).await;

        assert_eq!(node.cluster().await.cluster_id, cluster_id);
        let described = node.describe(&grown.name).await;
        assert_eq!((described.topic_id, described.partitions.len()), (grown.id, 3));
        let large = batch(&[&"x".repeat(100)]);
        assert_eq!(node.produce(&grown.partition(2), large).await, Err(MessageTooLarge));
        node.settle_deleted(&deleted.topic).await;
        assert_eq!(node.offset_at(&successor, LATEST).await, Ok(0));
    }
}

#[tokio::test]
async fn records_are_still_found_by_time() {
    for signal in ENDINGS {
        let node = Node::start().await;
        let (partition, time) = (node.new_partition().await, recently());
        node.produce(&partition, timed(Codec::Lz4, &[time, time + 20])).await.unwrap();
        let node = node.restart(signal).await;
        node.produce(&partition, timed(Codec::Lz4, &[time + 10, time + 15])).await.unwrap();

        for (timestamp, offset) in [(time + 10, 1), (MAX_TIMESTAMP, 1), (time + 21, -1)] {
            assert_eq!(node.offset_at(&partition, timestamp).await, Ok(offset), "{signal:?}");
        }
    }
}

#[tokio::test]
async fn a_producers_last_five_batches_and_its_epoch_are_remembered() {
    for signal in ENDINGS {
        let node = Node::start().await;
        let (partition, fenced) = (node.new_partition().await, node.new_producer().await);
        let nth = |sequence| fenced.bumped().batch(sequence, &["once"]);
        for sequence in 0..6 {
            node.produce(&partition, nth(sequence)).await.unwrap();
        }

        // The second start has no appends of its predecessor to learn from.
        let node = node.restart(signal).await.restart(signal).await;

        for sequence in [0, 7] {
            let outcome = node.produce(&partition, nth(sequence)).await;
            assert_eq!(outcome, Err(OutOfOrderSequenceNumber), "{signal:?}");
        }
        let stale = node.produce(&partition, fenced.batch(0, &["stale"])).await;
        assert_eq!(stale, Err(InvalidProducerEpoch), "{signal:?}");
        for sequence in 1..=6 {
            assert_eq!(node.produce(&partition, nth(sequence)).await, Ok(sequence.into()));
        }
        assert_eq!(node.values(&partition).await, ["once"; 7]);
    }
}

#[tokio::test]
async fn a_producer_id_is_never_handed_out_again() {
    let mut node = Node::start().await;
    let mut ids = std::collections::BTreeSet::from([node.new_producer().await.id]);
    for signal in ENDINGS {
        node = node.restart(signal).await;
        for granted in join_all((0..1_500).map(|_| node.ask(&init_producer_id()))).await {
            assert_eq!(status(granted.error_code), Ok(()));
            assert!(ids.insert(granted.producer_id.0), "after {signal:?}: {granted:?}");
        }
    }
}

#[tokio::test]
async fn each_start_is_a_new_leader_epoch_that_fences_the_earlier_ones() {
    let mut node = Node::start().await;
    let partition = node.new_partition().await;
    for signal in ENDINGS {
        let before = node.leader_epoch(&partition).await;
        node = node.restart(signal).await;
        let epoch = node.leader_epoch(&partition).await;
        assert!(epoch > before, "from {before} to {epoch} after {signal:?}");

        partition.assert_admits(&node, before, Err(FencedLeaderEpoch)).await;
        partition.assert_admits(&node, epoch, Ok(())).await;
        partition.assert_admits(&node, epoch + 1, Err(UnknownLeaderEpoch)).await;
    }
}

#[tokio::test]
async fn an_epoch_ends_where_the_next_one_with_records_starts() {
    for signal in [Signal::TERM, Signal::KILL] {
        let mut node = Node::start().await;
        let partition = node.new_partition().await;
        let mut epochs = Vec::new();
        for values in [&[][..], &["a", "b"], &[], &["c", "d", "e"]] {
            epochs.push(node.leader_epoch(&partition).await);
            node.append(&partition, values).await;
            node = node.restart(signal).await;
        }
        epochs.push(node.leader_epoch(&partition).await);
        let [oldest, first, idle, second, current] = epochs.try_into().unwrap();

        for (epoch, expected) in [
            (oldest, (oldest, 0)),
            (first, (first, 2)),
            (idle, (first, 2)),
            (second, (second, 5)),
            (current, (current, 5)),
            (current + 1, (-1, -1)),
        ] {
            let end = node.ask(&partition.end_of_epoch(epoch)).await.sole();
            assert_eq!((end.leader_epoch, end.end_offset), expected, "epoch {epoch}, {signal:?}");
        }
        for (timestamp, epoch) in [(EARLIEST, first), (recently(), first), (LATEST, current)] {
            let found = node.ask(&partition.list_offsets(timestamp)).await.sole();
            assert_eq!(found.leader_epoch, epoch, "at {timestamp}, {signal:?}");
        }
        let fetched = node.fetch(&partition, 0).await;
        let stamps = batches(&fetched).into_iter().map(|b| b.leader_epoch().unwrap().to_wire());
        assert_eq!(stamps.collect::<Vec<_>>(), [first, first, second, second, second]);

        let mut diverged = partition.fetch(4);
        diverged.topics[0].partitions[0].last_fetched_epoch = first;
        let fork = node.ask(&diverged).await.sole().diverging_epoch;
        assert_eq!((fork.epoch, fork.end_offset), (first, 2));
    }
}

#[tokio::test]
async fn requests_that_an_ending_cuts_off_can_be_retried_and_land_once() {
    for signal in ENDINGS {
        let node = Node::start().await;
        let ([partition, idle], producer) =
            (node.new_partitions().await, node.new_producer().await);
        let nth = |sequence: i32| partition.produce(producer.batch(sequence, &["once"]));
        let mut waiting = node.another().await.connection.send(&long_poll(idle.fetch(0))).boxed();
        assert_waits(&mut waiting).await;

        // It writes until it is cut off, and returns the first sequence that is in doubt.
        let writer = node.another().await.connection;
        let write = async {
            for first in (0_i32..).step_by(5) {
                let replies = join_all((first..first + 5).map(|n| writer.send(&nth(n)))).await;
                for (sequence, reply) in (first..).zip(replies) {
                    match reply.map(base_offset) {
                        Ok(Ok(offset)) => assert_eq!(offset, i64::from(sequence)),
                        Ok(Err(error)) if !error.is_retriable() => panic!("{signal:?}: {error}"),
                        _ => return sequence,
                    }
                }
            }
            unreachable!("the node outlasted every sequence number");
        };
        let restart = async {
            node.ask(&long_poll(partition.fetch(0))).await;
            node.restart(signal).await
        };
        let (in_doubt, node) = tokio::join!(write, restart);

        if let Ok(reply) = waiting.await {
            let outcome = status(reply.sole().error_code);
            assert!(matches!(outcome, Ok(()) | Err(NotLeaderOrFollower)), "{outcome:?}");
        }
        for sequence in in_doubt..in_doubt + 5 {
            assert_eq!(base_offset(node.ask(&nth(sequence)).await), Ok(sequence.into()));
        }
        assert_eq!(node.values(&partition).await.len(), in_doubt as usize + 5, "{signal:?}");
    }
}
