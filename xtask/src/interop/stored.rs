//! Batches as the broker holds them. Client libraries hide how a batch was compressed.

use std::net::SocketAddr;

use anyhow::{Result, bail, ensure};
use ottla_client::messages::fetch_request::{FetchPartition, FetchTopic};
use ottla_client::messages::{FetchRequest, TopicName};
use ottla_client::{Connection, ConnectionOptions, Platform, StrBytes};
use ottla_records::{Codec, batches};

/// The last version that names a topic rather than its id.
const FETCH_VERSION: i16 = 12;

pub struct StoredBatch {
    pub codec: Option<Codec>,
    pub records: u64,
    pub idempotent: bool,
}

/// Every batch of a partition that starts at offset 0. There is at least one.
#[tokio::main(flavor = "current_thread")]
pub async fn fetch(broker: SocketAddr, topic: &str, partition: usize) -> Result<Vec<StoredBatch>> {
    let options = ConnectionOptions::default();
    let connection = Connection::open(&Platform::real(), &broker.to_string(), options).await?;
    let mut stored = Vec::new();
    let mut offset = 0;
    loop {
        let wanted = FetchPartition::default()
            .with_partition(partition.try_into()?)
            .with_fetch_offset(offset)
            .with_partition_max_bytes(8 << 20);
        let name = TopicName(StrBytes::from_string(topic.to_owned()));
        let topics = vec![FetchTopic::default().with_topic(name).with_partitions(vec![wanted])];
        let request = FetchRequest::default().with_topics(topics);
        let response = connection.send_at(FETCH_VERSION, &request).await?;

        let Some(data) = response.responses.first().and_then(|topic| topic.partitions.first())
        else {
            bail!("a fetch from {topic} got error {} and no partition", response.error_code);
        };
        ensure!(data.error_code == 0, "a fetch from {topic} got error {}", data.error_code);
        let start = offset;
        for batch in batches(data.records.as_deref().unwrap_or_default()) {
            ensure!(batch.crc_matches(), "the batch at offset {offset} has a wrong CRC");
            let records = batch.offset_count();
            let idempotent = batch.producer().is_some();
            stored.push(StoredBatch { codec: batch.codec(), records, idempotent });
            offset += i64::try_from(records)?;
        }
        ensure!(offset > start, "a fetch from {topic} at offset {start} got no batch");
        if offset >= data.high_watermark {
            return Ok(stored);
        }
    }
}
