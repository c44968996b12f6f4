use std::collections::BTreeMap;
use std::sync::Arc;

use ottla_metadata::{
    Broker, BrokerEpoch, DecodeError, Endpoint, FormatLevel, Image, LeadershipChange, Partition,
    Record, Replica, Topic, decode, encode,
};
use ottla_records::{DirectoryId, LeaderEpoch, NodeId, TopicId};
use uuid::Uuid;

const BROKER: NodeId = NodeId(1);

fn id(number: u128) -> TopicId {
    TopicId(Uuid::from_u128(number))
}

fn directory(number: u128) -> DirectoryId {
    DirectoryId(Uuid::from_u128(number))
}

fn partition_in(number: u128) -> Arc<Partition> {
    Arc::new(Partition {
        replicas: [Replica { broker: BROKER, directory: directory(number) }].into(),
        isr: [BROKER].into(),
        leader: Some(BROKER),
        leader_epoch: LeaderEpoch(2),
        partition_epoch: 3,
    })
}

fn create(name: &str, number: u128) -> Record {
    Record::CreateTopic(Arc::new(Topic {
        name: name.into(),
        id: id(number),
        configs: BTreeMap::from([("k".into(), "v".into())]),
        partitions: [partition_in(7)].into_iter().collect(),
    }))
}

fn lose_leader(topic: u128, index: u32) -> Record {
    let (isr, leader_epoch) = ([BROKER].into(), LeaderEpoch(4));
    let change = LeadershipChange { index, isr, leader: None, leader_epoch, partition_epoch: 5 };
    Record::ChangeLeadership(vec![(id(topic), vec![change])])
}

fn after(image: &Image, records: impl IntoIterator<Item = Record>) -> Image {
    let mut image = image.clone();
    records.into_iter().for_each(|record| image.apply(&record));
    image
}

fn every_kind_of_record() -> Vec<Record> {
    let endpoint = Endpoint { host: Some("h".into()), port: 9092 };
    vec![
        Record::ClusterId("c".into()),
        Record::FormatLevel(FormatLevel::FIRST),
        Record::RegisterBroker(Arc::new(Broker {
            id: BROKER,
            epoch: BrokerEpoch(6),
            rack: Some("r".into()),
            endpoints: BTreeMap::from([("L".into(), endpoint)]),
            directories: vec![directory(7)],
            fenced: false,
        })),
        create("a.b", 8),
        Record::AddPartitions { topic: id(8), partitions: vec![partition_in(9)] },
        lose_leader(8, 1),
        create("c_d", 10),
        Record::DeleteTopic(id(10)),
        Record::NextProducerId(1000),
    ]
}

#[test]
fn a_snapshot_rebuilds_the_same_image() {
    let image = after(&Image::default(), every_kind_of_record());
    let bytes = encode(image.format_level(), &image.to_records());
    assert_eq!(after(&Image::default(), decode(&bytes).unwrap()), image);
}

/// Clusters have these bytes on disk. A new encoding needs a new format level.
#[test]
fn format_level_one_never_changes() {
    let uuid = |last: u8| [&[16][..], &[0; 15], &[last]].concat();
    let partition = |directory| [&[1, 2][..], &uuid(directory), &[1, 2, 1, 2, 2, 3]].concat();
    let topic =
        |name: &[u8], id| [&[3, 3], name, &uuid(id), b"\x01\x01k\x01v\x01", &partition(7)].concat();
    let stored = [
        &[1, 9][..],
        b"\x00\x01c",
        &[1, 1],
        &[b"\x02\x02\x06\x01\x01r\x01\x01L\x01\x01h\x84\x47\x01", &uuid(7)[..], &[0]].concat(),
        &topic(b"a.b", 8),
        &[&[5][..], &uuid(8), &[1], &partition(9)].concat(),
        &[&[6, 1][..], &uuid(8), &[1, 1, 1, 2, 0, 4, 5]].concat(),
        &topic(b"c_d", 10),
        &[&[4][..], &uuid(10)].concat(),
        &[7, 0xd0, 0x0f],
    ]
    .concat();
    assert_eq!(encode(FormatLevel::FIRST, &every_kind_of_record()), stored);
    assert_eq!(decode(&stored), Ok(every_kind_of_record()));
}

#[test]
fn newer_and_malformed_records_are_refused() {
    let newer = FormatLevel(FormatLevel::LATEST.0 + 1);
    assert_eq!(decode(&encode(newer, &[])), Err(DecodeError::UnknownLevel(newer)));

    let bytes = encode(FormatLevel::LATEST, &every_kind_of_record());
    for length in 0..bytes.len() {
        assert_eq!(decode(&bytes[..length]), Err(DecodeError::Malformed));
    }
    assert_eq!(decode(&[&bytes[..], &[0]].concat()), Err(DecodeError::Malformed));
}

#[test]
fn only_the_topics_that_changed_are_reported() {
    let before = after(&Image::default(), (0..1000).map(|n| create(&format!("t{n}"), n)));
    let now = after(&before, [lose_leader(3, 0), Record::DeleteTopic(id(5)), create("t5", 1000)]);

    let ids = now.changed_topics(&before).map(|(a, b)| (a.map(|t| t.id), b.map(|t| t.id)));
    let expected = [(Some(id(3)), Some(id(3))), (Some(id(5)), None), (None, Some(id(1000)))];
    assert_eq!(ids.collect::<Vec<_>>(), expected);
    assert_eq!(before.topic_named("t3").unwrap().partitions[0].leader, Some(BROKER));
    assert_eq!(now.topic_named("t3").unwrap().partitions[0].leader, None);
}

#[test]
fn a_directory_is_in_use_until_its_last_replica_goes() {
    let more = Record::AddPartitions { topic: id(2), partitions: vec![partition_in(9)] };
    let image = after(&Image::default(), [create("a", 1), create("b", 2), more]);
    assert!(image.directories_in_use(BROKER).eq([(directory(7), 2), (directory(9), 1)]));
    assert_eq!(image.directories_in_use(NodeId(2)).count(), 0);

    let image = after(&image, [Record::DeleteTopic(id(2))]);
    assert!(image.directories_in_use(BROKER).eq([(directory(7), 1)]));
    assert_eq!(image.partition_count(), 1);
}

#[test]
fn a_name_collides_while_any_like_it_exists() {
    let image = after(&Image::default(), [create("a.b.c", 1), create("a_b_c", 2)]);
    let image = after(&image, [Record::DeleteTopic(id(1))]);
    assert_eq!(image.colliding_name("a.b_c").map(|name| &**name), Some("a_b_c"));
    assert_eq!(image.colliding_name("a_b_c"), None);
    assert_eq!(image.colliding_name("a.b"), None);
    assert_eq!(after(&image, [Record::DeleteTopic(id(2))]).colliding_name("a.b_c"), None);
}

#[test]
fn topics_can_be_paged_by_name() {
    let image = after(&Image::default(), [create("c", 1), create("a", 2), create("d", 3)]);
    assert!(image.topics_from("b").map(|topic| &*topic.name).eq(["c", "d"]));
    assert!(image.topics_from("d").map(|topic| &*topic.name).eq(["d"]));
}
