//! A machine with a log, a clock and metadata, all in the test's hands.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use ottla_config::{Config, GroupConfig};
use ottla_coordinator::groups::{Footprint, Groups, Limits, Reply, Witness};
use ottla_coordinator::record::Record;
use ottla_coordinator::{Machine, Step, Stored, Ticket};
use ottla_metadata::{Image, Partition, Record as Change, Topic};
use ottla_platform::Instant;
use ottla_records::{LeaderEpoch, PartitionId, Timestamp, TopicId};
use parking_lot::Mutex;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use uuid::Uuid;

pub const fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub const fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

pub type Entry = (Vec<u8>, Option<Vec<u8>>);

#[derive(Default)]
pub struct Seen {
    pub closed: Mutex<BTreeSet<u64>>,
    pub last_fetch: Mutex<Option<Instant>>,
}

impl Witness for Seen {
    fn is_open(&self, connection: u64) -> bool {
        !self.closed.lock().contains(&connection)
    }

    fn last_fetch(&self, _: &str, _: &str) -> Option<Instant> {
        *self.last_fetch.lock()
    }
}

pub struct Shard {
    pub groups: Groups,
    /// These three take effect at the next load.
    pub config: GroupConfig,
    pub limits: Limits,
    pub footprint: Footprint,
    pub seen: Arc<Seen>,
    pub image: Image,
    pub now: Instant,
    pub log: Vec<Entry>,
    /// The tickets that have not been answered.
    pub waiting: BTreeSet<Ticket>,
    pub replies: BTreeMap<Ticket, Reply>,
    started: Instant,
    random: SmallRng,
    tickets: u64,
}

impl Shard {
    /// With a topic `t` of four partitions.
    pub fn new() -> Self {
        Self::with(|_, _| {})
    }

    /// Unless `adjust` says otherwise, nothing waits for more members to come.
    pub fn with(adjust: impl FnOnce(&mut GroupConfig, &mut Limits)) -> Self {
        let (mut config, mut limits) = (Config::default().groups, Limits::default());
        config.classic.initial_rebalance_delay = Some(Duration::ZERO);
        config.consumer.assignment_interval = Duration::ZERO;
        adjust(&mut config, &mut limits);
        let (seen, now) = (Arc::<Seen>::default(), Instant::now());
        let footprint = Footprint::new(usize::MAX);
        let mut shard = Self {
            footprint: footprint.clone(),
            groups: Groups::new(Arc::new(config.clone()), limits, footprint, seen.clone()),
            config,
            limits,
            seen,
            image: Image::default(),
            now,
            log: Vec::new(),
            waiting: BTreeSet::new(),
            replies: BTreeMap::new(),
            started: now,
            random: SmallRng::seed_from_u64(0),
            tickets: 0,
        };
        shard.create_topic("t", 4);
        shard
    }

    pub fn step<T>(&mut self, act: impl FnOnce(&mut Groups, &mut Step<'_, Groups>) -> T) -> T {
        let (mut records, mut replies) = (Vec::new(), Vec::new());
        let elapsed = (self.now - self.started).as_millis() as i64;
        let mut step = Step {
            now: self.now,
            wall_clock: Timestamp(1_800_000_000_000 + elapsed),
            image: &self.image,
            random: &mut self.random,
            records: &mut records,
            replies: &mut replies,
        };
        let outcome = act(&mut self.groups, &mut step);
        for record in records {
            let (mut key, mut value) = (Vec::new(), Vec::new());
            record.encode_key(&mut key);
            let has_value = record.encode_value(&mut value);
            self.log.push((key, has_value.then_some(value)));
        }
        for (ticket, reply) in replies {
            assert!(self.waiting.remove(&ticket), "{ticket:?} was answered twice");
            self.replies.insert(ticket, reply);
        }
        outcome
    }

    pub fn ask(&mut self, ask: impl FnOnce(&mut Groups, Ticket, &mut Step<'_, Groups>)) -> Ticket {
        self.tickets += 1;
        let ticket = Ticket(self.tickets);
        self.waiting.insert(ticket);
        self.step(|groups, step| ask(groups, ticket, step));
        ticket
    }

    pub fn pass(&mut self, time: Duration) {
        let end = self.now + time;
        while let Some(deadline) = self.groups.next_deadline().filter(|&at| at <= end) {
            self.now = self.now.max(deadline);
            self.step(Groups::on_deadline);
        }
        self.now = end;
    }

    pub fn reload(&mut self) {
        self.load(&self.log.clone());
    }

    /// Whoever was waiting gets no answer from the new machine.
    pub fn load(&mut self, log: &[Entry]) {
        self.groups = Groups::new(
            Arc::new(self.config.clone()),
            self.limits,
            self.footprint.clone(),
            self.seen.clone(),
        );
        self.waiting.clear();
        for (key, value) in log {
            self.groups.apply(&Record::decode(key, value.as_deref()).unwrap().unwrap());
        }
        self.step(Groups::on_loaded);
    }

    /// The keys whose last record is not a tombstone.
    pub fn live_keys(&self) -> usize {
        BTreeMap::from_iter(self.log.iter().cloned()).values().flatten().count()
    }

    pub fn create_topic(&mut self, name: &str, partitions: usize) {
        self.change(Change::CreateTopic(Arc::new(Topic {
            name: name.into(),
            id: TopicId(Uuid::from_u128(u128::from(self.image.version) + 1)),
            configs: BTreeMap::new(),
            partitions: new_partitions(partitions).into(),
        })));
    }

    pub fn grow_topic(&mut self, name: &str, by: usize) {
        let topic = self.partition(name, 0).topic;
        self.change(Change::AddPartitions { topic, partitions: new_partitions(by) });
    }

    pub fn delete_topic(&mut self, name: &str) {
        self.change(Change::DeleteTopic(self.partition(name, 0).topic));
    }

    fn change(&mut self, change: Change) {
        let before = self.image.clone();
        self.image.apply(&change);
        self.image.version += 1;
        self.step(|groups, step| groups.on_metadata(&before, step));
    }

    pub fn partition(&self, topic: &str, index: u32) -> PartitionId {
        PartitionId { topic: self.image.topic_named(topic).unwrap().id, index }
    }
}

fn new_partitions(count: usize) -> Vec<Arc<Partition>> {
    let partition = Partition {
        replicas: Box::default(),
        isr: Box::default(),
        leader: None,
        leader_epoch: LeaderEpoch(0),
        partition_epoch: 0,
    };
    std::iter::repeat_n(Arc::new(partition), count).collect()
}
