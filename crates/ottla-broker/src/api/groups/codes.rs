//! Kafka's error code for each of the coordinator's errors.

use ottla_coordinator::groups::GroupError;
use ottla_coordinator::runtime::Unavailable;
use ottla_protocol::ResponseError;

use crate::api::codes::Coded;

impl Coded for Unavailable {
    fn code(&self) -> ResponseError {
        match self {
            Self::NotCoordinator => ResponseError::NotCoordinator,
            Self::Loading => ResponseError::CoordinatorLoadInProgress,
            Self::TimedOut | Self::DiskFull | Self::Damaged => {
                ResponseError::CoordinatorNotAvailable
            }
        }
    }
}

impl Coded for GroupError {
    fn code(&self) -> ResponseError {
        match self {
            Self::InvalidGroupId => ResponseError::InvalidGroupId,
            Self::GroupIdNotFound(_) => ResponseError::GroupIdNotFound,
            Self::CoordinatorNotAvailable => ResponseError::CoordinatorNotAvailable,
            Self::UnknownMemberId => ResponseError::UnknownMemberId,
            Self::MemberIdRequired => ResponseError::MemberIdRequired,
            Self::IllegalGeneration => ResponseError::IllegalGeneration,
            Self::RebalanceInProgress => ResponseError::RebalanceInProgress,
            Self::InconsistentGroupProtocol(_) => ResponseError::InconsistentGroupProtocol,
            Self::InvalidSessionTimeout => ResponseError::InvalidSessionTimeout,
            Self::FencedInstanceId => ResponseError::FencedInstanceId,
            Self::UnreleasedInstanceId => ResponseError::UnreleasedInstanceId,
            Self::FencedMemberEpoch => ResponseError::FencedMemberEpoch,
            Self::StaleMemberEpoch => ResponseError::StaleMemberEpoch,
            Self::GroupMaxSizeReached(_) => ResponseError::GroupMaxSizeReached,
            Self::UnsupportedAssignor => ResponseError::UnsupportedAssignor,
            Self::InvalidRegularExpression(_) => ResponseError::InvalidRegularExpression,
            Self::InvalidRequest(_) => ResponseError::InvalidRequest,
            Self::UnsupportedVersion(_) => ResponseError::UnsupportedVersion,
            Self::NonEmptyGroup => ResponseError::NonEmptyGroup,
            Self::GroupSubscribedToTopic => ResponseError::GroupSubscribedToTopic,
            Self::OffsetMetadataTooLarge => ResponseError::OffsetMetadataTooLarge,
            Self::InvalidCommitOffsetSize => ResponseError::InvalidCommitOffsetSize,
            Self::UnknownTopic | Self::UnknownPartition => ResponseError::UnknownTopicOrPartition,
        }
    }
}

/// The code of one item of a request.
pub fn item_code(outcome: &Result<(), GroupError>) -> i16 {
    outcome.as_ref().map_or_else(|error| error.code().code(), |()| 0)
}
