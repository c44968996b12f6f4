use std::collections::{BTreeMap, BTreeSet};

use ottla_controller::{CreateTopicError, NewTopic, check_topic_name};
use ottla_metadata::{Image, Topic};
use ottla_protocol::ResponseError;
use ottla_protocol::messages::metadata_request::MetadataRequestTopic;
use ottla_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use ottla_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse};
use ottla_records::TopicId;

use super::Context;
use super::wire::{self, ALL_CLUSTER_OPERATIONS, ALL_TOPIC_OPERATIONS, Replicas};
use crate::groups::OFFSETS_TOPIC;
use crate::view::is_internal;

pub async fn handle(cx: &Context, request: MetadataRequest, version: i16) -> MetadataResponse {
    // Version 0 has no null, and says "all" with an empty list.
    let asked = request.topics.filter(|topics| version > 0 || !topics.is_empty());
    let mut topics = match &asked {
        None => {
            let image = &cx.broker.view().image;
            image.topics().map(|topic| describe(topic, image)).collect()
        }
        Some(asked)
            if version < 12
                && asked.iter().any(|topic| topic.name.is_none() || !topic.topic_id.is_nil()) =>
        {
            return refuse_ids(asked);
        }
        Some(asked) if asked.iter().any(|topic| !topic.topic_id.is_nil()) => by_id(cx, asked),
        Some(asked) => by_name(cx, asked, request.allow_auto_topic_creation).await,
    };
    let operations =
        wire::operations(request.include_topic_authorized_operations, ALL_TOPIC_OPERATIONS);
    for topic in topics.iter_mut().filter(|topic| topic.name.is_some()) {
        topic.topic_authorized_operations = operations;
    }

    let image = &cx.broker.view().image;
    let brokers =
        cx.brokers(image).filter(|(broker, ..)| !broker.fenced).map(|(broker, host, port)| {
            MetadataResponseBroker::default()
                .with_node_id(BrokerId(broker.id.0))
                .with_host(host)
                .with_port(port)
                .with_rack(broker.rack.as_deref().map(wire::text))
        });
    let operations =
        wire::operations(request.include_cluster_authorized_operations, ALL_CLUSTER_OPERATIONS);
    MetadataResponse::default()
        .with_brokers(brokers.collect())
        .with_cluster_id(Some(wire::text(image.cluster_id())))
        // Clients send admin requests there, and any broker takes them.
        .with_controller_id(BrokerId(cx.broker.id.0))
        .with_topics(topics)
        .with_cluster_authorized_operations(operations)
}

/// Versions 10 and 11 have the field, but Kafka never served it there.
fn refuse_ids(asked: &[MetadataRequestTopic]) -> MetadataResponse {
    let topics = asked.iter().map(|topic| {
        failed(ResponseError::InvalidRequest)
            .with_name(Some(topic.name.clone().unwrap_or_default()))
            .with_topic_id(topic.topic_id)
    });
    MetadataResponse::default().with_topics(topics.collect())
}

fn by_id(cx: &Context, asked: &[MetadataRequestTopic]) -> Vec<MetadataResponseTopic> {
    let image = &cx.broker.view().image;
    let ids: BTreeSet<_> =
        asked.iter().map(|topic| topic.topic_id).filter(|id| !id.is_nil()).collect();
    let answer = |id| match image.topic(TopicId(id)) {
        Some(topic) => describe(topic, image),
        None => failed(ResponseError::UnknownTopicId).with_name(None).with_topic_id(id),
    };
    ids.into_iter().map(answer).collect()
}

async fn by_name(
    cx: &Context,
    asked: &[MetadataRequestTopic],
    may_create: bool,
) -> Vec<MetadataResponseTopic> {
    let mut seen = BTreeSet::new();
    let names =
        asked.iter().filter_map(|topic| topic.name.as_ref()).filter(|name| seen.insert(*name));
    let names: Vec<_> = names.collect();
    if may_create && cx.broker.config.auto_create_topics {
        if names.iter().any(|name| name.as_str() == OFFSETS_TOPIC) {
            // If it cannot be created it stays unknown, and the log says why.
            let _ = cx.broker.ensure_offsets_topic().await;
        }
        create_missing(cx, names.iter().map(|name| name.as_str())).await;
    }
    let image = &cx.broker.view().image;
    let answer = |name: &&ottla_protocol::messages::TopicName| {
        let error = match (image.topic_named(name), check_topic_name(name)) {
            (Some(topic), _) => return describe(topic, image),
            (None, Ok(())) => ResponseError::UnknownTopicOrPartition,
            (None, Err(_)) => ResponseError::InvalidTopicException,
        };
        failed(error).with_name(Some((*name).clone())).with_is_internal(is_internal(name))
    };
    names.iter().map(answer).collect()
}

/// Unlike Kafka we wait for the topics, which saves a new producer a back-off. One that cannot be
/// created stays unknown, as it does there.
async fn create_missing(cx: &Context, names: impl Iterator<Item = &str>) {
    let image = cx.broker.view().image.clone();
    let is_missing =
        |name: &&str| image.topic_named(name).is_none() && check_topic_name(name).is_ok();
    let new = names.filter(is_missing).filter(|name| !is_internal(name)).map(|name| NewTopic {
        name: name.into(),
        partitions: None,
        replication_factor: None,
        assignments: Vec::new(),
        configs: BTreeMap::new(),
    });
    let new: Vec<_> = new.collect();
    if !new.is_empty()
        && let Ok(committed) = cx.broker.controller.create_topics(new, false).await
    {
        let mut errors = cx.broker.caught_up(committed).await.into_iter().filter_map(Result::err);
        // The client sees only an unknown topic, and asks again and again.
        if let Some(error) = errors.find(|error| !matches!(error, CreateTopicError::Exists(_)))
            && std::mem::replace(&mut *cx.broker.auto_create_failure.lock(), error.to_string())
                != error.to_string()
        {
            tracing::warn!("cannot create a topic that a client asked for: {error}");
        }
    }
}

fn describe(topic: &Topic, image: &Image) -> MetadataResponseTopic {
    let partitions = topic.iter().map(|(id, partition)| {
        let replicas = Replicas::of(partition, image);
        MetadataResponsePartition::default()
            .with_error_code(
                partition.leader.map_or(ResponseError::LeaderNotAvailable.code(), |_| 0),
            )
            .with_partition_index(id.index.cast_signed())
            .with_leader_id(replicas.leader)
            .with_leader_epoch(partition.leader_epoch.to_wire())
            .with_replica_nodes(replicas.assigned)
            .with_isr_nodes(replicas.in_sync)
            .with_offline_replicas(replicas.offline)
    });
    MetadataResponseTopic::default()
        .with_name(Some(wire::topic_name(&topic.name)))
        .with_topic_id(topic.id.0)
        .with_is_internal(is_internal(&topic.name))
        .with_partitions(partitions.collect())
}

fn failed(error: ResponseError) -> MetadataResponseTopic {
    MetadataResponseTopic::default().with_error_code(error.code())
}
