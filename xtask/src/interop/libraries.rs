//! The scenario that every client library goes through.

use anyhow::{Context, Result, ensure};
use ottla_client::ResponseError;
use ottla_records::Codec;

use super::driver::{Acks, Consumed, Library, codec_name, expect_refusal};
use super::record::{self, PARTITIONS, PER_PARTITION, Record, of_partition};
use super::stage::{Stage, eventually};
use super::{Test, expect_all_eq, expect_eq, stored};

type Scene = fn(&mut Stage, Library) -> Result<()>;

const SCENES: [(&str, Scene); 7] = [
    ("admin", creates_describes_and_deletes),
    ("seek", consumes_from_any_offset),
    ("watermarks", reads_watermarks),
    ("offsets-by-time", finds_offsets_by_time),
    ("too-large", is_refused_a_large_record),
    ("all-null", reads_a_record_of_nulls),
    ("log-append-time", gets_the_brokers_time),
];

pub fn tests() -> Vec<Test> {
    let mut tests = Vec::new();
    for library in Library::ALL {
        for acks in Acks::ALL {
            tests.push(Test::new(format!("{library}.acks-{acks}"), move |stage| {
                round_trip(stage, library, acks, Codec::Uncompressed, &[library])
            }));
        }
        for codec in Codec::ALL {
            tests.push(Test::new(format!("{library}.codec-{}", codec_name(codec)), move |stage| {
                round_trip(stage, library, Acks::Idempotent, codec, &Library::ALL)
            }));
        }
        for (name, scene) in SCENES {
            tests.push(Test::new(format!("{library}.{name}"), move |stage| scene(stage, library)));
        }
    }
    for codec in Codec::ALL {
        let name = format!("recompress.{}", topic_codec_name(codec));
        tests.push(Test::new(name, move |stage| recompresses(stage, codec)));
    }
    tests
}

/// What `writer` sends is stored as it was sent, and each of `readers` gets it back.
fn round_trip(
    stage: &mut Stage,
    writer: Library,
    acks: Acks,
    codec: Codec,
    readers: &[Library],
) -> Result<()> {
    let topic = stage.topic(PARTITIONS, &[])?;
    let records = record::sample();
    let receipts = stage.driver(writer)?.produce(&topic, acks, codec, &records)?;
    if acks != Acks::None {
        let expected = (0..records.len()).map(|number| (number / PARTITIONS) as i64);
        expect_all_eq("acknowledged offset", receipts.iter().map(|r| r.offset), expected)?;
    }

    for partition in 0..PARTITIONS {
        let sent = of_partition(&records, partition);
        for &reader in readers {
            expect_reads(stage, reader, &topic, 0, &sent)?;
        }
        let batches = stored::fetch(stage.broker, &topic, partition)?;
        expect_eq("records", batches.iter().map(|b| b.records).sum(), PER_PARTITION as u64)?;
        for batch in batches {
            expect_eq("stored codec", batch.codec, Some(codec))?;
            expect_eq("has a producer id", batch.idempotent, acks == Acks::Idempotent)?;
        }
    }
    Ok(())
}

/// Each library writes in another codec than the topic's, and each reads what the broker made.
fn recompresses(stage: &mut Stage, codec: Codec) -> Result<()> {
    let topic = stage.topic(1, &[&format!("compression.type={}", topic_codec_name(codec))])?;
    let mut records = record::sample();
    records.iter_mut().for_each(|record| record.partition = 0);
    // This spans several blocks of snappy and of LZ4.
    records.push(Record::new(0, record::now(), None, Some(&b"0123456789".repeat(20_000))));

    // The rotation gives each library a different codec from test to test.
    let others = Codec::ALL.into_iter().cycle().skip_while(|&other| other != codec).skip(1);
    let mut sent = Vec::new();
    for (writer, other) in Library::ALL.into_iter().zip(others) {
        stage.driver(writer)?.produce(&topic, Acks::Idempotent, other, &records)?;
        sent.extend(&records);
    }

    for batch in stored::fetch(stage.broker, &topic, 0)? {
        expect_eq("stored codec", batch.codec, Some(codec))?;
    }
    Library::ALL.into_iter().try_for_each(|reader| expect_reads(stage, reader, &topic, 0, &sent))
}

fn creates_describes_and_deletes(stage: &mut Stage, library: Library) -> Result<()> {
    let topic = stage.topic_name();
    stage.driver(library)?.create(&topic, 2, &["retention.ms=86400000"])?;
    stage.await_partitions(&topic, 2)?;

    let driver = stage.driver(library)?;
    expect_all_eq("partition", driver.describe(&topic)?, ["0:1:1:1".into(), "1:1:1:1".into()])?;
    expect_eq("retention.ms", &*driver.config(&topic, "retention.ms")?, "86400000")?;
    expect_eq("cleanup.policy", &*driver.config(&topic, "cleanup.policy")?, "delete")?;
    expect_refusal(driver.create(&topic, 2, &[]), ResponseError::TopicAlreadyExists)?;
    expect_refusal(driver.create("a/b", 1, &[]), ResponseError::InvalidTopicException)?;
    let misconfigured = driver.create(&format!("{topic}-x"), 1, &["retention.ms=soon"]);
    expect_refusal(misconfigured, ResponseError::InvalidConfig)?;

    driver.delete(&topic)?;
    expect_refusal(driver.delete(&topic), ResponseError::UnknownTopicOrPartition)?;
    eventually(|| expect_refusal(driver.describe(&topic), ResponseError::UnknownTopicOrPartition))
}

fn consumes_from_any_offset(stage: &mut Stage, library: Library) -> Result<()> {
    let (topic, records) = filled_topic(stage, library)?;
    let sent = of_partition(&records, 1);
    for offset in [1, PER_PARTITION / 2, PER_PARTITION - 1] {
        expect_reads(stage, library, &topic, offset, &sent[offset..])?;
    }
    Ok(())
}

fn reads_watermarks(stage: &mut Stage, library: Library) -> Result<()> {
    let (topic, _) = filled_topic(stage, library)?;
    let driver = stage.driver(library)?;
    for (partition, end) in [(0, PER_PARTITION), (PARTITIONS, 0)] {
        expect_eq("start", driver.offset(&topic, partition, "earliest")?, Some(0))?;
        expect_eq("end", driver.offset(&topic, partition, "latest")?, Some(end))?;
    }
    Ok(())
}

fn finds_offsets_by_time(stage: &mut Stage, library: Library) -> Result<()> {
    let (topic, records) = filled_topic(stage, library)?;
    let times: Vec<i64> = of_partition(&records, 2).iter().map(|record| record.timestamp).collect();
    let greatest = *times.iter().max().context("no records")?;
    let driver = stage.driver(library)?;
    for time in [1, times[40], times[40] + 1, times[62], greatest, greatest + 1] {
        let first_at_or_after = times.iter().position(|&other| other >= time);
        expect_eq(
            &format!("offset at {time}"),
            driver.offset(&topic, 2, time)?,
            first_at_or_after,
        )?;
    }
    expect_eq("offset in an empty partition", driver.offset(&topic, PARTITIONS, 1)?, None)
}

fn is_refused_a_large_record(stage: &mut Stage, library: Library) -> Result<()> {
    // Far below each client's own limit, so that it is the broker that refuses.
    let topic = stage.topic(1, &["max.message.bytes=10000"])?;
    let of_size = |size| [Record::new(0, record::now(), None, Some(&vec![7; size]))];
    let (large, small) = (of_size(10_000), of_size(9_000));

    let driver = stage.driver(library)?;
    let refused = driver.produce(&topic, Acks::Idempotent, Codec::Uncompressed, &large);
    expect_refusal(refused, ResponseError::MessageTooLarge)?;
    driver.produce(&topic, Acks::Idempotent, Codec::Uncompressed, &small)?;
    expect_reads(stage, library, &topic, 0, &[&small[0]])
}

/// The assistant writes it, since kafka-python refuses to.
fn reads_a_record_of_nulls(stage: &mut Stage, library: Library) -> Result<()> {
    let topic = stage.topic(1, &[])?;
    let records = [Record::new(0, record::now(), None, None).with_header("null", None)];
    stage.assistant()?.produce(&topic, Acks::All, Codec::Uncompressed, &records)?;
    expect_reads(stage, library, &topic, 0, &[&records[0]])
}

fn gets_the_brokers_time(stage: &mut Stage, library: Library) -> Result<()> {
    let topic = stage.topic(PARTITIONS, &["message.timestamp.type=LogAppendTime"])?;
    let mut records = record::sample();
    let driver = stage.driver(library)?;
    let before = record::now();
    let receipts = driver.produce(&topic, Acks::Idempotent, Codec::Lz4, &records)?;
    let during = before..=record::now();

    let read = driver.consume(&topic, 0, 0, PER_PARTITION)?;
    let times: Vec<i64> = read.iter().map(|consumed| consumed.record.timestamp).collect();
    for (record, &time) in records.iter_mut().step_by(PARTITIONS).zip(&times) {
        ensure!(during.contains(&time), "appended at {time}, which is not in {during:?}");
        record.timestamp = time;
    }
    // franz-go does not pass on the time in the acknowledgement.
    if library != Library::FranzGo {
        let acknowledged = receipts.iter().step_by(PARTITIONS).map(|receipt| receipt.timestamp);
        expect_all_eq("acknowledged time", acknowledged, times)?;
    }
    expect_all_eq("record", read, as_consumed(&of_partition(&records, 0), 0, true))
}

/// A topic with the sample in compressed batches, and one more partition that is empty.
fn filled_topic(stage: &mut Stage, writer: Library) -> Result<(String, Vec<Record>)> {
    let topic = stage.topic(PARTITIONS + 1, &[])?;
    let records = record::sample();
    for half in records.chunks(records.len() / 2 + 10) {
        stage.driver(writer)?.produce(&topic, Acks::Idempotent, Codec::Zstd, half)?;
    }
    Ok((topic, records))
}

/// `reader` finds `sent`, which are of one partition, from `offset` on.
fn expect_reads(
    stage: &mut Stage,
    reader: Library,
    topic: &str,
    offset: usize,
    sent: &[&Record],
) -> Result<()> {
    let read = stage.driver(reader)?.consume(topic, sent[0].partition, offset, sent.len())?;
    expect_all_eq(&format!("record read by {reader}"), read, as_consumed(sent, offset, false))
}

fn as_consumed(sent: &[&Record], first_offset: usize, log_append_time: bool) -> Vec<Consumed> {
    let numbered = sent.iter().zip(first_offset..);
    numbered
        .map(|(&record, offset)| Consumed { offset, log_append_time, record: record.clone() })
        .collect()
}

fn topic_codec_name(codec: Codec) -> &'static str {
    if codec == Codec::Uncompressed { "uncompressed" } else { codec_name(codec) }
}
