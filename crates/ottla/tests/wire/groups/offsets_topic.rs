//! `__consumer_offsets` as a topic: lag exporters and Kafka's own tools read it.

use crate::support::*;

const PARTITIONS: i32 = 50;

/// The partition that holds the group, by Java's hash of its id.
async fn home(group: &Group) -> Partition {
    let hash = |hash: i32, unit| hash.wrapping_mul(31).wrapping_add(i32::from(unit));
    let hash = group.id.encode_utf16().fold(0, hash);
    let name = topic_name(OFFSETS_TOPIC);
    let topic = Topic { id: group.describe(&name).await.topic_id, name };
    topic.partition(hash.checked_abs().unwrap_or(0) % PARTITIONS)
}

/// The values under `key`, oldest first.
async fn history(group: &Group, key: &[u8]) -> Vec<Option<Vec<u8>>> {
    let fetched = group.fetch(&home(group).await, 0).await;
    let all = records(&fetched, |r| (r.key == Some(key)).then(|| r.value.map(<[u8]>::to_vec)));
    all.into_iter().flatten().collect()
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as i16).to_be_bytes(), text.as_bytes()].concat()
}

#[tokio::test]
async fn it_is_listed_as_an_internal_compacted_topic() {
    let broker = Broker::start().await;
    broker.new_group().await;

    let all = broker.ask(&MetadataRequest::default().with_topics(None)).await.topics;
    let listed = all.iter().find(|topic| topic.name == Some(topic_name(OFFSETS_TOPIC))).unwrap();
    assert_eq!((listed.is_internal, listed.partitions.len()), (true, PARTITIONS as usize));
    let policy = describe_configs(TOPIC_RESOURCE, OFFSETS_TOPIC, &["cleanup.policy"]);
    assert_eq!(only(only(broker.ask(&policy).await.results).configs).value, Some(text("compact")));
}

#[tokio::test]
async fn a_commit_is_a_record_in_kafkas_format_and_its_deletion_a_tombstone() {
    let broker = Broker::start().await;
    let (group, [_, partition]) = (broker.new_group().await, broker.new_partitions().await);
    let mut request = group.commit_request(&[(&partition, 0x0102)]);
    request.topics[0].partitions[0].committed_leader_epoch = 7;
    request.topics[0].partitions[0].committed_metadata = Some(text("note"));
    assert_eq!(outcomes(group.ask(&request).await), [Ok(())]);
    group.remove().await.unwrap();

    let key = [vec![0, 1], string(&group.id), string(&partition.topic.name), vec![0, 0, 0, 1]];
    let [Some(value), None] = &history(&group, &key.concat()).await[..] else {
        panic!("expected a value and then a tombstone");
    };
    let (start, rest) = value.split_at(19);
    let (time, tags) = rest.split_first_chunk().unwrap();
    assert_eq!(start, b"\0\x04\0\0\0\0\0\0\x01\x02\0\0\0\x07\x05note");
    assert!(i64::from_be_bytes(*time) > recently());
    assert_eq!(tags, [&[1, 0, 16][..], partition.topic.id.as_bytes()].concat());
}

#[tokio::test]
async fn a_classic_generation_is_a_record_in_kafkas_format() {
    let broker = Broker::start().await;
    let group = broker.new_group().await;
    let member = group.classic(&Topic::unknown()).await.alone().await;

    let key = [vec![0, 2], string(&group.id)].concat();
    let value = history(&group, &key).await.pop().unwrap().unwrap();
    let start =
        [vec![0, 3], string("consumer"), vec![0, 0, 0, 1], string("range"), string(&member.id())];
    assert!(value.starts_with(&start.concat()) && value.ends_with(b"\0\0\0\x03all"), "{value:?}");
}

#[tokio::test]
async fn clients_cannot_write_to_it() {
    let broker = Broker::start().await;
    let home = home(&broker.new_group().await).await;
    let mut keyed = ottla_records::BatchBuilder::new(Codec::Uncompressed);
    keyed.push(ottla_records::Timestamp(recently()), Some(b"key"), Some(b"value"));
    let request = home.produce(keyed.build());
    for version in versions(ApiKey::Produce) {
        let reply = broker.ask_at(version, &request).await;
        assert_eq!(base_offset(reply), Err(InvalidTopicException), "v{version}");
    }
}
