//! The group machine, driven by hand in simulated time.

mod classic;
mod consumer;
mod conversion;
mod history;
mod limits;
mod offsets;
mod requests;
mod shard;
mod simulation;
