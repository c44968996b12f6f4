//! Which brokers, and which of their directories, get the replicas of new partitions.

use std::collections::BTreeMap;
use std::sync::Arc;

use ottla_metadata::{Image, Partition, Replica};
use ottla_records::{DirectoryId, LeaderEpoch, NodeId};
use rand::Rng;

use super::repeated;

/// INVALID_REPLICATION_FACTOR.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a replication factor of {wanted} needs as many live brokers, and the cluster has {live}")]
pub struct TooFewBrokers {
    pub wanted: usize,
    pub live: usize,
}

/// INVALID_REPLICA_ASSIGNMENT.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AssignmentError {
    #[error("the assigned partitions must be numbered from 0, with none left out or repeated")]
    Numbering,
    #[error("{added} partitions would be added, but {assigned} are assigned")]
    PartitionCount { added: usize, assigned: usize },
    #[error("a partition is assigned to no broker")]
    NoReplicas,
    #[error("a partition is assigned {assigned} replicas, where the others have {expected}")]
    ReplicaCount { assigned: usize, expected: usize },
    #[error("a partition is assigned to broker {0}, which the cluster does not know")]
    UnknownBroker(NodeId),
    #[error("a partition is assigned to broker {0}, which has no log directory online")]
    NoDirectory(NodeId),
    #[error("a partition is assigned to broker {0} more than once")]
    RepeatedBroker(NodeId),
    #[error("a partition is assigned only to brokers that are not live")]
    NoLiveBroker,
}

/// The brokers of each new partition, the preferred leader first.
pub type Assignment = Vec<Vec<NodeId>>;

pub struct Placer {
    /// The unfenced brokers that have a directory, by id.
    live: Vec<NodeId>,
    /// For every broker, its directories and the replicas in each, those placed so far included.
    loads: BTreeMap<NodeId, Vec<(DirectoryId, usize)>>,
}

impl Placer {
    pub fn new(image: &Image) -> Self {
        let live = image.brokers().filter(|b| !b.fenced && !b.directories.is_empty());
        let loads = image.brokers().map(|broker| {
            let in_use: BTreeMap<_, _> = image.directories_in_use(broker.id).collect();
            let load = |id: &DirectoryId| (*id, in_use.get(id).copied().unwrap_or(0));
            (broker.id, broker.directories.iter().map(load).collect())
        });
        Self { live: live.map(|broker| broker.id).collect(), loads: loads.collect() }
    }

    /// Deals leaders out in turn, from a random broker on, so that small topics do not pile up on
    /// the first. Followers come at a distance from their leader that shifts with each lap, so that
    /// a dead broker's partitions pass to all the others and not to one neighbour.
    pub fn spread(
        &self,
        partitions: usize,
        replicas: usize,
        random: &mut impl Rng,
    ) -> Result<Assignment, TooFewBrokers> {
        let live = self.live.len();
        if replicas > live || live == 0 {
            return Err(TooFewBrokers { wanted: replicas, live });
        }
        let (start, first_shift) = (random.random_range(0..live), random.random_range(0..live));
        let place = |partition: usize| {
            let shift = first_shift + partition / live;
            let followers = (1..replicas).map(|follower| 1 + (shift + follower) % (live - 1));
            let distances = std::iter::once(0).chain(followers);
            distances.map(|distance| self.live[(start + partition + distance) % live]).collect()
        };
        Ok((0..partitions).map(place).collect())
    }

    /// Checks an assignment that a user made.
    pub fn check(&self, assignment: &Assignment, replicas: usize) -> Result<(), AssignmentError> {
        for brokers in assignment {
            if brokers.is_empty() {
                return Err(AssignmentError::NoReplicas);
            }
            for broker in brokers {
                if self.loads.get(broker).ok_or(AssignmentError::UnknownBroker(*broker))?.is_empty()
                {
                    return Err(AssignmentError::NoDirectory(*broker));
                }
            }
            if let Some(broker) = repeated(brokers).first() {
                return Err(AssignmentError::RepeatedBroker(**broker));
            }
            if brokers.len() != replicas {
                let assigned = brokers.len();
                return Err(AssignmentError::ReplicaCount { assigned, expected: replicas });
            }
            if !brokers.iter().any(|broker| self.live.contains(broker)) {
                return Err(AssignmentError::NoLiveBroker);
            }
        }
        Ok(())
    }

    /// Takes an assignment that was spread or checked.
    pub fn build(&mut self, assignment: Assignment) -> impl Iterator<Item = Arc<Partition>> {
        assignment.into_iter().map(|mut brokers| {
            let replicas = brokers.iter().map(|broker| self.place_on(*broker)).collect();
            brokers.retain(|broker| self.live.contains(broker));
            Arc::new(Partition {
                replicas,
                leader: brokers.first().copied(),
                isr: brokers.into(),
                leader_epoch: LeaderEpoch(0),
                partition_epoch: 0,
            })
        })
    }

    fn place_on(&mut self, broker: NodeId) -> Replica {
        let directories = self.loads.get_mut(&broker).into_iter().flatten();
        let (directory, load) =
            directories.min_by_key(|(_, load)| *load).expect("an assigned broker has a directory");
        *load += 1;
        Replica { broker, directory: *directory }
    }
}
