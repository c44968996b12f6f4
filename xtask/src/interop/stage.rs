//! What the tests share: the broker's address, and drivers that stay up from test to test.

use std::collections::btree_map::{BTreeMap, Entry};
use std::net::SocketAddr;

use anyhow::{Context, Result};

use super::driver::{Driver, Library};
use crate::process::{self, PATIENCE};

pub struct Stage {
    pub broker: SocketAddr,
    drivers: BTreeMap<Library, Driver>,
    test: String,
    topics_named: usize,
}

impl Stage {
    pub fn new(broker: SocketAddr) -> Self {
        Self { broker, drivers: BTreeMap::new(), test: String::new(), topics_named: 0 }
    }

    pub fn begin(&mut self, test: &str) {
        test.clone_into(&mut self.test);
        self.topics_named = 0;
    }

    pub fn driver(&mut self, library: Library) -> Result<&mut Driver> {
        Ok(match self.drivers.entry(library) {
            Entry::Occupied(running) => running.into_mut(),
            Entry::Vacant(place) => place.insert(Driver::start(library, self.broker)?),
        })
    }

    /// The quickest driver, for setting up and checking what another client is tested on.
    pub fn assistant(&mut self) -> Result<&mut Driver> {
        self.driver(Library::FranzGo)
    }

    /// A name that no topic has yet.
    pub fn topic_name(&mut self) -> String {
        self.topics_named += 1;
        format!("{}-{}", self.test.replace('.', "-"), self.topics_named)
    }

    /// A new topic that is ready for use.
    pub fn topic(&mut self, partitions: usize, configs: &[&str]) -> Result<String> {
        let topic = self.topic_name();
        self.create(&topic, partitions, configs)?;
        Ok(topic)
    }

    pub fn create(&mut self, topic: &str, partitions: usize, configs: &[&str]) -> Result<()> {
        self.assistant()?.create(topic, partitions, configs)?;
        self.await_partitions(topic, partitions)
    }

    /// The end offset of each partition.
    pub fn ends(&mut self, topic: &str, partitions: usize) -> Result<Vec<usize>> {
        let assistant = self.assistant()?;
        (0..partitions)
            .map(|partition| assistant.offset(topic, partition, "latest")?.context("no end"))
            .collect()
    }

    /// Kafka confirms a change to a topic before its broker has acted on it.
    pub fn await_partitions(&mut self, topic: &str, partitions: usize) -> Result<()> {
        let assistant = self.assistant()?;
        (0..partitions).try_for_each(|partition| {
            eventually(|| assistant.offset(topic, partition, "latest")).map(drop)
        })
    }
}

/// Tries until `attempt` succeeds. If it never does, the error includes its last.
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let mut last_error = String::new();
    process::poll("the broker to catch up", PATIENCE, || {
        Ok(attempt().inspect_err(|error| last_error = format!("{error:#}")).ok())
    })
    .map_err(|timeout| timeout.context(last_error))
}
