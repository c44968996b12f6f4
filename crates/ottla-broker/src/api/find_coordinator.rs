use ottla_coordinator::runtime::partition_for;
use ottla_metadata::Image;
use ottla_protocol::ResponseError;
use ottla_protocol::messages::find_coordinator_response::Coordinator;
use ottla_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};

use super::Context;
use super::codes::Refusal;
use crate::groups::OFFSETS_TOPIC;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;

pub async fn handle(
    cx: &Context,
    request: FindCoordinatorRequest,
    version: i16,
) -> FindCoordinatorResponse {
    let prepared = match request.key_type {
        // Unlike Kafka we wait for the topic, which saves the first consumer a back-off.
        GROUP => cx.broker.ensure_offsets_topic().await.map_err(unavailable),
        TRANSACTION | SHARE => {
            Err(unavailable("this release of Ottla has no transactions or share groups"))
        }
        _ => {
            Err(Refusal::new(ResponseError::InvalidRequest, "there is no such kind of coordinator"))
        }
    };
    let image = &cx.broker.view().image;
    let answer = |key: &str| {
        prepared.clone().and_then(|()| find(cx, image, key)).unwrap_or_else(|refusal| {
            Coordinator::default()
                .with_error_code(refusal.code.code())
                .with_error_message(refusal.message)
                .with_node_id(BrokerId(-1))
                .with_port(-1)
        })
    };
    if version < 4 {
        let found = answer(&request.key);
        return FindCoordinatorResponse::default()
            .with_error_code(found.error_code)
            .with_error_message(found.error_message)
            .with_node_id(found.node_id)
            .with_host(found.host)
            .with_port(found.port);
    }
    let coordinators = request.coordinator_keys.into_iter().map(|key| answer(&key).with_key(key));
    FindCoordinatorResponse::default().with_coordinators(coordinators.collect())
}

fn find(cx: &Context, image: &Image, group: &str) -> Result<Coordinator, Refusal> {
    let leader = image
        .topic_named(OFFSETS_TOPIC)
        .and_then(|topic| topic.partitions[partition_for(group, topic.partitions.len())].leader);
    let found = cx.brokers(image).find(|(broker, ..)| Some(broker.id) == leader && !broker.fenced);
    let (broker, host, port) = found
        .ok_or_else(|| unavailable("no broker on this listener leads the group's partition"))?;
    Ok(Coordinator::default()
        .with_error_message(None)
        .with_node_id(BrokerId(broker.id.0))
        .with_host(host)
        .with_port(port))
}

fn unavailable(why: impl Into<String>) -> Refusal {
    Refusal::new(ResponseError::CoordinatorNotAvailable, why)
}
