//! What simulated clients of every protocol have in common.

use std::collections::BTreeSet;

use ottla_coordinator::Ticket;
use ottla_coordinator::groups::{ConsumerHeartbeat, Leaver};
use ottla_platform::Instant;
use ottla_records::PartitionId;
use rand::Rng;
use rand::rngs::SmallRng;

use crate::requests::{beat, leaver};
use crate::shard::Shard;

pub const TOPICS: [&str; 3] = ["t", "u", "v"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Eager,
    Cooperative,
    Consumer,
}

#[derive(Debug, Default)]
pub struct Classic {
    pub in_flight: Option<Ticket>,
    /// Between a join and its sync: what to hand out, which is nothing for a follower.
    pub to_sync: Option<Vec<(String, bytes::Bytes)>>,
    /// What it said that it owned when it last joined.
    pub claimed: BTreeSet<PartitionId>,
    /// Of the metadata, when it last joined.
    pub version: u64,
    /// A static member's restart starts no rebalance, even if its last life owed the group one.
    pub owes_rebalance: bool,
}

#[derive(Debug)]
pub struct Client {
    pub protocol: Protocol,
    pub instance: Option<&'static str>,
    pub id: String,
    pub epoch: i32,
    pub topics: Vec<&'static str>,
    pub uses_pattern: bool,
    /// What it is reading, including `revoking`.
    pub owned: BTreeSet<PartitionId>,
    /// What it was told to give up, and will before its next request.
    pub revoking: BTreeSet<PartitionId>,
    /// When the group may have removed it, unless it hears that all is well.
    pub lease: Option<Instant>,
    /// It must join, or under the consumer protocol say everything again.
    pub has_news: bool,
    pub classic: Classic,
    stalled_until: Option<Instant>,
}

impl Client {
    pub fn new(protocol: Protocol, instance: Option<&'static str>, random: &mut SmallRng) -> Self {
        let makes_own_id = protocol == Protocol::Consumer;
        let mut client = Self {
            protocol,
            instance,
            id: if makes_own_id { random.random::<u64>().to_string() } else { String::new() },
            epoch: 0,
            topics: Vec::new(),
            uses_pattern: false,
            owned: BTreeSet::new(),
            revoking: BTreeSet::new(),
            lease: None,
            has_news: true,
            classic: Classic { owes_rebalance: instance.is_some(), ..Classic::default() },
            stalled_until: None,
        };
        client.resubscribe(random);
        client
    }

    pub fn resubscribe(&mut self, random: &mut SmallRng) {
        self.topics = TOPICS.into_iter().filter(|_| random.random_bool(0.7)).collect();
        self.uses_pattern = random.random_bool(0.3);
        self.has_news = true;
    }

    pub fn stall(&mut self, until: Instant) {
        self.stalled_until = Some(until);
        self.has_news |= self.classic.in_flight.take().is_some();
    }

    pub fn notice_time_and_topics(&mut self, shard: &Shard) {
        self.owned.retain(|partition| shard.image.topic(partition.topic).is_some());
        self.stalled_until.take_if(|until| *until <= shard.now);
        if self.lease.take_if(|end| *end <= shard.now).is_some() {
            self.lose_all();
        }
    }

    pub fn lose_all(&mut self) {
        self.owned.clear();
        self.has_news = true;
        if self.protocol == Protocol::Consumer {
            self.epoch = 0;
        }
    }

    pub fn take(&mut self, assigned: BTreeSet<PartitionId>) {
        self.revoking = &self.owned - &assigned;
        self.owned.extend(assigned);
    }

    pub fn act(&mut self, shard: &mut Shard, loses_reply: bool) {
        if self.stalled_until.is_some() {
            return;
        }
        self.owned = &self.owned - &std::mem::take(&mut self.revoking);
        match self.protocol {
            Protocol::Consumer => self.act_as_consumer(shard, loses_reply),
            _ => self.act_as_classic(shard, loses_reply),
        }
    }

    pub fn leave(self, shard: &mut Shard) {
        let instance_id = self.instance;
        if self.protocol == Protocol::Consumer {
            let epoch = if instance_id.is_some() { -2 } else { -1 };
            _ = shard.beat(&ConsumerHeartbeat { instance_id, ..beat(&self.id, epoch) });
        } else if !self.id.is_empty() {
            shard.leave(&[Leaver { instance_id, ..leaver(&self.id) }]);
        }
    }
}
