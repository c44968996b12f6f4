//! The settings of consumer groups and their offsets, and the rules that span several of them.

use std::ops::RangeInclusive;
use std::time::Duration;

/// What the group coordinator runs with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupConfig {
    pub offsets_topic_partitions: u32,
    /// `None` is 3, or the number of brokers if there are fewer.
    pub offsets_topic_replication_factor: Option<u16>,
    pub offsets_retention: Duration,
    pub offset_metadata_max_bytes: usize,
    /// How long any write of the coordinator waits for its replicas.
    pub commit_timeout: Duration,
    pub classic: ClassicGroupConfig,
    pub consumer: ConsumerGroupConfig,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClassicGroupConfig {
    /// What a member may ask for.
    pub session_timeouts: RangeInclusive<Duration>,
    /// `None` leaves it to the coordinator, which waits only while members keep coming.
    pub initial_rebalance_delay: Option<Duration>,
    pub max_size: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConsumerGroupConfig {
    /// If false, ConsumerGroupHeartbeat and ConsumerGroupDescribe answer UNSUPPORTED_VERSION.
    pub enabled: bool,
    pub session_timeout: Duration,
    pub heartbeat_interval: Duration,
    /// The least time between two assignments of one group.
    pub assignment_interval: Duration,
    pub max_size: usize,
    /// Never empty. The first is the default.
    pub assignors: Vec<Assignor>,
    /// Whether a classic group with members may become a consumer group.
    pub allows_upgrade: bool,
    /// Whether a consumer group with only classic members left becomes a classic group.
    pub allows_downgrade: bool,
}

/// A way to share partitions among the members of a consumer group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Assignor {
    Uniform,
    Range,
}

impl Assignor {
    /// As clients know it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }
}
