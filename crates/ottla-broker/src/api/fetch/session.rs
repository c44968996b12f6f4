//! The partitions that one consumer fetches. A fetch without a session has one that ends with it.
//!
//! Only those that may have something to report are looked at. The others are watched, and cost
//! nothing until they move.

use std::collections::BTreeMap;

use ottla_partition::{FetchPosition, Partition, Readable, Watch, Watermarks};
use ottla_protocol::ResponseError;
use ottla_protocol::messages::FetchRequest;
use ottla_records::{LeaderEpoch, Offset};

use crate::api::codes::Coded;
use crate::api::wire;
use crate::view::{TopicKey, View};

pub struct Session {
    pub by_id: bool,
    slots: BTreeMap<(TopicKey, i32), u32>,
    entries: Vec<Option<Entry>>,
    free_slots: Vec<u32>,
    /// The slots to look at, in the order in which they get their share of a reply.
    active: Vec<u32>,
    next_rank: u64,
    pub watch: Watch,
}

pub struct Entry {
    pub topic: TopicKey,
    pub index: i32,
    position: FetchPosition,
    pub max_bytes: usize,
    /// Its place in the queue for a share of the reply.
    rank: u64,
    is_active: bool,
    watched: Option<Partition>,
    /// What the client was last told.
    reported: Option<Watermarks>,
}

/// What one partition has for the reply.
pub struct Finding {
    pub slot: u32,
    pub max_bytes: usize,
    pub outcome: Result<(Partition, Watermarks, Readable), ResponseError>,
}

impl Finding {
    pub fn has_records(&self) -> bool {
        matches!(&self.outcome, Ok((_, _, Readable::Offsets(offsets))) if !offsets.is_empty())
    }
}

impl Session {
    pub fn new(by_id: bool) -> Self {
        let (slots, entries, free_slots, active, watch) = Default::default();
        Self { by_id, slots, entries, free_slots, active, next_rank: 0, watch }
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn entry(&self, slot: u32) -> &Entry {
        self.entries[slot as usize].as_ref().expect("a finding's slot is in use")
    }

    /// Adds, moves and forgets the partitions that the request names.
    pub fn update(&mut self, request: &FetchRequest) {
        for topic in &request.topics {
            let key = wire::topic_key(&topic.topic, topic.topic_id, self.by_id).to_owned();
            for asked in &topic.partitions {
                let position = FetchPosition {
                    offset: Offset::from_wire(asked.fetch_offset),
                    leader_epoch: LeaderEpoch::from_wire(asked.current_leader_epoch),
                    last_fetched_epoch: LeaderEpoch::from_wire(asked.last_fetched_epoch),
                };
                self.set(
                    &key,
                    asked.partition,
                    position,
                    asked.partition_max_bytes.try_into().unwrap_or(0),
                );
            }
        }
        for topic in &request.forgotten_topics_data {
            let key = wire::topic_key(&topic.topic, topic.topic_id, self.by_id).to_owned();
            for &index in &topic.partitions {
                let Some(slot) = self.slots.remove(&(key.clone(), index)) else { continue };
                let watched = self.entries[slot as usize].take().and_then(|entry| entry.watched);
                watched.inspect(|partition| partition.unwatch(&self.watch));
                self.free_slots.push(slot);
            }
        }
        self.active.retain(|slot| self.entries[*slot as usize].is_some());
    }

    /// The partitions that have records, an error, or watermarks that the client has not seen.
    pub fn survey(&mut self, view: &View) -> Vec<Finding> {
        for slot in self.watch.take_moved() {
            if let Some(entry) = &mut self.entries[slot as usize] {
                // The slot may have had another partition then, and this one may still be watched.
                entry.watched.take().inspect(|partition| partition.unwatch(&self.watch));
                self.activate(slot);
            }
        }
        let Self { entries, active, watch, .. } = self;
        active
            .sort_unstable_by_key(|slot| entries[*slot as usize].as_ref().map(|entry| entry.rank));
        let mut findings = Vec::with_capacity(active.len());
        active.retain(|&slot| {
            let entry = entries[slot as usize].as_mut().expect("an active slot is in use");
            let outcome = entry.examine(view, watch, slot);
            entry.is_active = !matches!(&outcome, Ok((_, watermarks, Readable::Offsets(offsets)))
                if offsets.is_empty() && entry.reported == Some(*watermarks));
            if entry.is_active {
                findings.push(Finding { slot, max_bytes: entry.max_bytes, outcome });
            }
            entry.is_active
        });
        findings
    }

    /// Notes what a reply holds of one partition. Returns whether any of it is news.
    pub fn report(&mut self, slot: u32, watermarks: Option<Watermarks>, has_records: bool) -> bool {
        let entry = self.entries[slot as usize].as_mut().expect("a finding's slot is in use");
        if has_records {
            // To the back, so that a busy partition cannot starve the others.
            entry.rank = self.next_rank;
            self.next_rank += 1;
        }
        std::mem::replace(&mut entry.reported, watermarks) != watermarks
            || watermarks.is_none()
            || has_records
    }

    fn set(&mut self, topic: &TopicKey, index: i32, position: FetchPosition, max_bytes: usize) {
        let slot = *self.slots.entry((topic.clone(), index)).or_insert_with(|| {
            self.free_slots.pop().unwrap_or_else(|| {
                self.entries.push(None);
                self.entries.len() as u32 - 1
            })
        });
        let entry = self.entries[slot as usize].get_or_insert_with(|| {
            let (topic, rank) = (topic.clone(), self.next_rank);
            self.next_rank += 1;
            Entry {
                topic,
                index,
                position,
                max_bytes,
                rank,
                is_active: false,
                watched: None,
                reported: None,
            }
        });
        (entry.position, entry.max_bytes) = (position, max_bytes);
        self.activate(slot);
    }

    fn activate(&mut self, slot: u32) {
        if let Some(entry) = self.entries[slot as usize].as_mut().filter(|entry| !entry.is_active) {
            entry.is_active = true;
            self.active.push(slot);
        }
    }
}

impl Entry {
    fn examine(
        &mut self,
        view: &View,
        watch: &Watch,
        slot: u32,
    ) -> Result<(Partition, Watermarks, Readable), ResponseError> {
        let partition = view.partition(&self.topic, self.index)?;
        let watch = self.watched.is_none().then_some((watch, slot));
        let (watermarks, readable) =
            partition.readable(self.position, watch).map_err(|error| error.code())?;
        self.watched.get_or_insert_with(|| partition.clone());
        Ok((partition.clone(), watermarks, readable))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let watched = self.entries.iter().flatten().filter_map(|entry| entry.watched.as_ref());
        watched.for_each(|partition| partition.unwatch(&self.watch));
    }
}
