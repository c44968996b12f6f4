//! A group as an administrator or a consumer without membership sees it, and its two kinds of
//! member.

mod classic;
mod consumer;
mod offsets;

use std::ops::Deref;

pub use classic::*;
pub use consumer::*;
pub use offsets::*;

use super::*;

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// Longer than any test waits, so a timer that runs out is one that the test has shortened.
const UNHURRIED_MS: i32 = 5 * PATIENCE.as_millis() as i32;

/// A group's id, and a connection to its coordinator.
pub struct Group {
    client: Client,
    pub id: GroupId,
}

impl Client {
    /// One that no broker has yet.
    pub async fn new_group(&self) -> Group {
        self.group(&GroupId(Topic::unknown().name.0)).await
    }

    /// Waits as a client does, until there is a coordinator and it has loaded.
    pub async fn group(&self, id: &GroupId) -> Group {
        let group = self.unprepared_group(id).await;
        eventually("the coordinator serves", async || {
            let found = status(self.find_coordinator(4, 0, id).await.error_code);
            once_loaded(found.and(group.offsets().await))
        })
        .await;
        group
    }

    pub async fn unprepared_group(&self, id: &GroupId) -> Group {
        Group { client: self.another().await, id: id.clone() }
    }

    pub async fn list_groups(
        &self,
        version: i16,
        request: &ListGroupsRequest,
    ) -> Vec<list_groups_response::ListedGroup> {
        eventually("all groups are loaded", async || {
            let reply = self.ask_at(version, request).await;
            once_loaded(status(reply.error_code).map(|()| reply.groups))
        })
        .await
    }
}

fn once_loaded<T>(outcome: Result<T, ResponseError>) -> Option<T> {
    match outcome {
        Err(CoordinatorNotAvailable | NotCoordinator | CoordinatorLoadInProgress) => None,
        outcome => Some(outcome.unwrap()),
    }
}

impl Group {
    pub fn describe_request(&self) -> DescribeGroupsRequest {
        DescribeGroupsRequest::default().with_groups(vec![self.id.clone()])
    }

    pub async fn describe_classic(&self) -> describe_groups_response::DescribedGroup {
        only(self.ask(&self.describe_request()).await.groups)
    }

    pub fn consumer_describe_request(&self) -> ConsumerGroupDescribeRequest {
        ConsumerGroupDescribeRequest::default().with_group_ids(vec![self.id.clone()])
    }

    pub async fn describe_consumer(&self) -> consumer_group_describe_response::DescribedGroup {
        only(self.ask(&self.consumer_describe_request()).await.groups)
    }

    /// Its type and state, such as "classic Stable", if it is listed.
    pub async fn listing(&self) -> Option<String> {
        let all = self.list_groups(5, &ListGroupsRequest::default()).await;
        let listed = all.into_iter().find(|listed| listed.group_id == self.id)?;
        Some(format!("{} {}", listed.group_type, listed.group_state))
    }

    pub async fn await_listing(&self, expected: &str) {
        let reached = async || (self.listing().await.as_deref() == Some(expected)).then_some(());
        eventually(&format!("the group is {expected}"), reached).await;
    }

    pub async fn remove_at(&self, version: i16) -> Result<(), ResponseError> {
        let request = DeleteGroupsRequest::default().with_groups_names(vec![self.id.clone()]);
        let result = only(self.ask_at(version, &request).await.results);
        assert_eq!(result.group_id, self.id);
        status(result.error_code)
    }

    pub async fn remove(&self) -> Result<(), ResponseError> {
        self.remove_at(*versions(ApiKey::DeleteGroups).end()).await
    }

    /// With a connection of its own, since a join holds up all that follows it.
    async fn duplicate(&self) -> Self {
        self.unprepared_group(&self.id).await
    }
}

impl Deref for Group {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

/// Runs `test` for all versions at once: Kafka makes each new classic group wait for seconds.
pub async fn at_each_version(api: ApiKey, test: impl AsyncFn(i16)) {
    futures_util::future::join_all(versions(api).map(|version| test(version))).await;
}
