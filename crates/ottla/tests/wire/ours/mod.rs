//! Promises that go beyond Kafka's, and tests that configure or restart their node.

mod damage;
mod directories;
mod limits;
mod listeners;
mod restarts;
mod serving;
mod settings;
