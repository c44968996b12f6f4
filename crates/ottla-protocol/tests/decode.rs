//! Decoding admits what honest clients send, and stops the rest early.

use std::fmt::Debug;

use bytes::{BufMut, Bytes};
use ottla_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use ottla_protocol::messages::metadata_request::MetadataRequestTopic;
use ottla_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use ottla_protocol::messages::{self, FetchRequest, MetadataRequest, ProduceRequest, TopicName};
use ottla_protocol::{
    ApiKey, DecodeError, Encodable, Request, StrBytes, decode, decode_budget, decode_request_header,
};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

fn encoded(message: &impl Encodable, version: i16) -> Vec<u8> {
    let mut bytes = Vec::new();
    message.encode(&mut bytes, version).unwrap();
    bytes
}

fn decode_as_broker<R: Request>(body: &mut Bytes, version: i16) -> Result<R, DecodeError> {
    decode(body, version, decode_budget(R::KEY.try_into().unwrap()))
}

fn assert_admitted<R: Request>(request: &R, version: i16) {
    let bytes = Bytes::from(encoded(request, version));
    let decoded: R = decode_as_broker(&mut bytes.clone(), version).unwrap();
    assert_eq!(decoded.compute_size(version).unwrap(), bytes.len());
}

fn header(key: i16, version: i16, rest: &[u8]) -> Bytes {
    [&key.to_be_bytes()[..], &version.to_be_bytes(), &77i32.to_be_bytes(), rest].concat().into()
}

fn name() -> TopicName {
    TopicName("orders".into())
}

fn produce(topics: usize, records: Bytes) -> ProduceRequest {
    let partition = PartitionProduceData::default().with_records(Some(records));
    let topic = TopicProduceData::default().with_name(name()).with_partition_data(vec![partition]);
    ProduceRequest::default().with_topic_data(vec![topic; topics])
}

fn fetch(topics: usize) -> FetchRequest {
    let partitions = vec![FetchPartition::default()];
    let topic = FetchTopic::default().with_topic(name()).with_partitions(partitions);
    FetchRequest::default().with_topics(vec![topic; topics])
}

fn metadata(topics: usize) -> MetadataRequest {
    let topic = MetadataRequestTopic::default().with_name(Some(name()));
    MetadataRequest::default().with_topics(Some(vec![topic; topics]))
}

#[test]
fn headers_are_read_as_they_are_written() {
    for (version, header_version) in [(8, 1), (9, 2)] {
        for client_id in [None, Some(StrBytes::new()), Some("app".into())] {
            let written = messages::RequestHeader::default()
                .with_request_api_key(ApiKey::Metadata as i16)
                .with_request_api_version(version)
                .with_correlation_id(-5)
                .with_client_id(client_id.clone())
                .with_unknown_tagged_field(300, vec![1; 200].into());
            let bytes = Bytes::from([&encoded(&written, header_version)[..], b"body"].concat());

            let mut frame = bytes.clone();
            let read = decode_request_header(&mut frame).unwrap();
            assert_eq!((read.api_key, read.api_version), (ApiKey::Metadata, version));
            assert_eq!((read.correlation_id, read.client_id), (-5, client_id));
            assert_eq!(frame, "body");

            for len in 0..bytes.len() - frame.len() {
                let cut = decode_request_header(&mut bytes.slice(..len));
                assert_eq!(cut, Err(DecodeError::BadHeader));
            }
        }
    }
}

#[test]
fn a_client_id_need_not_be_utf8() {
    let read = decode_request_header(&mut header(3, 1, b"\0\x04caf\xe9")).unwrap();
    assert_eq!(read.client_id.unwrap().as_str(), "caf\u{fffd}");
}

#[test]
fn an_unknown_api_or_a_flood_of_header_tags_is_refused() {
    for key in [-1, 999] {
        let read = decode_request_header(&mut header(key, 0, &[0, 0]));
        assert_eq!(read, Err(DecodeError::UnknownApi(key)));
    }
    let tags = [&[0, 0, 100][..], &[0; 200]].concat();
    assert_eq!(decode_request_header(&mut header(3, 9, &tags)), Err(DecodeError::BadHeader));
}

#[test]
fn api_versions_at_an_unknown_version_can_still_be_answered() {
    for version in [-1, 99] {
        let read = decode_request_header(&mut header(18, version, &[0x7f])).unwrap();
        assert_eq!(read.api_key, ApiKey::ApiVersions);
        assert_eq!((read.api_version, read.correlation_id), (version, 77));
    }
}

#[test]
fn trailing_bytes_are_ignored() {
    let request = MetadataRequest::default().with_topics(None);
    let mut body = Bytes::from([encoded(&request, 12), vec![0; 3]].concat());
    assert_eq!(decode_as_broker(&mut body, 12), Ok(request));
}

#[test]
fn records_are_neither_copied_nor_charged() {
    let body = Bytes::from(encoded(&produce(1, vec![7; 1 << 20].into()), 9));
    let request: ProduceRequest = decode(&mut body.clone(), 9, 200).unwrap();
    let records = request.topic_data[0].partition_data[0].records.as_ref().unwrap();
    assert_eq!(records.len(), 1 << 20);
    assert!(body.as_ptr_range().contains(&records.as_ptr()));
}

#[test]
fn requests_for_100_000_topics_are_admitted() {
    // The dearest versions: the last with names, and the last of all.
    let (produce, fetch) = (produce(100_000, vec![7; 130].into()), fetch(100_000));
    assert_admitted(&produce, 12);
    assert_admitted(&produce, 13);
    assert_admitted(&fetch, 12);
    assert_admitted(&fetch, 18);
    assert_admitted(&metadata(100_000), 13);
}

#[test]
fn a_huge_declared_array_is_refused_before_any_element_is_read() {
    for count in [i32::MAX, 4_000_000] {
        let mut body = vec![0; 8_000_004];
        (&mut body[..]).put_i32(count);
        let mut body = Bytes::from(body);
        let refusal = decode_as_broker::<MetadataRequest>(&mut body, 1);
        assert!(matches!(refusal, Err(DecodeError::Malformed(_))));
        assert_eq!(body.len(), 8_000_000);
    }
}

#[test]
fn tiny_elements_and_unknown_tags_exhaust_the_budget() {
    const BUDGET: usize = 64 << 10;
    fn assert_stopped<R: Request + Debug>(request: R, version: i16) {
        let bytes = Bytes::from(encoded(&request, version));
        let mut rest = bytes.clone();
        let refusal = decode::<R>(&mut rest, version, BUDGET).unwrap_err();
        assert_eq!(refusal, DecodeError::OverBudget(BUDGET));
        assert!(bytes.len() - rest.len() < BUDGET);
    }

    let partitions = vec![PartitionProduceData::default().with_records(None); 1000];
    let topic = TopicProduceData::default().with_partition_data(partitions);
    assert_stopped(ProduceRequest::default().with_topic_data(vec![topic; 100]), 9);

    let tags = (0..100_000).map(|tag| (tag, Bytes::new())).collect();
    assert_stopped(MetadataRequest::default().with_unknown_tagged_fields(tags), 9);
}

#[test]
fn damaged_requests_decode_as_they_do_unmetered() {
    fn damage<R: Request + PartialEq + Debug>(request: R, random: &mut StdRng) {
        for version in R::VERSIONS.min..=R::VERSIONS.max {
            let intact = encoded(&request, version);
            for _ in 0..300 {
                let mut bytes = intact.clone();
                bytes[random.random_range(0..intact.len())] = random.random();
                bytes.truncate(random.random_range(0..4 * intact.len()));
                let mut bytes = Bytes::from(bytes);
                let metered = decode_as_broker::<R>(&mut bytes.clone(), version);
                assert_eq!(metered.ok(), R::decode(&mut bytes, version).ok());
            }
        }
    }
    let mut random = StdRng::seed_from_u64(1);
    damage(produce(2, "records".into()), &mut random);
    damage(fetch(2), &mut random);
    damage(metadata(2), &mut random);
}
