//! What one group has at hand during one step.

use std::sync::Arc;

use ottla_config::GroupConfig;
use rand::Rng;
use uuid::Uuid;

use super::history::{History, shorten};
use super::{Cause, Groups, Identity, Limits, Rebalance, Reply, Vitals, Witness};
use crate::{Step, Ticket};

pub(crate) struct Context<'a, 'step> {
    pub step: &'a mut Step<'step, Groups>,
    pub config: &'a GroupConfig,
    pub limits: &'a Limits,
    pub group: &'a Arc<str>,
    pub(super) witness: &'a dyn Witness,
    pub(super) history: &'a mut History,
}

impl Context<'_, '_> {
    pub fn reply(&mut self, ticket: Ticket, reply: Reply) {
        self.step.replies.push((ticket, reply));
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
        let reason = reason.filter(|reason| !reason.is_empty()).map(shorten);
        let at = self.step.wall_clock;
        let rebalance = Rebalance { at, generation, cause, member, reason, evidence: None };
        self.history.push(self.group, rebalance);
    }

    pub fn note_timeout(
        &mut self,
        generation: i32,
        cause: Cause,
        member: Identity,
        vitals: Vitals,
    ) {
        let evidence = Some(vitals.evidence(&member, self.witness, self.step.now));
        let (at, member) = (self.step.wall_clock, Some(member));
        let rebalance = Rebalance { at, generation, cause, member, reason: None, evidence };
        self.history.push(self.group, rebalance);
    }
}
