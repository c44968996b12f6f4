//! The machine of `__consumer_offsets`: groups of both protocols, and their offsets.
//!
//! This file routes records, time and metadata to the groups; `serve` and `inspect` route requests.

mod agenda;
mod context;
mod error;
mod expiry;
mod footprint;
mod group;
mod history;
mod inspect;
mod instances;
mod limits;
mod reply;
mod request;
mod serve;
mod tally;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(crate) use agenda::{Agenda, earliest};
pub(crate) use context::Context;
pub use error::GroupError;
pub use footprint::Footprint;
use group::{Group, Membership};
use history::History;
pub(crate) use history::Vitals;
pub use history::{Activity, Cause, Evidence, Identity, Rebalance, Witness};
pub(crate) use instances::Instances;
pub use limits::Limits;
pub(crate) use limits::{OVERHEAD, weigh};
use ottla_config::GroupConfig;
use ottla_metadata::Image;
use ottla_platform::Instant;
pub use reply::*;
pub use request::*;
pub use serve::Outcomes;
pub(crate) use tally::{Count, Tally};

pub use crate::offsets::Offsets;
use crate::record::Record;
use crate::{Machine, Step};

/// The groups of one shard.
pub struct Groups {
    config: Arc<GroupConfig>,
    limits: Limits,
    footprint: Footprint,
    witness: Arc<dyn Witness>,
    slots: BTreeMap<Arc<str>, Slot>,
    agenda: Agenda,
}

struct Slot {
    id: Arc<str>,
    group: Group,
    history: History,
    /// Its share of the footprint.
    bytes: usize,
}

/// What a group takes before it has members or offsets, with a history of a few rebalances.
const SLOT_BYTES: usize = 2 << 10;

impl Drop for Groups {
    fn drop(&mut self) {
        self.slots.values_mut().for_each(|slot| self.footprint.recount(&mut slot.bytes, 0));
    }
}

impl Groups {
    pub fn new(
        config: Arc<GroupConfig>,
        limits: Limits,
        footprint: Footprint,
        witness: Arc<dyn Witness>,
    ) -> Self {
        Self {
            config,
            limits,
            footprint,
            witness,
            slots: BTreeMap::new(),
            agenda: Agenda::default(),
        }
    }

    fn group(&self, id: &str) -> Option<&Group> {
        self.slots.get(id).map(|slot| &slot.group)
    }

    /// About what a reply that describes the group, or lists its offsets, can take at most.
    pub fn bytes_of(&self, id: &str) -> usize {
        self.slots.get(id).map_or(0, |slot| slot.bytes)
    }

    /// Makes a slot, which the next visit takes away again unless it leaves something there.
    fn make_room(&mut self, id: &str) -> Result<(), GroupError> {
        if !self.slots.contains_key(id) {
            if self.slots.len() >= self.limits.groups || self.footprint.is_full() {
                return Err(GroupError::CoordinatorNotAvailable);
            }
            self.slot(&id.into());
        }
        Ok(())
    }

    fn slot(&mut self, id: &Arc<str>) -> &mut Slot {
        let new = || Slot {
            id: id.clone(),
            group: Group::default(),
            history: History::default(),
            bytes: 0,
        };
        self.slots.entry(id.clone()).or_insert_with(new)
    }

    /// Lets a group act, and then does all that may follow from any act. `None` if there is no
    /// such group.
    fn visit<T>(
        &mut self,
        id: &str,
        step: &mut Step<'_, Self>,
        act: impl FnOnce(&mut Group, &mut Context<'_, '_>) -> T,
    ) -> Option<T> {
        let Slot { id: shared_id, group, history, bytes } = self.slots.get_mut(id)?;
        let written = step.records.len();
        let (config, limits, witness) = (&*self.config, &self.limits, &*self.witness);
        let is_full = self.footprint.is_full();
        let cx = &mut Context { step, config, limits, is_full, group: shared_id, witness, history };

        group.offsets.bury_orphans(cx);
        let outcome = act(group, cx);
        group.downgrade_if_due(cx);
        let is_commit = |record: &Record| matches!(record, Record::Offset { value: Some(_), .. });
        if !cx.step.records[written..].iter().all(is_commit) {
            group.expiry.check_soon(cx.step.now);
        }

        self.footprint.recount(
            bytes,
            if group.is_void() { 0 } else { SLOT_BYTES + id.len() + group.bytes() },
        );
        if group.is_void() {
            self.slots.remove(id);
            self.agenda.cancel(id);
        } else if let Some(deadline) = group.next_deadline() {
            self.agenda.wake_by(shared_id, deadline);
        }
        Some(outcome)
    }
}

impl Machine for Groups {
    type Record = Record;
    type Reply = Reply;

    fn apply(&mut self, record: &Record) {
        let group = &mut self.slot(record.group()).group;
        group.apply(record);
        if group.is_void() {
            self.slots.remove(record.group());
        }
    }

    /// A topic that the image lacks is taken for deleted. That is safe because the image has at
    /// least the change that made this node the leader, and so all that earlier leaders saw.
    fn on_loaded(&mut self, step: &mut Step<'_, Self>) {
        for id in Vec::from_iter(self.slots.keys().cloned()) {
            self.visit(&id, step, Group::resume);
        }
        for slot in self.slots.values_mut() {
            if slot.group.offsets.disown_unknown_topics(step.image) {
                self.agenda.wake_by(&slot.id, step.now);
            }
        }
    }

    fn on_metadata(&mut self, before: &Image, step: &mut Step<'_, Self>) {
        let (mut changed, mut deleted) = (BTreeSet::new(), BTreeSet::new());
        for change in step.image.changed_topics(before) {
            match change {
                (Some(old), Some(new)) if old.partitions.len() == new.partitions.len() => {}
                (Some(old), None) => {
                    changed.insert(old.name.clone());
                    deleted.insert(old.name.clone());
                }
                (_, new) => changed.extend(new.map(|new| new.name.clone())),
            }
        }
        if changed.is_empty() {
            return;
        }
        for slot in self.slots.values_mut() {
            if let Membership::Consumer(consumer) = &mut slot.group.membership {
                consumer.on_topics_changed(&changed);
            }
            if slot.group.offsets.disown_topics(&deleted) {
                self.agenda.wake_by(&slot.id, step.now);
            }
        }
        self.on_deadline(step);
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.agenda.next()
    }

    /// Stops at the first group that writes, and leaves the deadline due for the rest: the limits
    /// on one group then bound the batch, however many groups fall due together.
    fn on_deadline(&mut self, step: &mut Step<'_, Self>) {
        let written = step.records.len();
        while step.records.len() == written
            && let Some(id) = self.agenda.pop_due(step.now)
        {
            self.visit(&id, step, Group::on_deadline);
        }
    }
}
