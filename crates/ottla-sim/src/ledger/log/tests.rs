//! A checker that cannot fail proves nothing, so each of these plays a node that lies.

use ottla_records::{BatchBuilder, Codec, Timestamp, TopicId, stamp};

use super::*;

/// A log that has been sent two batches of two records, by one producer.
fn log_and_batches() -> (Log, [Bytes; 2]) {
    let mut log = Log::new(PartitionId { topic: TopicId(Default::default()), index: 0 });
    let batches = [0, 2].map(|sequence| batch(sequence, b"sent"));
    batches.iter().for_each(|batch| log.sent(batch));
    (log, batches)
}

fn batch(sequence: i32, value: &[u8]) -> Bytes {
    let mut builder = BatchBuilder::new(Codec::Uncompressed);
    builder.producer(ProducerId(7), 0, sequence);
    builder.push(Timestamp(0), None, Some(value)).push(Timestamp(0), None, Some(value)).build()
}

fn show(log: &mut Log, batch: &Bytes, offset: u64, epoch: u32) -> Result<(), Violation> {
    let mut stored = batch.to_vec();
    stamp(&mut stored, Offset(offset), LeaderEpoch(epoch));
    log.seen(Batch::first(&stored).unwrap(), Offset(offset))
}

fn broken(outcome: Result<(), Violation>) -> Invariant {
    outcome.unwrap_err().invariant
}

#[test]
fn a_batch_at_two_offsets_is_noticed() {
    let (mut log, [first, _]) = log_and_batches();
    log.acknowledged(&first, Offset(0)).unwrap();
    assert_eq!(broken(show(&mut log, &first, 2, 0)), Invariant::StoredOnce);
}

#[test]
fn a_batch_over_part_of_an_acknowledged_one_is_noticed() {
    let (mut log, [first, second]) = log_and_batches();
    log.acknowledged(&first, Offset(0)).unwrap();
    assert_eq!(broken(log.acknowledged(&second, Offset(1))), Invariant::AcknowledgedRecordsStay);
}

#[test]
fn swapped_batches_are_noticed() {
    let (mut log, [first, second]) = log_and_batches();
    log.acknowledged(&first, Offset(2)).unwrap();
    assert_eq!(broken(show(&mut log, &second, 0, 0)), Invariant::StoredInOrder);
}

#[test]
fn a_changed_batch_is_noticed() {
    let (mut log, _) = log_and_batches();
    assert_eq!(broken(show(&mut log, &batch(0, b"bent"), 0, 0)), Invariant::StoredAsSent);
}

#[test]
fn a_seen_batch_that_vanished_and_was_sent_again_is_noticed() {
    let (mut log, [first, _]) = log_and_batches();
    show(&mut log, &first, 0, 0).unwrap();
    assert_eq!(broken(log.ends_at(Offset(0), log.ends())), Invariant::SeenRecordsStay);
    assert_eq!(broken(show(&mut log, &first, 0, 1)), Invariant::SeenRecordsStay);
}

#[test]
fn a_falling_epoch_is_noticed() {
    let (mut log, [first, second]) = log_and_batches();
    show(&mut log, &first, 0, 1).unwrap();
    assert_eq!(broken(show(&mut log, &second, 2, 0)), Invariant::LeaderEpochsNeverFall);
    log.listed_in_epoch(1).unwrap();
    assert_eq!(broken(log.listed_in_epoch(0)), Invariant::LeaderEpochsNeverFall);
}
