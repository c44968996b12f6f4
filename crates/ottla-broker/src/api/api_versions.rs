use ottla_protocol::messages::api_versions_response::{
    ApiVersion, FinalizedFeatureKey, SupportedFeatureKey,
};
use ottla_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};
use ottla_protocol::{ApiKey, ResponseError};

use super::{Context, SERVED};

/// At level 1 a cluster has the consumer protocol of KIP-848.
const GROUP_VERSION: (&str, i16) = ("group.version", 1);

pub async fn handle(
    cx: &Context,
    request: ApiVersionsRequest,
    version: i16,
) -> ApiVersionsResponse {
    match check(cx, &request, version) {
        Ok(()) => features(cx, version).with_api_keys(advertised().collect()),
        Err(error) => ApiVersionsResponse::default().with_error_code(error.code()),
    }
}

/// Tells a client that is newer than we are which versions it can ask in (KIP-511).
pub fn unsupported() -> ApiVersionsResponse {
    ApiVersionsResponse::default()
        .with_error_code(ResponseError::UnsupportedVersion.code())
        .with_api_keys(
            advertised().filter(|api| api.api_key == ApiKey::ApiVersions as i16).collect(),
        )
}

fn features(cx: &Context, version: i16) -> ApiVersionsResponse {
    let (name, level) = GROUP_VERSION;
    let supported = SupportedFeatureKey::default().with_name(name.into()).with_max_version(level);
    let finalized = FinalizedFeatureKey::default()
        .with_name(name.into())
        .with_min_version_level(level)
        .with_max_version_level(level);
    ApiVersionsResponse::default()
        // Older clients fail on a feature that is supported from level 0.
        .with_supported_features(Vec::from_iter((version >= 4).then_some(supported)))
        .with_finalized_features(vec![finalized])
        .with_finalized_features_epoch(cx.broker.view().image.version.cast_signed())
}

fn advertised() -> impl Iterator<Item = ApiVersion> {
    SERVED.iter().map(|(key, versions)| {
        // Older librdkafka silently stops compressing unless Produce is offered from version 0.
        let min = if *key == ApiKey::Produce { 0 } else { *versions.start() };
        ApiVersion::default()
            .with_api_key(*key as i16)
            .with_min_version(min)
            .with_max_version(*versions.end())
    })
}

fn check(cx: &Context, request: &ApiVersionsRequest, version: i16) -> Result<(), ResponseError> {
    let software = [&request.client_software_name, &request.client_software_version];
    if version >= 3 && !software.iter().all(|label| is_software_label(label)) {
        return Err(ResponseError::InvalidRequest);
    }
    // A client that names whom it expects may have followed a stale address to another node.
    match (&request.cluster_id, request.node_id) {
        (None, -1) => Ok(()),
        (None, _) | (Some(_), -1) => Err(ResponseError::InvalidRequest),
        (Some(cluster), node)
            if node == cx.broker.id.0 && **cluster == *cx.broker.view().image.cluster_id() =>
        {
            Ok(())
        }
        (Some(_), _) => Err(ResponseError::RebootstrapRequired),
    }
}

fn is_software_label(label: &str) -> bool {
    let inner = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '.';
    let outer = |c: char| c.is_ascii_alphanumeric();
    label.chars().all(inner) && label.starts_with(outer) && label.ends_with(outer)
}
