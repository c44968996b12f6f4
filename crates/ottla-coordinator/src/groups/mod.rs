//! The machine of `__consumer_offsets`: groups of both protocols, and their offsets.

mod error;
mod history;
mod limits;
mod reply;
mod request;

use std::sync::Arc;

pub use error::*;
pub use history::*;
pub use limits::Limits;
use ottla_config::GroupConfig;
use ottla_metadata::Image;
use ottla_platform::Instant;
pub use reply::*;
pub use request::*;

use crate::record::{CommittedOffset, Record};
use crate::{Machine, Step, Ticket};

pub struct Groups;

/// One result for each item of a request, in its order, unless the whole request is refused.
pub type Outcomes = Result<Vec<Result<(), GroupError>>, GroupError>;

/// A group's offsets, borrowed from the machine.
pub struct Offsets;

impl Offsets {
    pub fn get(&self, _topic: &str, _partition: u32) -> Option<&CommittedOffset> {
        unimplemented!()
    }

    /// By topic name and partition.
    pub fn topics(
        &self,
    ) -> impl Iterator<Item = (&Arc<str>, impl Iterator<Item = (u32, &CommittedOffset)>)> {
        std::iter::empty::<(_, std::iter::Empty<_>)>()
    }
}

#[allow(unused_variables)]
impl Groups {
    pub fn new(config: Arc<GroupConfig>, limits: Limits, witness: Arc<dyn Witness>) -> Self {
        Self
    }

    /// The ticket gets one [`Reply::Join`], in this step or a later one.
    pub fn join(&mut self, join: &Join<'_>, ticket: Ticket, step: &mut Step<'_, Self>) {
        unimplemented!()
    }

    /// The ticket gets one [`Reply::Sync`], in this step or a later one.
    pub fn sync(&mut self, sync: &SyncGroup<'_>, ticket: Ticket, step: &mut Step<'_, Self>) {
        unimplemented!()
    }

    pub fn heartbeat(
        &mut self,
        claim: Claim<'_>,
        caller: Caller<'_>,
        step: &mut Step<'_, Self>,
    ) -> Result<(), GroupError> {
        unimplemented!()
    }

    /// Below version 3 there is one leaver, whose error is the reply's.
    pub fn leave(&mut self, group: &str, leavers: &[Leaver<'_>], step: &mut Step<'_, Self>) -> Outcomes {
        unimplemented!()
    }

    pub fn consumer_heartbeat(
        &mut self,
        heartbeat: &ConsumerHeartbeat<'_>,
        step: &mut Step<'_, Self>,
    ) -> Result<ConsumerHeartbeatReply, GroupError> {
        unimplemented!()
    }

    pub fn commit_offsets(&mut self, commit: &Commit<'_>, step: &mut Step<'_, Self>) -> Outcomes {
        unimplemented!()
    }

    /// An unknown group has no offsets, and that is no error. Every offset is of a topic that
    /// exists in the latest metadata, so a topic's id can be turned into its name there.
    pub fn offsets(&self, reader: OffsetReader<'_>) -> Result<&Offsets, GroupError> {
        unimplemented!()
    }

    /// One outcome for each topic.
    pub fn delete_offsets(
        &mut self,
        group: &str,
        topics: &[(&str, Vec<u32>)],
        step: &mut Step<'_, Self>,
    ) -> Outcomes {
        unimplemented!()
    }

    pub fn delete_group(&mut self, group: &str, step: &mut Step<'_, Self>) -> Result<(), GroupError> {
        unimplemented!()
    }

    pub fn list(&self) -> impl Iterator<Item = GroupListing> {
        std::iter::empty()
    }

    /// DescribeGroups shows a group that is not found as `Dead`, and the error only from version 6.
    pub fn describe_classic(&self, group: &str) -> Result<ClassicDescription, GroupError> {
        unimplemented!()
    }

    pub fn describe_consumer(&self, group: &str, image: &Image) -> Result<ConsumerDescription, GroupError> {
        unimplemented!()
    }
}

impl Machine for Groups {
    type Record = Record;
    type Reply = Reply;

    fn apply(&mut self, _: &Record) {}

    fn on_loaded(&mut self, _: &mut Step<'_, Self>) {}

    fn on_metadata(&mut self, _: &Image, _: &mut Step<'_, Self>) {}

    fn next_deadline(&self) -> Option<Instant> {
        None
    }

    fn on_deadline(&mut self, _: &mut Step<'_, Self>) {}
}
