//! Validating batches where it costs least without holding up other connections: on the network
//! thread if it is quick, elsewhere if it is not.

use bytes::Bytes;
use ottla_config::{CompressionType, TopicConfig};
use ottla_records::{
    Batch, BatchError, Codec, Compression, Rules, Timestamp, TimestampType, ValidBatch, validate,
};

use crate::broker::Broker;

/// About ten milliseconds of the slowest codec. It is also what a request may expand before it
/// lets other connections have the thread.
const QUICK_EXPANSION: usize = 16 << 20;

/// Compressing is slower by far than expanding.
const QUICK_RECOMPRESSION: usize = 16 << 10;

/// After a request that expanded this much, other connections get the thread before its next one.
const FAIR_SHARE: usize = 256 << 10;

pub struct Checker<'a> {
    broker: &'a Broker,
    version: i16,
    now: Timestamp,
    work_since_yield: usize,
    has_expanded: bool,
}

impl<'a> Checker<'a> {
    pub fn new(broker: &'a Broker, version: i16, now: Timestamp) -> Self {
        Self { broker, version, now, work_since_yield: 0, has_expanded: false }
    }

    pub fn rules(&self, topic: &TopicConfig) -> Rules {
        let with_level = |codec, level| Some(Compression { codec, level: Some(level) });
        Rules {
            max_batch_bytes: topic.max_message_bytes,
            compression: match topic.compression_type {
                CompressionType::Producer => None,
                CompressionType::Uncompressed => Some(Codec::Uncompressed.into()),
                CompressionType::Snappy => Some(Codec::Snappy.into()),
                CompressionType::Gzip => with_level(Codec::Gzip, topic.gzip_level),
                CompressionType::Lz4 => with_level(Codec::Lz4, topic.lz4_level),
                CompressionType::Zstd => with_level(Codec::Zstd, topic.zstd_level),
            },
            timestamp_type: match topic.timestamp_type {
                ottla_config::TimestampType::CreateTime => TimestampType::CreateTime,
                ottla_config::TimestampType::LogAppendTime => TimestampType::LogAppendTime,
            },
            now: self.now,
            timestamp_before_max: topic.timestamp_before_max,
            timestamp_after_max: topic.timestamp_after_max,
            keys_required: topic.compact,
            zstd_allowed: self.version >= 7,
            max_decompressed_record_bytes: topic.max_decompressed_message_bytes,
            max_expanded_bytes: self.broker.config.max_decompressed_batch_bytes,
        }
    }

    pub async fn check(&mut self, records: Bytes, rules: Rules) -> Result<ValidBatch, BatchError> {
        if self.work_since_yield >= QUICK_EXPANSION {
            self.work_since_yield = 0;
            tokio::task::yield_now().await;
        }
        let codec = Batch::first(&records).ok().and_then(|batch| batch.codec());
        self.has_expanded |= codec != Some(Codec::Uncompressed);
        let recompresses = rules.compression.is_some_and(|target| Some(target.codec) != codec);
        let quick = if recompresses { QUICK_RECOMPRESSION } else { QUICK_EXPANSION };
        if !recompresses || records.len() <= quick {
            let limit = quick.min(rules.max_expanded_bytes);
            let outcome = validate(records.clone(), &Rules { max_expanded_bytes: limit, ..rules });
            let work = outcome.as_ref().map_or(limit, ValidBatch::expanded_size);
            self.work_since_yield += work * (QUICK_EXPANSION / quick);
            if !matches!(outcome, Err(BatchError::ExpandsTooFar { .. }))
                || limit == rules.max_expanded_bytes
            {
                return outcome;
            }
        }
        Box::pin(self.check_elsewhere(records, rules, recompresses)).await
    }

    /// A producer that always has another request ready would otherwise keep the thread.
    pub async fn share_thread(&self) {
        if self.has_expanded && self.work_since_yield >= FAIR_SHARE {
            tokio::task::yield_now().await;
        }
    }

    async fn check_elsewhere(
        &self,
        records: Bytes,
        rules: Rules,
        may_be_small: bool,
    ) -> Result<ValidBatch, BatchError> {
        let Broker { platform, recompressions, large_expansions, .. } = self.broker;
        if may_be_small && QUICK_EXPANSION < rules.max_expanded_bytes {
            let (records, rules) =
                (records.clone(), Rules { max_expanded_bytes: QUICK_EXPANSION, ..rules });
            let _turn = recompressions.acquire().await;
            match platform.blocking(move || validate(records, &rules)).await {
                Err(BatchError::ExpandsTooFar { .. }) => {}
                outcome => return outcome,
            }
        }
        let _turn = large_expansions.acquire().await;
        platform.blocking(move || validate(records, &rules)).await
    }
}
