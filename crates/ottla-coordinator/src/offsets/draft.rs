//! A commit whose partitions have been checked one by one, before its group has had a say.

use std::sync::Arc;

use ottla_metadata::{Image, Topic};

use crate::groups::{Commit, GroupError, PartitionCommit};
use crate::record::MAX_STRING_BYTES;

pub(crate) struct Draft<'a> {
    pub commit: &'a Commit<'a>,
    /// For each partition, its topic's name or what is wrong with it.
    checked: Vec<Result<&'a Arc<str>, GroupError>>,
}

impl<'a> Draft<'a> {
    pub fn new(commit: &'a Commit<'a>, image: &'a Image, max_metadata: usize) -> Self {
        let mut last: Option<&Arc<Topic>> = None;
        let check = |PartitionCommit { partition, metadata, .. }: &PartitionCommit<'_>| {
            last =
                last.filter(|t| t.id == partition.topic).or_else(|| image.topic(partition.topic));
            let topic = last.ok_or(GroupError::UnknownTopic)?;
            if partition.index as usize >= topic.partitions.len() {
                return Err(GroupError::UnknownPartition);
            }
            // For all its name, Kafka's setting counts Java's characters.
            if metadata.len() > MAX_STRING_BYTES || metadata.encode_utf16().count() > max_metadata {
                return Err(GroupError::OffsetMetadataTooLarge);
            }
            Ok(&topic.name)
        };
        Self { commit, checked: commit.offsets.iter().map(check).collect() }
    }

    /// Each with its topic's name.
    pub fn accepted(&self) -> impl Iterator<Item = (&Arc<str>, &PartitionCommit<'_>)> {
        let pairs = self.checked.iter().zip(self.commit.offsets);
        pairs.filter_map(|(topic, commit)| Some((*topic.as_ref().ok()?, commit)))
    }

    pub fn into_outcomes(self, verdict: Result<(), GroupError>) -> Vec<Result<(), GroupError>> {
        let outcome = |checked: Result<_, _>| match checked {
            Err(error @ (GroupError::UnknownTopic | GroupError::UnknownPartition)) => Err(error),
            checked => verdict.clone().and(checked.map(drop)),
        };
        self.checked.into_iter().map(outcome).collect()
    }
}
