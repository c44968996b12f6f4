//! The outbox writes exactly what the plain encoding does, without copying records.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::FutureExt;
use ottla_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use ottla_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use ottla_protocol::messages::{
    ApiVersionsRequest, ApiVersionsResponse, FetchResponse, ProduceRequest, RequestHeader,
    ResponseHeader,
};
use ottla_protocol::{
    Encodable, EncodeError, HeaderVersion, Message, Outbox, ResponseError, decode_response,
    spliced_records,
};
use rand::rngs::StdRng;
use rand::{Rng, RngCore, SeedableRng};
use tokio::io::AsyncWrite;

/// Takes `room` bytes and then blocks. It notes where the slices came from.
#[derive(Default)]
struct Socket {
    room: usize,
    bytes: Vec<u8>,
    sources: Vec<*const u8>,
    writes: usize,
}

impl Socket {
    fn draining(outbox: &mut Outbox) -> Self {
        let mut socket = Self { room: usize::MAX, ..Self::default() };
        outbox.flush(&mut socket).now_or_never().unwrap().unwrap();
        assert!(outbox.is_empty());
        socket
    }
}

impl AsyncWrite for Socket {
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        assert!(slices.len() <= 1024);
        let room = self.room;
        if room == 0 {
            return Poll::Pending;
        }
        for slice in slices {
            let len = slice.len().min(self.room);
            self.bytes.extend_from_slice(&slice[..len]);
            self.sources.push(slice.as_ptr());
            self.room -= len;
        }
        self.writes += 1;
        Poll::Ready(Ok(room - self.room))
    }

    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

fn plain<M: Encodable + HeaderVersion>(header: impl Encodable, body: &M, version: i16) -> Vec<u8> {
    let mut frame = Vec::new();
    header.encode(&mut frame, M::header_version(version)).unwrap();
    body.encode(&mut frame, version).unwrap();
    [&(frame.len() as i32).to_be_bytes()[..], &frame].concat()
}

fn fetch(records: impl IntoIterator<Item = Bytes>) -> FetchResponse {
    let partition = |records| PartitionData::default().with_records(Some(records));
    let partitions = records.into_iter().map(partition).collect();
    let topic = FetchableTopicResponse::default().with_partitions(partitions);
    FetchResponse::default().with_responses(vec![topic])
}

/// Pushes a Fetch response with these payloads, and returns its plain encoding.
fn push_fetch(outbox: &mut Outbox, version: i16, payloads: &[Vec<Bytes>]) -> Vec<u8> {
    let marked = fetch(payloads.iter().map(|_| spliced_records()));
    outbox.push_response(7, &marked, version, payloads.to_vec()).unwrap();
    let joined = fetch(payloads.iter().map(|chunks| chunks.concat().into()));
    plain(ResponseHeader::default().with_correlation_id(7), &joined, version)
}

fn chunks(random: &mut StdRng, lens: &[usize]) -> Vec<Bytes> {
    let chunk = |&len: &usize| {
        let mut chunk = vec![0; len];
        random.fill_bytes(&mut chunk);
        chunk.into()
    };
    lens.iter().map(chunk).collect()
}

fn assert_only_large_are_spliced<'a>(socket: &Socket, chunks: impl IntoIterator<Item = &'a Bytes>) {
    for chunk in chunks {
        assert_eq!(socket.sources.contains(&chunk.as_ptr()), chunk.len() >= 512);
    }
}

#[test]
fn fetch_payloads_match_the_plain_encoding_at_every_version() {
    let mut random = StdRng::seed_from_u64(1);
    // Totals on both sides of the lengths at which a varint grows.
    let shapes: [&[usize]; 8] =
        [&[], &[0], &[1], &[126], &[100, 27], &[16_382], &[16_000, 0, 383], &[511, 512, 600, 9]];
    let payloads = shapes.map(|lens| chunks(&mut random, lens));
    for version in FetchResponse::VERSIONS.min..=FetchResponse::VERSIONS.max {
        let mut outbox = Outbox::new();
        let expected = push_fetch(&mut outbox, version, &payloads);
        assert_eq!(outbox.len(), expected.len());
        let socket = Socket::draining(&mut outbox);
        assert!(socket.bytes == expected, "version {version}");
        assert_only_large_are_spliced(&socket, payloads.iter().flatten());
    }
}

#[test]
fn a_fetch_may_mix_its_own_records_with_payloads() {
    let records = chunks(&mut StdRng::seed_from_u64(2), &[900, 800, 700]);
    let mixed = fetch([records[0].clone(), spliced_records(), records[2].clone()]);
    let mut outbox = Outbox::new();
    outbox.push_response(0, &mixed, 12, vec![vec![records[1].clone()]]).unwrap();
    let socket = Socket::draining(&mut outbox);
    assert_only_large_are_spliced(&socket, &records);
    assert!(socket.bytes == plain(ResponseHeader::default(), &fetch(records), 12));
}

#[test]
fn produce_requests_match_the_plain_encoding_at_every_version() {
    let records = chunks(&mut StdRng::seed_from_u64(3), &[20_000, 0, 1, 511, 512]);
    let partitions = records.iter().cloned().map(Some).chain([None]);
    let partitions = partitions.map(|each| PartitionProduceData::default().with_records(each));
    let topic = TopicProduceData::default().with_partition_data(partitions.collect());
    let request = ProduceRequest::default().with_topic_data(vec![topic; 2]);
    let client_id = Some("long".repeat(200).into());

    for version in ProduceRequest::VERSIONS.min..=ProduceRequest::VERSIONS.max {
        let mut outbox = Outbox::new();
        outbox.push_request(7, client_id.clone(), &request, version).unwrap();
        let header = RequestHeader::default()
            .with_request_api_version(version)
            .with_correlation_id(7)
            .with_client_id(client_id.clone());
        let socket = Socket::draining(&mut outbox);
        assert!(socket.bytes == plain(header, &request, version), "version {version}");
        assert_only_large_are_spliced(&socket, &records);
    }
}

#[test]
fn small_replies_share_a_write_and_thousands_of_chunks_take_few() {
    let mut outbox = Outbox::new();
    let expected: Vec<_> = (0..100).flat_map(|_| push_fetch(&mut outbox, 12, &[])).collect();
    let socket = Socket::draining(&mut outbox);
    assert_eq!((socket.bytes, socket.sources.len()), (expected, 1));

    let expected = push_fetch(&mut outbox, 12, &[vec![Bytes::from(vec![7; 600]); 3000]]);
    let socket = Socket::draining(&mut outbox);
    assert!(socket.bytes == expected);
    assert_eq!(socket.writes, 3);
}

#[test]
fn short_writes_cancelled_flushes_and_failed_pushes_disturb_nothing() {
    for seed in 0..40 {
        let mut random = StdRng::seed_from_u64(seed);
        let (mut outbox, mut socket, mut expected) = (Outbox::new(), Socket::default(), Vec::new());
        for _ in 0..60 {
            let lens: Vec<_> =
                (0..random.random_range(0..4)).map(|_| random.random_range(0..1024)).collect();
            let payload = chunks(&mut random, &lens);
            let version = random.random_range(11..=12);
            if random.random_bool(0.2) {
                let two = fetch([spliced_records(), spliced_records()]);
                outbox.push_response(0, &two, version, vec![payload]).unwrap_err();
            } else {
                expected.extend(push_fetch(&mut outbox, version, &[payload]));
            }
            socket.room = random.random_range(0..4096) >> random.random_range(0..3);
            let flushed = outbox.flush(&mut socket).now_or_never().is_some();
            assert_eq!(flushed, outbox.is_empty());
            assert_eq!(socket.bytes.len() + outbox.len(), expected.len());
        }
        socket.bytes.extend(Socket::draining(&mut outbox).bytes);
        assert!(socket.bytes == expected, "seed {seed}");
    }
}

#[test]
fn what_cannot_be_encoded_is_an_error() {
    let mut outbox = Outbox::new();
    let marked = fetch([spliced_records()]);
    let mut push = |response: &FetchResponse, version, payloads| {
        outbox.push_response(0, response, version, payloads).unwrap_err()
    };
    assert_eq!(push(&marked, 12, vec![]), EncodeError::PayloadMismatch);
    assert_eq!(push(&marked, 12, vec![vec![], vec![]]), EncodeError::PayloadMismatch);

    let two_gib = vec![Bytes::from(vec![0; 1 << 20]); 2048];
    assert!(matches!(push(&marked, 12, vec![two_gib]), EncodeError::TooLong(_)));

    let session = FetchResponse::default().with_session_id(1);
    for version in [3, 6] {
        assert!(matches!(push(&session, version, vec![]), EncodeError::Unrepresentable { .. }));
    }
    assert!(Socket::draining(&mut outbox).bytes.is_empty());
}

#[test]
fn an_api_versions_reply_never_has_a_flexible_header() {
    for (error, version) in
        [(ResponseError::InvalidRequest, 4), (ResponseError::UnsupportedVersion, 0)]
    {
        let response = ApiVersionsResponse::default().with_error_code(error.code());
        let mut outbox = Outbox::new();
        outbox.push_response(7, &response, version, vec![]).unwrap();
        let mut frame = Bytes::from(Socket::draining(&mut outbox).bytes).split_off(4);
        assert_eq!(frame[..6], [0, 0, 0, 7, 0, error.code() as u8]);
        assert_eq!(decode_response::<ApiVersionsRequest>(&mut frame, 4), Ok((7, response)));
    }
}
