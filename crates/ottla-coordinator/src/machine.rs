//! What the runtime asks of the state that it hosts.

use ottla_metadata::Image;
use ottla_platform::Instant;
use ottla_records::Timestamp;
use rand::rngs::SmallRng;

/// One shard's state. Requests are its own methods, which take a [`Step`].
///
/// It runs ahead of its log: a step's records are applied at once, and whatever it answers is held
/// back until all records so far are committed. If they cannot be, the machine is thrown away.
pub trait Machine: Send + Sized + 'static {
    type Record: Stored + Send;
    /// The answer to a request that waits for other requests, or for time.
    type Reply: Send;

    /// The only way in which durable state changes, live and in recovery.
    fn apply(&mut self, record: &Self::Record);

    /// The log has been replayed: start the timers, and catch up with the metadata.
    fn on_loaded(&mut self, step: &mut Step<'_, Self>);

    /// The metadata was `before`, and is now the step's.
    fn on_metadata(&mut self, before: &Image, step: &mut Step<'_, Self>);

    fn next_deadline(&self) -> Option<Instant>;

    fn on_deadline(&mut self, step: &mut Step<'_, Self>);
}

/// A record of an internal topic, in Kafka's format.
pub trait Stored: Sized {
    fn encode_key(&self, key: &mut Vec<u8>);

    /// Returns false, having written nothing, for a tombstone.
    fn encode_value(&self, value: &mut Vec<u8>) -> bool;

    /// `None` for a kind of record that this release does not know, which is skipped.
    fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Option<Self>, BadRecord>;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadRecord(pub &'static str);

/// Stands for a caller that waits for a [`Machine::Reply`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub u64);

/// All that one step may know of the world, and all that it wants done.
pub struct Step<'a, M: Machine> {
    pub now: Instant,
    pub wall_clock: Timestamp,
    pub image: &'a Image,
    pub random: &'a mut SmallRng,
    /// Already applied. They are committed together, or not at all.
    pub records: &'a mut Vec<M::Record>,
    pub replies: &'a mut Vec<(Ticket, M::Reply)>,
}
