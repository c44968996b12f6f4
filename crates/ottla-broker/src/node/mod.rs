//! Starting and stopping a node.

mod chores;
mod error;
mod follower;
mod identity;
mod listeners;
mod storage;

use std::sync::Arc;

use futures_util::future::join_all;
use ottla_config::Config;
use ottla_controller::{Controller, ControllerError, Registration, TopicDefaults};
use ottla_coordinator::groups::Activity;
use ottla_metadata::Endpoint;
use ottla_platform::{Listener, Platform};
use ottla_protocol::FrameMemory;
use ottla_records::NodeId;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;

pub use error::NodeError;
pub use listeners::BoundListener;

use self::follower::Follower;
use self::identity::Claim;
use self::storage::{Memory, Storage};
use crate::api::FetchSessions;
use crate::broker::{Broker, LARGE_EXPANSIONS, LogDirectory, RECOMPRESSIONS};
use crate::groups::{self, ActivityError};
use crate::view::{Applier, View};
use crate::witness::Peers;

/// A broker and its controller. Dropping it stops it in the background.
pub struct Node {
    broker: Arc<Broker>,
    listeners: Vec<BoundListener>,
    tasks: JoinSet<()>,
    claim: Arc<Claim>,
}

impl Node {
    /// Returns once it serves.
    pub async fn start(platform: Platform, config: Config) -> Result<Self, NodeError> {
        let (machine, settings) = (platform.clone(), config.clone());
        let claim = platform.blocking(move || Claim::take(&machine, &settings)).await?;
        // Before recovery, so that a port that is taken shows at once, and early clients queue.
        let mut bound = Vec::new();
        for listener in &config.listeners {
            bound.push(listeners::bind(&platform, listener).await?);
        }
        let options = controller_options(&config, &claim);
        let controller = Controller::start(platform.clone(), options).await?;
        let started = Self::serve(platform, config, claim, bound, controller.clone()).await;
        if started.is_err() {
            controller.stop().await;
        }
        started
    }

    async fn serve(
        platform: Platform,
        config: Config,
        claim: Claim,
        bound: Vec<(BoundListener, Vec<Box<dyn Listener>>)>,
        controller: Controller,
    ) -> Result<Self, NodeError> {
        let listeners: Vec<_> = bound.iter().map(|(listener, _)| listener.clone()).collect();
        let id = NodeId(config.node_id);
        let memory = Memory::divide(&platform, &config);
        let mut images = controller.images();
        let image = images.borrow().clone();
        let claim = Arc::new(claim);
        let Storage { directories, recovered } =
            Storage::open(&platform, &config, &memory, &claim, &image).await?;
        let registration = registration(&config, &listeners, &directories);
        match controller.register_broker(registration).await {
            Ok(_) => {}
            // A lone controller stops being active only by failing, and knows why.
            Err(ControllerError::NotActive) => return Err(controller.failed().await.into()),
            Err(error) => return Err(NodeError::Register(error)),
        }

        let peers = Arc::new(Peers::new(platform.clock.clone()));
        let coordinator = Arc::new(groups::coordinator(&platform, &config, peers.clone()));
        let applier = Applier {
            node: id,
            config: config.clone(),
            directories: directories.clone(),
            recovered,
            view: View::default(),
        };
        let follower = Follower {
            platform: platform.clone(),
            claim: Arc::downgrade(&claim),
            applier,
            coordinator: coordinator.clone(),
        };
        let image = images.borrow_and_update().clone();
        let (follower, view) = follower.act_on(image).await;
        let (publish, views) = watch::channel(view);
        let broker = Arc::new(Broker {
            fetch_sessions: FetchSessions::new(config.max_incremental_fetch_session_cache_slots),
            frame_memory: FrameMemory::reserve(&memory.requests),
            memory: memory.requests,
            recompressions: Semaphore::new(RECOMPRESSIONS),
            auto_create_failure: Default::default(),
            large_expansions: Semaphore::new(LARGE_EXPANSIONS),
            producer_ids: Default::default(),
            turn_to_wait: Default::default(),
            groups: coordinator,
            offsets_topic_failure: Default::default(),
            peers,
            platform: platform.clone(),
            config,
            id,
            controller,
            views,
            directories,
        });

        let mut tasks = JoinSet::new();
        tasks.spawn(follower.run(images, publish));
        tasks.spawn(chores::expire_producers(broker.clone()));
        tasks.spawn(chores::free_idle_buffers(memory.whole));
        let permits = listeners::connection_permits(&broker.platform, broker.directories.len());
        for (listener, sockets) in bound {
            for socket in sockets {
                tasks.spawn(listeners::accept(
                    broker.clone(),
                    listener.clone(),
                    socket,
                    permits.clone(),
                ));
            }
        }
        Ok(Self { broker, listeners, tasks, claim })
    }

    pub fn cluster_id(&self) -> &str {
        &self.claim.cluster_id
    }

    /// `log.dirs`, made absolute.
    pub fn directories(&self) -> impl Iterator<Item = &std::path::Path> {
        self.broker.directories.iter().map(|directory| directory.path.as_path())
    }

    pub fn listeners(&self) -> &[BoundListener] {
        &self.listeners
    }

    /// The last rebalances of a group that it coordinates, and how the members are doing.
    pub async fn group_activity(&self, group: &str) -> Result<Activity, ActivityError> {
        self.broker.group_activity(group).await
    }

    /// Waits until it cannot go on: the metadata log has failed, or every log directory has.
    pub async fn failed(&self) -> NodeError {
        tokio::select! {
            biased;
            failure = self.broker.controller.failed() => failure.into(),
            Err(error) = stores_ended(&self.broker) => error,
        }
    }

    /// Closes its connections, writes what they had sent, and releases its directories.
    pub async fn stop(mut self) -> Result<(), NodeError> {
        self.tasks.shutdown().await;
        close(&self.broker).await
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        // The directories stay locked for as long as anything writes to them.
        if let Ok(runtime) = tokio::runtime::Handle::try_current()
            && !self.tasks.is_empty()
        {
            let (broker, claim) = (self.broker.clone(), self.claim.clone());
            runtime.spawn(async move { drop((close(&broker).await, claim)) });
        }
    }
}

async fn close(broker: &Broker) -> Result<(), NodeError> {
    broker.groups.stop();
    broker.directories.iter().for_each(|directory| directory.partitions.store.close());
    tokio::join!(biased; stores_ended(broker), broker.controller.stop()).0
}

async fn stores_ended(broker: &Broker) -> Result<(), NodeError> {
    let ends = broker.directories.iter().map(|directory| directory.partitions.store.ended());
    join_all(ends).await.into_iter().try_for_each(|end| end.map_err(NodeError::Store))
}

fn controller_options(config: &Config, claim: &Claim) -> ottla_controller::Options {
    ottla_controller::Options {
        node_id: NodeId(config.node_id),
        directory: claim.metadata_directory.join(identity::METADATA),
        cluster_id: claim.cluster_id.clone(),
        first_start: claim.is_first_start,
        defaults: TopicDefaults {
            partitions: config.num_partitions.cast_signed(),
            replication_factor: config.default_replication_factor.map_or(1, u16::cast_signed),
        },
    }
}

fn registration(
    config: &Config,
    listeners: &[BoundListener],
    directories: &[LogDirectory],
) -> Registration {
    let endpoint = |listener: &BoundListener| {
        let (host, port) = listener.settings.address_for(listener.addresses[0]);
        let host = listener.settings.advertised.is_some().then_some(host);
        (listener.settings.name.clone(), Endpoint { host, port })
    };
    Registration {
        id: NodeId(config.node_id),
        rack: config.rack.clone(),
        endpoints: listeners.iter().map(endpoint).collect(),
        directories: directories.iter().map(|directory| directory.id).collect(),
    }
}
