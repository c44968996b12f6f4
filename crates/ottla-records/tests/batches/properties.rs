//! What holds for any records, and for any bytes at all.

use bytes::Bytes;
use kafka_protocol::records::RecordBatchDecoder;
use ottla_records::{
    BATCH_HEADER_SIZE, Batch, BatchBuilder, Codec, Header, Offset, Rules, Timestamp, validate,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use proptest::{option, prop_oneof};

use crate::support::*;

fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

fn codec() -> impl Strategy<Value = Codec> {
    select(&Codec::ALL[..])
}

fn records(
    timestamp: impl Strategy<Value = i64>,
    most: usize,
) -> impl Strategy<Value = Vec<Owned>> {
    let field = || option::of(prop_oneof![vec(any::<u8>(), 0..8), vec(0..2_u8, 60..70)]);
    let headers = vec((vec(b'a'..=b'z', 0..4), field()), 0..3);
    vec((timestamp, field(), field(), headers), 1..most).prop_map(|records| {
        (0..).zip(records).map(|(offset, (time, k, v, h))| (offset, time, k, v, h)).collect()
    })
}

fn build(codec: Codec, records: &[Owned]) -> Bytes {
    let mut builder = BatchBuilder::new(codec);
    for (_, timestamp, key, value, headers) in records {
        let headers = headers.iter().map(|(key, value)| Header { key, value: value.as_deref() });
        builder.push_with_headers(Timestamp(*timestamp), key.as_deref(), value.as_deref(), headers);
    }
    builder.build()
}

/// Nothing panics, and whatever is accepted is sound and needs no second change.
fn survives(bytes: Bytes, target: Option<Codec>) {
    if let Ok(batch) = Batch::first(&bytes) {
        assert!(batch.end_offset() >= batch.base_offset(), "{batch:?}");
    }
    let rules = Rules { compression: target.map(Into::into), max_expanded_bytes: 1 << 18, ..RULES };
    let Ok(valid) = validate(bytes, &rules) else { return };
    let (batch, records) = (valid.batch(), records_of(valid.batch()));

    assert!(records.iter().map(|record| record.0).eq(0..batch.offset_count()));
    let newest = records.iter().map(|record| record.1).fold(-1, i64::max);
    assert_eq!(batch.max_timestamp(), Timestamp(newest));
    assert!(newest <= NOW + HOUR);
    let first = batch.find_timestamp(Timestamp(i64::MIN), Offset(0));
    assert_eq!(first, Ok(Some((Offset(0), Timestamp(records[0].1)))));

    let stored = valid.into_bytes();
    assert_eq!(accepted(&stored, &rules).into_bytes().as_ptr(), stored.as_ptr());
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn records_survive_any_change_of_codec(
        records in records(-i64::MAX..=i64::MAX, 80), from in codec(), to in codec(),
    ) {
        let rules = Rules { compression: Some(to.into()), ..Rules::PERMISSIVE };
        let valid = accepted(&build(from, &records), &rules);

        prop_assert_eq!(valid.batch().codec(), Some(to));
        prop_assert_eq!(records_of(valid.batch()), records);
    }

    #[test]
    fn another_implementation_reads_what_we_write(records in records(NOW..NOW + HOUR, 80)) {
        let theirs = RecordBatchDecoder::decode(&mut build(Codec::Uncompressed, &records)).unwrap();

        prop_assert_eq!(theirs.records.len(), records.len());
        for (theirs, (offset, timestamp, key, value, headers)) in theirs.records.iter().zip(records) {
            prop_assert_eq!((theirs.offset, theirs.timestamp), (offset as i64, timestamp));
            prop_assert_eq!(theirs.key.as_deref(), key.as_deref());
            prop_assert_eq!(theirs.value.as_deref(), value.as_deref());
            // It keeps one header for each key: the last.
            if let Some((key, value)) = headers.last() {
                let found = theirs.headers.iter().find(|(name, _)| name.as_bytes() == key);
                prop_assert_eq!(found.map(|(_, value)| value.as_deref()), Some(value.as_deref()));
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(3_000))]

    #[test]
    fn a_spoiled_batch_with_a_true_crc_does_no_harm(
        records in records(NOW - 99..NOW, 4),
        codec in codec(),
        target in option::of(codec()),
        changes in vec((any::<Index>(), any::<u8>()), 1..4),
    ) {
        let mut bytes = build(codec, &records).to_vec();
        for (at, byte) in changes {
            *at.get_mut(&mut bytes) = byte;
        }
        survives(resealed(bytes), target);
    }

    #[test]
    fn random_bytes_do_no_harm(bytes in vec(any::<u8>(), 0..120), codec in codec()) {
        survives(with_body(&timed(codec, &[NOW]), codec, &bytes), None);
        if bytes.len() >= BATCH_HEADER_SIZE {
            survives(patched(&bytes, MAGIC, &[2]), None);
        }
        survives(bytes.into(), None);
    }
}
