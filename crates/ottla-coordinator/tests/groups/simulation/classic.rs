//! A client of the classic protocol, eager or cooperative.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use ottla_coordinator::consumer_protocol::{Assignment, Subscription, TopicPartitions};
use ottla_coordinator::groups::GroupError::{self, *};
use ottla_coordinator::groups::{Claim, Join, JoinRefused, Joined, Reply};
use ottla_metadata::Image;
use ottla_records::PartitionId;

use super::client::{Client, Protocol};
use crate::requests::{SESSION, claim, join};
use crate::shard::Shard;

impl Client {
    pub fn act_as_classic(&mut self, shard: &mut Shard, loses_reply: bool) {
        if self.classic.in_flight.is_some() {
            return;
        }
        let claim = Claim { instance_id: self.instance, ..claim(&self.id, self.epoch) };
        if let Some(shares) = self.classic.to_sync.take() {
            let shares = Vec::from_iter(shares.iter().map(|(id, share)| (&**id, &**share)));
            self.classic.in_flight = Some(shard.sync(claim, &shares));
        } else if self.has_news || self.classic.version != shard.image.version {
            self.join(shard);
        } else {
            match shard.heartbeat(claim) {
                _ if loses_reply => {}
                Ok(()) => self.lease = Some(shard.now + SESSION),
                Err(error) => self.on_error(error),
            }
        }
    }

    fn join(&mut self, shard: &mut Shard) {
        if self.protocol == Protocol::Eager {
            self.owned.clear();
        }
        (self.has_news, self.classic.version) = (false, shard.image.version);
        self.classic.claimed = self.owned.clone();
        let subscription = Subscription {
            version: 3,
            topics: self.topics.iter().map(|&topic| topic.into()).collect(),
            owned: by_name(&self.owned, &shard.image),
            generation: Some(self.epoch),
            ..Subscription::default()
        };
        self.classic.in_flight = Some(shard.join(&Join {
            instance_id: self.instance,
            protocols: vec![("sticky", &subscription.encode())],
            requires_member_id: self.protocol == Protocol::Cooperative,
            ..join(&self.id)
        }));
    }

    pub fn receive(&mut self, shard: &mut Shard, loses_reply: bool) {
        let Some(ticket) = self.classic.in_flight.take_if(|t| !shard.waiting.contains(t)) else {
            return;
        };
        match shard.replies.remove(&ticket).filter(|_| !loses_reply) {
            None => self.has_news = true,
            Some(Reply::Join(Ok(joined))) => {
                self.classic.to_sync = Some(assign(&joined, &shard.image));
                (self.id, self.epoch) = (joined.member_id.to_string(), joined.generation);
            }
            Some(Reply::Join(Err(JoinRefused { error: MemberIdRequired, member_id }))) => {
                (self.id, self.has_news) = (member_id.to_string(), true);
            }
            Some(Reply::Sync(Ok(synced))) => {
                let assignment = Assignment::decode(&synced.assignment).unwrap_or_default();
                let assigned = by_id(&assignment.partitions, &shard.image);
                self.has_news |= !self.classic.claimed.is_subset(&assigned)
                    || std::mem::take(&mut self.classic.owes_rebalance);
                self.lease = Some(shard.now + SESSION);
                self.take(assigned);
            }
            Some(Reply::Join(Err(JoinRefused { error, .. })) | Reply::Sync(Err(error))) => {
                self.on_error(error);
            }
        }
    }

    fn on_error(&mut self, error: GroupError) {
        match error {
            RebalanceInProgress => self.has_news = true,
            IllegalGeneration => self.lose_all(),
            UnknownMemberId => {
                self.id.clear();
                self.lose_all();
            }
            error => panic!("{self:?} was refused: {error}"),
        }
    }
}

/// Deals partitions out in turn, and holds back those that another member must give up first.
fn assign(joined: &Joined, image: &Image) -> Vec<(String, Bytes)> {
    let members = Vec::from_iter(joined.members.iter().map(|member| {
        let subscription = Subscription::decode(&member.metadata).unwrap();
        (&member.member_id, subscription.topics, by_id(&subscription.owned, image))
    }));
    let mut shares = BTreeMap::<_, BTreeSet<_>>::new();
    for topic in image.topics() {
        let takers = members.iter().filter(|(_, topics, _)| topics.contains(&topic.name));
        for ((partition, _), (id, ..)) in topic.iter().zip(takers.cycle()) {
            if members.iter().all(|(other, _, owned)| other == id || !owned.contains(&partition)) {
                shares.entry(id.to_string()).or_default().insert(partition);
            }
        }
    }
    let encode =
        |share| Assignment { partitions: by_name(&share, image), ..Assignment::default() }.encode();
    shares.into_iter().map(|(id, share)| (id, encode(share))).collect()
}

fn by_name(partitions: &BTreeSet<PartitionId>, image: &Image) -> Vec<TopicPartitions> {
    let name = |partition: &PartitionId| TopicPartitions {
        topic: image.topic(partition.topic).unwrap().name.clone(),
        partitions: vec![partition.index],
    };
    partitions.iter().map(name).collect()
}

fn by_id(topics: &[TopicPartitions], image: &Image) -> BTreeSet<PartitionId> {
    let known =
        topics.iter().filter_map(|t| Some((image.topic_named(&t.topic)?.id, &t.partitions)));
    let ids = known.flat_map(|(topic, indexes)| {
        indexes.iter().map(move |&index| PartitionId { topic, index })
    });
    ids.filter(|&id| image.partition(id).is_some()).collect()
}
