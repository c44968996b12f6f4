//! Each layout is spelled out from Kafka's schemas, so that a mistake that the encoder and the
//! decoder share still shows.

use uuid::Uuid;

use super::*;
use crate::primitives::hex;

const TOPIC: TopicId = TopicId(Uuid::from_u128(0xab));
const TOPIC_HEX: &str = "000000000000000000000000000000ab";

fn offset() -> CommittedOffset {
    CommittedOffset {
        offset: 5,
        leader_epoch: None,
        metadata: "n".into(),
        committed_at: Timestamp(9),
        expires_at: None,
        topic_id: None,
    }
}

fn commit(value: CommittedOffset) -> Record {
    Record::Offset { group: "g".into(), topic: "t".into(), partition: 2, value: Some(value) }
}

fn classic(instance_id: Option<&str>, rebalance_ms: u64, changed_at: Option<i64>) -> Record {
    let member = ClassicMember {
        id: "m".into(),
        instance_id: instance_id.map(Arc::from),
        client_id: "c".into(),
        client_host: "h".into(),
        rebalance_timeout: Duration::from_millis(rebalance_ms),
        session_timeout: Duration::from_millis(6),
        subscription: vec![1].into(),
        assignment: vec![2].into(),
    };
    let group = ClassicGroup {
        protocol_type: "a".into(),
        generation: 3,
        protocol: None,
        leader: Some("m".into()),
        state_changed_at: changed_at.map(Timestamp),
        members: vec![member],
    };
    Record::ClassicGroup { group: "g".into(), value: Some(group) }
}

fn current(epoch: i32, partition_epoch: i32) -> Record {
    let value = CurrentAssignment {
        epoch,
        previous_epoch: 3,
        state: MemberState::UnrevokedPartitions,
        assigned: BTreeMap::new(),
        revoking: [(PartitionId { topic: TOPIC, index: 7 }, partition_epoch)].into(),
    };
    Record::Current { group: "g".into(), member: "m".into(), value: Some(value) }
}

/// A record of each kind, with its key and its value.
#[rustfmt::skip]
fn written() -> Vec<(Record, Vec<u8>, Vec<u8>)> {
    let (group, member) = (|| Arc::from("g"), || Arc::from("m"));
    let metadata = MemberMetadata {
        rack_id: Some("r".into()),
        client_id: "c".into(),
        topics: Arc::new(["t".into()].into()),
        rebalance_timeout: Duration::from_millis(8),
        classic: Some(ClassicMetadata {
            session_timeout: Duration::from_millis(6),
            protocols: vec![ClassicProtocol { name: "p".into(), metadata: vec![1].into() }],
        }),
        ..MemberMetadata::default()
    };
    let target = [0, 1].map(|index| PartitionId { topic: TOPIC, index }).into_iter().collect();
    let resolved = ResolvedRegex { topics: ["t".into()].into(), version: 4, resolved_at: Timestamp(9) };
    let samples = [
        (commit(CommittedOffset { leader_epoch: Some(LeaderEpoch(1)), topic_id: Some(TOPIC), ..offset() }),
            "0001 000167 000174 00000002", "0004 0000000000000005 00000001 026e 0000000000000009 010010 TOPIC"),
        (commit(CommittedOffset { expires_at: Some(Timestamp(10)), ..offset() }),
            "0001 000167 000174 00000002", "0001 0000000000000005 00016e 0000000000000009 000000000000000a"),
        (classic(Some("i"), 8, Some(9)),
            "0002 000167", "0003 000161 00000003 ffff 00016d 0000000000000009 00000001
                            00016d 000169 000163 000168 00000008 00000006 0000000101 0000000102"),
        (Record::ConsumerGroup { group: group(), value: Some(GroupEpoch { epoch: 4, metadata_hash: -2 }) },
            "0003 000167", "0000 00000004 010008 fffffffffffffffe"),
        (Record::Member { group: group(), member: member(), value: Some(metadata.into()) },
            "0005 000167 00016d", "0000 00 0272 0263 01 020274 01 00000008 00 01000c 01 00000006 02 0270 0201 00 00"),
        (Record::Member { group: group(), member: member(), value: Some(Arc::default()) },
            "0005 000167 00016d", "0000 00 00 01 01 01 01 00000000 00 010001 00"),
        (Record::TargetEpoch { group: group(), value: Some(TargetEpoch { epoch: 4, computed_at: Some(Timestamp(9)) }) },
            "0006 000167", "0000 00000004 010008 0000000000000009"),
        (Record::Target { group: group(), member: member(), value: Some(target) },
            "0007 000167 00016d", "0000 02 TOPIC 03 00000000 00000001 00 00"),
        (current(4, 2),
            "0008 000167 00016d", "0000 00000004 00000003 01 01 02 TOPIC 02 00000007 010005 02 00000002 00"),
        (Record::Regex { group: group(), regex: "x".into(), value: Some(resolved) },
            "0010 000167 000178", "0000 020274 0000000000000004 0000000000000009 00"),
    ];
    samples.map(|(record, key, value)| (record, hex(key), hex(&value.replace("TOPIC", TOPIC_HEX)))).into()
}

fn encode(record: &Record) -> (Vec<u8>, Option<Vec<u8>>) {
    let (mut key, mut value) = (Vec::new(), Vec::new());
    record.encode_key(&mut key);
    let has_value = record.encode_value(&mut value);
    assert_eq!(has_value, !value.is_empty());
    (key, has_value.then_some(value))
}

fn decode(key: &str, value: &str) -> Result<Option<Record>, BadRecord> {
    Record::decode(&hex(key), Some(&hex(&value.replace("TOPIC", TOPIC_HEX))))
}

#[test]
fn each_record_and_its_tombstone_have_kafkas_layout() {
    for (record, key, value) in written() {
        assert_eq!(encode(&record), (key.clone(), Some(value.clone())), "{record:?}");
        assert_eq!(Record::decode(&key, Some(&value)), Ok(Some(record)));
        let tombstone = Record::decode(&key, None).unwrap().unwrap();
        assert_eq!(encode(&tombstone), (key, None));
    }
}

#[test]
#[rustfmt::skip]
fn versions_that_we_do_not_write_are_read() {
    let (offset_key, group_key) = ("0001 000167 000174 00000002", "0002 000167");
    let samples = [
        (commit(offset()), "0000 000167 000174 00000002", "0000 0000000000000005 00016e 0000000000000009"),
        (commit(offset()), offset_key, "0001 0000000000000005 00016e 0000000000000009 ffffffffffffffff"),
        (commit(offset()), offset_key, "0002 0000000000000005 00016e 0000000000000009"),
        (commit(offset()), offset_key, "0003 0000000000000005 ffffffff 00016e 0000000000000009"),
        // With a tag from a later release.
        (commit(offset()), offset_key, "0004 0000000000000005 ffffffff 026e 0000000000000009 01 0702abcd"),
        (classic(None, 6, None), group_key,
            "0000 000161 00000003 ffff 00016d 00000001 00016d 000163 000168 00000006 0000000101 0000000102"),
        (classic(None, 8, None), group_key,
            "0001 000161 00000003 ffff 00016d 00000001 00016d 000163 000168 00000008 00000006 0000000101 0000000102"),
        (classic(None, 8, Some(9)), group_key,
            "0002 000161 00000003 ffff 00016d 0000000000000009 00000001 00016d 000163 000168 00000008 00000006 0000000101 0000000102"),
        (classic(Some("i"), 8, Some(9)), group_key,
            "0004 0261 00000003 00 026d 0000000000000009 02 026d 0269 0263 0268 00000008 00000006 0201 0202 00 00"),
        // With no epochs for its partitions.
        (current(4, 4), "0008 000167 00016d", "0000 00000004 00000003 01 01 02 TOPIC 02 00000007 00 00"),
        (current(-2, 0), "0008 000167 00016d", "0000 fffffffe 00000003 01 01 02 TOPIC 02 00000007 00 00"),
    ];
    for (record, key, value) in samples {
        assert_eq!(decode(key, value), Ok(Some(record)), "{value}");
    }
}

#[test]
fn an_unknown_kind_is_skipped_but_an_unknown_version_is_not() {
    assert_eq!(decode("0063 ff", "ff"), Ok(None));
    assert!(decode("0003 000167", "0001 00000004 00").is_err());
}

#[test]
fn a_tagged_field_may_need_several_bytes_for_its_length() {
    let assigned = (0..5000).map(|index| (PartitionId { topic: TOPIC, index }, 1)).collect();
    let value = Some(CurrentAssignment { assigned, ..CurrentAssignment::default() });
    let record = Record::Current { group: "g".into(), member: "m".into(), value };
    let (key, value) = encode(&record);
    assert_eq!(Record::decode(&key, value.as_deref()), Ok(Some(record)));
}

#[test]
fn damage_gives_an_error_or_a_record_that_can_be_written_again() {
    for (_, key, value) in written() {
        assert!((0..key.len()).all(|end| Record::decode(&key[..end], None).is_err()));
        for at in 0..value.len() {
            assert!(Record::decode(&key, Some(&value[..at])).is_err());
            for byte in 0..=u8::MAX {
                let mut damaged = value.clone();
                damaged[at] = byte;
                if let Ok(Some(record)) = Record::decode(&key, Some(&damaged)) {
                    let again = Record::decode(&key, encode(&record).1.as_deref());
                    assert_eq!(again, Ok(Some(record)));
                }
            }
        }
    }
}
