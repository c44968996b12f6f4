//! Opening a node's stores, once the metadata has said what they must hold.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use ottla_config::Config;
use ottla_metadata::Image;
use ottla_partition::{Directory, Partition};
use ottla_platform::{MemoryBudget, Platform};
use ottla_records::{DirectoryId, NodeId, PartitionId};
use ottla_store::Sizes;

use super::NodeError;
use super::identity::{self, Claim};
use crate::broker::LogDirectory;

/// Without `queued.max.request.bytes`, incoming requests get a 16th of the machine, within these.
const LEAST_FOR_FRAMES: usize = 32 << 20;
const MOST_FOR_FRAMES: usize = 512 << 20;

pub struct Memory {
    pub whole: MemoryBudget,
    /// Half for requests as they come in, half for the records in replies.
    pub requests: MemoryBudget,
    cache: usize,
}

impl Memory {
    pub fn divide(platform: &Platform, config: &Config) -> Self {
        let machine = usize::try_from(platform.memory).unwrap_or(usize::MAX);
        let by_default = (machine / 16).clamp(LEAST_FOR_FRAMES, MOST_FOR_FRAMES);
        let requests = config.queued_max_request_bytes.unwrap_or(by_default).saturating_mul(2);
        let cache = config.log_cache_max_bytes.unwrap_or(machine / 4);
        // The two overlap: under pressure, the cache gives way.
        let whole = MemoryBudget::new(requests.max(cache));
        Self { requests: whole.reserve(requests.min(whole.capacity())), whole, cache }
    }
}

pub struct Storage {
    pub directories: Vec<LogDirectory>,
    pub recovered: BTreeMap<(DirectoryId, PartitionId), Partition>,
}

impl Storage {
    pub async fn open(
        platform: &Platform,
        config: &Config,
        memory: &Memory,
        claim: &Arc<Claim>,
        image: &Image,
    ) -> Result<Self, NodeError> {
        let in_use: BTreeMap<_, _> = image.directories_in_use(NodeId(config.node_id)).collect();
        claim.check_revision(image.revision())?;
        check_directories(claim, config, &in_use)?;
        check_topic_configs(config, image)?;
        let (machine, new, revision) = (platform.clone(), claim.clone(), image.revision());
        platform.blocking(move || new.confirm(&machine, revision)).await?;

        let claimed = &claim.directories[..config.log_dirs.len()];
        let opening = claimed.iter().map(|directory| {
            let options = ottla_store::Options {
                directory: directory.path.join(identity::STORE),
                create: !in_use.contains_key(&directory.id()),
                sync: config.log_sync_enable,
                cache_limit: memory.cache / claimed.len(),
                budget: memory.whole.clone(),
                sizes: Sizes::default(),
            };
            let machine = platform.clone();
            platform.blocking(move || Directory::open(&machine, options))
        });
        let (mut directories, mut recovered) = (Vec::new(), BTreeMap::new());
        for (claimed, opened) in claimed.iter().zip(join_all(opening).await) {
            let (partitions, found) = opened.map_err(|error| NodeError::Store(Arc::new(error)))?;
            let id = claimed.id();
            recovered.extend(found.into_iter().map(|partition| ((id, partition.id()), partition)));
            directories.push(LogDirectory { id, path: claimed.path.clone(), partitions });
        }
        Ok(Self { directories, recovered })
    }
}

/// Partitions whose directory is gone must not come back empty.
fn check_directories(
    claim: &Claim,
    config: &Config,
    in_use: &BTreeMap<DirectoryId, usize>,
) -> Result<(), NodeError> {
    let present = &claim.directories[..config.log_dirs.len()];
    let gone = in_use.iter().find(|(id, _)| present.iter().all(|directory| directory.id() != **id));
    let Some((&id, &partitions)) = gone else { return Ok(()) };
    let empty = present.iter().filter(|directory| directory.was_empty);
    let hint = empty.map(|directory| format!(" {} is empty.", directory.path.display())).collect();
    Err(NodeError::DirectoryGone { id, partitions, hint })
}

/// A topic may ask for flushes that the broker's settings have since ruled out.
fn check_topic_configs(config: &Config, image: &Image) -> Result<(), NodeError> {
    for topic in image.topics().filter(|topic| !topic.configs.is_empty()) {
        let configs =
            topic.configs.iter().map(|(name, value)| (name.as_str(), Some(value.as_str())));
        let refused = |error| NodeError::TopicConfig { topic: topic.name.clone(), error };
        config.validate_topic_configs(configs).map_err(refused)?;
    }
    Ok(())
}
