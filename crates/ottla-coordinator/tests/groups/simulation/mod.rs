//! Well-behaved clients under random faults, from a seed.

mod classic;
mod client;
mod consumer;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use client::{Client, Protocol, TOPICS};
use ottla_coordinator::groups::{GroupState, GroupType};
use ottla_records::PartitionId;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::requests::{GROUP, SESSION, claim, commit, offset_at};
use crate::shard::{Entry, Shard, millis};

const SEEDS: u64 = 60;
const TICK: Duration = millis(500);
const STORMS: usize = 3;
const STORM_TICKS: usize = 120;
const CALM_TICKS: usize = 240;

#[test]
fn classic_groups_are_safe_and_settle() {
    simulate(&[Protocol::Eager, Protocol::Cooperative]);
}

#[test]
fn consumer_groups_are_safe_and_settle() {
    simulate(&[Protocol::Consumer]);
}

#[test]
fn converting_groups_are_safe_and_settle() {
    simulate(&[Protocol::Eager, Protocol::Cooperative, Protocol::Consumer]);
}

fn simulate(protocols: &[Protocol]) {
    for seed in 0..SEEDS {
        let mut world = World::new(seed, protocols);
        for _ in 0..STORMS {
            for _ in 0..STORM_TICKS {
                world.disturb();
                world.tick(0.1);
            }
            for _ in 0..CALM_TICKS {
                world.tick(0.0);
            }
            world.assert_settled();
            world.reload();
        }
    }
}

struct World<'a> {
    seed: u64,
    protocols: &'a [Protocol],
    random: SmallRng,
    shard: Shard,
    /// The first two places are for static members.
    clients: [Option<Client>; 5],
    acknowledged: BTreeMap<PartitionId, i64>,
}

impl<'a> World<'a> {
    fn new(seed: u64, protocols: &'a [Protocol]) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        let shard = Shard::with(|config, _| {
            config.classic.initial_rebalance_delay = random.random_bool(0.5).then_some(TICK);
            config.consumer.assignment_interval = TICK * random.random_range(0..3);
            config.consumer.session_timeout = SESSION;
            config.consumer.allows_downgrade = random.random_bool(0.8);
            config.consumer.assignors.rotate_left(random.random_range(0..2));
        });
        let (clients, acknowledged) = Default::default();
        Self { seed, protocols, random, shard, clients, acknowledged }
    }

    fn disturb(&mut self) {
        let place = self.random.random_range(0..self.clients.len());
        let topic = *TOPICS.choose(&mut self.random).unwrap();
        let exists = self.shard.image.topic_named(topic).is_some();
        match (self.random.random_range(0..30), &mut self.clients[place]) {
            (0..6, vacancy @ None) => {
                let protocol = *self.protocols.choose(&mut self.random).unwrap();
                let instance = ["i0", "i1"].get(place).copied();
                *vacancy = Some(Client::new(protocol, instance, &mut self.random));
            }
            (0..2, leaving) => leaving.take().unwrap().leave(&mut self.shard),
            (6, crashing) => *crashing = None,
            (7, Some(client)) => {
                client.stall(self.shard.now + TICK * self.random.random_range(1..30))
            }
            (8, Some(client)) => client.resubscribe(&mut self.random),
            (9 | 10, _) if !exists => self.shard.create_topic(topic, 3),
            (9, _) => self.shard.grow_topic(topic, 1),
            (10, _) => self.shard.delete_topic(topic),
            (11, _) => self.reload(),
            (12..16, Some(_)) => self.commit(place),
            _ => {}
        }
    }

    fn commit(&mut self, place: usize) {
        let Some(client) = &self.clients[place] else { return };
        let offset = self.shard.log.len() as i64;
        let offsets = Vec::from_iter(client.owned.iter().map(|&p| offset_at(p, offset)));
        let outcomes = self.shard.commit_all(&commit(claim(&client.id, client.epoch), &offsets));
        let accepted = offsets.iter().zip(outcomes).filter(|(_, outcome)| outcome.is_ok());
        self.acknowledged.extend(accepted.map(|(commit, _)| (commit.partition, offset)));
    }

    fn tick(&mut self, loss: f64) {
        self.shard.pass(TICK);
        for client in self.clients.iter_mut().flatten() {
            client.notice_time_and_topics(&self.shard);
        }
        for place in 0..self.clients.len() {
            if let Some(client) =
                self.clients[place].as_mut().filter(|_| self.random.random_bool(0.7))
            {
                client.act(&mut self.shard, self.random.random_bool(loss));
            }
            for client in self.clients.iter_mut().flatten() {
                client.receive(&mut self.shard, self.random.random_bool(loss));
            }
            let mut owned = BTreeSet::new();
            for partition in self.clients.iter().flatten().flat_map(|client| &client.owned) {
                assert!(owned.insert(partition), "seed {}: {partition} has two owners", self.seed);
            }
        }
    }

    fn assert_settled(&self) {
        let (seed, clients) = (self.seed, self.clients.iter().flatten());
        let mut wanted = BTreeSet::new();
        for client in clients.clone() {
            let topics = client.topics.iter().filter_map(|name| self.shard.image.topic_named(name));
            let partitions = BTreeSet::from_iter(topics.flat_map(|t| t.iter()).map(|(id, _)| id));
            assert!(
                client.owned.is_subset(&partitions),
                "seed {seed}: {client:?} did not subscribe"
            );
            wanted.extend(partitions);
        }
        let owned = BTreeSet::from_iter(clients.clone().flat_map(|client| client.owned.clone()));
        assert_eq!(owned, wanted, "seed {seed}: some partitions have no owner");
        let expected = if clients.count() == 0 { GroupState::Empty } else { GroupState::Stable };
        assert_eq!(
            self.shard.kind().map_or(GroupState::Empty, |(_, state)| state),
            expected,
            "seed {seed}"
        );
        assert!(self.shard.waiting.is_empty(), "seed {seed}: a request was never answered");
    }

    /// Loads the log as it is, and then with some of it compacted.
    fn reload(&mut self) {
        // Tombstones for a deleted topic may still be due.
        self.shard.pass(Duration::ZERO);
        let is_ahead_of_log = matches!(
            self.shard.kind(),
            Some((
                GroupType::Classic,
                GroupState::PreparingRebalance | GroupState::CompletingRebalance
            ))
        );
        let live = self.observe();
        self.shard.reload();
        let replayed = self.observe();
        assert!(is_ahead_of_log || live == replayed, "seed {}:\n{live}\n{replayed}", self.seed);

        let (old, recent) =
            self.shard.log.split_at(self.random.random_range(0..=self.shard.log.len()));
        let compacted = [compact(old, self.random.random()), recent.to_vec()].concat();
        self.shard.load(&compacted);
        assert_eq!(self.observe(), replayed, "seed {}", self.seed);

        for topic in self.shard.image.topics() {
            for (partition, _) in topic.iter() {
                let acknowledged = self.acknowledged.get(&partition).copied();
                assert_eq!(
                    self.shard.offset(&topic.name, partition.index),
                    acknowledged,
                    "seed {}",
                    self.seed
                );
            }
        }
    }

    fn observe(&self) -> String {
        let Shard { groups, image, .. } = &self.shard;
        let (classic, consumer) =
            (groups.describe_classic(GROUP), groups.describe_consumer(GROUP, image));
        format!("{classic:?} {consumer:?} {:?}", self.shard.offsets())
    }
}

fn compact(log: &[Entry], keep_tombstones: bool) -> Vec<Entry> {
    let mut seen = BTreeSet::new();
    let last = log
        .iter()
        .rev()
        .filter(|(key, value)| seen.insert(key) && (keep_tombstones || value.is_some()));
    let mut kept = Vec::from_iter(last.cloned());
    kept.reverse();
    kept
}
