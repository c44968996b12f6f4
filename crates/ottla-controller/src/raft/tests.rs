use std::path::Path;

use openraft::StorageError;
use openraft::testing::log::{StoreBuilder, Suite};
use ottla_platform::sim::SimDisk;
use ottla_records::NodeId;

use super::*;

struct EmptyStore;

impl StoreBuilder<Types, LogStore, StateMachine> for EmptyStore {
    async fn build(&self) -> Result<((), LogStore, StateMachine), StorageError<Types>> {
        let platform = Platform { disk: SimDisk::new(0).mount(), ..Platform::real() };
        let (disk, random) = (&*platform.disk, platform.random.clone());
        let journal = Journal::open_or_create(disk, random, Path::new("/m"), NodeId(0)).unwrap();
        let log = LogStore::new(platform.clone(), journal);
        Ok(((), log.clone(), StateMachine::restore(platform, log).await.unwrap()))
    }
}

#[tokio::test(start_paused = true)]
async fn the_store_passes_the_suite_of_openraft() {
    seeded(&Platform::real(), Suite::test_all(EmptyStore)).await.unwrap();
}
