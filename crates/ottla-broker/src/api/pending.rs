//! Requests that have been carried out, and whose answers wait for a commit while the connection
//! goes on to the next.

use std::pin::Pin;
use std::task::{Context, Poll};

use ottla_protocol::Outbox;
use tokio::time::Sleep;

use super::RequestError;
use super::groups::offset_commit::PendingCommit;
use super::produce::PendingProduce;

pub enum Pending {
    Produce(PendingProduce),
    OffsetCommit(PendingCommit),
}

impl Pending {
    /// What it takes of a connection's allowance.
    pub fn weight(&self) -> usize {
        match self {
            Self::Produce(produce) => produce.weight(),
            Self::OffsetCommit(commit) => commit.weight(),
        }
    }

    /// It may set the connection's `timer`, if its wait has a limit.
    pub fn poll_commit(&mut self, cx: &mut Context<'_>, timer: Pin<&mut Sleep>) -> Poll<()> {
        match self {
            Self::Produce(produce) => produce.poll_commit(cx),
            Self::OffsetCommit(commit) => commit.poll_commit(cx, timer),
        }
    }

    /// Once `poll_commit` is ready.
    pub fn answer(self, outbox: &mut Outbox) -> Result<(), RequestError> {
        match self {
            Self::Produce(produce) => produce.answer(outbox),
            Self::OffsetCommit(commit) => commit.answer(outbox),
        }
    }
}
