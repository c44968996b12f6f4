use std::collections::BTreeSet;

use ottla_controller::{DeletedTopic, TopicRef};
use ottla_protocol::ResponseError;
use ottla_protocol::messages::delete_topics_response::DeletableTopicResult;
use ottla_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse, TopicName};
use ottla_records::TopicId;
use uuid::Uuid;

use super::codes::{Refusal, code_and_message};
use super::{Context, wire};
use crate::groups::OFFSETS_TOPIC;

pub async fn handle(
    cx: &Context,
    request: DeleteTopicsRequest,
    version: i16,
) -> DeleteTopicsResponse {
    let by_name = request.topic_names.into_iter().map(|name| (Some(name), Uuid::nil()));
    let asked: Vec<_> = by_name
        .chain(request.topics.into_iter().map(|topic| (topic.name, topic.topic_id)))
        .collect();
    let checked: Vec<_> =
        asked.iter().map(|(name, id)| check(cx, name.as_ref(), *id, version)).collect();
    let topics: Vec<_> = checked.iter().flatten().cloned().collect();
    let (count, image) = (topics.len(), cx.broker.view().image.clone());
    let answer = cx.broker.controller.delete_topics(topics).await;
    let mut deleted = cx.per_topic(answer, count).await.into_iter();

    let mut answered = BTreeSet::new();
    let results = asked.into_iter().zip(checked).filter_map(|((name, id), checked)| {
        let outcome = checked.and_then(|_| deleted.next().expect("one for each topic"));
        let topic = match &name {
            Some(name) if id.is_nil() => image.topic_named(name),
            Some(_) => None,
            None => image.topic(TopicId(id)),
        };
        // A topic that was named both ways gets one answer, with both.
        let asked =
            topic.map_or((name, id), |topic| (Some(wire::topic_name(&topic.name)), topic.id.0));
        answered.insert(asked.clone()).then(|| describe(asked, outcome))
    });
    DeleteTopicsResponse::default().with_responses(results.collect())
}

fn check(
    cx: &Context,
    name: Option<&TopicName>,
    id: Uuid,
    version: i16,
) -> Result<TopicRef, Refusal> {
    if !cx.broker.config.delete_topic_enable {
        let code = if version < 3 {
            ResponseError::InvalidRequest
        } else {
            ResponseError::TopicDeletionDisabled
        };
        return Err(Refusal::new(code, "delete.topic.enable is false"));
    }
    match (name, id.is_nil()) {
        (Some(name), true) => Ok(TopicRef::Name(name.to_string())),
        (None, false) => Ok(TopicRef::Id(TopicId(id))),
        _ => Err(Refusal::new(
            ResponseError::InvalidRequest,
            "give either the topic's name or its id",
        )),
    }
}

fn describe(
    asked: (Option<TopicName>, Uuid),
    outcome: Result<DeletedTopic, Refusal>,
) -> DeletableTopicResult {
    let (error_code, error_message) = code_and_message(&outcome);
    let (name, id) = outcome.map_or(asked, |deleted| {
        tracing::info!("deleted topic {} ({})", deleted.name, deleted.id);
        if *deleted.name == *OFFSETS_TOPIC {
            tracing::warn!("every group and all committed offsets have gone with {OFFSETS_TOPIC}");
        }
        (Some(wire::topic_name(&deleted.name)), deleted.id.0)
    });
    DeletableTopicResult::default()
        .with_name(name)
        .with_topic_id(id)
        .with_error_code(error_code)
        .with_error_message(error_message)
}
