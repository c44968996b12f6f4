use std::collections::BTreeSet;

use ottla_partition::Partition;
use ottla_protocol::ResponseError;
use ottla_protocol::messages::list_offsets_request::ListOffsetsPartition;
use ottla_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use ottla_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};
use ottla_records::{LeaderEpoch, Timestamp};
use ottla_store::FoundRecord;

use super::Context;
use super::codes::Coded;
use crate::view::{TopicKey, View};

#[derive(Clone, Copy)]
enum Target {
    Earliest,
    Latest,
    /// `None` asks for the largest timestamp.
    Time(Option<Timestamp>),
    /// An offset in tiered storage, where nothing ever is.
    Tiered,
}

impl Target {
    fn from_wire(timestamp: i64, version: i16) -> Result<Self, ResponseError> {
        match (timestamp, version) {
            (0.., _) => Ok(Self::Time(Some(Timestamp(timestamp)))),
            (-1, _) => Ok(Self::Latest),
            (-2, _) | (-4, 8..) => Ok(Self::Earliest),
            (-3, 7..) => Ok(Self::Time(None)),
            (-5, 9..) | (-6, 11..) => Ok(Self::Tiered),
            _ => Err(ResponseError::UnsupportedVersion),
        }
    }
}

pub async fn handle(
    cx: &Context,
    request: ListOffsetsRequest,
    version: i16,
) -> ListOffsetsResponse {
    let (broker, view) = (&cx.broker, cx.broker.view());
    let searches = |query: &ListOffsetsPartition| {
        matches!(Target::from_wire(query.timestamp, version), Ok(Target::Time(_)))
    };
    if !request.topics.iter().flat_map(|topic| &topic.partitions).any(searches) {
        return answer(&view, &request, version);
    }
    // A search reads the disk, and expands the batch that it finds.
    let _turn = broker.large_expansions.acquire().await;
    broker.platform.blocking(move || answer(&view, &request, version)).await
}

fn answer(view: &View, request: &ListOffsetsRequest, version: i16) -> ListOffsetsResponse {
    let mut seen = BTreeSet::new();
    let asked = request.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|query| (&topic.name, query.partition_index))
    });
    let repeated: BTreeSet<_> = asked.filter(|key| !seen.insert(*key)).collect();
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|query| {
            let index = query.partition_index;
            let found = match repeated.contains(&(&topic.name, index)) {
                true => Err(ResponseError::InvalidRequest),
                false => Target::from_wire(query.timestamp, version).and_then(|target| {
                    let partition = view.partition(&TopicKey::Name(topic.name.as_str()), index)?;
                    look_up(partition, LeaderEpoch::from_wire(query.current_leader_epoch), target)
                }),
            };
            describe(found, version).with_partition_index(index)
        });
        ListOffsetsTopicResponse::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect())
    });
    ListOffsetsResponse::default().with_topics(topics.collect())
}

fn look_up(
    partition: &Partition,
    claimed: Option<LeaderEpoch>,
    target: Target,
) -> Result<Option<FoundRecord>, ResponseError> {
    let found = match target {
        Target::Earliest => partition.earliest(claimed).map(Some),
        Target::Latest => partition.latest(claimed).map(Some),
        Target::Time(time) => partition.find_by_time(claimed, time),
        Target::Tiered => partition.latest(claimed).map(|_| None),
    };
    found.map_err(|error| error.code())
}

fn describe(
    found: Result<Option<FoundRecord>, ResponseError>,
    version: i16,
) -> ListOffsetsPartitionResponse {
    let answer = ListOffsetsPartitionResponse::default();
    match found {
        Ok(Some(found)) => answer
            .with_offset(found.offset.to_wire())
            .with_timestamp(found.timestamp.0)
            .with_leader_epoch(
                found.leader_epoch.filter(|_| version >= 4).map_or(-1, LeaderEpoch::to_wire),
            ),
        Ok(None) => answer,
        Err(error) => answer.with_error_code(error.code()),
    }
}
