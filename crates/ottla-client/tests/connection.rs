//! A connection against a scripted broker, on an in-memory network under simulated time.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use ottla_client::messages::api_versions_response::ApiVersion;
use ottla_client::messages::produce_request::{PartitionProduceData, TopicProduceData};
use ottla_client::messages::{
    ApiVersionsResponse, FetchRequest, ListOffsetsRequest, MetadataRequest, MetadataResponse,
    ProduceRequest,
};
use ottla_client::{
    ApiKey, CloseReason, Connection, ConnectionOptions, Error, Platform, ResponseError,
    VersionRange,
};
use ottla_platform::{Listener, MemoryBudget, Network, Stream};
use ottla_protocol::{
    Encodable, FrameLimits, FrameMemory, FrameReader, HeaderVersion, Outbox, RequestHeader, decode,
    decode_request_header,
};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, DuplexStream, ReadBuf};

/// Every host has three addresses: one that refuses, one that is silent, and the broker.
struct MockNetwork(Mutex<Option<DuplexStream>>);

impl Network for MockNetwork {
    fn resolve<'a>(&'a self, host: &'a str, _: u16) -> BoxFuture<'a, io::Result<Vec<SocketAddr>>> {
        let ports = if ["broker", "::1"].contains(&host) { 1..4 } else { 0..0 };
        async { Ok(ports.map(|port| ([127, 0, 0, 1], port).into()).collect()) }.boxed()
    }

    fn listen(&self, _: SocketAddr) -> BoxFuture<'_, io::Result<Box<dyn Listener>>> {
        async { Err(io::ErrorKind::Unsupported.into()) }.boxed()
    }

    fn connect(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Box<dyn Stream>>> {
        let stream = match address.port() {
            1 => None,
            2 => return std::future::pending().boxed(),
            _ => self.0.lock().take().map(|stream| Box::new(MockStream(stream)) as _),
        };
        async { stream.ok_or(io::ErrorKind::ConnectionRefused.into()) }.boxed()
    }
}

struct MockStream(DuplexStream);

impl Stream for MockStream {
    fn local_address(&self) -> io::Result<SocketAddr> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn peer_address(&self) -> io::Result<SocketAddr> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl AsyncRead for MockStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        target: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, target)
    }
}

impl AsyncWrite for MockStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}

struct Broker {
    stream: DuplexStream,
    frames: FrameReader,
}

impl Broker {
    fn start() -> (Self, Platform) {
        let (client, stream) = tokio::io::duplex(4096);
        let memory = FrameMemory::reserve(&MemoryBudget::new(64 << 20));
        let limits = FrameLimits { max_len: 1 << 20, timeout: Duration::MAX };
        let network = Arc::new(MockNetwork(Mutex::new(Some(client))));
        let broker = Self { stream, frames: FrameReader::new(memory, limits) };
        (broker, Platform { network, ..Platform::real() })
    }

    async fn receive(&mut self) -> (RequestHeader, Bytes) {
        let mut frame = self.frames.next(&mut self.stream).await.unwrap().unwrap();
        (decode_request_header(&mut frame).unwrap(), frame)
    }

    async fn reply(&mut self, to: &RequestHeader, body: impl Encodable + HeaderVersion + 'static) {
        let mut outbox = Outbox::new();
        outbox.push_response(to.correlation_id, &body, to.api_version, vec![]).unwrap();
        outbox.flush(&mut self.stream).await.unwrap();
    }

    /// Answers an ApiVersions request, and returns the version that it had.
    async fn advertise(&mut self, error: Option<ResponseError>, apis: &[(ApiKey, i16)]) -> i16 {
        let (mut header, _) = self.receive().await;
        assert_eq!(header.api_key, ApiKey::ApiVersions);
        let asked = header.api_version;
        if error == Some(ResponseError::UnsupportedVersion) {
            header.api_version = 0;
        }
        let api =
            |&(key, max)| ApiVersion::default().with_api_key(key as i16).with_max_version(max);
        let response = ApiVersionsResponse::default()
            .with_error_code(error.map_or(0, |error| error.code()))
            .with_api_keys(apis.iter().map(api).collect());
        self.reply(&header, response).await;
        asked
    }
}

async fn open(platform: &Platform, address: &str) -> Result<Connection, Error> {
    Connection::open(platform, address, ConnectionOptions::default()).await
}

async fn connected() -> (Broker, Connection) {
    let (mut broker, platform) = Broker::start();
    let apis = [(ApiKey::Metadata, 9), (ApiKey::Produce, 99), (ApiKey::Fetch, 3)];
    let (connection, _) =
        tokio::join!(open(&platform, "broker:9092"), broker.advertise(None, &apis));
    (broker, connection.unwrap())
}

fn numbered(number: i32) -> MetadataResponse {
    MetadataResponse::default().with_controller_id(number.into())
}

fn large_produce() -> ProduceRequest {
    let partition = PartitionProduceData::default().with_records(Some(vec![7; 100_000].into()));
    let topic = TopicProduceData::default().with_partition_data(vec![partition]);
    ProduceRequest::default().with_topic_data(vec![topic])
}

#[track_caller]
fn reason<T: std::fmt::Debug>(outcome: Result<T, Error>) -> CloseReason {
    match outcome {
        Err(Error::Closed { reason, .. }) => reason,
        other => panic!("not closed: {other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn it_uses_the_highest_version_that_both_know() {
    let (_broker, connection) = connected().await;
    assert_eq!(connection.version_for::<MetadataRequest>().unwrap(), 9);
    assert_eq!(connection.version_for::<ProduceRequest>().unwrap(), 13);
    assert_eq!(connection.broker_versions(ApiKey::Fetch), Some(VersionRange { min: 0, max: 3 }));
    assert_eq!(connection.advertised().len(), 3);

    let too_old = connection.send(&FetchRequest::default()).await.unwrap_err();
    assert_eq!(too_old.to_string(), "the broker serves Fetch in none of the versions 4 to 18");
    let absent = connection.send(&ListOffsetsRequest::default()).await;
    assert!(matches!(absent, Err(Error::Unsupported { .. })));
}

#[tokio::test(start_paused = true)]
async fn it_falls_back_to_an_older_brokers_api_versions() {
    for (hint, expected) in [(&[(ApiKey::ApiVersions, 3)][..], 3), (&[], 0)] {
        let (mut broker, platform) = Broker::start();
        let (connection, retried_at) = tokio::join!(open(&platform, "[::1]:9092"), async {
            broker.advertise(Some(ResponseError::UnsupportedVersion), hint).await;
            broker.advertise(None, &[(ApiKey::Metadata, 5)]).await
        });
        assert_eq!(retried_at, expected);
        assert_eq!(connection.unwrap().version_for::<MetadataRequest>().unwrap(), 5);
    }
}

#[tokio::test(start_paused = true)]
async fn it_gives_up_on_a_broker_that_refuses_every_version() {
    let (mut broker, platform) = Broker::start();
    let refusal = ResponseError::UnsupportedVersion;
    let (connection, ()) = tokio::join!(open(&platform, "broker:9092"), async {
        while broker.advertise(Some(refusal), &[(ApiKey::ApiVersions, 99)]).await > 0 {}
    });
    assert!(matches!(connection, Err(Error::Negotiation(error)) if error == refusal));
}

#[tokio::test(start_paused = true)]
async fn it_says_why_it_cannot_open() {
    let (_silent, platform) = Broker::start();
    for address in ["broker", ":9092", "broker:", "broker:70000", "[::1]"] {
        assert!(matches!(open(&platform, address).await, Err(Error::BadAddress(_))), "{address}");
    }
    let unknown = open(&platform, "nowhere:1").await.unwrap_err();
    assert_eq!(unknown.to_string(), "cannot connect to nowhere:1: the host has no address");

    assert!(matches!(reason(open(&platform, "broker:1").await), CloseReason::TimedOut(_)));
    let refused = open(&platform, "broker:1").await.unwrap_err();
    assert_eq!(refused.to_string(), "cannot connect to broker:1: connection refused");
}

#[tokio::test(start_paused = true)]
async fn requests_go_out_in_call_order_without_being_awaited() {
    let (mut broker, connection) = connected().await;
    let request = MetadataRequest::default();
    let first = connection.send_at(1, &request);
    drop(connection.send_at(2, &request));
    let unencodable = connection.send_at(99, &request);
    let third = connection.send(&request);
    drop(connection);

    let headers = [broker.receive().await.0, broker.receive().await.0, broker.receive().await.0];
    assert_eq!(headers.each_ref().map(|header| header.api_version), [1, 2, 9]);
    assert_eq!(headers[0].client_id.as_deref(), Some("ottla"));
    for header in &headers {
        broker.reply(header, numbered(header.api_version.into())).await;
    }
    assert_eq!(third.await.unwrap(), numbered(9));
    assert_eq!(first.await.unwrap(), numbered(1));
    assert!(matches!(unencodable.await, Err(Error::Encode(_))));
}

#[tokio::test(start_paused = true)]
async fn a_request_without_reply_takes_no_ones_response() {
    let (mut broker, connection) = connected().await;
    let written = connection.send_without_reply(9, &large_produce());
    let metadata = connection.send(&MetadataRequest::default());

    let (_, mut body) = broker.receive().await;
    assert_eq!(decode(&mut body, 9, 1000), Ok(large_produce()));
    let (header, _) = broker.receive().await;
    written.await.unwrap();
    broker.reply(&header, numbered(1)).await;
    assert_eq!(metadata.await.unwrap(), numbered(1));
}

#[tokio::test(start_paused = true)]
async fn a_dropped_connection_writes_what_is_queued_and_closes() {
    let (mut broker, connection) = connected().await;
    drop(connection.send_without_reply(9, &large_produce()));
    drop(connection);
    assert_eq!(broker.receive().await.0.api_key, ApiKey::Produce);
    assert!(broker.frames.next(&mut broker.stream).await.unwrap().is_none());
}

#[tokio::test(start_paused = true)]
async fn a_close_fails_all_that_are_pending_and_all_that_follow() {
    let (mut broker, connection) = connected().await;
    let send = || connection.send(&MetadataRequest::default());
    let (answered, second, third) = (send(), send(), send());
    let (header, _) = broker.receive().await;
    broker.reply(&header, numbered(1)).await;
    drop(broker);

    let closed = connection.closed().await.to_string();
    assert_eq!(closed, "the connection to broker:9092 has ended: the broker closed it");
    assert!(connection.is_closed());
    assert_eq!(answered.await.unwrap(), numbered(1));
    for failed in [second, third, send()] {
        assert!(matches!(reason(failed.await), CloseReason::ByBroker));
    }
}

#[tokio::test(start_paused = true)]
async fn silence_ends_a_connection_only_while_something_waits() {
    let (_broker, connection) = connected().await;
    tokio::time::sleep(Duration::from_secs(3600)).await;
    assert!(!connection.is_closed());
    let unanswered = connection.send(&MetadataRequest::default()).await;
    assert!(matches!(reason(unanswered), CloseReason::TimedOut(_)));

    let (_broker, connection) = connected().await;
    let unread = connection.send_without_reply(9, &large_produce()).await;
    assert!(matches!(reason(unread), CloseReason::TimedOut(_)));
}

#[tokio::test(start_paused = true)]
async fn a_response_out_of_turn_ends_the_connection() {
    let (mut broker, connection) = connected().await;
    let request = MetadataRequest::default();
    let (first, second) = (connection.send(&request), connection.send(&request));
    broker.receive().await;
    let (header, _) = broker.receive().await;
    broker.reply(&header, numbered(2)).await;
    assert!(matches!(reason(first.await), CloseReason::OutOfTurn));
    assert!(matches!(reason(second.await), CloseReason::OutOfTurn));
}

#[tokio::test(start_paused = true)]
async fn bytes_that_are_no_response_give_errors() {
    let (mut broker, connection) = connected().await;
    let request = MetadataRequest::default();
    let (first, second) = (connection.send(&request), connection.send(&request));
    let id = broker.receive().await.0.correlation_id.to_be_bytes();
    let bytes = [&[0, 0, 0, 5][..], &id, &[0], b"HTTP/1.1 400"].concat();
    broker.stream.write_all(&bytes).await.unwrap();
    assert!(matches!(first.await, Err(Error::Decode(_))));
    assert!(matches!(reason(second.await), CloseReason::Read(_)));
}
