//! Promises that go beyond Kafka's, and tests that configure or restart their node.

mod damage;
mod directories;
mod group_settings;
mod groups;
mod limits;
mod listeners;
mod restarts;
mod serving;
mod settings;
