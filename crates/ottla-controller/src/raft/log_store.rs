//! The log as openraft sees it: read from memory, and written through to the journal.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::TypeConfigExt;
use openraft::{LogState, RaftLogReader};
use ottla_platform::Platform;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{mpsc, oneshot};

use super::types::{Entry, LogId, Types, Vote};
use super::writer::{self, Job};
use crate::journal::{Contents, Journal, Operation};

#[derive(Clone)]
pub struct LogStore {
    /// Ahead of the journal by the jobs that are queued. Snapshots keep it small.
    contents: Arc<Mutex<Contents>>,
    writer: mpsc::Sender<Job>,
}

impl LogStore {
    pub fn new(platform: Platform, journal: Journal) -> Self {
        let contents = Arc::new(Mutex::new(journal.contents().clone()));
        Self { contents, writer: writer::spawn(platform, journal) }
    }

    pub fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock()
    }

    /// Returns once the operation is on stable storage.
    pub async fn write(&self, operation: Operation) -> io::Result<()> {
        let (sender, written) = Types::oneshot();
        self.submit(operation, IOFlushed::signal(sender)).await?;
        written.await.map_err(closed)?
    }

    pub async fn make_room(&self, bytes: u64) -> io::Result<bool> {
        let (sender, made) = oneshot::channel();
        self.writer.send(Job::MakeRoom(bytes, sender)).await.map_err(closed)?;
        made.await.map_err(closed)?
    }

    /// Once this returns, no clone of the store touches the disk again.
    pub async fn close(&self) {
        let (sender, dropped) = oneshot::channel();
        let _ = self.writer.send(Job::Close(sender)).await;
        let _ = dropped.await;
    }

    async fn submit(&self, operation: Operation, callback: IOFlushed<Types>) -> io::Result<()> {
        let slot = self.writer.reserve().await.map_err(closed)?;
        // Queued under the lock, so that memory and disk see the same order.
        let mut contents = self.contents();
        contents.apply(operation.clone());
        slot.send(Job::Write(operation, callback));
        Ok(())
    }
}

fn closed<E>(_: E) -> io::Error {
    io::Error::other("the metadata log is closed")
}

impl RaftLogReader<Types> for LogStore {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let contents = self.contents();
        let skipped = match range.start_bound() {
            Bound::Included(first) => contents.count_below(*first),
            Bound::Excluded(before) => contents.count_below(before.saturating_add(1)),
            Bound::Unbounded => 0,
        };
        let entries = contents.entries.range(skipped..);
        Ok(entries.take_while(|entry| range.contains(&entry.log_id.index)).cloned().collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.contents().vote)
    }
}

/// The commit index is not stored: a controller serves only once it has learnt it anew.
impl RaftLogStorage<Types> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let contents = self.contents();
        Ok(LogState { last_purged_log_id: contents.purged, last_log_id: contents.last_log_id() })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.write(Operation::Vote(*vote)).await
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
    {
        self.submit(Operation::Append(entries.into_iter().collect()), callback).await
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.write(Operation::TruncateAfter(last)).await
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        self.write(Operation::PurgeThrough(last)).await
    }
}
