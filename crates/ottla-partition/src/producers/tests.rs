use super::*;

const ALICE: ProducerId = ProducerId(7);
const BOB: ProducerId = ProducerId(3);

fn batch(id: ProducerId, epoch: i16, first_sequence: i32, records: i32) -> Sequenced {
    Sequenced::spanning(id, epoch, first_sequence, records - 1)
}

/// A leader's use of the state. Each batch's timestamp is its base offset, negated.
#[derive(Default)]
struct Log {
    producers: Producers,
    end: Offset,
    now: i64,
}

impl Log {
    fn produce(&mut self, batch: Sequenced) -> Result<Verdict, SequenceError> {
        let verdict = self.producers.check(batch)?;
        if verdict == Verdict::New {
            let timestamp = Timestamp(-self.end.to_wire());
            self.producers.record(batch, self.end, timestamp, Timestamp(self.now));
            self.end = self.end + (batch.last_delta() as u64 + 1);
        }
        Ok(verdict)
    }

    #[track_caller]
    fn append(&mut self, batch: Sequenced) {
        assert_eq!(self.produce(batch), Ok(Verdict::New));
    }
}

fn duplicate(base: u64, end: u64) -> Result<Verdict, SequenceError> {
    let timestamp = Timestamp(-base.cast_signed());
    Ok(Verdict::Duplicate { base_offset: Offset(base), end_offset: Offset(end), timestamp })
}

fn out_of_order(sent: i32, expected: i32) -> Result<Verdict, SequenceError> {
    Err(SequenceError::OutOfOrder { sent, expected })
}

#[test]
fn an_unknown_producer_starts_anywhere_and_must_then_follow_on() {
    let mut log = Log::default();
    log.append(batch(ALICE, 4, 100, 3));

    assert_eq!(log.produce(batch(ALICE, 4, 104, 1)), out_of_order(104, 103));
    assert_eq!(log.produce(batch(ALICE, 4, 0, 1)), out_of_order(0, 103));
    log.append(batch(ALICE, 4, 103, 1));
}

#[test]
fn a_retry_of_one_of_the_last_five_batches_gets_its_first_offsets() {
    let mut log = Log::default();
    for round in 0..6 {
        log.append(batch(ALICE, 0, round * 2, 2));
        log.append(batch(BOB, 0, round, 1));
    }

    assert_eq!(log.produce(batch(ALICE, 0, 0, 2)), out_of_order(0, 12));
    for round in 1..6 {
        let base = round as u64 * 3;
        assert_eq!(log.produce(batch(ALICE, 0, round * 2, 2)), duplicate(base, base + 2));
    }
}

#[test]
fn a_batch_that_only_overlaps_an_earlier_one_is_no_retry() {
    let mut log = Log::default();
    log.append(batch(ALICE, 0, 0, 3));

    assert_eq!(log.produce(batch(ALICE, 0, 0, 2)), out_of_order(0, 3));
    assert_eq!(log.produce(batch(ALICE, 0, 1, 2)), out_of_order(1, 3));
}

#[test]
fn a_new_epoch_starts_at_zero_and_fences_even_retries_of_the_old_one() {
    let mut log = Log::default();
    log.append(batch(ALICE, 0, 0, 2));

    assert_eq!(log.produce(batch(ALICE, 1, 2, 2)), out_of_order(2, 0));
    log.append(batch(ALICE, 1, 0, 2));

    let fenced = Err(SequenceError::StaleEpoch { sent: 0, current: 1 });
    assert_eq!(log.produce(batch(ALICE, 0, 0, 2)), fenced);
    assert_eq!(log.produce(batch(ALICE, 1, 0, 2)), duplicate(2, 4));
    assert!(log.producers.knows(ALICE, 1));
    assert!(!log.producers.knows(ALICE, 0) && !log.producers.knows(BOB, 1));
}

#[test]
fn sequence_numbers_wrap_between_batches_and_inside_one() {
    let mut log = Log::default();
    log.append(batch(ALICE, 0, i32::MAX - 1, 2));
    log.append(batch(ALICE, 0, 0, 1));

    log.append(batch(BOB, 0, i32::MAX - 1, 5));
    log.append(batch(BOB, 0, 3, 1));
    assert_eq!(log.produce(batch(BOB, 0, i32::MAX - 1, 5)), duplicate(3, 8));
}

#[test]
fn a_producer_without_an_epoch_is_deduplicated_but_not_ordered() {
    let mut log = Log::default();
    log.append(batch(ALICE, -1, 5, 1));
    log.append(batch(ALICE, -1, 9, 1));

    assert_eq!(log.produce(batch(ALICE, -1, 5, 1)), duplicate(0, 1));
    let below_any = Err(SequenceError::StaleEpoch { sent: -2, current: -1 });
    assert_eq!(log.produce(batch(BOB, -2, 0, 1)), below_any);
}

#[test]
fn producers_expire_by_the_time_of_their_last_append() {
    let mut log = Log { now: 1_000, ..Log::default() };
    log.append(batch(ALICE, 0, 0, 1));
    log.append(batch(BOB, 0, 0, 1));
    log.now = 2_000;
    log.append(batch(BOB, 0, 1, 1));

    log.producers.expire(Timestamp(1_000));
    assert_eq!(log.producers.oldest_activity(), Some(Timestamp(1_000)));
    log.producers.expire(Timestamp(1_001));
    assert_eq!(log.producers.oldest_activity(), Some(Timestamp(2_000)));
    assert_eq!(log.producers.check(batch(ALICE, 0, 50, 1)), Ok(Verdict::New));

    log.producers.expire(Timestamp(2_001));
    assert!(log.producers.is_empty());
    assert_eq!(log.producers.oldest_activity(), None);
}

#[test]
fn a_clock_that_steps_back_does_not_age_a_producer() {
    let mut log = Log { now: 2_000, ..Log::default() };
    log.append(batch(ALICE, 0, 0, 1));
    log.now = 500;
    log.append(batch(ALICE, 0, 1, 1));

    assert_eq!(log.producers.oldest_activity(), Some(Timestamp(2_000)));
}

#[test]
fn a_checkpoint_holds_all_the_state_in_few_bytes() {
    let now = Timestamp(1_800_000_000_000);
    let mut producers = Producers::default();
    for round in 0..7 {
        let base_offset = Offset(1_000_000 + round as u64 * 10);
        producers.record(batch(ALICE, 0, 500_000 + round * 10, 10), base_offset, now, now);
    }

    let bytes = postcard::to_stdvec(&producers).unwrap();
    assert_eq!(postcard::from_bytes(&bytes), Ok(producers));
    assert!(bytes.len() <= 80, "{} bytes", bytes.len());
}
