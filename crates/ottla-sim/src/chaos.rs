//! A run of random faults under every workload at once.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::try_join_all;
use ottla_records::NodeId;
use rand::Rng;
use rand::seq::IndexedRandom;

use crate::workload::{Acks, Client, Consumer, Member, Producer, Protocol, Topic};
use crate::{Cluster, Crash, DiskFault, Violation};

pub const EVERY_FAULT: &[DiskFault] =
    &[DiskFault::Crash(Crash::Kill), DiskFault::Crash(Crash::PowerLoss), DiskFault::IoError];

/// The last one changes its type whenever its second member comes or goes.
const GROUPS: [(&str, [Protocol; 2]); 3] = [
    ("classic", [Protocol::Classic, Protocol::Classic]),
    ("consumer", [Protocol::Consumer, Protocol::Consumer]),
    ("mixed", [Protocol::Classic, Protocol::Consumer]),
];

const ROUNDS: usize = 8;

/// More than a first start makes.
const CHANGES_AT_START: u64 = 50;

/// Starts `node`, and strikes it with `faults`, clean stops and broken connections. Then all heals,
/// the clients must finish, and after one more crash of each kind the logs are read in full.
///
/// The node needs [`SHORT_GROUP_TIMERS`](crate::workload::SHORT_GROUP_TIMERS).
pub fn run(cluster: &mut Cluster, node: NodeId, faults: &[DiskFault]) -> Result<(), Violation> {
    let break_rate = *[0.0, 0.002, 0.02].choose(cluster.random()).expect("there are some");
    let has_healed = Rc::new(Cell::new(false));
    let healing = has_healed.clone();
    let clients = cluster.spawn(node, async move |client| work(client, break_rate, &healing).await);
    cluster.break_connections(node, break_rate);
    for _ in 0..ROUNDS {
        strike(cluster, node, faults)?;
    }

    cluster.break_connections(node, 0.0);
    has_healed.set(true);
    if !cluster.is_running(node) {
        cluster.start(node);
    }
    cluster.finish(clients)?;

    for fault in faults {
        if let &DiskFault::Crash(crash) = fault {
            cluster.crash(node, crash);
        }
    }
    cluster.start(node);
    cluster.run(node, audit)
}

/// Checks the list of topics, every group's offsets, and every log from its beginning to its end.
pub async fn audit(mut client: Client) -> Result<(), Violation> {
    client.check_topics().await?;
    client.check_offsets().await?;
    Consumer::new(client, 1 << 20).catch_up().await
}

fn strike(cluster: &mut Cluster, node: NodeId, faults: &[DiskFault]) -> Result<(), Violation> {
    let random = cluster.random();
    let fault = *faults.choose(random).expect("there are faults to choose from");
    let (at_start, later) = (random.random_range(0..CHANGES_AT_START), random.random_range(0..20));
    let [uptime, downtime] =
        [400, 50].map(|most| Duration::from_millis(random.random_range(0..most)));
    let moment = random.random_range(0..8);

    if !cluster.is_running(node) {
        cluster.start(node);
    }
    if moment >= 2 {
        cluster.run_for(uptime)?;
    }
    match (moment, fault) {
        (0 | 1, _) => cluster.plan(node, fault, at_start),
        (2, _) => cluster.stop(node)?,
        (3, _) => {
            cluster.plan(node, fault, later);
            cluster.stop(node)?;
        }
        (4, DiskFault::Crash(crash)) => cluster.crash(node, crash),
        _ => cluster.plan(node, fault, later),
    }
    cluster.run_until("a change to the disk", |cluster| !cluster.has_fault_planned(node))?;
    cluster.run_for(downtime)?;
    // A node that has had an error from its disk may take a while to give up.
    if fault == DiskFault::IoError {
        cluster.run_for(Duration::from_millis(150))?;
    }
    Ok(())
}

async fn work(mut client: Client, break_rate: f64, healed: &Cell<bool>) -> Result<(), Violation> {
    client.break_connections(break_rate);
    // This one is never deleted, so that some logs live through every fault.
    let (name, partitions) = ("lasting", 3);
    let topic = Topic { name, id: client.create_topic(name, partitions).await?, partitions };
    let mut tailing = Consumer::new(client.another(), 1 << 20);
    let mut trailing = Consumer::new(client.another(), 4096);
    let groups = GROUPS
        .into_iter()
        .map(|(name, protocols)| share(client.another(), name, protocols, topic, healed));
    let groups = try_join_all(groups);
    tokio::try_join!(
        biased;
        produce(client.another(), Acks::All, healed),
        produce(client.another(), Acks::Leader, healed),
        change_topics(client.another(), healed),
        tail(&mut tailing, healed),
        trail(&mut trailing, client.another(), healed),
        groups,
        watch_offsets(client.another(), healed),
    )?;
    client.break_connections(0.0);
    tailing.catch_up().await?;
    client.check_topics().await
}

/// One producer after another, the last of which begins after the healing.
async fn produce(mut client: Client, acks: Acks, healed: &Cell<bool>) -> Result<(), Violation> {
    loop {
        let is_last = healed.get();
        let mut producer = Producer::new(client.another(), acks).await?;
        for _ in 0..client.pick(1..100) {
            producer.send().await?;
            if healed.get() {
                break;
            }
            client.pause(15).await;
        }
        producer.flush().await?;
        if is_last {
            return Ok(());
        }
    }
}

/// Names come back, so that an old topic's records could show up in a new one.
async fn change_topics(mut client: Client, healed: &Cell<bool>) -> Result<(), Violation> {
    let mut topics = [None; 3];
    loop {
        let (is_last, slot) = (healed.get(), client.pick(0..topics.len()));
        if let Some(id) = topics[slot].take() {
            client.delete_topic(id).await?;
        } else {
            let partitions = client.pick(1..=3);
            topics[slot] = Some(client.create_topic(&format!("passing-{slot}"), partitions).await?);
        }
        if is_last {
            return Ok(());
        }
        client.pause(150).await;
        client.check_topics().await?;
    }
}

/// Two members that crash and come back. After the healing their group must recover: each of them
/// gets a commit through, and so does each partition.
async fn share(
    mut client: Client,
    group: &'static str,
    [first, second]: [Protocol; 2],
    topic: Topic,
    healed: &Cell<bool>,
) -> Result<(), Violation> {
    let (members, partitions) = <(RefCell<BTreeSet<_>>, RefCell<BTreeSet<_>>)>::default();
    let has_recovered =
        || members.borrow().len() == 2 && partitions.borrow().len() == topic.partitions as usize;
    let take_part = async |seat: u8, protocol, mut client: Client| {
        let mut member = Member::new(client.another(), protocol, group, topic);
        while !has_recovered() {
            let counts = healed.get();
            let committed = member.poll().await?;
            if counts {
                members.borrow_mut().extend(committed.first().map(|_| seat));
                partitions.borrow_mut().extend(committed);
            } else if client.pick(0..40) == 0 {
                member = Member::new(client.another(), protocol, group, topic);
                client.pause(1000).await;
            }
            client.pause(30).await;
        }
        Ok(())
    };
    let members = (take_part(0, first, client.another()), take_part(1, second, client.another()));
    tokio::try_join!(biased; members.0, members.1).map(drop)
}

async fn watch_offsets(mut client: Client, healed: &Cell<bool>) -> Result<(), Violation> {
    while !healed.get() {
        client.check_offsets().await?;
        client.pause(30).await;
    }
    Ok(())
}

async fn tail(consumer: &mut Consumer, healed: &Cell<bool>) -> Result<(), Violation> {
    while !healed.get() {
        consumer.poll().await?;
    }
    Ok(())
}

async fn trail(
    consumer: &mut Consumer,
    mut dice: Client,
    healed: &Cell<bool>,
) -> Result<(), Violation> {
    while !healed.get() {
        consumer.poll().await?;
        dice.pause(60).await;
        if dice.pick(0..20) == 0 {
            consumer.rewind();
        }
    }
    Ok(())
}
