//! One whole node in the simulator.
//!
//! `OTTLA_SIM_SEEDS=0..500` runs those seeds in place of the usual few.

use std::ops::Range;

use ottla_records::{NodeId, PartitionId};
use ottla_sim::chaos::{self, EVERY_FAULT, audit};
use ottla_sim::workload::{Acks, Claim, Client, Producer, SHORT_GROUP_TIMERS};
use ottla_sim::{Cluster, Crash, DiskFault, Invariant, Violation};

const NODE: NodeId = NodeId(1);

fn seeds(usual: u64) -> Range<u64> {
    let Ok(range) = std::env::var("OTTLA_SIM_SEEDS") else { return 0..usual };
    let ends = range.split_once("..").and_then(|(from, to)| from.parse().ok().zip(to.parse().ok()));
    let (from, to) = ends.expect("OTTLA_SIM_SEEDS is a range, such as 0..500");
    from..to
}

fn one_node(seed: u64, settings: &[(&str, &str)]) -> Cluster {
    let mut cluster = Cluster::new(seed);
    cluster.add_node(NODE, &[SHORT_GROUP_TIMERS, settings].concat());
    cluster
}

fn survive(seed: u64, settings: &[(&str, &str)], faults: &[DiskFault]) -> Cluster {
    let mut cluster = one_node(seed, settings);
    if let Err(violation) = chaos::run(&mut cluster, NODE, faults) {
        let mut events = cluster.trace().lines();
        events.retain(|line| !line.contains("socket") && !line.ends_with("disk call"));
        panic!("seed {seed}: {violation}\n{}", events.join("\n"));
    }
    assert!(cluster.ledger().acknowledged_batches() > 0, "seed {seed} tested nothing");
    cluster
}

#[test]
fn every_invariant_holds_under_random_faults() {
    for seed in seeds(24) {
        survive(seed, &[], EVERY_FAULT);
    }
}

#[test]
fn with_the_sync_off_a_kill_still_loses_nothing() {
    for seed in seeds(6) {
        survive(seed, &[("log.sync.enable", "false")], &[DiskFault::Crash(Crash::Kill)]);
    }
}

/// Cuts the power in the millisecond in which a producer gets its last acknowledgement.
fn cut_power_after_acknowledgement(
    seed: u64,
    acks: Acks,
    tamper: impl FnOnce(&Cluster),
) -> Result<(), Violation> {
    let mut cluster = one_node(seed, &[]);
    cluster.start(NODE);
    let client = async |mut client: Client| {
        client.create_topic("orders", 2).await?;
        // Takes a block of producer ids, so that only records are written from here on.
        Producer::new(client, Acks::All).await.map(drop)
    };
    cluster.run(NODE, client)?;
    tamper(&cluster);

    cluster.run(NODE, async move |client| {
        let mut producer = Producer::new(client, acks).await?;
        for _ in 0..3 {
            producer.send().await?;
        }
        producer.flush().await
    })?;
    assert!(cluster.ledger().acknowledged_batches() >= 3);
    cluster.crash(NODE, Crash::PowerLoss);

    cluster.start(NODE);
    cluster.run(NODE, audit)
}

#[test]
fn a_power_cut_right_after_an_acknowledgement_loses_nothing() {
    for seed in 0..6 {
        for acks in [Acks::Leader, Acks::All] {
            cut_power_after_acknowledgement(seed, acks, |_| ()).unwrap();
        }
    }
}

#[test]
fn the_same_cut_is_caught_losing_records_when_the_disk_ignores_syncs() {
    let ignore_syncs = |cluster: &Cluster| cluster.disk(NODE).ignore_syncs();
    // A cut may happen to spare what was not synced.
    let caught = (0..40)
        .filter_map(|seed| cut_power_after_acknowledgement(seed, Acks::All, ignore_syncs).err())
        .any(|violation| violation.invariant == Invariant::AcknowledgedRecordsStay);
    assert!(caught);
}

/// Cuts the power in the millisecond in which a commit is acknowledged.
fn cut_power_after_commit(seed: u64, tamper: impl FnOnce(&Cluster)) -> Result<(), Violation> {
    let commit = async |mut client: Client, topic| {
        let (claim, partition) = (Claim::outsider("billing"), PartitionId { topic, index: 0 });
        while client.commit(&claim, &[partition]).await?.is_empty() {}
        Ok(())
    };
    let mut cluster = one_node(seed, &[]);
    cluster.start(NODE);
    let topic = cluster.run(NODE, async |mut client| client.create_topic("orders", 1).await)?;
    // Creates the offsets topic, so that only records are written from here on.
    cluster.run(NODE, async move |client| commit(client, topic).await)?;
    tamper(&cluster);

    cluster.run(NODE, async move |client| commit(client, topic).await)?;
    cluster.crash(NODE, Crash::PowerLoss);

    cluster.start(NODE);
    cluster.run(NODE, audit)
}

#[test]
fn a_power_cut_right_after_a_commit_keeps_it_unless_the_disk_ignores_syncs() {
    for seed in 0..6 {
        cut_power_after_commit(seed, |_| ()).unwrap();
    }
    let ignore_syncs = |cluster: &Cluster| cluster.disk(NODE).ignore_syncs();
    let caught = (0..40)
        .filter_map(|seed| cut_power_after_commit(seed, ignore_syncs).err())
        .any(|violation| violation.invariant == Invariant::AcknowledgedCommitsStay);
    assert!(caught);
}

/// Every timed read, write and fault of a run, and then the files that it left.
fn history(seed: u64) -> Vec<String> {
    let cluster = survive(seed, &[], EVERY_FAULT);
    [cluster.trace().lines(), cluster.files(NODE)].concat()
}

#[test]
fn one_seed_gives_the_same_history_twice() {
    for seed in seeds(2) {
        assert_repeats(seed, history);
    }
}

/// Tasks that wait on one `tokio::sync::watch` wake in an order that no seed of ours controls.
#[test]
fn requests_that_wait_for_the_same_metadata_are_answered_in_the_same_order_twice() {
    let create_at_once = |seed| {
        let mut cluster = one_node(seed, &[]);
        cluster.start(NODE);
        let admins = (0..8).map(|admin| {
            let name = format!("topic-{admin}");
            cluster.spawn(NODE, async move |mut client| client.create_topic(&name, 1).await)
        });
        for admin in admins.collect::<Vec<_>>() {
            cluster.finish(admin).unwrap();
        }
        cluster.trace().lines()
    };
    for seed in seeds(4) {
        assert_repeats(seed, create_at_once);
    }
}

fn assert_repeats(seed: u64, run: impl Fn(u64) -> Vec<String>) {
    let (first, second) = (run(seed), run(seed));
    let parting = first.iter().zip(&second).find(|(first, second)| first != second);
    assert_eq!(parting, None, "seed {seed}");
    assert_eq!(first.len(), second.len(), "seed {seed}");
}

#[test]
fn two_seeds_give_different_histories() {
    assert!(history(0) != history(1));
}
