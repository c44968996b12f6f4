//! Creating, deleting and listing topics. Clients must not share a name.

use ottla_client::messages::create_topics_request::CreatableTopic;
use ottla_client::messages::delete_topics_request::DeleteTopicState;
use ottla_client::messages::metadata_response::MetadataResponseTopic;
use ottla_client::messages::{
    CreateTopicsRequest, DeleteTopicsRequest, MetadataRequest, TopicName,
};
use ottla_client::{ResponseError, StrBytes};
use ottla_records::{PartitionId, TopicId};

use super::Client;
use crate::{Invariant, Violation};

impl Client {
    pub async fn create_topic(
        &mut self,
        name: &str,
        partitions: u32,
    ) -> Result<TopicId, Violation> {
        let name = TopicName(StrBytes::from_string(name.to_owned()));
        let topic = CreatableTopic::default()
            .with_name(name.clone())
            .with_num_partitions(partitions.cast_signed())
            .with_replication_factor(-1);
        let request = CreateTopicsRequest::default().with_topics(vec![topic]);
        let id = loop {
            let result = self.ask(&request).await.topics.remove(0);
            match ResponseError::try_from_code(result.error_code) {
                None => break result.topic_id,
                // By an attempt whose answer was lost. It may be listed only a little later.
                Some(ResponseError::TopicAlreadyExists) => {
                    let topics = self.list_topics().await;
                    match topics.iter().find(|topic| topic.name.as_ref() == Some(&name)) {
                        Some(topic) => break topic.topic_id,
                        None => self.back_off().await,
                    }
                }
                Some(error) => self.bear(error, "CreateTopics").await?,
            }
        };
        self.ledger().created(TopicId(id), partitions)?;
        Ok(TopicId(id))
    }

    pub async fn delete_topic(&mut self, id: TopicId) -> Result<(), Violation> {
        self.ledger().doomed(id);
        let topic = DeleteTopicState::default().with_name(None).with_topic_id(id.0);
        let request = DeleteTopicsRequest::default().with_topics(vec![topic]);
        loop {
            match ResponseError::try_from_code(self.ask(&request).await.responses[0].error_code) {
                None => break,
                // By an attempt whose answer was lost. It may still be listed for a moment.
                Some(ResponseError::UnknownTopicId) => {
                    if self.list_topics().await.iter().all(|topic| topic.topic_id != id.0) {
                        break;
                    }
                    self.back_off().await;
                }
                Some(error) => self.bear(error, "DeleteTopics").await?,
            }
        }
        self.ledger().deleted(id);
        Ok(())
    }

    /// Holds the node's list of topics against the ledger's. No other client may be changing it.
    pub async fn check_topics(&mut self) -> Result<(), Violation> {
        let mut epochs = std::collections::BTreeMap::new();
        for listed in self.list_topics().await {
            let topic = TopicId(listed.topic_id);
            if let Some(error) = ResponseError::try_from_code(listed.error_code) {
                return Invariant::CreatedTopicsStay.broken(format!("{topic} has {error:?}"));
            }
            for partition in listed.partitions {
                let index = partition.partition_index.cast_unsigned();
                epochs.insert(PartitionId { topic, index }, partition.leader_epoch);
            }
        }
        self.ledger().listed(&epochs)
    }

    /// Those that clients have created.
    async fn list_topics(&mut self) -> Vec<MetadataResponseTopic> {
        let mut topics = self.ask(&MetadataRequest::default().with_topics(None)).await.topics;
        topics.retain(|topic| !topic.is_internal);
        topics
    }
}
