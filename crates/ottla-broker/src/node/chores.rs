//! What a node does unasked. Each chore sleeps until it has work.

use std::sync::Arc;
use std::time::Duration;

use ottla_platform::MemoryBudget;
use ottla_records::Timestamp;
use tokio::time::sleep;

use crate::broker::Broker;

const TRIM_AFTER: Duration = Duration::from_secs(3);

/// A sweep visits every partition, so producers that fall due close together go in one.
const SHORTEST_SWEEP_INTERVAL: Duration = Duration::from_secs(2);

/// The wall clock may have been set meanwhile.
const LONGEST_SWEEP_INTERVAL: Duration = Duration::from_secs(600);

pub async fn expire_producers(broker: Arc<Broker>) {
    let expiration = broker.config.producer_id_expiration;
    loop {
        let (now, view) = (broker.now(), broker.view());
        let before = Timestamp(now.0.saturating_sub_unsigned(expiration.as_millis() as u64));
        let sweep = move || {
            view.partitions().filter_map(|partition| partition.expire_producers(before)).min()
        };
        let idlest = broker.platform.blocking(sweep).await.unwrap_or(now).min(now);
        let due_in = expiration.saturating_sub(Duration::from_millis(now.0.abs_diff(idlest.0)));
        sleep(due_in.clamp(SHORTEST_SWEEP_INTERVAL, LONGEST_SWEEP_INTERVAL)).await;
    }
}

pub async fn free_idle_buffers(memory: MemoryBudget) {
    loop {
        memory.until_trimmable().await;
        sleep(TRIM_AFTER).await;
        memory.trim();
    }
}
