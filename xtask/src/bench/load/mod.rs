//! The load generator: producers and consumers that cost as little as a client can, so that the
//! cores are left to the broker. It knows an address and a topic, and nothing of who serves them
//! or of what is measured there.
//!
//! The producers share the caller's thread. Each consumer has its own.

mod consumer;
mod fetcher;
mod latency;
mod payload;
mod producer;
mod producers;
mod template;
mod wire;

use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use ottla_records::{Codec, Offset, ProducerId, TopicId};

use consumer::{Consumer, Lag};
pub use latency::Latencies;
pub use payload::Values;
use producers::Producers;
pub use wire::check;

/// A run fails if the broker leaves it waiting this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// What is sent, and how. Every connection is one idempotent producer, with acks=all, that goes
/// round all partitions.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub partitions: u32,
    pub connections: u32,
    /// Requests per connection.
    pub in_flight: usize,
    /// Per request, each for another partition. It divides `partitions`.
    pub batches: u32,
    /// Per batch.
    pub records: u32,
    pub values: Values,
    pub codec: Codec,
    /// Of all connections together. `None` is as fast as the broker answers.
    pub requests_per_second: Option<u32>,
    /// Each reads every partition.
    pub tailing_consumers: u32,
}

impl Shape {
    /// The records in one batch from each producer to each partition.
    pub fn records_per_lap(&self) -> u64 {
        u64::from(self.connections) * u64::from(self.partitions) * u64::from(self.records)
    }

    /// Flat out, the time to a consumer would measure only the length of a queue.
    fn is_timed_end_to_end(&self) -> bool {
        self.requests_per_second.is_some() && self.tailing_consumers > 0
    }
}

/// An empty topic that nobody else writes to.
pub struct Target {
    pub address: SocketAddr,
    pub topic: TopicId,
    /// One unused id, in its epoch 0, for each connection.
    pub producer_ids: Vec<ProducerId>,
    pub replies: Replies,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replies {
    Kafka,
    /// The correlation id and nothing more.
    Echo,
}

impl Target {
    /// A server that looks at no topic or producer.
    pub fn echo(address: SocketAddr, shape: Shape) -> Self {
        let producer_ids = (0..shape.connections).map(|id| ProducerId(id.into())).collect();
        Self { address, topic: TopicId(Default::default()), producer_ids, replies: Replies::Echo }
    }

    fn connect(&self) -> Result<TcpStream> {
        let socket = TcpStream::connect(self.address)
            .with_context(|| format!("connecting to {}", self.address))?;
        socket.set_nodelay(true)?;
        Ok(socket)
    }
}

/// What one run did. Everything in it was acknowledged without an error.
pub struct Outcome {
    /// Until the last acknowledgement.
    pub elapsed: Duration,
    pub records: u64,
    /// Of the record batches, as they were sent and are stored.
    pub bytes: u64,
    /// What the lagging consumer read meanwhile.
    pub lagging_bytes: u64,
    pub acknowledgement: Latencies,
    /// Of a paced run with tailing consumers.
    pub end_to_end: Option<Latencies>,
}

/// Connected clients. They can run many times, and carry on where they stopped.
pub struct Load {
    target: Target,
    shape: Shape,
    producers: Producers,
    tailing: Vec<Consumer>,
    lagging: Option<Consumer>,
    acknowledged: Arc<AtomicU64>,
}

impl Load {
    pub fn start(target: Target, shape: Shape) -> Result<Self> {
        let producers = Producers::connect(&target, shape)?;
        let tailing = (0..shape.tailing_consumers)
            .map(|_| Consumer::start(&target, shape, Offset(0), None))
            .collect::<Result<_>>()?;
        Ok(Self { target, shape, producers, tailing, lagging: None, acknowledged: Arc::default() })
    }

    /// Sends for `duration`. Returns once all is acknowledged, and read by the tailing consumers.
    /// Fails rather than send more than `byte_limit`.
    pub fn run(&mut self, duration: Duration, byte_limit: u64) -> Result<Outcome> {
        // What the lagging consumer has read since the last run belongs to neither.
        self.take_lagging_bytes()?;
        let tally = self.producers.run(duration, byte_limit, &self.acknowledged)?;
        let lagging_bytes = self.take_lagging_bytes()?;

        let mut arrivals = Vec::new();
        for consumer in &self.tailing {
            arrivals.push(consumer.await_records(tally.records)?);
        }
        let end_to_end =
            tally.departures.map(|departures| Latencies::end_to_end(departures, arrivals));
        Ok(Outcome {
            elapsed: tally.elapsed,
            records: tally.records,
            bytes: tally.bytes,
            lagging_bytes,
            acknowledgement: tally.latencies,
            end_to_end: end_to_end.transpose()?,
        })
    }

    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// In all runs so far.
    pub fn acknowledged_records(&self) -> u64 {
        self.acknowledged.load(Ordering::Relaxed)
    }

    /// Adds a consumer that starts `records` behind the producers, and comes no closer.
    pub fn add_lagging_consumer(&mut self, records: u64) -> Result<()> {
        let per_partition =
            self.acknowledged_records().saturating_sub(records) / u64::from(self.shape.partitions);
        let batch_start = Offset(per_partition - per_partition % u64::from(self.shape.records));
        let lag = Lag { records, acknowledged: self.acknowledged.clone() };
        self.lagging = Some(Consumer::start(&self.target, self.shape, batch_start, Some(lag))?);
        Ok(())
    }

    /// Ends the consumers' sessions, and reports any error that they met since the last run.
    pub fn stop(self) -> Result<()> {
        let consumers: Vec<_> = self.tailing.into_iter().chain(self.lagging).collect();
        consumers.iter().for_each(Consumer::ask_to_stop);
        consumers.into_iter().try_for_each(Consumer::await_stop)
    }

    fn take_lagging_bytes(&self) -> Result<u64> {
        self.lagging.as_ref().map_or(Ok(0), Consumer::take_bytes)
    }
}
