use std::collections::BTreeSet;

use ottla_config::ConfigEntry;
use ottla_controller::check_topic_name;
use ottla_protocol::ResponseError;
use ottla_protocol::messages::describe_configs_request::DescribeConfigsResource;
use ottla_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use ottla_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};

use super::Context;
use super::codes::{Refusal, code_and_message};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;

pub async fn handle(
    cx: &Context,
    request: DescribeConfigsRequest,
    _: i16,
) -> DescribeConfigsResponse {
    // Each is answered once, or a small request could ask for a reply of gigabytes.
    let mut answered = BTreeSet::new();
    let resources = request
        .resources
        .iter()
        .filter(|one| answered.insert((one.resource_type, &one.resource_name)));
    let results = resources.map(|resource| {
        let entries = entries_of(cx, resource);
        let (error_code, error_message) = code_and_message(&entries);
        let keys: BTreeSet<&str> =
            resource.configuration_keys.iter().flatten().map(|key| key.as_str()).collect();
        let wanted = entries
            .into_iter()
            .flatten()
            .filter(|entry| keys.is_empty() || keys.contains(&*entry.name));
        DescribeConfigsResult::default()
            .with_error_code(error_code)
            .with_error_message(error_message)
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name.clone())
            .with_configs(wanted.map(|entry| describe(entry, &request)).collect())
    });
    DescribeConfigsResponse::default().with_results(results.collect())
}

fn entries_of(
    cx: &Context,
    resource: &DescribeConfigsResource,
) -> Result<Vec<ConfigEntry>, Refusal> {
    let (broker, name) = (&cx.broker, resource.resource_name.as_str());
    let invalid = |message: String| Err(Refusal::new(ResponseError::InvalidRequest, message));
    match resource.resource_type {
        TOPIC => {
            check_topic_name(name).map_err(|error| {
                Refusal::new(ResponseError::InvalidTopicException, error.to_string())
            })?;
            let view = broker.view();
            let topic =
                view.image.topic_named(name).ok_or(ResponseError::UnknownTopicOrPartition)?;
            Ok(broker.config.describe_topic(&topic.configs))
        }
        // The defaults that were set for the whole cluster while it ran.
        BROKER if name.is_empty() => Ok(Vec::new()),
        BROKER if name.parse() == Ok(broker.id.0) => Ok(broker.config.describe_broker()),
        BROKER => invalid(format!("this is broker {}, and it describes no other", broker.id)),
        other => {
            invalid(format!("only topics and brokers have settings, not resources of type {other}"))
        }
    }
}

fn describe(entry: ConfigEntry, request: &DescribeConfigsRequest) -> DescribeConfigsResourceResult {
    let synonyms = entry.synonyms.into_iter().filter(|_| request.include_synonyms).map(|synonym| {
        DescribeConfigsSynonym::default()
            .with_name(synonym.name.into())
            .with_value(synonym.value.map(Into::into))
            .with_source(synonym.source as i8)
    });
    DescribeConfigsResourceResult::default()
        .with_name(entry.name.into())
        .with_value(entry.value.map(Into::into))
        .with_read_only(entry.read_only)
        .with_config_source(entry.source as i8)
        .with_is_sensitive(entry.sensitive)
        .with_synonyms(synonyms.collect())
        .with_config_type(entry.config_type as i8)
        .with_documentation(request.include_documentation.then(|| entry.documentation.into()))
}
