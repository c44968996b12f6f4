//! CreatePartitions.

use ottla_metadata::{Image, Record};
use ottla_records::NodeId;
use rand::SeedableRng;
use rand::rngs::SmallRng;

use super::limits::Allowance;
use super::placement::Placer;
use super::{AssignmentError, Decision, LimitError, TooFewBrokers, repeated};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewPartitions {
    pub topic: String,
    /// How many partitions the topic has afterwards.
    pub count: i32,
    /// The brokers of each added partition. `None` leaves the choice to the controller.
    pub assignments: Option<Vec<Vec<NodeId>>>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CreatePartitionsError {
    /// INVALID_REQUEST.
    #[error("the request names this topic more than once")]
    Repeated,
    /// UNKNOWN_TOPIC_OR_PARTITION.
    #[error("there is no topic with this name")]
    UnknownTopic,
    /// INVALID_PARTITIONS.
    #[error(
        "the topic has {current} partitions, so the new count must be higher than that, not {requested}"
    )]
    NoIncrease { current: usize, requested: i32 },
    /// INVALID_REPLICA_ASSIGNMENT.
    #[error(transparent)]
    Assignment(#[from] AssignmentError),
    /// INVALID_REPLICATION_FACTOR.
    #[error(transparent)]
    TooFewBrokers(#[from] TooFewBrokers),
    /// POLICY_VIOLATION.
    #[error(transparent)]
    Limit(#[from] LimitError),
}

pub fn create_partitions(
    image: &Image,
    requests: &[NewPartitions],
    seed: u64,
) -> Decision<Vec<Result<(), CreatePartitionsError>>> {
    let repeated = repeated(requests.iter().map(|request| &request.topic));
    let look_up = |request: &NewPartitions| {
        if repeated.contains(&request.topic) {
            return Err(CreatePartitionsError::Repeated);
        }
        let topic = image.topic_named(&request.topic).ok_or(CreatePartitionsError::UnknownTopic)?;
        let (current, requested) = (topic.partitions.len(), request.count);
        match (requested.max(0) as usize).saturating_sub(current) {
            0 => Err(CreatePartitionsError::NoIncrease { current, requested }),
            added => Ok((topic, added)),
        }
    };
    let counts = requests.iter().flat_map(look_up).map(|(_, added)| added);
    let mut allowance = match Allowance::for_request(image, counts) {
        Ok(allowance) => allowance,
        Err(limit) => return Decision::unchanged(vec![Err(limit.into()); requests.len()]),
    };
    let (mut placer, mut random) = (Placer::new(image), SmallRng::seed_from_u64(seed));
    Decision::per_topic(requests.iter().map(|request| {
        let (topic, added) = look_up(request)?;
        let replicas = topic.partitions[0].replicas.len();
        let assignment = match &request.assignments {
            None => placer.spread(added, replicas, &mut random)?,
            Some(manual) if manual.len() == added => {
                placer.check(manual, replicas)?;
                manual.clone()
            }
            Some(manual) => Err(AssignmentError::PartitionCount { added, assigned: manual.len() })?,
        };
        allowance.take(added)?;
        let partitions = placer.build(assignment).collect();
        Ok((Record::AddPartitions { topic: topic.id, partitions }, ()))
    }))
}
