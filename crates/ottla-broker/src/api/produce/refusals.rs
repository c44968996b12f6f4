//! Keeping a new producer's pipelined batches in order when the first of them is refused.
//!
//! A partition takes any sequence number from a producer that it does not know. If the first batch
//! is refused with an error that the producer retries, and the second is accepted, the first can
//! never land (KAFKA-15591). The partition may not even exist at the time of the refusal, but the
//! two share a connection, so that is where it is remembered.

use std::collections::BTreeMap;

use ottla_partition::Partition;
use ottla_protocol::ResponseError;
use ottla_records::{ProducerId, Sequenced};

use crate::api::codes::Refusal;
use crate::view::TopicKey;

/// Past this, the connection is closed, which drops its pipelined batches just as well.
const MOST_REMEMBERED: usize = 4096;

#[derive(Default)]
pub struct Refusals(BTreeMap<(ProducerId, TopicKey, i32), Sequenced>);

impl Refusals {
    pub(super) fn note(
        &mut self,
        topic: &TopicKey<&str>,
        index: i32,
        batch: Option<Sequenced>,
        code: i16,
    ) {
        // The Java producer splits a batch that is too large, and sends the same sequence again.
        let may_be_split = batch.is_some_and(|batch| batch.first_sequence != batch.last_sequence);
        let is_retried = ResponseError::try_from_code(code).is_some_and(|error| {
            error.is_retriable() || (error == ResponseError::MessageTooLarge && may_be_split)
        });
        let could_exist = !matches!(topic, TopicKey::Name(name) if ottla_controller::check_topic_name(name).is_err());
        if let Some(batch) = batch.filter(|_| is_retried && could_exist && !self.is_overfull()) {
            let first = self.0.entry((batch.producer_id, topic.to_owned(), index)).or_insert(batch);
            if !is_behind(batch, *first) {
                *first = batch;
            }
        }
    }

    pub(super) fn admit(
        &mut self,
        topic: &TopicKey<&str>,
        index: i32,
        batch: Option<Sequenced>,
        partition: &Partition,
    ) -> Result<(), Refusal> {
        let Some(batch) = batch.filter(|_| !self.0.is_empty()) else { return Ok(()) };
        let key = (batch.producer_id, topic.to_owned(), index);
        match self.0.get(&key) {
            // Once the partition knows the producer, its own check keeps the order. The refused
            // batch may have come back by another connection.
            Some(refused) if is_behind(batch, *refused) && !partition.knows_producer(batch) => {
                Err(Refusal::new(
                    ResponseError::OutOfOrderSequenceNumber,
                    format!(
                        "the batch at sequence number {} was refused, and comes first",
                        refused.first_sequence
                    ),
                ))
            }
            _ => {
                self.0.remove(&key);
                Ok(())
            }
        }
    }

    pub(super) fn is_overfull(&self) -> bool {
        self.0.len() > MOST_REMEMBERED
    }
}

/// Whether `batch` comes after `first` in one epoch. Sequence numbers wrap at 2^31.
fn is_behind(batch: Sequenced, first: Sequenced) -> bool {
    let distance = batch.first_sequence.wrapping_sub(first.first_sequence) & i32::MAX;
    batch.producer_epoch == first.producer_epoch && (1..1 << 30).contains(&distance)
}
