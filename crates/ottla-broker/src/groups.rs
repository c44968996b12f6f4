//! The node's group coordinator, and the topic that it keeps its state in.

use std::sync::Arc;

use ottla_config::Config;
use ottla_controller::{CreateTopicError, NewTopic};
use ottla_coordinator::groups::{Activity, Footprint, GroupError, Groups, Limits};
use ottla_coordinator::runtime::{Runtime, Unavailable};
use ottla_platform::Platform;

use crate::broker::Broker;
use crate::view::View;
use crate::witness::Peers;

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// Unless `offsets.topic.replication.factor` is set, and if there are that many brokers.
const REPLICAS: usize = 3;

/// Groups and offsets may take the machine's memory divided by this.
const MEMORY_SHARE: u64 = 8;

/// Those that Kafka gives it.
const TOPIC_CONFIGS: [(&str, &str); 3] = [
    ("cleanup.policy", "compact"),
    ("compression.type", "producer"),
    ("segment.bytes", "104857600"),
];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ActivityError {
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error(transparent)]
    Group(#[from] GroupError),
}

pub fn coordinator(platform: &Platform, config: &Config, peers: Arc<Peers>) -> Runtime<Groups> {
    let config = Arc::new(config.groups.clone());
    let commit_timeout = config.commit_timeout;
    let footprint =
        Footprint::new((platform.memory / MEMORY_SHARE).try_into().unwrap_or(usize::MAX));
    let new_machine =
        move || Groups::new(config.clone(), Limits::default(), footprint.clone(), peers.clone());
    Runtime::new(platform.clone(), OFFSETS_TOPIC, commit_timeout, new_machine)
}

/// Comes before handlers get the view, so that a coordinator that a client has found is there.
pub fn follow(coordinator: &Runtime<Groups>, view: &View) {
    coordinator.follow(&view.image, view.replicas(OFFSETS_TOPIC));
}

impl Broker {
    pub async fn group_activity(&self, group: &str) -> Result<Activity, ActivityError> {
        let clock = &self.platform.clock;
        let held = self.groups.read(group, |groups, _| groups.activity(group, clock.now())).await;
        Ok(held.committed().await??)
    }

    /// Creates the topic unless it exists, and waits until this broker has acted on that.
    pub async fn ensure_offsets_topic(&self) -> Result<(), String> {
        let exists = || self.view().image.topic_named(OFFSETS_TOPIC).is_some();
        if exists() {
            return Ok(());
        }
        // A fleet that starts together asks the controller once.
        let mut last_failure = self.offsets_topic_failure.lock().await;
        if exists() {
            return Ok(());
        }
        let outcome = self.create_offsets_topic().await;
        let outcome = outcome.map_err(|why| format!("cannot create {OFFSETS_TOPIC}: {why}"));
        if let Err(failure) = &outcome
            && last_failure.as_ref() != Some(failure)
        {
            tracing::warn!("consumer groups are unavailable: {failure}");
        }
        *last_failure = outcome.clone().err();
        outcome
    }

    async fn create_offsets_topic(&self) -> Result<(), String> {
        let config = &self.config.groups;
        let brokers = self.view().image.brokers().filter(|broker| !broker.fenced).count();
        let replicas = config.offsets_topic_replication_factor;
        let topic = NewTopic {
            name: OFFSETS_TOPIC.into(),
            partitions: Some(config.offsets_topic_partitions.cast_signed()),
            replication_factor: Some(
                replicas.unwrap_or(REPLICAS.min(brokers) as u16).cast_signed(),
            ),
            assignments: Vec::new(),
            configs: TOPIC_CONFIGS.map(|(name, value)| (name.into(), value.into())).into(),
        };
        let answer = self.controller.create_topics(vec![topic], false).await;
        match self.caught_up(answer.map_err(|error| error.to_string())?).await.remove(0) {
            Ok(created) => {
                let (id, partitions) = (created.id, created.partitions);
                tracing::info!("created topic {OFFSETS_TOPIC} ({id}) with {partitions} partitions");
                Ok(())
            }
            Err(CreateTopicError::Exists(_)) => Ok(()),
            Err(error @ CreateTopicError::TooFewBrokers(_)) => {
                Err(format!("{error}; lower offsets.topic.replication.factor, or leave it unset"))
            }
            Err(error) => Err(error.to_string()),
        }
    }
}
