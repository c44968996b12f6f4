//! Consumer groups. Each member is a process that reports what happens to it in its group's
//! journal, and [`ledger`] holds that journal to the promises of a group.

pub mod churn;
mod client;
mod feed;
mod group;
mod java;
mod ledger;
mod tools;

use super::Test;
use crate::broker::Options;

/// More than any group has members, so that each member has work.
const PARTITIONS: usize = 6;

/// The tests that share a broker with others.
pub fn tests() -> Vec<Test> {
    java::tests().into_iter().chain(tools::tests()).collect()
}

/// Under the consumer protocol it is the broker that says how often members report.
pub fn with_quick_heartbeats(options: Options) -> Options {
    options
        .setting("group.consumer.heartbeat.interval.ms", 500)
        .setting("group.consumer.min.heartbeat.interval.ms", 500)
}
