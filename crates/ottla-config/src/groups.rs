//! The settings of consumer groups and their offsets, and the rules that span several of them.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::loader::Loader;
use crate::settings::Settings;
use crate::value::Value;

const PROTOCOLS: &str = "group.coordinator.rebalance.protocols";
const ASSIGNORS: &str = "group.consumer.assignors";

/// What the group coordinator runs with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupConfig {
    pub offsets_topic_partitions: u32,
    /// `None` is 3, or the number of brokers if there are fewer.
    pub offsets_topic_replication_factor: Option<u16>,
    pub offsets_retention: Duration,
    /// At most 32,767, which is all that a record can hold.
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

    /// Settings may also name it by its class in Kafka.
    fn from_setting(item: &str) -> Option<Self> {
        match item {
            "uniform" | "org.apache.kafka.coordinator.group.assignor.UniformAssignor" => {
                Some(Self::Uniform)
            }
            "range" | "org.apache.kafka.coordinator.group.assignor.RangeAssignor" => {
                Some(Self::Range)
            }
            _ => None,
        }
    }
}

impl GroupConfig {
    pub(crate) fn new(settings: &Settings) -> Self {
        let value = |name| settings.value(name);
        let assignors = settings.list(ASSIGNORS);
        let migration = value("group.consumer.migration.policy").to_string().to_ascii_lowercase();
        let metadata_max_bytes: usize = value("offset.metadata.max.bytes").integer();
        Self {
            offsets_topic_partitions: value("offsets.topic.num.partitions").integer(),
            offsets_topic_replication_factor: settings
                .given("offsets.topic.replication.factor")
                .map(Value::integer),
            offsets_retention: Duration::from_mins(value("offsets.retention.minutes").integer()),
            offset_metadata_max_bytes: metadata_max_bytes.min(i16::MAX as usize),
            commit_timeout: value("offsets.commit.timeout.ms").millis(),
            classic: ClassicGroupConfig {
                session_timeouts: value("group.min.session.timeout.ms").millis()
                    ..=value("group.max.session.timeout.ms").millis(),
                initial_rebalance_delay: settings
                    .given("group.initial.rebalance.delay.ms")
                    .map(Value::millis),
                max_size: value("group.max.size").integer(),
            },
            consumer: ConsumerGroupConfig {
                enabled: offers(settings, "consumer"),
                session_timeout: value("group.consumer.session.timeout.ms").millis(),
                heartbeat_interval: value("group.consumer.heartbeat.interval.ms").millis(),
                assignment_interval: value("group.consumer.assignment.interval.ms").millis(),
                max_size: value("group.consumer.max.size").integer(),
                assignors: assignors.iter().filter_map(|a| Assignor::from_setting(a)).collect(),
                allows_upgrade: matches!(&*migration, "upgrade" | "bidirectional"),
                allows_downgrade: matches!(&*migration, "downgrade" | "bidirectional"),
            },
        }
    }
}

pub(crate) fn check(loader: &mut Loader) {
    if !offers(&loader.settings, "classic") {
        loader.reject(PROTOCOLS, "must include classic, which cannot be turned off");
    }

    let form = "uniform or range, as Ottla cannot load Java classes";
    let assignors = loader.parse_each(ASSIGNORS, form, Assignor::from_setting);
    if BTreeSet::from_iter(&assignors).len() < assignors.len() {
        loader.reject(ASSIGNORS, "must name each assignor only once");
    }

    for timer in ["session.timeout.ms", "heartbeat.interval.ms", "assignment.interval.ms"] {
        check_bounds(loader, timer);
    }
    let heartbeat = "group.consumer.heartbeat.interval.ms";
    let session = "group.consumer.session.timeout.ms";
    let [interval, timeout] = [heartbeat, session].map(|name| integer(loader, name));
    if loader.are_sound(&[heartbeat, session]) && interval >= timeout {
        loader.reject(heartbeat, format!("must be less than {session}, which is {timeout}"));
    }
}

fn check_bounds(loader: &mut Loader, timer: &str) {
    let names = ["", "min.", "max."].map(|bound| format!("group.consumer.{bound}{timer}"));
    let names = names.each_ref().map(String::as_str);
    if !loader.are_sound(&names) {
        return;
    }
    let [name, min_name, max_name] = names;
    let [value, min, max] = names.map(|name| integer(loader, name));
    if min > max {
        loader.reject(min_name, format!("must be at most {max_name}, which is {max}"));
    } else if value < min {
        loader.reject(name, format!("must be at least {min_name}, which is {min}"));
    } else if value > max {
        loader.reject(name, format!("must be at most {max_name}, which is {max}"));
    }
}

fn integer(loader: &Loader, name: &str) -> i64 {
    loader.settings.value(name).integer()
}

fn offers(settings: &Settings, protocol: &str) -> bool {
    settings.list(PROTOCOLS).iter().any(|offered| offered == protocol)
}
