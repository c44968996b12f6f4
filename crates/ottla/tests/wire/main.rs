//! The real binary, as its clients and its operator see it. Each test has a node of its own.
//!
//! The tests outside [`ours`] state how Apache Kafka 4.4 behaves. To check that they do, point
//! them at one Kafka node with default settings:
//!
//! ```text
//! OTTLA_TEST_BOOTSTRAP=localhost:9092 cargo test -p ottla --test wire -- --skip ours::
//! ```
#![cfg(unix)]
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

mod api_versions;
mod cluster;
mod compression;
mod configs;
mod create_partitions;
mod create_topics;
mod delete_topics;
mod fetch;
mod fetch_sessions;
mod framing;
mod groups;
mod idempotence;
mod metadata;
mod offsets;
mod ours;
mod produce;
mod support;
