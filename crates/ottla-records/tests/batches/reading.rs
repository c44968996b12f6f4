//! Reading batches that are in a log.

use ottla_records::{
    Batch, BatchBuilder, Codec, LeaderEpoch, Offset, ProducerId, Sequenced, Timestamp, batches,
    set_producer, stamp,
};

use crate::support::*;

fn at_offset(batch: &[u8], offset: u64) -> Vec<u8> {
    let mut batch = batch.to_vec();
    stamp(&mut batch, Offset(offset), LeaderEpoch(3));
    batch
}

fn find(batch: &[u8], target: i64, from: u64) -> Option<(u64, i64)> {
    let found = Batch::first(batch).unwrap().find_timestamp(Timestamp(target), Offset(from));
    found.unwrap().map(|(offset, timestamp)| (offset.0, timestamp.0))
}

#[test]
fn a_stamp_places_a_batch_and_keeps_its_crc() {
    let sent = timed(Codec::Lz4, &[5, 6]);
    assert_eq!(Batch::first(&sent).unwrap().leader_epoch(), None);

    let stored = at_offset(&sent, 40);
    let batch = Batch::first(&stored).unwrap();
    assert_eq!((batch.base_offset(), batch.end_offset()), (Offset(40), Offset(42)));
    assert_eq!(batch.leader_epoch(), Some(LeaderEpoch(3)));
    assert!(batch.crc_matches());
}

#[test]
fn batches_are_walked_up_to_the_first_that_is_cut_short() {
    let batch = timed(Codec::Uncompressed, &[5, 6]);
    let log = [0, 2, 4].map(|offset| at_offset(&batch, offset)).concat();
    let offsets = |log| batches(log).map(|batch| batch.base_offset().0).collect::<Vec<_>>();

    assert_eq!(offsets(&log), [0, 2, 4]);
    assert_eq!(offsets(&log[..log.len() - 1]), [0, 2]);
}

#[test]
fn a_batch_can_be_given_to_a_producer_whose_sequence_wraps() {
    let mut bytes = timed(Codec::Zstd, &[5, 6, 7]).to_vec();
    assert_eq!(Batch::first(&bytes).unwrap().producer(), None);

    set_producer(&mut bytes, ProducerId(8), 2, i32::MAX);
    let expected = Sequenced {
        producer_id: ProducerId(8),
        producer_epoch: 2,
        first_sequence: i32::MAX,
        last_sequence: 1,
    };
    assert_eq!(accepted(&bytes.into(), &RULES).batch().producer(), Some(expected));
    assert_eq!(expected.last_delta(), 2);
}

#[test]
fn a_search_by_time_finds_the_first_record_in_offset_order() {
    for codec in Codec::ALL {
        let batch = at_offset(&timed(codec, &[10, 40, 20, 30]), 100);

        assert_eq!(find(&batch, 0, 0), Some((100, 10)));
        assert_eq!(find(&batch, 20, 0), Some((101, 40)));
        assert_eq!(find(&batch, 20, 102), Some((102, 20)));
        assert_eq!(find(&batch, 40, 102), None);
        assert_eq!(find(&batch, 41, 0), None);
        assert_eq!(find(&batch, 0, 104), None);
    }
}

#[test]
fn a_search_by_time_goes_by_the_append_time_where_there_is_one() {
    let valid = accepted(&timed(Codec::Gzip, &[10, 90]), &RULES).with_append_time(Timestamp(50));
    let batch = at_offset(&valid.into_bytes(), 100);

    assert_eq!(find(&batch, 50, 0), Some((100, 50)));
    assert_eq!(find(&batch, 50, 101), Some((101, 50)));
    assert_eq!(find(&batch, 51, 0), None);
}

#[test]
fn a_visitor_may_read_another_compressed_batch() {
    let inner = with_value(Codec::Zstd, b"inner");
    let mut outer = BatchBuilder::new(Codec::Zstd);
    outer.push(Timestamp(0), None, Some(&inner)).push(Timestamp(0), None, Some(&inner));

    let mut values = Vec::new();
    let read = Batch::first(&outer.build()).unwrap().for_each_record(|record| {
        let nested = records_of(Batch::first(record.value.unwrap()).unwrap());
        values.extend(nested.into_iter().filter_map(|record| record.3));
    });
    assert_eq!(read, Ok(()));
    assert_eq!(values, [b"inner"; 2]);
}
