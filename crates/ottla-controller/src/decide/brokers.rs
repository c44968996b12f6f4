//! A broker's registration, and what it means for the partitions that it holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use ottla_metadata::{
    Broker, BrokerEpoch, Endpoint, Image, LeadershipChange, Partition, Record, Replica,
};
use ottla_records::{DirectoryId, LeaderEpoch, NodeId};

use super::Decision;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registration {
    pub id: NodeId,
    pub rack: Option<String>,
    /// By listener name.
    pub endpoints: BTreeMap<String, Endpoint>,
    /// The log directories that are online.
    pub directories: Vec<DirectoryId>,
}

pub fn register_broker(image: &Image, registration: &Registration) -> Decision<BrokerEpoch> {
    let Registration { id, rack, endpoints, directories } = registration.clone();
    let epoch = BrokerEpoch(image.last_broker_epoch().0 + 1);
    let broker = Broker { id, epoch, rack, endpoints, directories, fenced: false };
    let mut records = vec![Record::RegisterBroker(Arc::new(broker))];
    let mut image = image.clone();
    image.apply(&records[0]);

    let topics = image.topics().filter_map(|topic| {
        let changes: Vec<_> = topic
            .iter()
            .filter_map(|(partition, state)| after_restart(&image, id, partition.index, state))
            .collect();
        (!changes.is_empty()).then_some((topic.id, changes))
    });
    let topics: Vec<_> = topics.collect();
    if !topics.is_empty() {
        records.push(Record::ChangeLeadership(topics));
    }
    Decision { records, reply: epoch }
}

/// `image` already holds the new registration.
fn after_restart(
    image: &Image,
    restarted: NodeId,
    index: u32,
    partition: &Partition,
) -> Option<LeadershipChange> {
    let mut isr = partition.isr.to_vec();
    // The last member stays, as it alone has every record: it leads when its directory is back.
    if !is_online(image, partition.replica_on(restarted)?) && isr.len() > 1 {
        isr.retain(|member| *member != restarted);
    }
    let candidates = || {
        let in_sync = partition.replicas.iter().filter(|replica| isr.contains(&replica.broker));
        in_sync.filter(|replica| is_online(image, replica)).map(|replica| replica.broker)
    };
    let incumbent = candidates().find(|broker| Some(*broker) == partition.leader);
    let leader = incumbent.or_else(|| candidates().next());

    // A leader sends records to its followers before it has synced them. If it resumed in its old
    // epoch after a crash, it could give the same offset and epoch to other records.
    let new_epoch = leader != partition.leader || leader == Some(restarted);
    (new_epoch || *isr != *partition.isr).then(|| LeadershipChange {
        index,
        isr: isr.into(),
        leader,
        leader_epoch: LeaderEpoch(partition.leader_epoch.0 + u32::from(new_epoch)),
        partition_epoch: partition.partition_epoch + 1,
    })
}

fn is_online(image: &Image, replica: &Replica) -> bool {
    let broker = image.broker(replica.broker);
    broker.is_some_and(|broker| !broker.fenced && broker.directories.contains(&replica.directory))
}
