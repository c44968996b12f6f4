//! Committed entries become images, and images become snapshots.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::{EntryPayload, RaftSnapshotBuilder};
use ottla_metadata::{DecodeError, Image};
use ottla_platform::Platform;
use tokio::sync::watch;

use super::log_store::LogStore;
use super::types::{Change, LogId, Membership, Snapshot, SnapshotMeta, Types};
use crate::journal::{Operation, StoredSnapshot};

pub struct StateMachine {
    platform: Platform,
    log: LogStore,
    /// The last entry and the last membership that `images` reflects.
    applied: SnapshotMeta,
    images: watch::Sender<Arc<Image>>,
}

impl StateMachine {
    /// Begins at the log's snapshot.
    pub async fn restore(platform: Platform, log: LogStore) -> io::Result<Self> {
        let snapshot = log.contents().snapshot.clone();
        let mut machine =
            Self { platform, log, applied: SnapshotMeta::default(), images: Default::default() };
        if let Some(snapshot) = snapshot {
            let image = machine.decode(&snapshot).await?;
            machine.publish(snapshot.meta, image);
        }
        Ok(machine)
    }

    pub fn images(&self) -> watch::Receiver<Arc<Image>> {
        self.images.subscribe()
    }

    async fn decode(&self, snapshot: &StoredSnapshot) -> io::Result<Image> {
        self.build(Image::default(), vec![Change::from(snapshot.records.clone())]).await
    }

    /// One change can hold a hundred thousand partitions, so this keeps off the network threads.
    async fn build(&self, mut image: Image, changes: Vec<Change>) -> io::Result<Image> {
        let build = move || {
            for change in changes {
                change.records()?.iter().for_each(|record| image.apply(record));
            }
            Ok::<_, DecodeError>(image)
        };
        self.platform.blocking(build).await.map_err(io::Error::other)
    }

    fn publish(&mut self, applied: SnapshotMeta, mut image: Image) {
        image.version = applied.last_log_id.map_or(0, |last| last.index);
        self.applied = applied;
        self.images.send_replace(Arc::new(image));
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = Bytes;
    type SnapshotBuilder = SnapshotBuilder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, Membership)> {
        Ok((self.applied.last_log_id, self.applied.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut applied = self.applied.clone();
        let (mut changes, mut responders) = (Vec::new(), Vec::new());
        while let Some((entry, responder)) = entries.try_next().await? {
            applied.last_log_id = Some(entry.log_id);
            responders.extend(responder);
            match entry.payload {
                EntryPayload::Blank => {}
                EntryPayload::Normal(change) => changes.push(change),
                EntryPayload::Membership(members) => {
                    applied.last_membership = Membership::new(applied.last_log_id, members);
                }
            }
        }
        let before = Image::clone(&self.images.borrow());
        let image = self.build(before, changes).await?;
        self.publish(applied, image);
        responders.into_iter().for_each(|responder| responder.send(()));
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> SnapshotBuilder {
        SnapshotBuilder {
            platform: self.platform.clone(),
            log: self.log.clone(),
            meta: self.applied.clone(),
            image: self.images.borrow().clone(),
        }
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, records: Bytes) -> io::Result<()> {
        let snapshot = StoredSnapshot { meta: meta.clone(), records };
        let image = self.decode(&snapshot).await?;
        self.log.write(Operation::Snapshot(snapshot)).await?;
        self.publish(meta.clone(), image);
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        let stored = self.log.contents().snapshot.clone();
        Ok(stored.map(|StoredSnapshot { meta, records }| Snapshot { meta, snapshot: records }))
    }
}

pub struct SnapshotBuilder {
    platform: Platform,
    log: LogStore,
    meta: SnapshotMeta,
    image: Arc<Image>,
}

impl RaftSnapshotBuilder<Types> for SnapshotBuilder {
    type SnapshotData = Bytes;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let image = self.image.clone();
        let encode = move || ottla_metadata::encode(image.format_level(), &image.to_records());
        let records = Bytes::from(self.platform.blocking(encode).await);
        let stored = StoredSnapshot { meta: self.meta.clone(), records: records.clone() };
        self.log.write(Operation::Snapshot(stored)).await?;
        Ok(Snapshot { meta: self.meta.clone(), snapshot: records })
    }
}
