//! Kafka's own command-line tools. Each call starts a JVM, so the assistant does what it can.

use anyhow::{Context, Result, ensure};
use ottla_client::ResponseError;
use ottla_records::Codec;

use super::driver::{Acks, expect_refusal};
use super::record::{self, PARTITIONS, PER_PARTITION, of_partition};
use super::stage::{Stage, eventually};
use super::{Test, expect_all_eq, expect_eq};
use crate::kafka::Kafka;
use crate::process::{self, Captured};

const TOPICS: &str = "TopicCommand";

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("tools.topics", topics),
        Test::new("tools.topics-errors", topics_errors),
        Test::new("tools.producer-perf-test", producer_perf_test),
        Test::new("tools.get-offsets", get_offsets),
        Test::new("tools.console", console_producer_and_consumer),
        Test::new("tools.configs", configs),
        Test::new("tools.log-dirs", log_dirs),
        Test::new("tools.cluster-id", cluster_id),
        Test::new("tools.broker-api-versions", broker_api_versions),
    ]
}

fn topics(stage: &mut Stage) -> Result<()> {
    let topic = stage.topic_name();
    let layout = "--partitions 2 --config retention.ms=86400000";
    let created = output(stage, TOPICS, &format!("--create --topic {topic} {layout}"))?;
    expect_mentions(&created, &[&format!("Created topic {topic}.")])?;
    stage.await_partitions(&topic, 2)?;
    let listed = output(stage, TOPICS, "--list")?;
    ensure!(listed.lines().any(|line| line == topic), "{topic} is not among:\n{listed}");

    output(stage, TOPICS, &format!("--alter --topic {topic} --partitions 3"))?;
    stage.await_partitions(&topic, 3)?;
    let described = output(stage, TOPICS, &format!("--describe --topic {topic}"))?;
    expect_mentions(
        &described,
        &["PartitionCount: 3\tReplicationFactor: 1", "retention.ms=86400000"],
    )?;
    for partition in 0..3 {
        let line = format!("Partition: {partition}\tLeader: 1\tReplicas: 1\tIsr: 1");
        expect_mentions(&described, &[&line])?;
    }

    output(stage, TOPICS, &format!("--delete --topic {topic}"))?;
    let assistant = stage.assistant()?;
    eventually(|| {
        expect_refusal(assistant.describe(&topic), ResponseError::UnknownTopicOrPartition)
    })
}

/// The tool names the exception that it makes of the broker's error code.
fn topics_errors(stage: &mut Stage) -> Result<()> {
    let (taken, free) = (stage.topic(2, &[])?, stage.topic_name());
    for (arguments, exception) in [
        (format!("--create --topic {taken}"), "TopicExists"),
        (format!("--create --topic {free} --replication-factor 2"), "InvalidReplicationFactor"),
        (format!("--alter --topic {taken} --partitions 1"), "InvalidPartitions"),
    ] {
        let outcome = run(stage, TOPICS, &arguments, "")?;
        ensure!(!outcome.status.success(), "{arguments} succeeded");
        expect_mentions(&outcome.stderr, &[&format!("{exception}Exception")])?;
    }
    Ok(())
}

fn producer_perf_test(stage: &mut Stage) -> Result<()> {
    let topic = stage.topic(4, &[])?;
    let load = "--num-records 100000 --record-size 100 --throughput -1";
    let report = output(stage, "ProducerPerformance", &format!("--topic {topic} {load}"))?;
    expect_mentions(&report, &["100000 records sent"])?;

    expect_eq("records stored", stage.ends(&topic, 4)?.iter().sum(), 100_000)
}

fn get_offsets(stage: &mut Stage) -> Result<()> {
    let topic = stage.topic(PARTITIONS, &[])?;
    let records = record::sample();
    stage.assistant()?.produce(&topic, Acks::All, Codec::Gzip, &records)?;

    // Every partition of the sample has the same timestamps.
    let times: Vec<i64> = of_partition(&records, 0).iter().map(|record| record.timestamp).collect();
    let greatest = *times.iter().max().context("no records")?;
    let first_at = |time| times.iter().take_while(|&&other| other < time).count();
    for (when, offset) in [
        ("earliest", 0),
        ("latest", PER_PARTITION),
        ("max-timestamp", first_at(greatest)),
        (&times[50].to_string(), first_at(times[50])),
    ] {
        let listed = output(stage, "GetOffsetShell", &format!("--topic {topic} --time {when}"))?;
        let expected = (0..PARTITIONS).map(|partition| format!("{topic}:{partition}:{offset}"));
        expect_all_eq(when, listed.lines().map(String::from), expected)?;
    }
    Ok(())
}

fn console_producer_and_consumer(stage: &mut Stage) -> Result<()> {
    let topic = stage.topic(1, &[])?;
    let lines: Vec<String> =
        (0..1000).map(|number| format!("key-{number}\tline {number}\n")).collect();
    let arguments = format!("--topic {topic} --reader-property parse.key=true");
    run(stage, "ConsoleProducer", &arguments, &lines.concat())?.success()?;

    let range = "--partition 0 --offset 10 --max-messages 990";
    let arguments = format!("--topic {topic} {range} --formatter-property print.key=true");
    let read = output(stage, "consumer.ConsoleConsumer", &arguments)?;
    expect_all_eq("line", read.split_inclusive('\n'), lines[10..].iter().map(String::as_str))
}

fn configs(stage: &mut Stage) -> Result<()> {
    let topic = stage.topic(1, &["retention.ms=86400000"])?;
    let of_topic = output(stage, "ConfigCommand", &format!("--describe --topic {topic}"))?;
    let own = "retention.ms=86400000 sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:retention.ms=";
    expect_mentions(&of_topic, &[own])?;
    ensure!(!of_topic.contains("cleanup.policy"), "a default is shown as set:\n{of_topic}");

    let of_broker = output(stage, "ConfigCommand", "--describe --broker 1 --all")?;
    expect_mentions(
        &of_broker,
        &[
            "STATIC_BROKER_CONFIG:auto.create.topics.enable=false",
            "DEFAULT_CONFIG:num.partitions=1",
        ],
    )
}

fn log_dirs(stage: &mut Stage) -> Result<()> {
    let topic = stage.topic(PARTITIONS + 1, &[])?;
    stage.assistant()?.produce(&topic, Acks::All, Codec::Uncompressed, &record::sample())?;
    let report = output(stage, "LogDirsCommand", &format!("--describe --topic-list {topic}"))?;
    let report: serde_json::Value =
        serde_json::from_str(report.lines().last().unwrap_or_default())?;

    let directory = &report["brokers"][0]["logDirs"][0];
    ensure!(directory["error"].is_null(), "the directory has an error: {report}");
    let partitions = directory["partitions"].as_array().context("no partitions")?;
    let mut has_bytes: Vec<(String, Option<bool>)> = partitions
        .iter()
        .map(|p| {
            (p["partition"].as_str().unwrap_or_default().into(), p["size"].as_u64().map(|n| n > 0))
        })
        .collect();
    has_bytes.sort();
    let expected = (0..=PARTITIONS).map(|p| (format!("{topic}-{p}"), Some(p < PARTITIONS)));
    expect_all_eq("partition and whether it has bytes", has_bytes, expected)
}

fn cluster_id(stage: &mut Stage) -> Result<()> {
    let answer = output(stage, "ClusterTool", "cluster-id")?;
    let id = answer.trim().strip_prefix("Cluster ID: ").unwrap_or_default();
    let is_base64 = id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    ensure!(is_base64 && id.len() == 22, "no cluster id in {answer:?}");
    Ok(())
}

fn broker_api_versions(stage: &mut Stage) -> Result<()> {
    let listed = output(stage, "BrokerApiVersionsCommand", "")?;
    expect_mentions(
        &listed,
        &[
            &format!("{} (id: 1 ", stage.broker),
            "Produce(0): 0 to 13",
            "Fetch(1): 4 to ",
            "Metadata(3): 0 to ",
        ],
    )
}

/// What a tool prints when it succeeds.
pub fn output(stage: &Stage, tool: &str, arguments: &str) -> Result<String> {
    run(stage, tool, arguments, "")?.success().with_context(|| format!("{tool} {arguments}"))
}

pub fn run(stage: &Stage, tool: &str, arguments: &str, input: &str) -> Result<Captured> {
    let mut command = Kafka::fetch()?.tool(&format!("org.apache.kafka.tools.{tool}"));
    command
        .args(arguments.split_whitespace())
        .arg("--bootstrap-server")
        .arg(stage.broker.to_string());
    process::capture(&mut command, input.as_bytes())
}

pub fn expect_mentions(output: &str, phrases: &[&str]) -> Result<()> {
    for phrase in phrases {
        ensure!(output.contains(phrase), "{phrase:?} is not in:\n{output}");
    }
    Ok(())
}
