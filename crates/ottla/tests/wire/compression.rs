//! Compressed batches: the forms that are read, and those that are written.

use crate::support::*;

const CODECS: [(&str, Codec); 5] = [
    ("uncompressed", Codec::Uncompressed),
    ("gzip", Codec::Gzip),
    ("snappy", Codec::Snappy),
    ("lz4", Codec::Lz4),
    ("zstd", Codec::Zstd),
];

#[tokio::test]
async fn a_topic_with_a_codec_stores_every_batch_in_it() {
    let broker = Broker::start().await;
    let producer = broker.new_producer().await;
    for (name, codec) in CODECS {
        let partition = broker.new_partition_with(&[("compression.type", name)]).await;
        for sent_as in Codec::ALL {
            let sent = compressed(sent_as, &["one", "two"]);
            let offset = broker.produce(&partition, sent.clone()).await.unwrap();

            let fetched = broker.fetch(&partition, offset).await;
            let stored = only(batches(&fetched));
            assert_eq!(stored.codec(), Some(codec), "{sent_as:?} into {name}");
            assert_eq!(values(&fetched), ["one", "two"]);
            assert!(sent_as != codec || body(stored.as_bytes()) == body(&sent), "{name} changed");
        }
        for _ in 0..2 {
            assert_eq!(broker.produce(&partition, producer.batch(0, &["once"])).await, Ok(10));
        }
    }
}

#[tokio::test]
async fn the_broker_writes_the_forms_that_every_client_reads() {
    let broker = Broker::start().await;
    let written_as = async |codec| {
        let partition = broker.new_partition_with(&[("compression.type", codec)]).await;
        broker.append(&partition, &[&"several blocks ".repeat(20_000)]).await;
        body(only(batches(&broker.fetch(&partition, 0).await)).as_bytes()).to_vec()
    };

    // xerial's magic, then two versions in big-endian.
    assert_eq!(written_as("snappy").await[..16], *b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01");
    let lz4 = written_as("lz4").await;
    assert_eq!(lz4[..4], 0x184d_2204_u32.to_le_bytes(), "the magic of a frame");
    assert_ne!(lz4[4] & 0x20, 0, "the flag for independent blocks");
}

#[tokio::test]
async fn raw_snappy_and_zstd_of_unstated_size_are_read() {
    let broker = Broker::start().await;
    let time = recently();
    let plain = timed(Codec::Uncompressed, &[time, time + 1]);
    let raw = snap::raw::Encoder::new().compress_vec(body(&plain)).unwrap();
    let streamed = zstd::stream::encode_all(body(&plain), 1).unwrap();
    assert_eq!(zstd::zstd_safe::get_frame_content_size(&streamed).unwrap(), None);

    for (codec, form) in [(Codec::Snappy, raw), (Codec::Zstd, streamed)] {
        let partition = broker.new_partition().await;
        assert_eq!(broker.produce(&partition, with_body(&plain, codec, &form)).await, Ok(0));

        let fetched = broker.fetch(&partition, 0).await;
        assert_eq!(body(only(batches(&fetched)).as_bytes()), form, "{codec:?}");
        assert_eq!(broker.offset_at(&partition, time + 1).await, Ok(1), "{codec:?}");
    }
}

#[tokio::test]
async fn zstd_is_produced_from_version_7_and_fetched_at_any() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    let request = partition.produce(compressed(Codec::Zstd, &["zstd"]));
    for version in versions(ApiKey::Produce) {
        let expected =
            since(7, version, Ok(i64::from(version) - 7), Err(UnsupportedCompressionType));
        assert_eq!(base_offset(broker.ask_at(version, &request).await), expected, "v{version}");
    }
    for version in versions(ApiKey::Fetch) {
        let fetched = broker.ask_at(version, &partition.fetch(0)).await.sole();
        assert_eq!(values(&fetched), ["zstd"; 7], "v{version}");
    }
}

#[tokio::test]
async fn a_body_that_its_codec_cannot_read_is_refused() {
    let broker = Broker::start().await;
    let partition = broker.new_partition().await;
    for (name, codec) in &CODECS[1..] {
        let sent = with_body(&batch(&["a"]), *codec, b"this was never compressed");
        assert!(broker.produce(&partition, sent).await.is_err(), "{name}");
    }
    assert_eq!(broker.produce(&partition, batch(&["first"])).await, Ok(0));
}

#[tokio::test]
async fn the_size_is_checked_again_after_recompression() {
    let broker = Broker::start().await;
    let configs = [("compression.type", "uncompressed"), ("max.message.bytes", "2000")];
    let partition = broker.new_partition_with(&configs).await;
    let sent = compressed(Codec::Gzip, &[&"x".repeat(10_000)]);
    assert_eq!(broker.produce(&partition, sent).await, Err(MessageTooLarge));
}

#[tokio::test]
async fn the_limit_on_expansion_holds_for_each_record_of_a_compressed_batch() {
    let broker = Broker::start().await;
    let partition = broker.new_partition_with(&[("max.decompressed.message.bytes", "1000")]).await;
    let (small, large) = ("x".repeat(900), "x".repeat(1_100));

    for (name, codec) in &CODECS[1..] {
        let outcome = broker.produce(&partition, compressed(*codec, &[&small, &large])).await;
        assert_eq!(outcome, Err(InvalidRecord), "{name}");
        broker.produce(&partition, compressed(*codec, &[&small, &small])).await.unwrap();
    }
    assert_eq!(broker.produce(&partition, batch(&[&large])).await, Ok(8));
}

#[tokio::test]
async fn recompression_renumbers_records_whose_offsets_are_not_consecutive() {
    let broker = Broker::start().await;
    let partition = broker.new_partition_with(&[("compression.type", "gzip")]).await;
    assert_renumbers(&broker, &partition).await;
}

pub async fn assert_renumbers(broker: &Client, partition: &Partition) {
    // Length, attributes, timestamp, offset, key, value, headers. A varint n is written as 2n.
    let record = |(offset, value): (u8, u8)| [14, 0, 0, 2 * offset, 1, 2, value, 0];
    let scattered = [(0, b'a'), (5, b'b'), (5, b'c')].map(record).concat();
    let scattered = zstd::bulk::compress(&scattered, 1).unwrap();

    let sent = with_body(&batch(&["a", "b", "c"]), Codec::Zstd, &scattered);
    assert_eq!(broker.produce(partition, sent).await, Ok(0));
    broker.append(partition, &["d"]).await;

    let fetched = broker.fetch(partition, 0).await;
    assert_eq!(records(&fetched, |record| record.offset.0), [0, 1, 2, 3]);
    assert_eq!(values(&fetched), ["a", "b", "c", "d"]);
}
