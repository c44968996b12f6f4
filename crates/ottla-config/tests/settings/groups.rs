//! The settings of consumer groups and offsets.

use std::time::Duration;

use ottla_config::{Assignor, ClassicGroupConfig, ConsumerGroupConfig, GroupConfig};

use crate::{assert_stops, config};

const CLASSES: &str = "org.apache.kafka.coordinator.group.assignor";

#[test]
fn each_setting_reaches_its_field() {
    let ms = Duration::from_millis;
    let given = config(&format!(
        "offsets.topic.num.partitions=1 offsets.topic.replication.factor=2
         offsets.retention.minutes=3 offset.metadata.max.bytes=4 offsets.commit.timeout.ms=5
         group.min.session.timeout.ms=6 group.max.session.timeout.ms=7
         group.initial.rebalance.delay.ms=8 group.max.size=9
         group.coordinator.rebalance.protocols=classic group.consumer.session.timeout.ms=50000
         group.consumer.heartbeat.interval.ms=6000 group.consumer.assignment.interval.ms=10
         group.consumer.max.size=11 group.consumer.assignors={CLASSES}.RangeAssignor,uniform
         group.consumer.migration.policy=Upgrade"
    ));
    let expected = GroupConfig {
        offsets_topic_partitions: 1,
        offsets_topic_replication_factor: Some(2),
        offsets_retention: Duration::from_secs(180),
        offset_metadata_max_bytes: 4,
        commit_timeout: ms(5),
        classic: ClassicGroupConfig {
            session_timeouts: ms(6)..=ms(7),
            initial_rebalance_delay: Some(ms(8)),
            max_size: 9,
        },
        consumer: ConsumerGroupConfig {
            enabled: false,
            session_timeout: ms(50_000),
            heartbeat_interval: ms(6000),
            assignment_interval: ms(10),
            max_size: 11,
            assignors: vec![Assignor::Range, Assignor::Uniform],
            allows_upgrade: true,
            allows_downgrade: false,
        },
    };
    assert_eq!(given.groups, expected);
}

#[test]
fn what_adapts_by_default_is_left_open() {
    let GroupConfig { offsets_topic_replication_factor, classic, consumer, .. } = config("").groups;
    assert_eq!((offsets_topic_replication_factor, classic.initial_rebalance_delay), (None, None));
    assert!(consumer.enabled && consumer.allows_upgrade && consumer.allows_downgrade);
}

#[test]
fn a_note_on_an_offset_always_fits_its_record() {
    assert_eq!(config("offset.metadata.max.bytes=99999").groups.offset_metadata_max_bytes, 32_767);
}

#[test]
fn timers_must_keep_to_their_bounds() {
    let session = "group.consumer.session.timeout.ms";
    let heartbeat = "group.consumer.heartbeat.interval.ms";
    let least = "group.consumer.min.assignment.interval.ms";
    assert_stops(&format!("{session}=44999"), session, "at least group.consumer.min.session");
    assert_stops(&format!("{heartbeat}=15001"), heartbeat, "which is 15000");
    assert_stops(&format!("{least}=15001"), least, "at most group.consumer.max.assignment");
    let equal = format!("{session}=5000 group.consumer.min.session.timeout.ms=1");
    assert_stops(&equal, heartbeat, "less than");
}

#[test]
fn only_built_in_assignors_are_taken_and_each_once() {
    let key = "group.consumer.assignors";
    assert_stops(&format!("{key}=uniform,com.example.Mine"), key, "cannot load Java classes");
    assert_stops(&format!("{key}=uniform,{CLASSES}.UniformAssignor"), key, "only once");
    assert_stops(&format!("{key}="), key, "one or more");
}

#[test]
fn the_classic_protocol_cannot_be_turned_off() {
    let key = "group.coordinator.rebalance.protocols";
    assert_stops(&format!("{key}=consumer"), key, "must include classic");
}
