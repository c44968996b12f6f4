use std::collections::{BTreeMap, BTreeSet};

use ottla_config::topic_configs_not_in_effect;
use ottla_controller::{CreateTopicError, CreatedTopic, NewTopic, check_topic_name};
use ottla_protocol::messages::create_topics_request::CreatableTopic;
use ottla_protocol::messages::create_topics_response::{
    CreatableTopicConfigs, CreatableTopicResult,
};
use ottla_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};

use super::codes::{Refusal, code_and_message, refusal};
use super::{Context, wire};
use crate::view::is_internal;

pub async fn handle(
    cx: &Context,
    request: CreateTopicsRequest,
    version: i16,
) -> CreateTopicsResponse {
    let mut seen = BTreeSet::new();
    let repeated: BTreeSet<_> =
        request.topics.iter().map(|topic| &topic.name).filter(|name| !seen.insert(*name)).collect();
    let topics: Vec<_> = request.topics.iter().filter(|topic| seen.remove(&topic.name)).collect();
    let check = |topic: &&CreatableTopic| match repeated.contains(&topic.name) {
        true => Err(refusal(CreateTopicError::Repeated)),
        false => new_topic(cx, topic),
    };
    let checked: Vec<_> = topics.iter().map(check).collect();
    let new: Vec<_> = checked.iter().flatten().cloned().collect();
    let count = new.len();
    let answer = cx.broker.controller.create_topics(new, request.validate_only).await;
    let mut created = cx.per_topic(answer, count).await.into_iter();

    let results = topics.iter().zip(checked).map(|(topic, checked)| {
        let outcome =
            checked.and_then(|new| Ok((new, created.next().expect("one for each topic")?)));
        let (error_code, error_message) = code_and_message(&outcome);
        let result = match outcome {
            Ok((new, created)) => {
                if !request.validate_only {
                    announce(&new, &created);
                }
                describe(cx, &new.configs, &created, version)
            }
            Err(_) => CreatableTopicResult::default(),
        };
        result
            .with_name(topic.name.clone())
            .with_error_code(error_code)
            .with_error_message(error_message)
    });
    CreateTopicsResponse::default().with_topics(results.collect())
}

fn new_topic(cx: &Context, topic: &CreatableTopic) -> Result<NewTopic, Refusal> {
    // As in Kafka, these two come before what is wrong with its settings.
    check_topic_name(&topic.name).map_err(|error| refusal(CreateTopicError::Name(error)))?;
    if let Some(existing) = cx.broker.view().image.topic_named(&topic.name) {
        return Err(refusal(CreateTopicError::Exists(existing.name.clone())));
    }
    let configs =
        topic.configs.iter().map(|config| (config.name.as_str(), config.value.as_deref()));
    let assignments = topic.assignments.iter();
    Ok(NewTopic {
        name: topic.name.to_string(),
        partitions: Some(topic.num_partitions).filter(|count| *count != -1),
        replication_factor: Some(topic.replication_factor).filter(|factor| *factor != -1),
        assignments: assignments
            .map(|one| (one.partition_index, wire::node_ids(&one.broker_ids)))
            .collect(),
        configs: cx.broker.config.validate_topic_configs(configs).map_err(refusal)?,
    })
}

fn announce(new: &NewTopic, created: &CreatedTopic) {
    tracing::info!(
        "created topic {} ({}) with {} partitions",
        new.name,
        created.id,
        created.partitions
    );
    let idle = topic_configs_not_in_effect(&new.configs);
    if !idle.is_empty() && !is_internal(&new.name) {
        tracing::warn!("topic {}: kept, but not yet in effect: {}", new.name, idle.join(", "));
    }
}

fn describe(
    cx: &Context,
    configs: &BTreeMap<String, String>,
    created: &CreatedTopic,
    version: i16,
) -> CreatableTopicResult {
    let entries = if version >= 5 { cx.broker.config.describe_topic(configs) } else { Vec::new() };
    let entries = entries.into_iter().map(|entry| {
        CreatableTopicConfigs::default()
            .with_name(entry.name.into())
            .with_value(entry.value.map(Into::into))
            .with_read_only(entry.read_only)
            .with_config_source(entry.source as i8)
            .with_is_sensitive(entry.sensitive)
    });
    CreatableTopicResult::default()
        .with_topic_id(created.id.0)
        .with_num_partitions(created.partitions)
        .with_replication_factor(created.replication_factor)
        .with_configs(Some(entries.collect()))
}
