//! A Produce request that is built once and sent many times.

use std::ops::Range;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use bytes::Bytes;
use ottla_protocol::messages::ProduceRequest;
use ottla_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use ottla_protocol::{decode, decode_request_header};
use ottla_records::{BatchBuilder, ProducerId, Timestamp, TopicId, sequence_after, set_producer};
use rand::RngCore;

use super::Shape;
use super::wire::{self, LENGTH_PREFIX};

/// What the Java client of Kafka 4.4 sends.
pub const PRODUCE_VERSION: i16 = 13;

const ACKS_ALL: i16 = -1;
const TIMEOUT_MS: i32 = 30_000;

/// It follows the length, the API key and the version.
const CORRELATION_ID: Range<usize> = 8..12;

/// One batch for each of some partitions, which get no other batches from this producer.
pub struct Template {
    frame: Vec<u8>,
    batches: Vec<Range<usize>>,
    batch_bytes: u64,
    records_per_batch: i32,
    next_sequence: i32,
}

impl Template {
    pub fn new(
        topic: TopicId,
        partitions: Range<u32>,
        shape: Shape,
        random: &mut impl RngCore,
    ) -> Result<Self> {
        let now = Timestamp(SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis().try_into()?);
        let partitions = partitions.map(|index| {
            let mut batch = BatchBuilder::new(shape.codec);
            for _ in 0..shape.records {
                batch.push(now, None, Some(&shape.values.next(random)));
            }
            let partition = PartitionProduceData::default().with_index(index.cast_signed());
            partition.with_records(Some(batch.build()))
        });
        let topic = TopicProduceData::default()
            .with_topic_id(topic.0)
            .with_partition_data(partitions.collect());
        let request = ProduceRequest::default()
            .with_acks(ACKS_ALL)
            .with_timeout_ms(TIMEOUT_MS)
            .with_topic_data(vec![topic]);

        let frame = Bytes::from(wire::encode(&request, PRODUCE_VERSION, 0)?);
        let batches = find_batches(&frame)?;
        Ok(Self {
            frame: frame.into(),
            batch_bytes: batches.iter().map(|batch| batch.len() as u64).sum(),
            batches,
            records_per_batch: shape.records.try_into()?,
            next_sequence: 0,
        })
    }

    /// Turns the frame into the next request for its partitions.
    pub fn renew(&mut self, producer: ProducerId, correlation_id: i32) {
        self.frame[CORRELATION_ID].copy_from_slice(&correlation_id.to_be_bytes());
        for batch in &self.batches {
            set_producer(&mut self.frame[batch.clone()], producer, 0, self.next_sequence);
        }
        self.next_sequence = sequence_after(self.next_sequence, self.records_per_batch);
    }

    pub fn frame(&self) -> &[u8] {
        &self.frame
    }

    pub fn batch_bytes(&self) -> u64 {
        self.batch_bytes
    }
}

fn find_batches(frame: &Bytes) -> Result<Vec<Range<usize>>> {
    let mut body = frame.slice(LENGTH_PREFIX..);
    decode_request_header(&mut body)?;
    let request: ProduceRequest = decode(&mut body, PRODUCE_VERSION, usize::MAX)?;
    let partitions = request.topic_data.into_iter().flat_map(|topic| topic.partition_data);
    // Decoded records are slices of the frame.
    let range_of = |batch: Bytes| {
        let start = batch.as_ptr().addr() - frame.as_ptr().addr();
        start..start + batch.len()
    };
    Ok(partitions.filter_map(|partition| partition.records).map(range_of).collect())
}

#[cfg(test)]
mod tests {
    use ottla_records::Batch;
    use rand::SeedableRng;
    use rand::rngs::SmallRng;

    use super::*;
    use crate::bench::workloads::BULK;

    #[test]
    fn each_renewal_continues_the_sequence_under_a_valid_crc() {
        let (topic, random) = (TopicId(Default::default()), &mut SmallRng::seed_from_u64(1));
        let mut template = Template::new(topic, 4..7, BULK, random).unwrap();
        for (correlation_id, sequence) in [(70, 0), (71, 16), (72, 32)] {
            template.renew(ProducerId(9), correlation_id);

            let frame = Bytes::copy_from_slice(template.frame());
            let header = decode_request_header(&mut frame.slice(LENGTH_PREFIX..)).unwrap();
            assert_eq!(header.correlation_id, correlation_id);
            let seen = find_batches(&frame).unwrap().into_iter().map(|range| {
                let batch = Batch::first(&frame[range]).unwrap();
                let producer = batch.producer().unwrap();
                (batch.crc_matches(), producer.producer_id, producer.first_sequence)
            });
            assert_eq!(seen.collect::<Vec<_>>(), [(true, ProducerId(9), sequence); 3]);
        }
    }
}
