//! The forms in which clients write each codec, and the limit on what they expand to.

use std::io::{Read, Write};

use bytes::Bytes;
use lz4::liblz4::BlockChecksum;
use lz4::{BlockMode, BlockSize, ContentChecksum};
use ottla_records::{Batch, BatchBuilder, BatchError, Codec, Compression, Rules, Timestamp};

use crate::support::*;

const COMPRESSED: [Codec; 4] = [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];

/// Larger than a thread's first buffer, with blocks that shrink and blocks that do not.
fn large_value() -> Vec<u8> {
    [noise(150_000), b"ottla ".repeat(40_000)].concat()
}

fn plain() -> Bytes {
    with_value(Codec::Uncompressed, &large_value())
}

#[track_caller]
fn assert_reads(codec: Codec, compressed: &[u8]) {
    let valid = accepted(&with_body(&plain(), codec, compressed), &RULES);
    assert!(records_of(valid.batch()) == records_of(Batch::first(&plain()).unwrap()));
}

fn code_of(codec: Codec, compressed: &[u8]) -> i16 {
    code(&with_body(&plain(), codec, compressed), &RULES)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut compressor = libdeflater::Compressor::new(libdeflater::CompressionLvl::fastest());
    let mut out = vec![0; compressor.gzip_compress_bound(bytes.len())];
    let size = compressor.gzip_compress(bytes, &mut out).unwrap();
    out[..size].to_vec()
}

fn lz4_frame(options: &lz4::EncoderBuilder) -> Vec<u8> {
    let mut encoder = options.build(Vec::new()).unwrap();
    encoder.write_all(body(&plain())).unwrap();
    let (frame, result) = encoder.finish();
    result.unwrap();
    frame
}

fn zstd_stream(bytes: &[u8]) -> Vec<u8> {
    let frame = zstd::stream::encode_all(bytes, 1).unwrap();
    assert_eq!(zstd::zstd_safe::get_frame_content_size(&frame).unwrap(), None);
    frame
}

#[test]
fn gzip_is_read_through_all_its_members() {
    let plain = plain();
    let (front, back) = body(&plain).split_at(1_000);

    assert_reads(Codec::Gzip, &[gzip(front), gzip(&[]), gzip(back)].concat());
    assert_reads(Codec::Gzip, &[gzip(body(&plain)), vec![0; 30]].concat());
    assert_eq!(code_of(Codec::Gzip, &gzip(body(&plain)).repeat(2)), 87, "hidden records");
}

#[test]
fn snappy_is_read_raw_and_in_xerial_framing() {
    let plain = plain();
    let raw = |bytes| snap::raw::Encoder::new().compress_vec(bytes).unwrap();
    let xerial = |versions: &[u8], bytes| {
        let block = raw(bytes);
        [b"\x82SNAPPY\0", versions, &(block.len() as u32).to_be_bytes(), &block].concat()
    };
    let (big_endian, little_endian) = ([0, 0, 0, 1, 0, 0, 0, 1], [1, 0, 0, 0, 1, 0, 0, 0]);
    let (front, back) = body(&plain).split_at(1_000);

    assert_reads(Codec::Snappy, &raw(body(&plain)));
    assert_reads(Codec::Snappy, &xerial(&little_endian, body(&plain)));
    assert_reads(Codec::Snappy, &[xerial(&big_endian, front), xerial(&big_endian, back)].concat());
}

#[test]
fn snappy_is_written_in_xerial_framing_with_big_endian_fields() {
    let batch = with_value(Codec::Snappy, b"short");
    let (header, block) = body(&batch).split_at(20);

    assert_eq!(header[..16], *b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01");
    assert_eq!(header[16..], (block.len() as u32).to_be_bytes());
}

#[test]
fn lz4_is_read_with_every_option_that_kafka_reads() {
    for size in [BlockSize::Max64KB, BlockSize::Max256KB, BlockSize::Max1MB, BlockSize::Max4MB] {
        let mut options = lz4::EncoderBuilder::new();
        options.block_mode(BlockMode::Independent).block_size(size);
        options.checksum(ContentChecksum::NoChecksum);
        assert_reads(
            Codec::Lz4,
            &lz4_frame(options.block_checksum(BlockChecksum::NoBlockChecksum)),
        );

        options.checksum(ContentChecksum::ChecksumEnabled);
        options.block_checksum(BlockChecksum::BlockChecksumEnabled);
        assert_reads(Codec::Lz4, &lz4_frame(options.content_size(body(&plain()).len() as u64)));
    }
}

#[test]
fn lz4_that_a_java_consumer_could_not_read_is_refused() {
    let mut options = lz4::EncoderBuilder::new();
    options.block_checksum(BlockChecksum::BlockChecksumEnabled);
    assert_eq!(code_of(Codec::Lz4, &lz4_frame(options.block_mode(BlockMode::Linked))), -1);

    let sound = lz4_frame(options.block_mode(BlockMode::Independent));
    let (header_checksum, inside_first_block) = (6, 1_000);
    for at in [header_checksum, inside_first_block] {
        let mut frame = sound.clone();
        frame[at] ^= 1;
        assert_eq!(code_of(Codec::Lz4, &frame), -1, "byte {at}");
    }
}

#[test]
fn lz4_is_written_as_a_frame_of_independent_blocks() {
    let batch = with_value(Codec::Lz4, &large_value());
    let mut expanded = Vec::new();
    lz4::Decoder::new(body(&batch)).unwrap().read_to_end(&mut expanded).unwrap();

    assert!(expanded == body(&plain()));
    assert_eq!(body(&batch)[4] & 0x20, 0x20);
}

#[test]
fn zstd_is_read_without_a_content_size_and_through_all_its_frames() {
    let plain = plain();
    let (front, back) = body(&plain).split_at(1_000);
    let skippable = vec![0x50, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, 0xff, 0xff];

    assert_reads(Codec::Zstd, &zstd_stream(body(&plain)));
    assert_reads(Codec::Zstd, &[zstd_stream(front), skippable, zstd_stream(back)].concat());
}

#[test]
fn a_zstd_window_beyond_what_consumers_allow_is_refused() {
    let mut frame = zstd_stream(body(&plain()));
    for (window_log, expected) in [(27, 0), (28, -1), (41, -1)] {
        frame[5] = (window_log - 10) << 3;
        assert_eq!(code_of(Codec::Zstd, &frame), expected, "2^{window_log}");
    }
}

#[test]
fn a_stream_that_is_cut_short_is_refused() {
    for codec in COMPRESSED {
        let batch = timed(codec, &[NOW; 3]);
        for cut in 0..body(&batch).len() {
            let sent = with_body(&batch, codec, &body(&batch)[..cut]);
            assert!(matches!(code(&sent, &RULES), -1 | 87), "{codec:?} cut at {cut}");
        }
    }
}

#[test]
fn a_batch_may_expand_to_the_limit_and_no_further() {
    for value in [vec![0; 50], vec![0; 1_500_000], noise(300_000)] {
        let plain = with_value(Codec::Uncompressed, &value);
        let size = body(&plain).len();
        let unsized_zstd = with_body(&plain, Codec::Zstd, &zstd_stream(body(&plain)));
        for sent in COMPRESSED.map(|c| with_value(c, &value)).into_iter().chain([unsized_zstd]) {
            let limit = |max_expanded_bytes| Rules { max_expanded_bytes, ..RULES };
            let too_far = BatchError::ExpandsTooFar { limit: size - 1 };
            assert_eq!(refused(&sent, &limit(size - 1)), too_far);
            assert_eq!(accepted(&sent, &limit(size)).expanded_size(), size);
        }
    }
}

#[test]
fn a_small_batch_that_expands_to_a_gibibyte_is_refused() {
    let bomb = zstd_stream(&vec![0; 1 << 20]).repeat(1_024);
    let sent = with_body(&plain(), Codec::Zstd, &bomb);

    assert!(sent.len() < 100_000);
    let limit = RULES.max_expanded_bytes;
    assert_eq!(refused(&sent, &RULES), BatchError::ExpandsTooFar { limit });
}

#[test]
fn a_higher_level_gives_a_smaller_batch() {
    let text: String = (0..3_000_u64).map(|n| format!("{{\"id\":{}}}", n * n % 977)).collect();
    for (codec, low, high) in [(Codec::Gzip, 1, 9), (Codec::Lz4, 1, 17), (Codec::Zstd, -50, 12)] {
        let size_at = |level| {
            let mut builder = BatchBuilder::new(Compression { codec, level: Some(level) });
            let sent = builder.push(Timestamp(NOW), None, Some(text.as_bytes())).build();
            accepted(&sent, &RULES).batch().size()
        };
        assert!(size_at(high) < size_at(low), "{codec:?}");
    }
}
