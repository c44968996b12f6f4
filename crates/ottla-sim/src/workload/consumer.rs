//! A consumer of every partition, with an incremental fetch session.

use std::collections::BTreeMap;

use ottla_client::ResponseError;
use ottla_client::messages::FetchRequest;
use ottla_client::messages::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};
use ottla_client::messages::fetch_response::PartitionData;
use ottla_records::{Offset, PartitionId, TopicId, batches};

use super::{Client, answered};
use crate::ledger::Ends;
use crate::{Invariant, Violation};

pub struct Consumer {
    client: Client,
    max_bytes: i32,
    positions: BTreeMap<PartitionId, Offset>,
    high_watermarks: BTreeMap<PartitionId, Offset>,
    session: Session,
}

#[derive(Default)]
struct Session {
    id: i32,
    epoch: i32,
    /// The positions that the node has been told.
    told: BTreeMap<PartitionId, Offset>,
}

impl Consumer {
    /// It starts at the beginning of each log, and takes about `max_bytes` at a time.
    pub fn new(client: Client, max_bytes: i32) -> Self {
        let (positions, high_watermarks, session) = Default::default();
        Self { client, max_bytes, positions, high_watermarks, session }
    }

    /// Goes back to the beginning of each log, within its session.
    pub fn rewind(&mut self) {
        self.positions.clear();
    }

    /// Reads to the end of each log, which is past all that any client has learnt of.
    pub async fn catch_up(&mut self) -> Result<(), Violation> {
        while !self.is_caught_up() {
            self.poll().await?;
        }
        Ok(())
    }

    fn is_caught_up(&self) -> bool {
        let mut ledger = self.client.ledger();
        ledger.partitions().into_iter().all(|partition| {
            let position = self.positions.get(&partition);
            position >= Some(&ledger.log(partition).end())
                && position == self.high_watermarks.get(&partition)
        })
    }

    /// Fetches once.
    pub async fn poll(&mut self) -> Result<(), Violation> {
        let connection = self.client.connection().await;
        let partitions = self.client.ledger().partitions();
        let position = |id| self.positions.get(id).copied().unwrap_or(Offset(0));
        self.positions = partitions.iter().map(|id| (*id, position(id))).collect();
        let ends = partitions.iter().map(|&id| (id, self.client.ledger().log(id).ends()));
        let known: BTreeMap<_, _> = ends.collect();

        let response = answered(connection.send(&self.request()).await);
        // Unless this fetch turns out well, the next one asks for a session in place of this one.
        let epoch = std::mem::take(&mut self.session.epoch);
        self.session.told.clear();
        let Some(response) = response else {
            self.client.back_off().await;
            return Ok(());
        };
        if let Some(error) = ResponseError::try_from_code(response.error_code) {
            return self.client.bear(error, "Fetch").await;
        }
        self.session.id = response.session_id;
        if response.session_id != 0 {
            (self.session.epoch, self.session.told) = (epoch + 1, self.positions.clone());
        }
        for topic in response.responses {
            for data in topic.partitions {
                let index = data.partition_index.cast_unsigned();
                let partition = PartitionId { topic: TopicId(topic.topic_id), index };
                self.take_in(partition, data, known[&partition]).await?;
            }
        }
        Ok(())
    }

    /// Names only what has changed since the node was last told.
    fn request(&self) -> FetchRequest {
        let Session { id, epoch, told } = &self.session;
        let (mut moved, mut gone) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for (partition, position) in &self.positions {
            if told.get(partition) != Some(position) {
                let wanted = FetchPartition::default()
                    .with_partition(partition.index.cast_signed())
                    .with_fetch_offset(position.to_wire())
                    .with_partition_max_bytes(self.max_bytes);
                moved.entry(partition.topic.0).or_default().push(wanted);
            }
        }
        for partition in told.keys().filter(|partition| !self.positions.contains_key(partition)) {
            gone.entry(partition.topic.0).or_default().push(partition.index.cast_signed());
        }
        let moved = moved.into_iter().map(|(topic, partitions)| {
            FetchTopic::default().with_topic_id(topic).with_partitions(partitions)
        });
        let gone = gone.into_iter().map(|(topic, partitions)| {
            ForgottenTopic::default().with_topic_id(topic).with_partitions(partitions)
        });
        FetchRequest::default()
            .with_session_id(*id)
            .with_session_epoch(*epoch)
            .with_min_bytes(1)
            .with_max_bytes(self.max_bytes)
            .with_max_wait_ms(100)
            .with_topics(moved.collect())
            .with_forgotten_topics_data(gone.collect())
    }

    async fn take_in(
        &mut self,
        partition: PartitionId,
        data: PartitionData,
        known: Ends,
    ) -> Result<(), Violation> {
        let position = self.positions.get_mut(&partition).expect("it was asked for");
        match ResponseError::try_from_code(data.error_code) {
            None => {}
            Some(ResponseError::UnknownTopicId) => {
                return self.client.ledger().found_missing(partition.topic);
            }
            Some(ResponseError::OffsetOutOfRange) => {
                let detail = format!("{partition} no longer reaches {position}");
                return Invariant::SeenRecordsStay.broken(detail);
            }
            Some(error) => return self.client.bear(error, "Fetch").await,
        }
        let mut ledger = self.client.ledger();
        let log = ledger.log(partition);
        let high_watermark = Offset::from_wire(data.high_watermark).expect("a high watermark");
        log.ends_at(high_watermark, known)?;
        self.high_watermarks.insert(partition, high_watermark);
        for batch in batches(&data.records.unwrap_or_default()) {
            log.seen(batch, *position)?;
            *position = batch.end_offset();
        }
        Ok(())
    }
}
