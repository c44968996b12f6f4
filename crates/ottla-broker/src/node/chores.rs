//! What a node does unasked. Each chore sleeps until it has work.

use std::sync::Arc;
use std::time::Duration;

use ottla_coordinator::groups::Groups;
use ottla_coordinator::runtime::Runtime;
use ottla_metadata::Image;
use ottla_platform::{MemoryBudget, Platform};
use ottla_records::Timestamp;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::broker::Broker;
use crate::groups;
use crate::view::{Applier, View};

const TRIM_AFTER: Duration = Duration::from_secs(3);

/// A sweep visits every partition, so producers that fall due close together go in one.
const SHORTEST_SWEEP_INTERVAL: Duration = Duration::from_secs(2);

/// The wall clock may have been set meanwhile.
const LONGEST_SWEEP_INTERVAL: Duration = Duration::from_secs(600);

pub async fn follow_metadata(
    platform: Platform,
    mut images: watch::Receiver<Arc<Image>>,
    mut applier: Applier,
    coordinator: Arc<Runtime<Groups>>,
    views: watch::Sender<Arc<View>>,
) {
    while images.changed().await.is_ok() {
        let image = images.borrow_and_update().clone();
        let coordinator = coordinator.clone();
        let apply = move || {
            let view = applier.apply(image);
            groups::follow(&coordinator, &view);
            (view, applier)
        };
        let view;
        (view, applier) = platform.blocking(apply).await;
        views.send_replace(view);
    }
}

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
