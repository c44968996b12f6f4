//! This node's part in the quorum, on openraft.

mod log_store;
mod network;
mod state_machine;
#[cfg(test)]
mod tests;
mod types;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;

use openraft::async_runtime::WatchReceiver;
use openraft::errors::RaftError;
use openraft::impls::ProgressResponder;
use openraft::{Config, Raft, ReadPolicy, ServerState, SnapshotPolicy};
use ottla_metadata::Image;
use ottla_platform::Platform;
use tokio::sync::watch;

use self::log_store::LogStore;
use self::network::NoPeers;
use self::state_machine::StateMachine;
use self::types::Types;
pub use self::types::{Change, Entry, LogId, SnapshotMeta, Term, Vote, Voter, seeded};
use crate::journal::Journal;
use crate::{Failure, Options, StartError};

/// Fewer bytes of entries than this are applied too quickly to be worth a snapshot.
const MIN_SNAPSHOT_INTERVAL: u64 = 128 << 10;

pub enum QuorumError {
    NotLeader,
    Failed(Failure),
}

impl From<Failure> for QuorumError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<QuorumError> for Failure {
    fn from(error: QuorumError) -> Self {
        match error {
            QuorumError::NotLeader => Self::new("this node does not lead the quorum"),
            QuorumError::Failed(failure) => failure,
        }
    }
}

pub struct Quorum {
    raft: Raft<Types, StateMachine>,
    log: LogStore,
    images: watch::Receiver<Arc<Image>>,
}

impl Quorum {
    pub async fn open(platform: &Platform, options: &Options) -> Result<Self, StartError> {
        let journal = open_journal(platform, options).await?;
        let log = LogStore::new(platform.clone(), journal);
        let machine = StateMachine::restore(platform.clone(), log.clone()).await;
        let machine = machine.map_err(Failure::new)?;
        let images = machine.images();
        let id = u64::try_from(options.node_id.0).expect("a node id is never negative");
        let raft = Raft::new(id, config(), NoPeers, log.clone(), machine).await;
        Ok(Self { raft: raft.map_err(Failure::new)?, log, images })
    }

    pub fn images(&self) -> watch::Receiver<Arc<Image>> {
        self.images.clone()
    }

    /// Becomes the leader of a quorum of one, without waiting for an election timeout. An empty
    /// log is made such a quorum first.
    pub async fn elect_alone(&self) -> Result<(), Failure> {
        let (directory, is_empty) = {
            let contents = self.log.contents();
            (contents.identity.directory, contents.last_log_id().is_none())
        };
        if is_empty {
            let voter = Voter { directory: Some(directory), endpoints: BTreeMap::new() };
            let voters = BTreeMap::from([(*self.raft.node_id(), voter)]);
            self.raft.initialize(voters).await.map_err(Failure::new)?;
        }
        let state = self.raft.with_raft_state(|state| state.server_state).await;
        if state.map_err(Failure::new)? == ServerState::Follower {
            self.raft.trigger().elect(false).await.map_err(Failure::new)?;
        }
        match self.raft.wait(None).state(ServerState::Leader, "election").await {
            Ok(_) => Ok(()),
            Err(_) => Err(self.failure().await),
        }
    }

    /// Confirms that this node leads, and returns an image with all that is committed.
    pub async fn lead(&self) -> Result<(Term, Arc<Image>), QuorumError> {
        match self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await {
            Ok(read) => Ok((*read.committed_leader_id(), self.images.borrow().clone())),
            Err(RaftError::APIError(_)) => Err(QuorumError::NotLeader),
            Err(RaftError::Fatal(fatal)) => Err(Failure::new(fatal).into()),
        }
    }

    /// Whether the disk has room for `change` and for all that may have to follow it.
    pub async fn make_room_for(&self, change: &Change) -> Result<bool, Failure> {
        self.log.make_room(change.size()).await.map_err(Failure::new)
    }

    /// Returns the version of the image that holds `change`, once that is published. It is refused
    /// outside the term that it was decided in, since another leader may have written meanwhile.
    pub async fn commit(&self, term: Term, change: Change) -> Result<u64, QuorumError> {
        let (responder, outcome) = ProgressResponder::complete_only();
        let write = self.raft.write(change).with_leader(term).responder(responder);
        write.await.map_err(Failure::new)?;
        match outcome.await {
            Ok(Ok(response)) => Ok(response.log_id.index),
            Ok(Err(_)) => Err(QuorumError::NotLeader),
            Err(_) => Err(self.failure().await.into()),
        }
    }

    /// Takes snapshots for as long as Raft runs, and then says why it has stopped.
    pub async fn maintain(&self) -> Failure {
        // Triggers fail only if Raft has stopped, which closes this too.
        let mut metrics = self.raft.data_metrics();
        // The last run may have ended between a snapshot and its purge.
        let snapshot_end = self.log.contents().snapshot_end();
        if let Some(last) = snapshot_end {
            let _ = self.raft.trigger().purge_log(last.index).await;
        }
        loop {
            if self.snapshot_is_due() {
                let _ = self.raft.trigger().snapshot().await;
            }
            if metrics.changed().await.is_err() {
                return self.failure().await;
            }
        }
    }

    pub async fn close(&self) {
        let _ = self.raft.shutdown().await;
        self.log.close().await;
    }

    /// Goes by bytes, since one entry can be as large as a snapshot. In proportion to the
    /// snapshot, so that the cost per change does not grow with the number of topics.
    fn snapshot_is_due(&self) -> bool {
        let applied = self.images.borrow().version;
        let contents = self.log.contents();
        let interval = MIN_SNAPSHOT_INTERVAL.max(contents.snapshot_size() / 4);
        contents.size_since_snapshot(applied) > interval
    }

    /// Waits for Raft to stop.
    async fn failure(&self) -> Failure {
        let mut metrics = self.raft.metrics();
        while metrics.changed().await.is_ok() {}
        match self.raft.is_initialized().await {
            Err(fatal) => Failure::new(fatal),
            Ok(_) => unreachable!("Raft has stopped, yet it answers"),
        }
    }
}

async fn open_journal(platform: &Platform, options: &Options) -> Result<Journal, StartError> {
    let Options { node_id, directory, first_start, .. } = options.clone();
    let (disk, random) = (platform.disk.clone(), platform.random.clone());
    let open = move || {
        let journal = if first_start {
            Journal::open_or_create(&*disk, random, &directory, node_id)?
        } else {
            Journal::open(&*disk, random, &directory)?
        };
        match journal.contents().identity.node {
            found if found == node_id => Ok(journal),
            found => Err(StartError::OtherNode { directory, found, expected: node_id }),
        }
    };
    platform.blocking(open).await
}

fn config() -> Arc<Config> {
    let config = Config {
        // A lone voter has nobody to send them to, and without them it never wakes when idle.
        enable_heartbeat: false,
        enable_pre_vote: Some(true),
        // `Quorum::maintain` decides.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: 0,
        ..Config::default()
    };
    Arc::new(config.validate().expect("the Raft settings are valid"))
}
