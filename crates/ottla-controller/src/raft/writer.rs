//! The task that owns the journal, so that Raft never waits for the disk to do something else.

use std::io;
use std::sync::Arc;

use openraft::storage::IOFlushed;
use ottla_platform::Platform;
use tokio::sync::{mpsc, oneshot};

use super::types::Types;
use crate::journal::{Journal, JournalError, Operation};

/// Senders wait while this many jobs are queued.
const QUEUE_CAPACITY: usize = 256;

pub enum Job {
    Write(Operation, IOFlushed<Types>),
    /// See [`Journal::make_room`].
    MakeRoom(u64, oneshot::Sender<io::Result<bool>>),
    /// Ends the task once the jobs that are queued are done, and then drops the sender.
    Close(oneshot::Sender<()>),
}

pub fn spawn(platform: Platform, journal: Journal) -> mpsc::Sender<Job> {
    let (sender, mut queue) = mpsc::channel(QUEUE_CAPACITY);
    tokio::spawn(async move {
        let mut writer = Writer { journal: Ok(journal), closers: Vec::new() };
        let mut jobs = Vec::new();
        while queue.recv_many(&mut jobs, QUEUE_CAPACITY).await > 0 {
            let jobs = std::mem::take(&mut jobs);
            writer = platform.blocking(move || writer.run(jobs)).await;
            if !writer.closers.is_empty() {
                queue.close();
            }
        }
    });
    sender
}

struct Writer {
    /// After one failure every job fails alike: a failed sync is never retried into a success.
    journal: Result<Journal, Arc<JournalError>>,
    /// Dropped after the journal.
    closers: Vec<oneshot::Sender<()>>,
}

impl Writer {
    /// All the writes share one frame.
    fn run(mut self, jobs: Vec<Job>) -> Self {
        let (mut operations, mut callbacks) = (Vec::new(), Vec::new());
        for job in jobs {
            match job {
                Job::Write(operation, callback) => {
                    operations.push(operation);
                    callbacks.push(callback);
                }
                Job::MakeRoom(bytes, caller) => {
                    let made = self.attempt(|journal| journal.make_room(bytes));
                    let _ = caller.send(made.map_err(io::Error::other));
                }
                Job::Close(closer) => self.closers.push(closer),
            }
        }
        if !operations.is_empty() {
            let written = self.attempt(|journal| journal.write(operations));
            for callback in callbacks {
                callback.io_completed(written.clone().map_err(io::Error::other));
            }
        }
        self
    }

    fn attempt<T>(
        &mut self,
        action: impl FnOnce(&mut Journal) -> Result<T, JournalError>,
    ) -> Result<T, Arc<JournalError>> {
        let journal = self.journal.as_mut().map_err(|error| error.clone())?;
        action(journal).map_err(Arc::new).inspect_err(|error| self.journal = Err(error.clone()))
    }
}
