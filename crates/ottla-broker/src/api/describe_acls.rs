use ottla_protocol::ResponseError;
use ottla_protocol::messages::{DescribeAclsRequest, DescribeAclsResponse};

use super::{Context, wire};

/// Consoles ask this to learn whether there is an authorizer at all.
pub async fn handle(_: &Context, _: DescribeAclsRequest, _: i16) -> DescribeAclsResponse {
    DescribeAclsResponse::default()
        .with_error_code(ResponseError::SecurityDisabled.code())
        .with_error_message(Some(wire::text("this broker has no authorizer")))
}
