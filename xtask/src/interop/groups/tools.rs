//! Kafka's own command-line tools, on groups. Each call starts a JVM.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use ottla_records::Codec;
use serde_json::{Value, json};

use super::PARTITIONS;
use super::client::Client::FranzGo;
use super::client::Protocol::{self, Consumer, Eager};
use super::group::Group;
use crate::interop::driver::Acks;
use crate::interop::record::{self, Record};
use crate::interop::tools::{expect_mentions, output, run};
use crate::interop::{Stage, Test, expect_all_eq, expect_eq};

const GROUPS: &str = "consumer.group.ConsumerGroupCommand";
const CONSOLE: &str = "consumer.ConsoleConsumer";
const OFFSETS_TOPIC: &str = "__consumer_offsets";
const OFFSETS_PARTITIONS: usize = 50;
/// The records in each partition of a [`filled_topic`].
const END: usize = 10;

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("groups.tools.live-classic", |stage| live_group(stage, Eager)),
        Test::new("groups.tools.live-consumer", |stage| live_group(stage, Consumer)),
        Test::new("groups.tools.empty-classic", |stage| empty_group(stage, Eager)),
        Test::new("groups.tools.empty-consumer", |stage| empty_group(stage, Consumer)),
        Test::new("groups.tools.console", console_consumer),
        Test::new("groups.tools.formatters", formatters),
    ]
}

/// Checks the `GROUP`, `TYPE` and `STATE` of a group.
pub fn expect_listed(stage: &Stage, group: [&str; 3]) -> Result<()> {
    let listed = table(stage, "--list --type --state", ["GROUP", "TYPE", "STATE"])?;
    ensure!(listed.iter().any(|row| *row == group), "{group:?} is not among {listed:?}");
    Ok(())
}

fn live_group(stage: &mut Stage, protocol: Protocol) -> Result<()> {
    let (kind, assignor) =
        if protocol == Consumer { ("Consumer", "uniform") } else { ("Classic", "range") };
    let (topic, id) = (filled_topic(stage)?, stage.topic_name());
    Group::new(stage.broker, &id, &topic)?.play(|group| {
        group.join("worker", FranzGo(protocol), &[])?;
        group.drain(stage)?;
        expect_listed(stage, [&id, kind, "Stable"])?;

        let describe = format!("--describe --group {id}");
        expect_offsets(stage, &id, END, "worker")?;
        let columns = ["CLIENT-ID", "HOST", "#PARTITIONS", "CURRENT-ASSIGNMENT"];
        let members = table(stage, &format!("{describe} --members --verbose"), columns)?;
        let assignment = format!("{topic}:0,1,2,3,4,5");
        expect_rows(members, &[["worker", "/127.0.0.1", "6", &assignment]])?;
        let columns = ["ASSIGNMENT-STRATEGY", "STATE", "#MEMBERS"];
        let state = table(stage, &format!("{describe} --state"), columns)?;
        expect_rows(state, &[[assignor, "Stable", "1"]])?;

        let refusal = all_output(stage, &format!("--delete --group {id}"))?;
        expect_mentions(&refusal, &["GroupNotEmptyException"])?;
        let refusal = all_output(stage, &format!("--delete-offsets --group {id} --topic {topic}"))?;
        expect_mentions(&refusal, &["actively subscribed"])?;
        group.finish(stage)
    })
}

fn empty_group(stage: &mut Stage, protocol: Protocol) -> Result<()> {
    let (topic, id) = (filled_topic(stage)?, stage.topic_name());
    consume_all(stage, &id, &topic, protocol)?;

    let reset = format!("--reset-offsets --group {id} --topic {topic} --shift-by -3 --execute");
    output(stage, GROUPS, &reset)?;
    expect_offsets(stage, &id, END - 3, "-")?;

    output(stage, GROUPS, &format!("--delete-offsets --group {id} --topic {topic}:0,1"))?;
    let rest = (2..PARTITIONS).map(|partition| (partition, END - 3)).collect();
    expect_eq("offsets", stage.assistant()?.committed(&topic, &id)?, rest)?;

    expect_mentions(&output(stage, GROUPS, &format!("--delete --group {id}"))?, &["successful"])?;
    expect_eq("offsets", stage.assistant()?.committed(&topic, &id)?, BTreeMap::new())?;
    let refusal = all_output(stage, &format!("--describe --group {id}"))?;
    expect_mentions(&refusal, &["GroupIdNotFoundException"])
}

/// A second run goes on where the first stopped, even in the middle of a batch.
fn console_consumer(stage: &mut Stage) -> Result<()> {
    let (topic, id) = (filled_topic(stage)?, stage.topic_name());
    let mut lines = Vec::new();
    for (count, protocol) in [(25, "classic"), (PARTITIONS * END - 25, "consumer")] {
        let arguments = format!(
            "--topic {topic} --group {id} --from-beginning --max-messages {count} \
             --command-property group.protocol={protocol}"
        );
        lines.extend(output(stage, CONSOLE, &arguments)?.lines().map(String::from));
    }
    lines.sort();
    expect_all_eq("line", lines, (0..PARTITIONS * END).map(value))
}

/// A group is classic at first and then of the consumer protocol, and is deleted in the end.
fn formatters(stage: &mut Stage) -> Result<()> {
    let (topic, id) = (filled_topic(stage)?, stage.topic_name());
    consume_all(stage, &id, &topic, Eager)?;
    let second_topic = filled_topic(stage)?;
    consume_all(stage, &id, &second_topic, Consumer)?;
    output(stage, GROUPS, &format!("--delete --group {id}"))?;

    let offsets = formatted(stage, &id, "Offsets")?;
    for partition in 0..PARTITIONS {
        let key = json!({"group": id, "topic": topic, "partition": partition});
        let of_partition = offsets.iter().filter(|record| record["key"]["data"] == key);
        let values: Vec<&Value> = of_partition.map(|record| &record["value"]).collect();
        let kept = matches!(values[..], [.., last, Value::Null] if last["data"]["offset"] == END);
        ensure!(kept, "{key} should end with offset {END} and a tombstone, but has {values:?}");
    }

    let metadata = formatted(stage, &id, "GroupMetadata")?;
    let values: Vec<&Value> = metadata.iter().map(|record| &record["value"]).collect();
    let stable = values.iter().map(|value| &value["data"]).any(|group| {
        [&group["protocolType"], &group["protocol"], &group["members"][0]["clientId"]]
            == ["consumer", "range", "worker"]
    });
    ensure!(stable && values.last() == Some(&&Value::Null), "the group's records are {values:?}");
    Ok(())
}

/// A group's records as one of Kafka's formatters shows them. They must be in the partition where
/// Kafka would keep them.
fn formatted(stage: &mut Stage, group: &str, formatter: &str) -> Result<Vec<Value>> {
    let java_hash = group.bytes().fold(0_i32, |h, c| h.wrapping_mul(31).wrapping_add(c.into()));
    let partition = java_hash.unsigned_abs() as usize % OFFSETS_PARTITIONS;
    let end = stage.assistant()?.offset(OFFSETS_TOPIC, partition, "latest")?.context("no end")?;
    let arguments = format!(
        "--topic {OFFSETS_TOPIC} --partition {partition} --offset earliest --max-messages {end} \
         --formatter org.apache.kafka.tools.consumer.{formatter}MessageFormatter"
    );
    let text = output(stage, CONSOLE, &arguments)?;
    let records = serde_json::Deserializer::from_str(&text).into_iter();
    let mut records: Vec<Value> = records.collect::<Result<_, _>>()?;
    records.retain(|record| record["key"]["data"]["group"] == group);
    Ok(records)
}

fn filled_topic(stage: &mut Stage) -> Result<String> {
    let topic = stage.topic(PARTITIONS, &[])?;
    let records: Vec<Record> = (0..PARTITIONS * END)
        .map(|n| Record::new(n % PARTITIONS, record::now(), None, Some(value(n).as_bytes())))
        .collect();
    stage.assistant()?.produce(&topic, Acks::All, Codec::Uncompressed, &records)?;
    Ok(topic)
}

fn value(number: usize) -> String {
    format!("record {number:03}")
}

fn consume_all(stage: &mut Stage, id: &str, topic: &str, protocol: Protocol) -> Result<()> {
    Group::new(stage.broker, id, topic)?.play(|group| {
        group.join("worker", FranzGo(protocol), &[])?;
        group.finish(stage)
    })
}

/// Every partition of a [`filled_topic`] is described as at `offset`, and in the hands of `client`.
fn expect_offsets(stage: &Stage, group: &str, offset: usize, client: &str) -> Result<()> {
    let columns = ["PARTITION", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG", "CLIENT-ID"];
    let mut rows = table(stage, &format!("--describe --group {group}"), columns)?;
    rows.sort();
    let expected = (0..PARTITIONS).map(|partition| {
        let [partition, at, end, lag] =
            [partition, offset, END, END - offset].map(|number| number.to_string());
        [partition, at, end, lag, client.to_owned()]
    });
    expect_all_eq(&format!("{columns:?}"), rows, expected)
}

fn expect_rows<const N: usize>(rows: Vec<[String; N]>, expected: &[[&str; N]]) -> Result<()> {
    expect_all_eq("row", rows, expected.iter().map(|row| row.map(String::from)))
}

/// Some columns of the table that `kafka-consumer-groups` prints.
fn table<const N: usize>(
    stage: &Stage,
    arguments: &str,
    columns: [&str; N],
) -> Result<Vec<[String; N]>> {
    let text = output(stage, GROUPS, arguments)?;
    let mut lines = text.lines().skip_while(|line| !line.starts_with("GROUP"));
    let header = lines.next().with_context(|| format!("{arguments} printed no table:\n{text}"))?;
    let rows = lines.filter(|line| !line.is_empty()).map(|line| {
        let cells: BTreeMap<_, _> =
            header.split_whitespace().zip(line.split_whitespace()).collect();
        columns.map(|column| cells.get(column).copied().unwrap_or_default().to_owned())
    });
    Ok(rows.collect())
}

/// The tool has no one way to fail: some errors go to each stream, and some end it with status 0.
fn all_output(stage: &Stage, arguments: &str) -> Result<String> {
    let outcome = run(stage, GROUPS, arguments, "")?;
    Ok(String::from_utf8(outcome.stdout)? + &outcome.stderr)
}
