//! A client of the consumer protocol.

use std::collections::BTreeMap;

use ottla_coordinator::groups::ConsumerHeartbeat;
use ottla_coordinator::groups::GroupError::*;
use ottla_records::PartitionId;

use super::client::Client;
use crate::requests::{REBALANCE, SESSION, beat};
use crate::shard::Shard;

impl Client {
    pub fn act_as_consumer(&mut self, shard: &mut Shard, loses_reply: bool) {
        let mut owned = BTreeMap::<_, Vec<_>>::new();
        for partition in &self.owned {
            owned.entry(partition.topic).or_default().push(partition.index.cast_signed());
        }
        let pattern = self.topics.join("|");
        let mut heartbeat = ConsumerHeartbeat {
            instance_id: self.instance,
            owned: Some(owned.iter().map(|(&topic, indexes)| (topic, &indexes[..])).collect()),
            ..beat(&self.id, self.epoch)
        };
        if self.has_news {
            heartbeat.rebalance_timeout = Some(REBALANCE);
            heartbeat.topics =
                Some(if self.uses_pattern { Vec::new() } else { self.topics.clone() });
            heartbeat.regex = Some(if self.uses_pattern { &pattern } else { "" });
        }
        match shard.beat(&heartbeat) {
            _ if loses_reply => self.has_news = true,
            Ok(reply) => {
                (self.epoch, self.has_news) = (reply.member_epoch, false);
                self.lease = Some(shard.now + SESSION);
                if let Some(topics) = reply.assignment {
                    let partitions = topics.into_iter().flat_map(|(topic, indexes)| {
                        indexes.into_iter().map(move |index| PartitionId { topic, index })
                    });
                    self.take(partitions.collect());
                }
            }
            Err(UnknownMemberId | FencedMemberEpoch | UnreleasedInstanceId) => self.lose_all(),
            Err(GroupIdNotFound(_)) if self.epoch > 0 => self.lose_all(),
            Err(error) => panic!("{self:?} was refused: {error}"),
        }
    }
}
