use std::collections::{BTreeMap, BTreeSet};

use ottla_protocol::ResponseError;
use ottla_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use ottla_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse};

use super::{Context, wire};
use crate::broker::LogDirectory;
use crate::view::TopicKey;

/// Partition indexes by topic name, or `None` for all.
type Wanted<'a> = Option<BTreeMap<&'a str, BTreeSet<i32>>>;

pub async fn handle(
    cx: &Context,
    request: DescribeLogDirsRequest,
    _: i16,
) -> DescribeLogDirsResponse {
    let wanted = request.topics.as_ref().map(|topics| {
        let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
        topics.iter().for_each(|topic| {
            wanted.entry(topic.topic.as_str()).or_default().extend(&topic.partitions)
        });
        wanted
    });
    let mut results = Vec::new();
    for directory in &cx.broker.directories {
        let (disk, path) = (cx.broker.platform.disk.clone(), directory.path.clone());
        let result = match cx.broker.platform.blocking(move || disk.space(&path)).await {
            Ok(space) if !directory.partitions.store.has_failed() => {
                DescribeLogDirsResult::default()
                    .with_topics(topics_in(cx, directory, &wanted))
                    .with_total_bytes(space.total.cast_signed())
                    .with_usable_bytes(space.available.cast_signed())
            }
            _ => DescribeLogDirsResult::default()
                .with_error_code(ResponseError::KafkaStorageError.code()),
        };
        results.push(result.with_log_dir(wire::text(&directory.path.to_string_lossy())));
    }
    DescribeLogDirsResponse::default().with_results(results)
}

fn topics_in(
    cx: &Context,
    directory: &LogDirectory,
    wanted: &Wanted<'_>,
) -> Vec<DescribeLogDirsTopic> {
    let view = cx.broker.view();
    let topics = view.image.topics().filter_map(|topic| {
        let indexes = match wanted {
            Some(wanted) => Some(wanted.get(&*topic.name)?),
            None => None,
        };
        let local = view.topic(&TopicKey::<&str>::Id(topic.id)).ok()?;
        let partitions = topic.iter().filter_map(|(id, placed)| {
            let index = id.index.cast_signed();
            let is_here = placed.replica_on(cx.broker.id)?.directory == directory.id;
            let partition = local
                .partition(index)
                .ok()
                .filter(|_| is_here && indexes.is_none_or(|all| all.contains(&index)))?;
            Some(
                DescribeLogDirsPartition::default()
                    .with_partition_index(index)
                    .with_partition_size(partition.size().cast_signed()),
            )
        });
        let partitions: Vec<_> = partitions.collect();
        (!partitions.is_empty()).then(|| {
            DescribeLogDirsTopic::default()
                .with_name(wire::topic_name(&topic.name))
                .with_partitions(partitions)
        })
    });
    topics.collect()
}
