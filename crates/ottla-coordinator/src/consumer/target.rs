//! The group's epoch, and the targets that are computed for it.

use std::collections::BTreeMap;
use std::sync::Arc;

use ottla_config::{Assignor, ConsumerGroupConfig};

use super::Consumer;
use super::subscriptions::Names;
use crate::assignor::{self, Topic};
use crate::groups::{Cause, Context};
use crate::offsets::after;
use crate::record::{GroupEpoch, MemberMetadata, Record, TargetEpoch};

impl Consumer {
    /// The next heartbeat acts on it.
    pub fn on_topics_changed(&mut self, changed: &Names) {
        self.subscriptions.on_topics_changed(changed);
    }

    /// Begins a new epoch if the members have changed, or the topics that they want.
    pub(super) fn update_epoch(&mut self, members_changed: bool, cx: &mut Context<'_, '_>) {
        let mut metadata_hash = self.epoch.metadata_hash;
        if !self.subscriptions.is_fresh {
            for record in self.subscriptions.resolve(cx) {
                self.write(record, cx);
            }
            metadata_hash = self.subscriptions.metadata_hash(cx.step.image);
            self.subscriptions.is_fresh = true;
        }
        if !members_changed {
            if metadata_hash == self.epoch.metadata_hash {
                return;
            }
            cx.note(self.epoch.epoch, Cause::TopicsChanged, None, None);
        }
        let epoch = GroupEpoch { epoch: self.epoch.epoch.saturating_add(1), metadata_hash };
        self.write(Record::ConsumerGroup { group: cx.group.clone(), value: Some(epoch) }, cx);
        if self.is_empty() {
            // Its time is also when the group emptied, from which its offsets age.
            self.write_target_epoch(cx);
        }
    }

    /// Computes the targets for this epoch, unless the last were computed only just now: members
    /// that arrive together then share one computation (KIP-1263).
    pub(super) fn update_targets(&mut self, is_first_member: bool, cx: &mut Context<'_, '_>) {
        let (now, interval) = (cx.step.wall_clock, cx.config.consumer.assignment_interval);
        let is_recent =
            self.target.computed_at.is_some_and(|at| (at..after(at, interval)).contains(&now));
        if self.target.epoch >= self.epoch.epoch || (is_recent && !is_first_member) {
            return;
        }
        for record in self.changed_targets(cx) {
            self.write(record, cx);
        }
        self.write_target_epoch(cx);
    }

    fn write_target_epoch(&mut self, cx: &mut Context<'_, '_>) {
        let target = TargetEpoch { epoch: self.epoch.epoch, computed_at: Some(cx.step.wall_clock) };
        self.write(Record::TargetEpoch { group: cx.group.clone(), value: Some(target) }, cx);
    }

    fn changed_targets(&self, cx: &Context<'_, '_>) -> Vec<Record> {
        // Equal lists are one allocation, so an address stands for a list. It decides no order.
        let key =
            |metadata: &MemberMetadata| (Arc::as_ptr(&metadata.topics), metadata.regex.clone());
        let mut topics: BTreeMap<_, Vec<Topic>> = BTreeMap::new();
        for metadata in self.members.values().map(|member| member.metadata()) {
            topics.entry(key(metadata)).or_insert_with(|| {
                let names = self.subscriptions.topics_of(metadata);
                let existing = names.filter_map(|name| cx.step.image.topic_named(name));
                existing
                    .map(|t| Topic { id: t.id, partitions: t.partitions.len() as u32 })
                    .collect()
            });
        }
        let members = Vec::from_iter(self.members.iter().map(|(id, member)| assignor::Member {
            id,
            instance_id: member.metadata().instance_id.as_deref(),
            topics: &topics[&key(member.metadata())],
            target: &member.target,
        }));
        let ids = Vec::from_iter(self.members.keys());
        let changes = assignor::assign(self.assignor(&cx.config.consumer), &members);
        let record = |(index, target): (usize, _)| Record::Target {
            group: cx.group.clone(),
            member: Arc::clone(ids[index]),
            value: Some(target),
        };
        changes.into_iter().map(record).collect()
    }

    /// The one that most members ask for. A tie goes by the order of the setting.
    pub(super) fn assignor(&self, config: &ConsumerGroupConfig) -> Assignor {
        let offered = config.assignors.iter().rev();
        *offered.max_by_key(|a| self.assignors.of(a.name())).expect("there is always an assignor")
    }
}
