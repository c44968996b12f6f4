//! Bounds on the number of partitions, so that no request can exhaust the memory of every node.

use ottla_metadata::Image;

/// Kafka's is 10,000.
pub const MAX_PARTITIONS_PER_REQUEST: usize = 250_000;

/// In a whole cluster.
pub const MAX_PARTITIONS: usize = 2_000_000;

/// POLICY_VIOLATION.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LimitError {
    /// Every topic of the request gets it, as in Kafka.
    #[error("one request can create at most {MAX_PARTITIONS_PER_REQUEST} partitions")]
    Request,
    #[error("a cluster can have at most {MAX_PARTITIONS} partitions")]
    Cluster,
}

/// The partitions that the cluster can still take.
pub struct Allowance(usize);

impl Allowance {
    /// Takes the number of partitions that each topic of a request asks for.
    pub fn for_request(
        image: &Image,
        counts: impl Iterator<Item = usize>,
    ) -> Result<Self, LimitError> {
        if counts.fold(0, usize::saturating_add) > MAX_PARTITIONS_PER_REQUEST {
            return Err(LimitError::Request);
        }
        Ok(Self(MAX_PARTITIONS.saturating_sub(image.partition_count())))
    }

    pub fn take(&mut self, partitions: usize) -> Result<(), LimitError> {
        self.0 = self.0.checked_sub(partitions).ok_or(LimitError::Cluster)?;
        Ok(())
    }
}
