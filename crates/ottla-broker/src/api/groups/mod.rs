//! The APIs of consumer groups and their offsets, and what their handlers share.

mod codes;
pub mod consumer_group_describe;
pub mod consumer_group_heartbeat;
pub mod delete_groups;
pub mod describe_groups;
pub mod heartbeat;
pub mod join_group;
pub mod leave_group;
pub mod list_groups;
pub mod offset_commit;
pub mod offset_delete;
pub mod offset_fetch;
pub mod sync_group;

use std::collections::BTreeSet;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ottla_coordinator::groups::{GroupError, Groups};
use ottla_coordinator::runtime::{Held, Unavailable};
use ottla_metadata::{Image, Topic};
use ottla_protocol::ResponseError;
use ottla_protocol::messages::GroupId;

use super::Context;
use super::codes::{Refusal, refusal};

/// With no authorizer: read, delete, describe, describe configs and alter configs.
const ALL_GROUP_OPERATIONS: i32 = 0b1101_0100_1000;

/// Keeps a reply about many groups within a size. Those that no longer fit are said to be
/// loading, and clients then ask again for just those.
#[derive(Default)]
struct Allowance(AtomicUsize);

impl Allowance {
    const BYTES: usize = 16 << 20;

    async fn read<T>(
        &self,
        cx: &Context,
        id: &str,
        look: impl FnOnce(&Groups, &Image) -> T,
    ) -> Held<T> {
        if self.0.load(Relaxed) >= Self::BYTES {
            return Held::refused(Unavailable::Loading);
        }
        let look = |groups: &Groups, image: &Image| {
            self.0.fetch_add(groups.bytes_of(id), Relaxed);
            look(groups, image)
        };
        cx.broker.groups.read(id, look).await
    }
}

/// What the group answers, once that is committed.
async fn outcome<T>(held: Held<Result<T, GroupError>>) -> Result<T, Refusal> {
    held.committed().await.map_err(refusal)?.map_err(refusal)
}

/// The outcome for each group, whose commits are all under way at once.
///
/// A group that is named again is left out, or a small request could ask for a huge reply.
async fn for_each_group<'a, T, F: Future<Output = Held<Result<T, GroupError>>>>(
    groups: &'a [GroupId],
    ask: impl Fn(&'a GroupId) -> F,
) -> Vec<(GroupId, Result<T, Refusal>)> {
    let (mut seen, mut asked) = (BTreeSet::new(), Vec::new());
    for group in groups {
        if seen.insert(group) {
            asked.push((group, ask(group).await));
        }
    }
    let mut outcomes = Vec::with_capacity(asked.len());
    for (group, held) in asked {
        outcomes.push((group.clone(), outcome(held).await));
    }
    outcomes
}

fn check_consumer_protocol(cx: &Context) -> Result<(), Refusal> {
    if cx.broker.config.groups.consumer.enabled {
        return Ok(());
    }
    let why = "group.coordinator.rebalance.protocols does not include consumer";
    Err(Refusal::new(ResponseError::UnsupportedVersion, why))
}

/// `index`, if the topic has such a partition.
fn partition_of(topic: &Topic, index: i32) -> Option<u32> {
    u32::try_from(index).ok().filter(|index| topic.partition(*index).is_some())
}

/// `None` for a negative value.
fn millis(millis: impl TryInto<u64>) -> Option<Duration> {
    millis.try_into().ok().map(Duration::from_millis)
}

fn wire_indexes(partitions: Vec<u32>) -> Vec<i32> {
    partitions.into_iter().map(u32::cast_signed).collect()
}
