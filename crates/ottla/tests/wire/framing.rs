//! Frames, headers, and the order of replies on one connection.

use futures_util::future::join_all;

use crate::support::*;

#[tokio::test]
async fn the_client_id_may_be_null_or_empty_in_either_header() {
    let broker = Broker::start().await;
    let mut socket = broker.socket().await;
    for client_id in [None, Some("")] {
        for version in [8, 9] {
            socket.send(&framed(&encoded_from(client_id, version, &metadata(&[])))).await;
            assert_eq!(socket.reply::<MetadataRequest>(version).await.brokers.len(), 1);
        }
        for version in [2, 3] {
            socket.send(&framed(&encoded_from(client_id, version, &api_versions()))).await;
            assert_eq!(socket.reply::<ApiVersionsRequest>(version).await.error_code, 0);
        }
    }
}

#[tokio::test]
async fn bytes_after_a_request_are_ignored() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    let mut socket = broker.socket().await;

    for version in versions_from(1, ApiKey::Metadata) {
        let all_topics = encoded(version, &MetadataRequest::default().with_topics(None));
        socket.send(&framed(&[all_topics, vec![0; 3]].concat())).await;
        assert!(!socket.reply::<MetadataRequest>(version).await.topics.is_empty(), "v{version}");
    }
    let produce = encoded(9, &partition.produce(batch(&["kept"])));
    socket.send(&framed(&[produce, vec![0xff; 100]].concat())).await;
    assert_eq!(base_offset(socket.reply::<ProduceRequest>(9).await), Ok(0));
}

#[tokio::test]
async fn unknown_tagged_fields_are_ignored_in_the_header_and_the_body() {
    let broker = Broker::start().await;
    let request = metadata(&[]).with_unknown_tagged_field(99, Bytes::from_static(b"later"));
    let mut bytes = encoded_from(None, 12, &request);
    let tags = header(3, 12, None).len();
    bytes.splice(tags..=tags, [1, 7, 2, b'h', b'i']);

    let mut socket = broker.socket().await;
    socket.send(&framed(&bytes)).await;
    assert_eq!(socket.reply::<MetadataRequest>(12).await.brokers.len(), 1);
}

#[tokio::test]
async fn a_request_may_arrive_in_two_parts_cut_anywhere() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    let frame = framed(&encoded(9, &partition.produce(batch(&["whole"]))));
    let mut socket = broker.socket().await;

    for cut in 1..frame.len() {
        socket.send(&frame[..cut]).await;
        // A round trip beside it lets the broker see the first part alone.
        broker.cluster().await;
        socket.send(&frame[cut..]).await;
        assert_eq!(base_offset(socket.reply::<ProduceRequest>(9).await), Ok(cut as i64 - 1));
    }
}

/// The connection fails on a reply that comes out of turn.
#[tokio::test]
async fn replies_keep_their_order_behind_a_waiting_fetch() {
    let broker = Broker::start().await;
    let [awaited, written] = broker.new_partitions().await;

    let fetch = broker.ask(&long_poll(awaited.fetch(0)));
    let produces = ["a", "b", "c"].map(|value| broker.ask(&written.produce(batch(&[value]))));
    let mut cluster = broker.ask(&metadata(&[]));
    assert_waits(&mut cluster).await;
    broker.another().await.append(&awaited, &["wake"]).await;

    assert_eq!(values(&fetch.await.sole()), ["wake"]);
    let offsets: Vec<_> = join_all(produces).await.into_iter().map(base_offset).collect();
    assert_eq!(offsets, [Ok(0), Ok(1), Ok(2)]);
    assert_eq!(cluster.await.brokers.len(), 1);
}

#[tokio::test]
async fn a_request_sees_the_produces_that_were_pipelined_before_it() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;

    let rounds: Vec<_> = (0..20)
        .map(|offset| {
            let produce = broker.ask(&partition.produce(batch(&["next"])));
            (produce, broker.ask(&partition.list_offsets(LATEST)), offset)
        })
        .collect();
    for (produce, latest, offset) in rounds {
        assert_eq!(base_offset(produce.await), Ok(offset));
        assert!(latest.await.sole().offset > offset);
    }
}

#[tokio::test]
async fn a_bad_frame_closes_its_own_connection_and_no_other() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    let after_header = |api: ApiKey, version, body: &[u8]| {
        framed(&[&header(api as i16, version, None), body].concat())
    };
    let produce = encoded(9, &partition.produce(batch(&["lost"])));
    let cases = [
        ("a negative length", (-1_i32).to_be_bytes().to_vec()),
        ("a length just over the limit", ((100_i32 << 20) + 1).to_be_bytes().to_vec()),
        ("HTTP", b"GET / HTTP/1.1\r\n\r\n".to_vec()),
        ("a TLS handshake", vec![0x16, 3, 1, 2, 0, 1, 0, 1, 0xfc, 3, 3]),
        ("an empty frame", framed(&[])),
        ("half a header", framed(&[0, 3, 0])),
        ("an unknown API", framed(&header(9_999, 0, None))),
        ("a negative API", framed(&header(-1, 0, None))),
        ("a client id that overruns", framed(&header(3, 1, Some("cut short"))[..12])),
        ("no body", after_header(ApiKey::Metadata, 1, &[])),
        ("an array that overruns", after_header(ApiKey::Metadata, 1, &i32::MAX.to_be_bytes())),
        ("a string that overruns", after_header(ApiKey::Metadata, 1, &[0, 0, 0, 1, 0x7f, 0xff])),
        ("an endless varint", after_header(ApiKey::Metadata, 9, &[0xff; 16])),
        ("records that overrun", framed(&produce[..produce.len() - 10])),
    ];
    for (offset, (case, bytes)) in (0..).zip(cases) {
        let mut socket = broker.socket().await;
        socket.send(&bytes).await;
        assert_eq!(socket.receive().await, None, "{case}");
        assert_eq!(broker.produce(&partition, batch(&[case])).await, Ok(offset), "{case}");
    }
}

#[tokio::test]
async fn a_client_that_leaves_halfway_through_a_produce_has_written_nothing() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    let frame = framed(&encoded(9, &partition.produce(batch(&["lost"]))));

    broker.socket().await.send(&frame[..frame.len() - 1]).await;
    broker.append(&partition, &["kept"]).await;

    assert_eq!(broker.values(&partition).await, ["kept"]);
}
