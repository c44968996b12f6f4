//! Why a request to a group is refused.

/// Each variant stands for one Kafka error code, which is its name unless it says otherwise.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GroupError {
    #[error("the group id is empty, or longer than 32,767 bytes")]
    InvalidGroupId,
    #[error("{0}")]
    GroupIdNotFound(&'static str),
    #[error(
        "this coordinator holds as many groups, members and offsets as it may: delete some, or let them expire"
    )]
    CoordinatorNotAvailable,
    #[error("the group has no such member")]
    UnknownMemberId,
    #[error("join again with the member id in this reply")]
    MemberIdRequired,
    #[error("the generation is not the group's current one")]
    IllegalGeneration,
    #[error("the group is rebalancing: join it again")]
    RebalanceInProgress,
    #[error("{0}")]
    InconsistentGroupProtocol(&'static str),
    #[error(
        "the session timeout must lie between group.min.session.timeout.ms and \
         group.max.session.timeout.ms"
    )]
    InvalidSessionTimeout,
    #[error("another member has taken over this instance id")]
    FencedInstanceId,
    #[error("the member that holds this instance id has not left the group")]
    UnreleasedInstanceId,
    #[error("the member's epoch is not its current one: give up all partitions and join again")]
    FencedMemberEpoch,
    #[error("the member's epoch is not its current one")]
    StaleMemberEpoch,
    #[error("{0}")]
    GroupMaxSizeReached(&'static str),
    #[error("the assignor is not one of group.consumer.assignors")]
    UnsupportedAssignor,
    #[error("the subscription is not a usable regular expression: {0}")]
    InvalidRegularExpression(String),
    #[error("{0}")]
    InvalidRequest(&'static str),
    #[error("{0}")]
    UnsupportedVersion(&'static str),
    #[error("the group still has members")]
    NonEmptyGroup,
    #[error("the group is subscribed to this topic")]
    GroupSubscribedToTopic,
    #[error("the offset's metadata is longer than offset.metadata.max.bytes")]
    OffsetMetadataTooLarge,
    #[error("the commit is too large to be written at once: split it")]
    InvalidCommitOffsetSize,
    /// UNKNOWN_TOPIC_OR_PARTITION, or UNKNOWN_TOPIC_ID if the request named the topic by its id.
    #[error("there is no such topic")]
    UnknownTopic,
    /// UNKNOWN_TOPIC_OR_PARTITION.
    #[error("the topic has no such partition")]
    UnknownPartition,
}
