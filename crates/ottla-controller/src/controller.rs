//! The handle through which a node starts, asks and stops its controller.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use ottla_metadata::{BrokerEpoch, Image};
use ottla_platform::Platform;
use ottla_records::NodeId;
use tokio::sync::{mpsc, watch};

use crate::decide::{self, Decision};
use crate::driver::{self, Driver, Message};
use crate::{
    ControllerError, CreatePartitionsError, CreateTopicError, CreatedTopic, DeleteTopicError,
    DeletedTopic, Failure, NewPartitions, NewTopic, ProducerIdError, Registration, StartError,
    TopicDefaults, TopicRef, raft,
};

/// Callers wait while this many requests are queued.
const QUEUE_CAPACITY: usize = 1024;

#[derive(Clone, Debug)]
pub struct Options {
    pub node_id: NodeId,
    /// For the Raft log alone. The caller keeps other processes out of it.
    pub directory: PathBuf,
    pub cluster_id: String,
    /// Whether to form a new cluster if `directory` holds none, or only the beginnings of one.
    pub first_start: bool,
    pub defaults: TopicDefaults,
}

/// An answer that no crash can take back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Committed<T> {
    /// Every image of this version or a later one reflects the answer.
    pub version: u64,
    pub value: T,
}

/// One result for each item of the request, in its order. An item that is repeated gets its error
/// each time, where Kafka's replies name it once.
type PerTopic<T, E> = Result<Committed<Vec<Result<T, E>>>, ControllerError>;

/// A running controller. It stops when the last clone is dropped.
///
/// A request that has been queued is carried out even if its caller stops waiting.
#[derive(Clone)]
pub struct Controller {
    queue: mpsc::Sender<Message>,
    images: watch::Receiver<Arc<Image>>,
    /// Closes once the driver has ended.
    failure: watch::Receiver<Option<Failure>>,
    defaults: TopicDefaults,
}

impl Controller {
    /// Returns once the image holds all that was ever committed.
    pub async fn start(platform: Platform, options: Options) -> Result<Self, StartError> {
        let driver = raft::seeded(&platform, Driver::start(platform.clone(), &options)).await?;
        let (queue, messages) = mpsc::channel(QUEUE_CAPACITY);
        let (report, failure) = watch::channel(None);
        let images = driver.images();
        tokio::spawn(raft::seeded(&platform, async move {
            report.send_replace(driver.run(messages).await.err());
        }));
        Ok(Self { queue, images, failure, defaults: options.defaults })
    }

    /// Answers the requests that are queued, and returns once the files are closed.
    pub async fn stop(&self) {
        let _ = self.queue.send(Message::Stop).await;
        let _ = self.failure.clone().wait_for(|_| false).await;
    }

    /// Waits until the controller fails. After a clean stop it never returns.
    pub async fn failed(&self) -> Failure {
        let mut reports = self.failure.clone();
        match reports.wait_for(Option::is_some).await.ok().and_then(|report| report.clone()) {
            Some(failure) => failure,
            None => std::future::pending().await,
        }
    }

    /// The committed metadata. An image is here before any answer that names its version.
    pub fn images(&self) -> watch::Receiver<Arc<Image>> {
        self.images.clone()
    }

    /// Begins a new run of a broker. What it leads, it leads in a new leader epoch. It leads no
    /// partition whose replica is in a directory that it did not bring.
    pub async fn register_broker(
        &self,
        registration: Registration,
    ) -> Result<Committed<BrokerEpoch>, ControllerError> {
        self.ask(move |image, _| decide::register_broker(image, &registration)).await
    }

    pub async fn create_topics(
        &self,
        topics: Vec<NewTopic>,
        validate_only: bool,
    ) -> PerTopic<CreatedTopic, CreateTopicError> {
        let defaults = self.defaults;
        self.ask(move |image, seed| {
            decide::create_topics(image, &topics, defaults, seed).dry_run_if(validate_only)
        })
        .await
    }

    pub async fn delete_topics(
        &self,
        topics: Vec<TopicRef>,
    ) -> PerTopic<DeletedTopic, DeleteTopicError> {
        self.ask(move |image, _| decide::delete_topics(image, &topics)).await
    }

    pub async fn create_partitions(
        &self,
        topics: Vec<NewPartitions>,
        validate_only: bool,
    ) -> PerTopic<(), CreatePartitionsError> {
        self.ask(move |image, seed| {
            decide::create_partitions(image, &topics, seed).dry_run_if(validate_only)
        })
        .await
    }

    /// A block of producer ids that nobody else has had, or will have.
    pub async fn allocate_producer_ids(
        &self,
        broker: NodeId,
    ) -> Result<Committed<Result<Range<i64>, ProducerIdError>>, ControllerError> {
        self.ask(move |image, _| decide::allocate_producer_ids(image, broker)).await
    }

    async fn ask<T: Send + 'static>(
        &self,
        rule: impl Fn(&Image, u64) -> Decision<T> + Send + 'static,
    ) -> Result<Committed<T>, ControllerError> {
        let (request, answer) = driver::request(rule);
        self.queue.send(Message::Request(request)).await.or(Err(ControllerError::NotActive))?;
        answer.await.unwrap_or(Err(ControllerError::NotActive))
    }
}
