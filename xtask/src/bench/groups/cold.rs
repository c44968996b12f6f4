//! The rows about a process that has just started. Each is measured once.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use ottla_client::Connection;
use ottla_client::messages::fetch_request::{FetchPartition, FetchTopic};
use ottla_client::messages::produce_request::{PartitionProduceData, TopicProduceData};
use ottla_client::messages::{FetchRequest, ListGroupsRequest, OffsetFetchRequest, ProduceRequest};
use ottla_records::{BatchBuilder, Codec, Timestamp, batches};

use super::member::{Member, Protocol, all_offsets};
use super::{FIRST_RECORD, LOAD, PATIENCE, Reading, Server, TIMERS, Target, Topic};
use crate::bench::admin::{is_ready, text};
use crate::bench::load::check;
use crate::bench::rig::Rig;
use crate::bench::targets::Bound::AtMost;
use crate::broker::Kind;
use crate::process::poll;

const GROUPS: usize = 10_000;
const OFFSETS_PER_GROUP: u32 = 10;
const COMMITTED: i64 = 42;

pub fn load(rig: &Rig, kind: Kind) -> Result<Vec<Reading>> {
    // A join holds up its connection, and these groups share theirs.
    let timers = [&TIMERS[..], &[("group.initial.rebalance.delay.ms", 0)]].concat();
    let mut server = Server::start(rig, kind, &timers)?;
    form_groups(&server)?;
    server.broker.kill()?;

    let spawned = Instant::now();
    let starting = server.broker.restart()?;
    let connection = server.connect()?;
    poll("all groups to answer", PATIENCE, || server.run(all_groups_answer(&connection)))?;
    let total = spawned.elapsed();

    let target = Some(Target::Own(AtMost(1.0)));
    let reading =
        |what, time: Duration| Reading { row: LOAD, what, value: time.as_secs_f64(), target };
    Ok(vec![
        reading("seconds to load, from serving", total - starting),
        reading("seconds to load, from the spawn", total),
    ])
}

/// Each has one member. They take turns at the two protocols.
fn form_groups(server: &Server) -> Result<()> {
    let topic = server.new_topic("load", OFFSETS_PER_GROUP)?;
    let connections = server.connect_many(50)?;
    let mut members = Vec::from_iter((0..GROUPS).map(|index| {
        let protocol = [Protocol::Classic, Protocol::Consumer][index % 2];
        let connection = connections[index % connections.len()].clone();
        Member::new(connection, &topic, &format!("{LOAD}-{index}"), protocol)
    }));
    server.run(members[0].await_coordinator())?;
    for wave in members.chunks_mut(1000) {
        server.run(try_join_all(wave.iter_mut().map(async |member| {
            member.await_coordinator().await?;
            member.await_partitions().await?;
            member.commit(COMMITTED).await
        })))?;
    }
    Ok(())
}

/// `None` until every group is listed as stable, and then checks all their offsets.
async fn all_groups_answer(connection: &Connection) -> Result<Option<()>> {
    let stable = ListGroupsRequest::default().with_states_filter(vec![text("Stable")]);
    let listed = connection.send(&stable).await?;
    if !is_ready(listed.error_code)? || listed.groups.len() < GROUPS {
        return Ok(None);
    }
    let requests = listed.groups.chunks(500).map(|groups| {
        let queries = groups.iter().map(|group| all_offsets(group.group_id.clone()));
        connection.send(&OffsetFetchRequest::default().with_groups(queries.collect()))
    });
    let replies = try_join_all(requests).await?;
    let topics = replies.iter().flat_map(|reply| &reply.groups).flat_map(|group| &group.topics);
    let offsets = topics.flat_map(|topic| &topic.partitions);
    let kept = offsets.filter(|answer| answer.committed_offset == COMMITTED).count();
    ensure!(kept == GROUPS * OFFSETS_PER_GROUP as usize, "only {kept} offsets were kept");
    Ok(Some(()))
}

pub fn first_records(rig: &Rig, kind: Kind) -> Result<Vec<Reading>> {
    let protocols = [
        ("ms to the first record, classic", Protocol::Classic),
        ("ms to the first record, consumer", Protocol::Consumer),
    ];
    let readings = protocols.into_iter().map(|(what, protocol)| {
        let server = Server::start(rig, kind, &[])?;
        let (topic, connection) = (server.new_topic("first", 1)?, server.connect()?);
        let value = server.run(first_record(&connection, &topic, protocol))?.as_secs_f64() * 1e3;
        Ok(Reading { row: FIRST_RECORD, what, value, target: Some(Target::Own(AtMost(300.0))) })
    });
    readings.collect()
}

async fn first_record(
    connection: &Connection,
    topic: &Topic,
    protocol: Protocol,
) -> Result<Duration> {
    produce_one(connection, topic).await?;
    let mut member = Member::new(connection.clone(), topic, FIRST_RECORD, protocol);
    let wanted = FetchTopic::default()
        .with_topic_id(topic.id.0)
        .with_partitions(vec![FetchPartition::default().with_partition_max_bytes(1 << 20)]);

    let start = Instant::now();
    member.await_coordinator().await?;
    member.await_partitions().await?;
    ensure!(member.committed().await? == Some(Vec::new()), "a new group has no offsets");
    let reply = connection.send(&FetchRequest::default().with_topics(vec![wanted])).await?;
    let elapsed = start.elapsed();

    let answers = reply.responses.iter().flat_map(|topic| &topic.partitions);
    let records = answers.flat_map(|answer| batches(answer.records.as_deref().unwrap_or_default()));
    ensure!(records.count() == 1, "the fetch did not bring the record: {reply:?}");
    Ok(elapsed)
}

async fn produce_one(connection: &Connection, topic: &Topic) -> Result<()> {
    let now = std::time::UNIX_EPOCH.elapsed()?.as_millis().try_into()?;
    let mut batch = BatchBuilder::new(Codec::Uncompressed);
    batch.push(Timestamp(now), None, Some(b"first"));
    let data = TopicProduceData::default().with_topic_id(topic.id.0).with_partition_data(vec![
        PartitionProduceData::default().with_records(Some(batch.build())),
    ]);
    let request = ProduceRequest::default()
        .with_acks(-1)
        .with_timeout_ms(PATIENCE.as_millis().try_into()?)
        .with_topic_data(vec![data]);
    let reply = connection.send(&request).await?;
    let mut answers = reply.responses.iter().flat_map(|topic| &topic.partition_responses);
    answers.try_for_each(|answer| check(answer.error_code)).context("producing")
}
