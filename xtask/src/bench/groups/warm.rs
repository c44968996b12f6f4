//! The rows that run again and again on one process: commits, and a large group that forms.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;

use super::fleet::settle;
use super::member::{Member, Protocol};
use super::{COMMITS, Reading, Server, Target, Topic};
use crate::bench::Options;
use crate::bench::figures::Cost;
use crate::bench::machine::Observed;
use crate::bench::session::{Meter, WARM};
use crate::bench::targets::Bound::{AtLeast, AtMost};
use crate::broker::Kind;

pub const BIG_TOPIC_PARTITIONS: u32 = 10_000;
const BIG_GROUP_MEMBERS: u32 = 1000;

const COMMITTERS: u32 = 32;
/// Each member of a group commits one partition.
const COMMITTERS_PER_GROUP: u32 = 4;

pub fn commits(options: &Options, server: &Server) -> Result<Vec<Reading>> {
    let topic = server.new_topic("commits", COMMITTERS_PER_GROUP)?;
    let mut members = Vec::new();
    for (index, connection) in (0..).zip(server.connect_many(COMMITTERS)?) {
        let group = format!("{COMMITS}-{}", index / COMMITTERS_PER_GROUP);
        members.push(Member::new(connection, &topic, &group, Protocol::Classic));
    }
    server.run(try_join_all(members.iter().map(Member::await_coordinator)))?;
    let groups = members.chunks_mut(COMMITTERS_PER_GROUP as usize);
    server.run(try_join_all(groups.map(|group| settle(group, topic.partitions))))?;

    let runs = repeat(options, server, |length| {
        let (counts, cost) = metered(server, || {
            let end = Instant::now() + length;
            server.run(try_join_all(members.iter().map(|member| commit_until(member, end))))
        })?;
        Ok((counts.iter().sum::<i64>() as f64, cost))
    })?;

    let best = |per: fn(&Cost) -> Duration| {
        runs.iter().map(|(commits, cost)| commits / per(cost).as_secs_f64()).fold(0.0, f64::max)
    };
    let reading = |what, value, target| Reading { row: COMMITS, what, value, target };
    let target = Target::Ratio("commits per CPU second ÷ Kafka's", AtLeast(2.0));
    Ok(vec![
        reading("commits per CPU second", best(|cost| cost.machine_cpu), Some(target)),
        reading("commits per CPU second of the process", best(|cost| cost.process_cpu), None),
        reading("commits a second", best(|cost| cost.elapsed), None),
        compilers(COMMITS, &runs),
    ])
}

/// Returns how many commits it made.
async fn commit_until(member: &Member<'_>, end: Instant) -> Result<i64> {
    let mut count = 0;
    while count == 0 || Instant::now() < end {
        count += 1;
        member.commit(count).await?;
    }
    ensure!(member.committed().await? == Some(vec![count]), "the last commit was not kept");
    Ok(count)
}

pub fn big_group(
    options: &Options,
    server: &Server,
    row: &'static str,
    topic: &Topic,
    protocol: Protocol,
) -> Result<Vec<Reading>> {
    let connections = server.connect_many(BIG_GROUP_MEMBERS)?;
    let mut formed = 0;
    let runs = repeat(options, server, |_| {
        formed += 1;
        let group = format!("{row}-{formed}");
        let member = |connection| Member::new(connection, topic, &group, protocol);
        let mut members = Vec::from_iter(connections.iter().cloned().map(member));
        server.run(members[0].await_coordinator())?;
        let run = metered(server, || {
            let start = Instant::now();
            server.run(settle(&mut members, topic.partitions))?;
            Ok(start.elapsed())
        })?;
        server.run(try_join_all(members.iter().map(Member::leave)))?;
        Ok(run)
    })?;

    let best = |of: fn(&(Duration, Cost)) -> Duration| {
        runs.iter().map(of).min().unwrap_or_default().as_secs_f64() * 1e3
    };
    let reading = |what, value, target| Reading { row, what, value, target };
    let cpu = Target::Ratio("CPU to settle ÷ Kafka's", AtMost(0.5));
    let time = Target::Ratio("time to settle ÷ Kafka's", AtMost(1.0));
    Ok(vec![
        reading("CPU ms", best(|(_, cost)| cost.machine_cpu), Some(cpu)),
        reading("CPU ms of the process", best(|(_, cost)| cost.process_cpu), None),
        reading("ms to settle", best(|(time, _)| *time), Some(time)),
        compilers(row, &runs),
    ])
}

/// Warms the broker up with `run`, and then measures it. A run is told how long it should take.
fn repeat<T>(
    options: &Options,
    server: &Server,
    mut run: impl FnMut(Duration) -> Result<(T, Cost)>,
) -> Result<Vec<(T, Cost)>> {
    let (start, limit) = (Instant::now(), options.warm_up / 4);
    loop {
        let share = run(limit.min(Duration::from_secs(2)))?.1.compiler_share();
        if server.kind == Kind::Ottla || share < WARM || start.elapsed() >= limit {
            return (0..options.runs).map(|_| run(options.seconds)).collect();
        }
    }
}

fn metered<T>(server: &Server, job: impl FnOnce() -> Result<T>) -> Result<(T, Cost)> {
    rustix::fs::sync();
    let meter = Meter::start(Observed(server.broker.pid()?))?;
    let outcome = job()?;
    rustix::fs::sync();
    let cost = meter.stop()?;
    eprintln!("  {:.2?} of CPU in {:.2?}", cost.machine_cpu, cost.elapsed);
    Ok((outcome, cost))
}

fn compilers<T>(row: &'static str, runs: &[(T, Cost)]) -> Reading {
    let least = runs.iter().map(|(_, cost)| cost.compiler_share()).fold(1.0, f64::min);
    Reading { row, what: "% of the process's CPU in compilers", value: least * 100.0, target: None }
}
