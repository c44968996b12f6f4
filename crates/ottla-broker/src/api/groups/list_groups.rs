use std::collections::BTreeSet;

use ottla_coordinator::groups::GroupListing;
use ottla_coordinator::runtime::Unavailable;
use ottla_protocol::messages::list_groups_response::ListedGroup;
use ottla_protocol::messages::{ListGroupsRequest, ListGroupsResponse};

use crate::api::codes::Coded;
use crate::api::{Context, wire};

pub async fn handle(cx: &Context, request: ListGroupsRequest, _: i16) -> ListGroupsResponse {
    let states = filter(request.states_filter.iter().map(|state| state.trim()));
    let types = filter(request.types_filter.iter().map(|name| name.as_str()));
    let mut listed = Vec::new();
    for held in cx.broker.groups.read_all(|groups, _| Vec::from_iter(groups.list())).await {
        match held.committed().await {
            Ok(groups) => listed.extend(groups),
            // Its next leader lists them.
            Err(Unavailable::NotCoordinator) => {}
            Err(error) => {
                return ListGroupsResponse::default().with_error_code(error.code().code());
            }
        }
    }
    listed.retain(|group| states(group.state.name()) && types(group.group_type.name()));
    ListGroupsResponse::default().with_groups(listed.into_iter().map(describe).collect())
}

/// Passes the names that are wanted, in whatever case, or all if none are.
fn filter<'a>(wanted: impl Iterator<Item = &'a str>) -> impl Fn(&str) -> bool {
    let wanted: BTreeSet<_> = wanted.map(str::to_ascii_lowercase).collect();
    move |name| wanted.is_empty() || wanted.contains(&name.to_ascii_lowercase())
}

fn describe(group: GroupListing) -> ListedGroup {
    ListedGroup::default()
        .with_group_id(wire::text(&group.group).into())
        .with_protocol_type(wire::text(&group.protocol_type))
        .with_group_state(group.state.name().into())
        .with_group_type(group.group_type.name().into())
}
