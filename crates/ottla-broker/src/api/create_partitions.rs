use std::collections::BTreeSet;

use ottla_controller::NewPartitions;
use ottla_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use ottla_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::codes::code_and_message;
use super::{Context, wire};

pub async fn handle(
    cx: &Context,
    request: CreatePartitionsRequest,
    _: i16,
) -> CreatePartitionsResponse {
    let new = request.topics.iter().map(|topic| NewPartitions {
        topic: topic.name.to_string(),
        count: topic.count,
        assignments: (topic.assignments.as_ref())
            .map(|added| added.iter().map(|one| wire::node_ids(&one.broker_ids)).collect()),
    });
    let answer = cx.broker.controller.create_partitions(new.collect(), request.validate_only).await;
    let outcomes = cx.per_topic(answer, request.topics.len()).await;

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
