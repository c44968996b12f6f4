//! What a produce is refused for, and what is changed before it is stored.

use std::time::Duration;

use bytes::Bytes;
use ottla_records::{
    Batch, BatchBuilder, BatchError, Codec, MAX_RECORD_ERRORS, ProducerId, RecordError,
    RecordFault, Rules, Timestamp, TimestampType,
};

use crate::support::*;

const COMPACTED: Rules = Rules { keys_required: true, ..RULES };
const APPEND_TIME: Rules = Rules { timestamp_type: TimestampType::LogAppendTime, ..RULES };

fn plain() -> Bytes {
    timed(Codec::Uncompressed, &[NOW, NOW + 2, NOW + 1])
}

fn stored_as(codec: Codec) -> Rules {
    Rules { compression: Some(codec.into()), ..RULES }
}

#[test]
fn a_sound_batch_is_not_copied() {
    for codec in Codec::ALL {
        let sent = timed(codec, &[NOW, NOW + 2, NOW + 1]);
        for rules in [RULES, COMPACTED, APPEND_TIME, stored_as(codec)] {
            let valid = accepted(&sent, &rules);
            assert_eq!(valid.expanded_size(), body(&plain()).len());
            assert_eq!(valid.into_bytes().as_ptr_range(), sent.as_ptr_range());
        }
    }
}

#[test]
fn a_partition_takes_exactly_one_whole_batch() {
    let batch = plain();
    for cut in 0..batch.len() {
        assert_eq!(code(&batch[..cut], &RULES), 87);
        let with_tail = [&batch, &batch[..cut]].concat().into();
        assert_eq!(accepted(&with_tail, &RULES).into_bytes(), batch);
    }
    assert_eq!(code(&batch.repeat(2), &RULES), 87);
    assert_eq!(code(&[&batch[..], &[0; 12]].concat(), &RULES), 2);
}

#[test]
fn a_wrong_length_or_crc_is_corruption() {
    for length in [-1, 13, 14, 48, 49] {
        let mut batch = plain().to_vec();
        batch[LENGTH..][..4].copy_from_slice(&i32::to_be_bytes(length));
        batch.truncate(12 + length.max(14) as usize);
        assert_eq!(code(&batch, &RULES), 2, "length {length}");
    }
    for at in CRC..plain().len() {
        let mut batch = plain().to_vec();
        batch[at] ^= 0x10;
        assert_eq!(code(&batch, &RULES), 2, "byte {at}");
    }
}

#[test]
fn each_wrong_field_of_the_header_gets_kafkas_code() {
    let cases: [(&str, usize, &[u8], i16); 9] = [
        ("a base offset", 0, &1_i64.to_be_bytes(), 87),
        ("a negative base offset", 0, &(-1_i64).to_be_bytes(), 87),
        ("an old magic", MAGIC, &[1], 87),
        ("a future magic", MAGIC, &[3], 2),
        ("an unknown codec", ATTRIBUTES, &[5], -1),
        ("the control bit", ATTRIBUTES, &[0x20], 87),
        ("too many offsets", LAST_OFFSET_DELTA, &3_i32.to_be_bytes(), 87),
        ("a negative range", LAST_OFFSET_DELTA, &(-1_i32).to_be_bytes(), 87),
        ("a negative count", RECORD_COUNT, &i32::MIN.to_be_bytes(), 87),
    ];
    for (fault, at, field, expected) in cases {
        assert_eq!(code(&patched(&plain(), at, field), &RULES), expected, "{fault}");
    }
    assert_eq!(code(&timed(Codec::Uncompressed, &[]), &RULES), 87);

    let mut unsequenced = BatchBuilder::new(Codec::Uncompressed);
    unsequenced.producer(ProducerId(1), 0, -1).push(Timestamp(NOW), None, None);
    assert_eq!(code(&unsequenced.build(), &RULES), 87);
}

#[test]
fn the_codec_is_judged_before_the_size_and_the_size_before_the_crc() {
    let mut batch = timed(Codec::Zstd, &[NOW]).to_vec();
    batch[CRC] ^= 1;
    let exact = Rules { max_batch_bytes: batch.len(), ..RULES };
    let tight = Rules { max_batch_bytes: batch.len() - 1, ..RULES };

    assert_eq!(code(&batch, &Rules { zstd_allowed: false, ..tight }), 76);
    assert_eq!(code(&batch, &tight), 10);
    assert_eq!(code(&batch, &exact), 2);
}

#[test]
fn an_old_producer_may_write_to_a_zstd_topic() {
    let rules = Rules { zstd_allowed: false, ..stored_as(Codec::Zstd) };
    assert_eq!(accepted(&plain(), &rules).batch().codec(), Some(Codec::Zstd));
}

#[test]
fn the_count_must_match_the_records() {
    for count in [2, 4, i32::MAX] {
        let batch = patched(&plain(), RECORD_COUNT, &count.to_be_bytes());
        let batch = patched(&batch, LAST_OFFSET_DELTA, &(count - 1).to_be_bytes());
        assert_eq!([code(&batch, &RULES), code(&as_zstd(&batch), &RULES)], [87, 87]);
    }
}

#[test]
fn a_record_must_be_exactly_its_fields() {
    // Length, attributes, timestamp, offset, key, value, headers. A varint n is written as 2n.
    let cases: [(&str, &[u8], i16); 9] = [
        ("sound", &[12, 0, 0, 0, 1, 1, 0], 0),
        ("a key of length -2, which is null too", &[12, 0, 0, 0, 3, 1, 0], 0),
        ("a header with an empty key", &[16, 0, 0, 0, 1, 1, 2, 0, 1], 0),
        ("a header with a null key", &[16, 0, 0, 0, 1, 1, 2, 1, 1], 87),
        ("a missing header", &[12, 0, 0, 0, 1, 1, 2], 87),
        ("a negative count of headers", &[12, 0, 0, 0, 1, 1, 1], 87),
        ("a value that overruns", &[12, 0, 0, 0, 1, 8, 0], 87),
        ("a spare byte", &[14, 0, 0, 0, 1, 1, 0, 0], 87),
        ("a negative length", &[11, 0, 0, 0, 1, 1, 0], 87),
    ];
    for (case, record, expected) in cases {
        let batch = with_body(&timed(Codec::Uncompressed, &[NOW]), Codec::Uncompressed, record);
        assert_eq!([code(&batch, &RULES), code(&as_zstd(&batch), &RULES)], [expected; 2], "{case}");
    }
}

#[test]
fn a_wrong_max_timestamp_is_put_right_without_recompressing() {
    for codec in Codec::ALL {
        let sound = timed(codec, &[NOW, NOW + 2, NOW + 1]);
        for claimed in [-1, NOW + 1, i64::MAX] {
            let sent = patched(&sound, MAX_TIMESTAMP, &claimed.to_be_bytes());
            assert_eq!(accepted(&sent, &RULES).into_bytes(), sound);
        }
    }
}

#[test]
fn timestamps_are_bounded_on_both_sides_and_may_be_absent() {
    let rules = Rules { timestamp_before_max: Duration::from_secs(1), ..RULES };
    let (earliest, latest) = (Timestamp(NOW - 1_000), Timestamp(NOW + HOUR));
    let sent = timed(Codec::Lz4, &[earliest.0 - 1, earliest.0, -1, latest.0, latest.0 + 1]);
    let out_of_range = |index, timestamp| RecordError {
        index,
        fault: RecordFault::TimestampOutOfRange {
            timestamp: Timestamp(timestamp),
            earliest,
            latest,
        },
    };

    let errors = vec![out_of_range(0, earliest.0 - 1), out_of_range(4, latest.0 + 1)];
    assert_eq!(refused(&sent, &rules), BatchError::InvalidTimestamps(errors));
    assert_eq!(code(&sent, &APPEND_TIME), 0);
    assert_eq!(code(&timed(Codec::Lz4, &[i64::MIN, i64::MAX]), &RULES), 32);
}

#[test]
fn a_compacted_topic_names_the_records_without_a_key() {
    let mut builder = BatchBuilder::new(Codec::Snappy);
    builder.push(Timestamp(NOW), Some(b""), None).push(Timestamp(NOW), None, Some(b"value"));

    let errors = vec![RecordError { index: 1, fault: RecordFault::MissingKey }];
    assert_eq!(refused(&builder.build(), &COMPACTED), BatchError::InvalidRecords(errors));
}

#[test]
fn a_bad_timestamp_decides_the_code_even_beyond_the_records_that_are_named() {
    let mut builder = BatchBuilder::new(Codec::Uncompressed);
    for _ in 0..=MAX_RECORD_ERRORS {
        builder.push(Timestamp(NOW), None, None);
    }
    let sent = builder.push(Timestamp(NOW + 2 * HOUR), Some(b"key"), None).build();

    assert_eq!(code(&sent, &COMPACTED), 32);
    assert_eq!(refused(&sent, &COMPACTED).record_errors().len(), MAX_RECORD_ERRORS);
}

#[test]
fn the_brokers_time_replaces_every_records_own() {
    let stamped = accepted(&plain(), &APPEND_TIME).with_append_time(Timestamp(NOW + 50));
    let batch = stamped.batch();

    assert!(batch.crc_matches());
    assert_eq!(batch.timestamp_type(), TimestampType::LogAppendTime);
    assert_eq!(records_of(batch).iter().map(|r| r.1).collect::<Vec<_>>(), [NOW + 50; 3]);
}

#[test]
fn a_claim_of_append_time_smuggles_no_timestamp_in() {
    let claim = patched(&timed(Codec::Uncompressed, &[NOW + 2 * HOUR]), ATTRIBUTES, &[0x08]);
    let claim = patched(&claim, MAX_TIMESTAMP, &NOW.to_be_bytes());

    assert_eq!(code(&claim, &APPEND_TIME), 32);
    assert_eq!(code(&patched(&claim, MAX_TIMESTAMP, &[0xff; 8]), &RULES), 32);
    assert_eq!(accepted(&claim, &RULES).into_bytes(), timed(Codec::Uncompressed, &[NOW]));
}

#[test]
fn records_whose_offsets_are_not_consecutive_are_renumbered() {
    let record = |offset: u8| [12, 0, 0, offset * 2, 1, 1, 0];
    for offsets in [[0, 0, 0], [0, 2, 4], [2, 1, 0]] {
        let header = timed(Codec::Uncompressed, &[NOW; 3]);
        let sent = with_body(&header, Codec::Uncompressed, &offsets.map(record).concat());
        for sent in [as_zstd(&sent), sent] {
            let valid = accepted(&sent, &RULES);
            assert_eq!(valid.batch().codec(), Batch::first(&sent).unwrap().codec());
            assert_eq!(records_of(valid.batch()), [0, 1, 2].map(|n| (n, NOW, None, None, vec![])));
        }
    }
}

#[test]
fn recompression_keeps_the_producer_and_its_transaction() {
    let mut builder = BatchBuilder::new(Codec::Gzip);
    builder.producer(ProducerId(9), 2, 40).push(Timestamp(NOW), None, None);
    let sent = patched(&builder.build(), ATTRIBUTES, &[0x10 | Codec::Gzip as u8]);

    let valid = accepted(&sent, &stored_as(Codec::Lz4));
    assert!(valid.batch().is_transactional());
    assert_eq!(valid.batch().producer(), Batch::first(&sent).unwrap().producer());
}

#[test]
fn the_size_is_checked_again_after_recompression() {
    let sent = with_value(Codec::Zstd, &vec![0; 100_000]);
    for codec in [Codec::Uncompressed, Codec::Snappy] {
        assert_eq!(code(&sent, &Rules { max_batch_bytes: 1_000, ..stored_as(codec) }), 10);
    }
}

#[test]
fn the_limit_on_a_record_holds_only_inside_a_compressed_batch() {
    let limit = |bytes| Rules { max_decompressed_record_bytes: bytes, ..RULES };
    // 100 bytes of value and 7 of other fields. The record's own length does not count.
    let sent = |codec| with_value(codec, &[0; 100]);

    assert_eq!(code(&sent(Codec::Gzip), &limit(107)), 0);
    assert_eq!(code(&sent(Codec::Gzip), &limit(106)), 87);
    assert_eq!(code(&sent(Codec::Uncompressed), &limit(106)), 0);
}
