//! Produce, in two halves: appending, which keeps the connection's order, and answering, which
//! waits for the commit while later requests are appended.

mod check;
mod refusals;

use std::task::{Context, Poll, ready};

use ottla_partition::{Accepted, Commit};
use ottla_protocol::messages::produce_request::PartitionProduceData;
use ottla_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, PartitionProduceResponse, TopicProduceResponse,
};
use ottla_protocol::messages::{ProduceRequest, ProduceResponse};
use ottla_protocol::{Outbox, ResponseError};
use ottla_records::{Batch, BatchError, Timestamp, TimestampType};

pub use refusals::Refusals;

use self::check::Checker;
use super::codes::{self, Refusal, refusal};
use super::{RequestError, wire};
use crate::broker::Broker;
use crate::view::{LocalTopic, TopicKey};

pub struct PendingProduce {
    response: ProduceResponse,
    version: i16,
    correlation_id: i32,
    commit: Commit,
    batches: u32,
    wants_reply: bool,
    overflowed_refusals: bool,
}

/// Why one partition's batch was not appended.
enum Rejection {
    Batch(BatchError),
    Other(Refusal),
}

impl<E: Into<Refusal>> From<E> for Rejection {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

struct Appender<'a> {
    checker: Checker<'a>,
    refusals: &'a mut Refusals,
    commit: Commit,
    batches: u32,
    has_valid_acks: bool,
    has_transactional_id: bool,
    now: Timestamp,
}

pub async fn begin(
    broker: &Broker,
    refusals: &mut Refusals,
    request: ProduceRequest,
    version: i16,
    correlation_id: i32,
) -> PendingProduce {
    let (view, now) = (broker.view(), broker.now());
    let mut appender = Appender {
        checker: Checker::new(broker, version, now),
        refusals,
        commit: Commit::default(),
        batches: 0,
        has_valid_acks: (-1..=1).contains(&request.acks),
        has_transactional_id: request.transactional_id.is_some(),
        now,
    };
    let mut topics = Vec::with_capacity(request.topic_data.len());
    for topic in request.topic_data {
        let key = wire::topic_key(&topic.name, topic.topic_id, version >= 13);
        let local = view.topic(&key);
        let mut partitions = Vec::with_capacity(topic.partition_data.len());
        for data in topic.partition_data {
            let index = data.index;
            let producer =
                data.records.as_deref().and_then(|records| Batch::first(records).ok()?.producer());
            let answer = match appender.append(&key, local, data).await {
                Ok(answer) => answer,
                Err(rejection) => {
                    let answer = rejected(rejection, version);
                    appender.refusals.note(&key, index, producer, answer.error_code);
                    answer
                }
            };
            partitions.push(answer.with_index(index));
            appender.batches += 1;
        }
        // A copy, so that the frame is free once its batches are in a round.
        let name = wire::topic_name(&topic.name);
        topics.push(
            TopicProduceResponse::default()
                .with_name(name)
                .with_topic_id(topic.topic_id)
                .with_partition_responses(partitions),
        );
    }
    broker.flush();
    appender.checker.share_thread().await;
    PendingProduce {
        response: ProduceResponse::default().with_responses(topics),
        version,
        correlation_id,
        commit: appender.commit,
        batches: appender.batches,
        wants_reply: request.acks != 0,
        overflowed_refusals: appender.refusals.is_overfull(),
    }
}

impl Appender<'_> {
    async fn append(
        &mut self,
        key: &TopicKey<&str>,
        topic: Result<&LocalTopic, ResponseError>,
        data: PartitionProduceData,
    ) -> Result<PartitionProduceResponse, Rejection> {
        let (topic, partition) = (topic?, topic?.partition(data.index)?);
        if !self.has_valid_acks {
            return Err(ResponseError::InvalidRequiredAcks.into());
        } else if topic.is_internal {
            return Err(Refusal::new(
                ResponseError::InvalidTopicException,
                "only brokers write to this topic",
            )
            .into());
        }
        let rules = self.checker.rules(&topic.config);
        let batch = self
            .checker
            .check(data.records.unwrap_or_default(), rules)
            .await
            .map_err(Rejection::Batch)?;
        if batch.batch().is_transactional() {
            return Err(match self.has_transactional_id {
                true => Refusal::new(
                    ResponseError::InvalidTxnState,
                    "this release of Ottla has no transactions",
                )
                .into(),
                false => ResponseError::TransactionalIdAuthorizationFailed.into(),
            });
        }
        self.refusals.admit(key, data.index, batch.batch().producer(), partition)?;
        let Accepted { base_offset, duplicate_of, log_start_offset, .. } = partition
            .produce(batch, rules.timestamp_type, self.now, &self.commit, self.batches)
            .map_err(refusal)?;
        let append_time =
            (rules.timestamp_type == TimestampType::LogAppendTime).then_some(self.now);
        Ok(PartitionProduceResponse::default()
            .with_base_offset(base_offset.to_wire())
            .with_log_append_time_ms(duplicate_of.or(append_time).unwrap_or(Timestamp::NONE).0)
            .with_log_start_offset(log_start_offset.to_wire()))
    }
}

fn rejected(rejection: Rejection, version: i16) -> PartitionProduceResponse {
    let (refusal, record_errors) = match rejection {
        Rejection::Other(refusal) => (refusal, Vec::new()),
        Rejection::Batch(error) => {
            let records = error.record_errors().iter().map(|record| {
                BatchIndexAndErrorMessage::default()
                    .with_batch_index(record.index)
                    .with_batch_index_error_message(Some(record.fault.to_string().into()))
            });
            let records = records.collect();
            (refusal(error), records)
        }
    };
    PartitionProduceResponse::default()
        .with_error_code(codes::for_client(refusal.code, version >= 4))
        .with_error_message(refusal.message)
        .with_record_errors(record_errors)
        .with_base_offset(-1)
}

impl PendingProduce {
    /// What it takes of a connection's allowance.
    pub fn weight(&self) -> usize {
        1 + self.response.responses.len() + self.batches as usize
    }

    /// Why no later request of its connection may be read. Without a reply, a closed connection
    /// is all that can tell a producer to refresh its metadata.
    pub fn closes_connection(&self) -> Option<RequestError> {
        if self.overflowed_refusals {
            return Some(RequestError::TooManyRefusals);
        }
        let mut partitions = self
            .response
            .responses
            .iter()
            .filter(|_| !self.wants_reply)
            .flat_map(|topic| &topic.partition_responses);
        partitions
            .find_map(|partition| ResponseError::try_from_code(partition.error_code))
            .map(RequestError::Unacknowledged)
    }

    /// The request's timeout does not apply: as in Kafka, it bounds only the wait for followers.
    pub fn poll_commit(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let mut failures = ready!(self.commit.poll(cx));
        if !failures.is_empty() {
            failures.sort_by_key(|(batch, _)| std::cmp::Reverse(*batch));
            let answers =
                self.response.responses.iter_mut().flat_map(|topic| &mut topic.partition_responses);
            for (batch, answer) in (0..).zip(answers) {
                if let Some((_, error)) = failures.pop_if(|(failed, _)| *failed == batch) {
                    *answer =
                        rejected(refusal(error).into(), self.version).with_index(answer.index);
                }
            }
        }
        Poll::Ready(())
    }

    /// Once it is committed.
    pub fn answer(self, outbox: &mut Outbox) -> Result<(), RequestError> {
        if self.wants_reply {
            return Ok(outbox.push_response(
                self.correlation_id,
                &self.response,
                self.version,
                Vec::new(),
            )?);
        }
        self.closes_connection().map_or(Ok(()), Err)
    }
}
