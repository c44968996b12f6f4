use ottla_protocol::messages::delete_groups_response::DeletableGroupResult;
use ottla_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};

use super::for_each_group;
use crate::api::Context;
use crate::api::codes::code_and_message;

pub async fn handle(cx: &Context, request: DeleteGroupsRequest, _: i16) -> DeleteGroupsResponse {
    let outcomes = for_each_group(&request.groups_names, |id| {
        cx.broker.groups.step(id, |groups, step| groups.delete_group(id, step))
    });
    let results = outcomes.await.into_iter().map(|(id, outcome)| {
        let (error_code, error_message) = code_and_message(&outcome);
        DeletableGroupResult::default()
            .with_group_id(id)
            .with_error_code(error_code)
            .with_error_message(error_message)
    });
    DeleteGroupsResponse::default().with_results(results.collect())
}
