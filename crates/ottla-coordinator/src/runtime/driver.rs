//! The task of a shard: it loads the machine, and then keeps its time.

use std::sync::Arc;
use std::time::Duration;

use ottla_partition::PartitionError;
use ottla_records::Offset;
use tokio::time::{sleep, timeout_at};

use super::Unavailable;
use super::log::ReplayError;
use super::shard::Shard;
use crate::Machine;

/// How often a full disk is asked for room, and a failed read is tried again.
const RETRY: Duration = Duration::from_millis(500);

pub async fn drive<M: Machine>(shard: Arc<Shard<M>>) {
    let mut is_first_load = true;
    while !shard.lock().has_ended() {
        let (machine, end) = match load(&shard).await {
            Ok(loaded) => loaded,
            Err(reason) => return shard.lock().end(reason),
        };
        if std::mem::take(&mut is_first_load) {
            let mut shard = shard.lock();
            shard.install(machine, end);
            shard.start();
        } else {
            // The disk was full. Were the machine to start now, each write would cost a load.
            shard.lock().install(machine, end);
            until_there_is_room(&shard).await;
            shard.lock().start();
        }
        while let Ok(deadline) = shard.visit(Duration::ZERO, |shard| shard.keep_time()).await {
            match deadline {
                Some(deadline) => _ = timeout_at(deadline, shard.bell.notified()).await,
                None => shard.bell.notified().await,
            }
        }
    }
}

/// A new machine that has replayed the whole log, and where that ends.
async fn load<M: Machine>(shard: &Shard<M>) -> Result<(M, Offset), Unavailable> {
    let mut unread = shard.log.settled().await.map_err(|_| Unavailable::NotCoordinator)?;
    let mut machine = (shard.host.new_machine)();
    while !unread.is_empty() {
        let log = shard.log.clone();
        let replay = move || (log.replay_some(&mut machine, &mut unread), machine, unread);
        let turn = shard.host.reads.acquire().await;
        let replayed;
        (replayed, machine, unread) = shard.host.platform.blocking(replay).await;
        drop(turn);
        match replayed {
            Ok(()) => {}
            // The partition has logged why. It may be a passing lack, such as of file descriptors.
            Err(ReplayError::Read(_, PartitionError::Unreadable)) => sleep(RETRY).await,
            Err(error) => {
                tracing::error!("{shard} cannot be loaded, so all in it is unavailable: {error}");
                return Err(Unavailable::Damaged);
            }
        }
    }
    Ok((machine, unread.end))
}

async fn until_there_is_room<M: Machine>(shard: &Shard<M>) {
    sleep(RETRY).await;
    while shard.log.partition.is_disk_full() {
        sleep(RETRY).await;
    }
    tracing::info!("{shard} takes writes again");
}
