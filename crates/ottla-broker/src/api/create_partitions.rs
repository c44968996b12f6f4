use std::collections::BTreeSet;

use ottla_controller::NewPartitions;
use ottla_protocol::ResponseError;
use ottla_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use ottla_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::codes::{Refusal, code_and_message};
use super::{Context, wire};
use crate::view::is_internal;

pub async fn handle(
    cx: &Context,
    request: CreatePartitionsRequest,
    _: i16,
) -> CreatePartitionsResponse {
    let new = request.topics.iter().filter(|topic| !is_internal(&topic.name)).map(|topic| {
        NewPartitions {
            topic: topic.name.to_string(),
            count: topic.count,
            assignments: (topic.assignments.as_ref())
                .map(|added| added.iter().map(|one| wire::node_ids(&one.broker_ids)).collect()),
        }
    });
    let new: Vec<_> = new.collect();
    let count = new.len();
    let answer = cx.broker.controller.create_partitions(new, request.validate_only).await;
    let mut grown = cx.per_topic(answer, count).await.into_iter();
    let outcomes = request.topics.iter().map(|topic| match is_internal(&topic.name) {
        // Kafka lets it grow, and its groups then lose their offsets.
        true => Err(Refusal::new(
            ResponseError::InvalidRequest,
            "an internal topic cannot grow: its keys would move to other partitions",
        )),
        false => grown.next().expect("one for each topic"),
    });

    let mut answered = BTreeSet::new();
    let outcomes =
        request.topics.iter().zip(outcomes).filter(|(topic, _)| answered.insert(&topic.name));
    let results = outcomes.map(|(topic, outcome)| {
        let (error_code, error_message) = code_and_message(&outcome);
        CreatePartitionsTopicResult::default()
            .with_name(topic.name.clone())
            .with_error_code(error_code)
            .with_error_message(error_message)
    });
    CreatePartitionsResponse::default().with_results(results.collect())
}
