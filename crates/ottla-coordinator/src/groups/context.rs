//! What one group has at hand during one step.

use std::sync::Arc;

use ottla_config::GroupConfig;
use rand::Rng;
use uuid::Uuid;

use super::history::{History, shorten};
use super::{
    Cause, Evidence, GroupError, Groups, Identity, Limits, Rebalance, Reply, Vitals, Witness,
};
use crate::{Step, Ticket};

pub(crate) struct Context<'a, 'step> {
    pub step: &'a mut Step<'step, Groups>,
    pub config: &'a GroupConfig,
    pub limits: &'a Limits,
    /// The node's groups take all the memory that they may.
    pub is_full: bool,
    pub group: &'a Arc<str>,
    pub(super) witness: &'a dyn Witness,
    pub(super) history: &'a mut History,
}

impl Context<'_, '_> {
    pub fn reply(&mut self, ticket: Ticket, reply: Reply) {
        self.step.replies.push((ticket, reply));
    }

    /// Admits a member's change from `before` to `after` bytes, in a group that now holds `total`.
    pub fn admit_growth(
        &self,
        total: usize,
        before: usize,
        after: usize,
    ) -> Result<(), GroupError> {
        match after.saturating_sub(before) {
            0 => Ok(()),
            growth if total + growth > self.limits.group_bytes => {
                Err(GroupError::GroupMaxSizeReached(
                    "the metadata of the group's members is too large in all",
                ))
            }
            _ => self.admit_more(),
        }
    }

    pub fn admit_more(&self) -> Result<(), GroupError> {
        if self.is_full { Err(GroupError::CoordinatorNotAvailable) } else { Ok(()) }
    }

    pub fn random_uuid(&mut self) -> Uuid {
        uuid::Builder::from_random_bytes(self.step.random.random()).into_uuid()
    }

    /// Adds to the group's history.
    pub fn note(
        &mut self,
        generation: i32,
        cause: Cause,
        member: Option<Identity>,
        reason: Option<&str>,
    ) {
        self.note_with(generation, cause, member, reason, None);
    }

    /// Adds that a member has left or timed out. A client that overruns its poll interval leaves
    /// as one that closes does, so only the evidence tells them apart.
    pub fn note_departure(
        &mut self,
        generation: i32,
        cause: Cause,
        member: Identity,
        vitals: Vitals,
        reason: Option<&str>,
    ) {
        let evidence = vitals.evidence(&member, self.witness, self.step.now);
        self.note_with(generation, cause, Some(member), reason, Some(evidence));
    }

    fn note_with(
        &mut self,
        generation: i32,
        cause: Cause,
        member: Option<Identity>,
        reason: Option<&str>,
        evidence: Option<Evidence>,
    ) {
        let reason = reason.filter(|reason| !reason.is_empty()).map(shorten);
        let at = self.step.wall_clock;
        self.history
            .push(self.group, Rebalance { at, generation, cause, member, reason, evidence });
    }
}
