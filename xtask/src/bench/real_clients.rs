//! Rows whose load comes from real clients. These take most of the machine themselves, so what
//! counts is the CPU of the broker's own process.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::Options;
use super::admin::Admin;
use super::machine::Observed;
use super::reading::Reading;
use super::rig::Rig;
use super::session::{Meter, WARM};
use crate::broker::{Broker, Kind};
use crate::kafka::Kafka;
use crate::process;

pub const ROWS: [&str; 3] = ["java-producer", "kcat-producer", "kcat-consumer"];

const RECORDS: usize = 2_000_000;
const RECORD_BYTES: usize = 100;

pub fn measure(options: &Options, rig: &Rig, kind: Kind) -> Result<Vec<Reading>> {
    if !ROWS.iter().any(|row| options.selects(row)) {
        return Ok(Vec::new());
    }
    let directory = rig.fresh_directory()?;
    let broker = Broker::start(rig.broker_options(kind, directory.path()))?;
    let (address, server) = (broker.address().to_string(), Observed(broker.pid()?));
    let admin = Admin::connect(broker.address())?;
    ROWS.iter().try_for_each(|topic| admin.new_topic(topic, 16, &[]).map(drop))?;

    let lines = directory.path().join("lines");
    let line = |number| format!("{number:0RECORD_BYTES$}\n");
    std::fs::write(&lines, (0..RECORDS).map(line).collect::<String>())?;
    let kcat = |mode: &str, topic: &str| {
        let mut kcat = Command::new("kcat");
        kcat.args([mode, "-b", &address, "-t", topic]);
        kcat
    };
    let kcat_producer = |topic| {
        let mut kcat = kcat("-P", topic);
        kcat.args(["-X", "enable.idempotence=true", "-l"]).arg(&lines);
        kcat
    };
    let [java_topic, produced_topic, consumed_topic] = ROWS;
    let mut java = Kafka::fetch()?.tool("org.apache.kafka.tools.ProducerPerformance");
    java.args(["--bootstrap-server", &address, "--topic", java_topic, "--throughput", "-1"]);
    java.args(["--num-records", &RECORDS.to_string(), "--record-size", &RECORD_BYTES.to_string()]);
    // By default it sleeps for a second whenever its queue is full, and waits half of one at the end.
    let mut consumer = kcat("-C", consumed_topic);
    consumer.args([
        "-X",
        "queued.min.messages=10000000",
        "-X",
        "queued.max.messages.kbytes=2000000",
    ]);
    consumer.args(["-X", "fetch.wait.max.ms=10", "-e", "-q", "-f", ""]);
    process::capture(&mut kcat_producer(consumed_topic), &[])?.success()?;

    let mut readings = Vec::new();
    let clients = ROWS.into_iter().zip([java, kcat_producer(produced_topic), consumer]);
    for (row, mut client) in clients.filter(|(row, _)| options.selects(row)) {
        eprintln!("{row}: {kind}");
        let mut rounds = 0;
        let mut run = || {
            rounds += 1;
            let meter = Meter::start(server)?;
            process::capture(&mut client, &[])?.success()?;
            meter.stop()
        };
        let start = Instant::now();
        while run()?.compiler_share() >= WARM && start.elapsed() < options.warm_up / 5 {}
        let costs = (0..options.runs).map(|_| run()).collect::<Result<Vec<_>>>()?;
        let sent = RECORDS as u64 * if row == consumed_topic { 1 } else { rounds };
        let stored = admin.await_stored_records(row, 16)?;
        ensure!(stored == sent, "{kind} has {stored} of {sent} records");

        let cpu = costs.iter().map(|cost| cost.process_cpu).min().unwrap_or_default();
        let elapsed = costs.iter().map(|cost| cost.elapsed).min().unwrap_or_default();
        let figures = [
            ("broker's CPU µs per record", cpu.as_secs_f64() * 1e6 / RECORDS as f64),
            ("records/s, client's start included", RECORDS as f64 / elapsed.as_secs_f64()),
        ];
        readings.extend(figures.map(|(what, value)| Reading { row, what, value, target: None }));
    }
    Ok(readings)
}
