//! Cuts each topic into consecutive ranges, one for each subscriber, in one order for all topics.
//!
//! So topics with the same subscribers and as many partitions are co-partitioned: whoever has
//! partition 3 of one has partition 3 of all.

use ottla_records::PartitionId;

use super::Member;
use super::pool::Pool;

pub fn assign(members: &[Member<'_>], pools: Vec<Pool>, targets: &mut [Vec<PartitionId>]) {
    for mut pool in pools {
        // A static member comes back under a new id, and must find its old ranges.
        pool.members.sort_unstable_by_key(|&index| {
            let Member { id, instance_id, .. } = members[index];
            (instance_id.is_none(), instance_id, id)
        });
        let count = pool.members.len();
        for topic in pool.topics {
            let size = topic.partitions as usize;
            let mut partitions = topic.partition_ids();
            for (rank, &member) in pool.members.iter().enumerate().take(size) {
                let share = size / count + usize::from(rank < size % count);
                targets[member].extend(partitions.by_ref().take(share));
            }
        }
    }
}
