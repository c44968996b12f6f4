//! The offsets that one group has committed. Who may commit, and when they expire, is decided
//! elsewhere.

mod draft;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use draft::Draft;
use ottla_metadata::Image;
use ottla_records::Timestamp;

use crate::groups::{Context, Count, GroupError, OVERHEAD, PartitionCommit};
use crate::record::{CommittedOffset, Record};

/// What one offset takes in memory, its metadata aside.
const OFFSET_BYTES: usize = 4 * OVERHEAD;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Offsets {
    topics: BTreeMap<Arc<str>, BTreeMap<u32, CommittedOffset>>,
    len: usize,
    metadata_bytes: usize,
    /// Offsets of deleted topics: out of sight at once, while their tombstones wait for the
    /// group's turn to write.
    orphans: Vec<(Arc<str>, u32)>,
}

impl Offsets {
    pub fn get(&self, topic: &str, partition: u32) -> Option<&CommittedOffset> {
        self.topics.get(topic)?.get(&partition)
    }

    /// By topic name and partition.
    pub fn topics(
        &self,
    ) -> impl Iterator<Item = (&Arc<str>, impl Iterator<Item = (u32, &CommittedOffset)>)> {
        self.topics.iter().map(|(topic, partitions)| {
            (topic, partitions.iter().map(|(&partition, offset)| (partition, offset)))
        })
    }

    pub(crate) fn none() -> &'static Self {
        static NONE: Offsets =
            Offsets { topics: BTreeMap::new(), len: 0, metadata_bytes: 0, orphans: Vec::new() };
        &NONE
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0 && self.orphans.is_empty()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.len * OFFSET_BYTES + self.metadata_bytes
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Arc<str>, &CommittedOffset)> {
        self.topics().flat_map(|(topic, offsets)| offsets.map(move |(_, offset)| (topic, offset)))
    }

    pub(crate) fn apply(&mut self, topic: &Arc<str>, index: u32, value: Option<&CommittedOffset>) {
        let replaced = match (self.topics.get_mut(topic), value) {
            (Some(partitions), Some(offset)) => partitions.insert(index, offset.clone()),
            (None, Some(offset)) => {
                self.topics.insert(topic.clone(), BTreeMap::from([(index, offset.clone())]));
                None
            }
            (Some(partitions), None) => {
                let removed = partitions.remove(&index);
                if partitions.is_empty() {
                    self.topics.remove(topic);
                }
                removed
            }
            (None, None) => None,
        };
        for (offset, count) in [(value, Count::In), (replaced.as_ref(), Count::Out)] {
            if let Some(offset) = offset {
                count.adjust(&mut self.len, 1);
                count.adjust(&mut self.metadata_bytes, offset.metadata.len());
            }
        }
    }

    fn write(
        &mut self,
        topic: Arc<str>,
        partition: u32,
        value: Option<CommittedOffset>,
        cx: &mut Context<'_, '_>,
    ) {
        self.apply(&topic, partition, value.as_ref());
        cx.step.records.push(Record::Offset { group: cx.group.clone(), topic, partition, value });
    }

    pub(crate) fn commit(
        &mut self,
        draft: &Draft<'_>,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), GroupError> {
        self.check_size(draft, cx)?;
        let grows = |(topic, commit): (&Arc<str>, &PartitionCommit<'_>)| {
            self.get(topic, commit.partition.index)
                .is_none_or(|old| old.metadata.len() < commit.metadata.len())
        };
        if cx.is_full && draft.accepted().any(grows) {
            return cx.admit_more();
        }
        let committed_at = cx.step.wall_clock;
        let expires_at = draft.commit.retention.map(|retention| after(committed_at, retention));
        let has_room = expires_at.is_none();
        for (topic, commit) in draft.accepted() {
            let offset = CommittedOffset {
                offset: commit.offset,
                leader_epoch: commit.leader_epoch.filter(|_| has_room),
                // The default takes no allocation.
                metadata: match commit.metadata {
                    "" => Arc::default(),
                    metadata => metadata.into(),
                },
                committed_at,
                expires_at,
                topic_id: has_room.then_some(commit.partition.topic),
            };
            self.write(topic.clone(), commit.partition.index, Some(offset), cx);
        }
        Ok(())
    }

    /// Every record repeats the group's id, so a long one could turn a small request into a huge
    /// batch: now, or when the group is deleted.
    fn check_size(&self, draft: &Draft<'_>, cx: &Context<'_, '_>) -> Result<(), GroupError> {
        let limit = cx.limits.group_bytes;
        let record_bytes = draft.accepted().map(|(topic, commit)| {
            cx.group.len() + topic.len() + commit.metadata.len() + 2 * OVERHEAD
        });
        let fits = |added: usize| (self.len + added) * cx.group.len() <= limit;
        let added =
            draft.accepted().filter(|(topic, c)| self.get(topic, c.partition.index).is_none());
        if record_bytes.sum::<usize>() <= limit
            && (fits(draft.commit.offsets.len()) || fits(added.count()))
        {
            return Ok(());
        }
        Err(GroupError::InvalidCommitOffsetSize)
    }

    pub(crate) fn delete(&mut self, topic: &str, partitions: &[u32], cx: &mut Context<'_, '_>) {
        let Some((topic, _)) = self.topics.get_key_value(topic) else { return };
        let topic = topic.clone();
        for &partition in partitions {
            if self.get(&topic, partition).is_some() {
                self.write(topic.clone(), partition, None, cx);
            }
        }
    }

    pub(crate) fn delete_where(
        &mut self,
        is_doomed: impl Fn(&str, &CommittedOffset) -> bool,
        cx: &mut Context<'_, '_>,
    ) {
        self.disown_where(is_doomed);
        self.bury_orphans(cx);
    }

    /// Returns whether there are now tombstones to write.
    pub(crate) fn disown_topics(&mut self, deleted: &BTreeSet<Arc<str>>) -> bool {
        deleted.iter().any(|topic| self.topics.contains_key(topic))
            && self.disown_where(|topic, _| deleted.contains(topic))
    }

    /// For topics that were deleted, and perhaps created again, while nobody was watching. Returns
    /// whether there are now tombstones to write.
    pub(crate) fn disown_unknown_topics(&mut self, image: &Image) -> bool {
        self.disown_where(|topic, offset| {
            image
                .topic_named(topic)
                .is_none_or(|now| offset.topic_id.is_some_and(|id| id != now.id))
        })
    }

    fn disown_where(&mut self, is_doomed: impl Fn(&str, &CommittedOffset) -> bool) -> bool {
        self.topics.retain(|topic, partitions| {
            for (partition, offset) in
                partitions.extract_if(.., |_, offset| is_doomed(topic, offset))
            {
                self.orphans.push((topic.clone(), partition));
                self.len -= 1;
                self.metadata_bytes -= offset.metadata.len();
            }
            !partitions.is_empty()
        });
        !self.orphans.is_empty()
    }

    /// Must come before any commit, which a late tombstone would erase.
    pub(crate) fn bury_orphans(&mut self, cx: &mut Context<'_, '_>) {
        for (topic, partition) in std::mem::take(&mut self.orphans) {
            self.write(topic, partition, None, cx);
        }
    }
}

pub(crate) fn after(start: Timestamp, wait: Duration) -> Timestamp {
    Timestamp(start.0.saturating_add(i64::try_from(wait.as_millis()).unwrap_or(i64::MAX)))
}
