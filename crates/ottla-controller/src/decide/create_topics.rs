//! CreateTopics. The checks come in Kafka's order, since that decides which error a client sees.

use std::collections::BTreeMap;
use std::sync::Arc;

use ottla_metadata::{Image, Record, Topic};
use ottla_records::{NodeId, TopicId};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::limits::Allowance;
use super::placement::{Assignment, Placer};
use super::{
    AssignmentError, Decision, LimitError, NameError, TooFewBrokers, check_topic_name, repeated,
};

/// Kafka's tools take this name to mean the Raft log.
const METADATA_TOPIC: &str = "__cluster_metadata";

/// `num.partitions` and `default.replication.factor`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicDefaults {
    pub partitions: i32,
    pub replication_factor: i16,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NewTopic {
    pub name: String,
    /// `None` for -1: the default, or as many as are assigned.
    pub partitions: Option<i32>,
    /// `None` for -1, likewise.
    pub replication_factor: Option<i16>,
    /// Partition indexes with their brokers. Empty leaves the choice to the controller.
    pub assignments: Vec<(i32, Vec<NodeId>)>,
    /// Already validated.
    pub configs: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CreatedTopic {
    pub id: TopicId,
    pub partitions: i32,
    pub replication_factor: i16,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CreateTopicError {
    /// INVALID_REQUEST.
    #[error("the request names this topic more than once")]
    Repeated,
    /// INVALID_REQUEST.
    #[error("the name {METADATA_TOPIC} is reserved")]
    Reserved,
    /// TOPIC_ALREADY_EXISTS.
    #[error("topic '{0}' already exists")]
    Exists(Arc<str>),
    /// INVALID_TOPIC_EXCEPTION.
    #[error(transparent)]
    Name(#[from] NameError),
    /// INVALID_TOPIC_EXCEPTION.
    #[error("the name is too like that of topic '{0}': '.' and '_' count as the same")]
    Collides(Arc<str>),
    /// INVALID_REQUEST.
    #[error("give either an assignment, or a partition count and replication factor, not both")]
    AssignmentWithCounts,
    /// INVALID_REPLICA_ASSIGNMENT.
    #[error(transparent)]
    Assignment(#[from] AssignmentError),
    /// INVALID_REPLICATION_FACTOR.
    #[error("the replication factor must be at least 1, or -1 for the default, not {0}")]
    ReplicationFactor(i16),
    /// INVALID_PARTITIONS.
    #[error("the number of partitions must be at least 1, or -1 for the default, not {0}")]
    Partitions(i32),
    /// INVALID_REPLICATION_FACTOR.
    #[error(transparent)]
    TooFewBrokers(#[from] TooFewBrokers),
    /// POLICY_VIOLATION.
    #[error(transparent)]
    Limit(#[from] LimitError),
}

pub fn create_topics(
    image: &Image,
    topics: &[NewTopic],
    defaults: TopicDefaults,
    seed: u64,
) -> Decision<Vec<Result<CreatedTopic, CreateTopicError>>> {
    let repeated = repeated(topics.iter().map(|topic| &topic.name));
    let counts = topics.iter().filter(|topic| !repeated.contains(&topic.name)).map(|topic| {
        match topic.assignments.len() {
            0 => topic.partitions.unwrap_or(defaults.partitions).max(0) as usize,
            assigned => assigned,
        }
    });
    let mut allowance = match Allowance::for_request(image, counts) {
        Ok(allowance) => allowance,
        Err(limit) => return Decision::unchanged(vec![Err(limit.into()); topics.len()]),
    };
    let (mut placer, mut random) = (Placer::new(image), SmallRng::seed_from_u64(seed));
    Decision::per_topic(topics.iter().map(|topic| {
        if repeated.contains(&topic.name) {
            return Err(CreateTopicError::Repeated);
        }
        check_name_is_free(image, &topic.name)?;
        let assignment = if topic.assignments.is_empty() {
            let (partitions, replicas) = counts_of(topic, defaults)?;
            placer.spread(partitions, replicas, &mut random)?
        } else {
            manual_assignment(topic, &placer)?
        };
        allowance.take(assignment.len())?;
        let created = CreatedTopic {
            id: new_topic_id(image, &mut random),
            partitions: assignment.len() as i32,
            replication_factor: assignment[0].len() as i16,
        };
        let topic = Topic {
            name: topic.name.as_str().into(),
            id: created.id,
            configs: topic.configs.clone(),
            partitions: placer.build(assignment).collect(),
        };
        Ok((Record::CreateTopic(Arc::new(topic)), created))
    }))
}

/// As in Kafka, names in one request are not checked for collisions with each other.
fn check_name_is_free(image: &Image, name: &str) -> Result<(), CreateTopicError> {
    if name == METADATA_TOPIC {
        return Err(CreateTopicError::Reserved);
    }
    if let Some(existing) = image.topic_named(name) {
        return Err(CreateTopicError::Exists(existing.name.clone()));
    }
    check_topic_name(name)?;
    image
        .colliding_name(name)
        .map_or(Ok(()), |other| Err(CreateTopicError::Collides(other.clone())))
}

fn counts_of(
    topic: &NewTopic,
    defaults: TopicDefaults,
) -> Result<(usize, usize), CreateTopicError> {
    let partitions = topic.partitions.unwrap_or(defaults.partitions);
    match (partitions, topic.replication_factor.unwrap_or(defaults.replication_factor)) {
        (_, replicas @ ..=0) => Err(CreateTopicError::ReplicationFactor(replicas)),
        (..=0, _) => Err(CreateTopicError::Partitions(partitions)),
        (_, replicas) => Ok((partitions as usize, replicas as usize)),
    }
}

fn manual_assignment(topic: &NewTopic, placer: &Placer) -> Result<Assignment, CreateTopicError> {
    if topic.partitions.is_some() || topic.replication_factor.is_some() {
        return Err(CreateTopicError::AssignmentWithCounts);
    }
    let mut numbered = topic.assignments.clone();
    numbered.sort_by_key(|(index, _)| *index);
    if numbered.iter().zip(0..).any(|((index, _), expected)| *index != expected) {
        return Err(AssignmentError::Numbering.into());
    }
    let assignment: Assignment = numbered.into_iter().map(|(_, brokers)| brokers).collect();
    placer.check(&assignment, assignment[0].len())?;
    Ok(assignment)
}

/// A version 4 UUID is never one of Kafka's reserved ids. Like Kafka, we also avoid ids that print
/// with a '-', which a command line can take for an option.
fn new_topic_id(image: &Image, random: &mut impl Rng) -> TopicId {
    loop {
        let id = TopicId(uuid::Builder::from_random_bytes(random.random()).into_uuid());
        if !id.to_string().contains('-') && image.topic(id).is_none() {
            return id;
        }
    }
}
