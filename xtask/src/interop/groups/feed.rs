//! Continuous production.

use std::net::SocketAddr;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use ottla_records::Codec;

use super::PARTITIONS;
use crate::interop::driver::{Acks, Driver, Library};
use crate::interop::record::{self, Record};

const PAUSE: Duration = Duration::from_millis(250);

/// Runs `work` while every partition of `topic` keeps getting records.
pub fn feeding<T>(broker: SocketAddr, topic: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let mut producer = Driver::start(Library::FranzGo, broker)?;
    thread::scope(|scope| {
        let (working, done) = mpsc::channel::<()>();
        let feed = scope.spawn(move || -> Result<()> {
            loop {
                let record = |partition| Record::new(partition, record::now(), None, Some(b"work"));
                let records: Vec<Record> = (0..PARTITIONS).map(record).collect();
                producer.produce(topic, Acks::All, Codec::Uncompressed, &records)?;
                if done.recv_timeout(PAUSE) == Err(RecvTimeoutError::Disconnected) {
                    return Ok(());
                }
            }
        });
        let outcome = work();
        drop(working);
        // If both failed, it is likely that the work starved.
        feed.join().ok().context("the feed panicked")?.context("feeding the topic")?;
        outcome
    })
}
