//! DeleteTopics.

use std::collections::BTreeSet;
use std::sync::Arc;

use ottla_metadata::{Image, Record};
use ottla_records::TopicId;

use super::{Decision, repeated};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TopicRef {
    Name(String),
    Id(TopicId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeletedTopic {
    pub name: Arc<str>,
    pub id: TopicId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DeleteTopicError {
    /// INVALID_REQUEST.
    #[error("the request names this topic more than once")]
    Repeated,
    /// INVALID_REQUEST. Kafka answers once for the two, with both the name and the id.
    #[error("the request names this topic both by name and by id")]
    ByNameAndId(TopicId),
    /// UNKNOWN_TOPIC_OR_PARTITION.
    #[error("there is no topic with this name")]
    UnknownName,
    /// UNKNOWN_TOPIC_ID.
    #[error("there is no topic with this id")]
    UnknownId,
}

pub fn delete_topics(
    image: &Image,
    topics: &[TopicRef],
) -> Decision<Vec<Result<DeletedTopic, DeleteTopicError>>> {
    let named: BTreeSet<_> = topics.iter().collect();
    let repeated = repeated(topics);
    Decision::per_topic(topics.iter().map(|reference| {
        if repeated.contains(reference) {
            return Err(DeleteTopicError::Repeated);
        }
        let (topic, named_both_ways) = match reference {
            TopicRef::Name(name) => {
                let topic = image.topic_named(name).ok_or(DeleteTopicError::UnknownName)?;
                (topic, named.contains(&TopicRef::Id(topic.id)))
            }
            TopicRef::Id(id) => {
                let topic = image.topic(*id).ok_or(DeleteTopicError::UnknownId)?;
                // Kafka sets a repeated name aside before it looks for this clash.
                let by_name = TopicRef::Name(topic.name.to_string());
                (topic, named.contains(&by_name) && !repeated.contains(&by_name))
            }
        };
        if named_both_ways {
            return Err(DeleteTopicError::ByNameAndId(topic.id));
        }
        Ok((Record::DeleteTopic(topic.id), DeletedTopic { name: topic.name.clone(), id: topic.id }))
    }))
}
