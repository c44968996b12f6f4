//! Consumer groups in both protocols, and their offsets.

mod admin;
mod classic;
mod commits;
mod consumer;
mod conversion;
mod offsets_topic;
mod static_members;
