//! Starting, stopping, idling, and running short of disk or memory.

use std::time::Duration;

use ottla_platform::sim::Crash;
use ottla_platform::{BLOCK_SIZE, MemoryBudget};
use ottla_records::Offset;
use ottla_store::{AppendError, Options, StoreError};

use crate::machine::DIRECTORY;
use crate::scene::{Scene, UNLIMITED};

#[test]
fn a_restart_after_a_clean_close_replays_nothing() {
    for (sync, rounds) in [true, false].into_iter().flat_map(|sync| (1..20).map(move |n| (sync, n)))
    {
        let mut scene = Scene::new(|options| (options.sync, options.sizes.round) = (sync, 100));
        for _ in 0..rounds {
            // The keeper lags, so at some of these a checkpoint is waiting for its barrier.
            scene.append(0).unwrap();
            while scene.machine.threads.step_named("writer") {}
            scene.machine.threads.step_named("keeper");
        }
        (0..20).for_each(|_| scene.append(1).unwrap());

        scene.machine.close(&scene.store).unwrap();

        assert_eq!(scene.append(0), Err(AppendError::Offline));
        assert!(scene.restart_whole().iter().all(|log| log.owner.0.lock().replayed == 0));
    }
}

#[test]
fn a_crash_after_an_idle_spell_replays_nothing() {
    let mut scene = Scene::new(|_| ());
    scene.write_rounds(3);
    scene.machine.threads.settle();
    assert!(scene.restart_whole().iter().all(|log| log.owner.0.lock().replayed == 0));
}

#[test]
fn open_files_stay_capped() {
    let mut scene = Scene::new(|options| options.sizes.file_runs = 1);
    scene.write_rounds(200);
    scene.read_whole();
    assert!(scene.machine.files(".data").len() >= 200);
    assert!(scene.machine.disk.open_files() <= 130);

    scene.restart_whole();
    assert!(scene.machine.disk.open_files() <= 130);
}

/// The runs of a sealed file are found through its index, so `read_cached` would miss them.
fn in_one_file(adjust: impl FnOnce(&mut Options)) -> Scene {
    Scene::new(|options| {
        (options.sizes.file, options.sizes.file_runs) = (1 << 30, 1 << 20);
        adjust(options);
    })
}

/// Whether the first partition's run from so many rounds ago is in memory.
fn is_cached(scene: &Scene, rounds_ago: u64) -> bool {
    let state = scene.state(0);
    let start = Offset(state.end.0 - 2 * rounds_ago);
    scene.store.read_cached(&*state.log, start..start + 2, UNLIMITED).is_some()
}

/// Writes 60 rounds with a reader 30 behind, and returns whether that ends up served from memory.
fn trail(scene: &mut Scene) -> bool {
    scene.write_rounds(30);
    let follow = |_| {
        scene.write_rounds(1);
        is_cached(scene, 30)
    };
    let served: Vec<_> = (0..30).map(follow).collect();
    assert!(!served[0], "the cache was large with nobody trailing");
    served[29]
}

#[test]
fn the_cache_grows_for_a_trailing_reader_and_shrinks_without_it() {
    let mut scene = in_one_file(|_| ());
    assert!(trail(&mut scene));

    for _ in 0..8 {
        scene.idle(Duration::from_secs(1));
        scene.write_rounds(1);
    }
    assert!(is_cached(&scene, 1));
    assert!(!is_cached(&scene, 10));
}

#[test]
fn the_cache_stays_within_its_limit_and_the_budget() {
    let mut limited = in_one_file(|options| options.cache_limit = 20 * BLOCK_SIZE);
    assert!(!trail(&mut limited));

    let mut pressed = in_one_file(|options| options.budget = MemoryBudget::new(20 * BLOCK_SIZE));
    assert!(!trail(&mut pressed));
}

#[test]
fn an_idle_store_frees_its_cache_and_keeps_no_timer() {
    for slab in [2 * BLOCK_SIZE, 1 << 20] {
        let mut scene = in_one_file(|options| options.sizes.slab = slab);
        assert!(trail(&mut scene));
        scene.idle(Duration::from_millis(20));
        scene.idle(Duration::from_secs(3));
        assert!(is_cached(&scene, 30), "the reader was not given time to catch up");

        scene.machine.threads.settle();

        assert!(!is_cached(&scene, 1));
        scene.read_whole();
    }
}

#[test]
fn a_reply_keeps_its_bytes_while_buffers_are_reused() {
    let mut scene = Scene::new(|_| ());
    scene.write_rounds(1);
    let (state, all) = (scene.state(0).clone(), Offset(0)..Offset(2));
    let reply = scene.store.read_cached(&*state.log, all.clone(), UNLIMITED).unwrap();

    scene.write_rounds(40);

    assert_eq!(reply.pieces.concat(), state.read(&all, UNLIMITED).0);
}

#[test]
fn a_full_disk_refuses_appends_restarts_and_recovers_with_room() {
    let mut scene = Scene::new(|_| ());
    scene.machine.disk.set_capacity(300 << 10);
    while scene.append(0).is_ok() {
        scene.machine.threads.run();
    }
    assert_eq!(scene.append(0), Err(AppendError::Full));
    assert!(scene.state(0).is_acknowledged());
    assert!(scene.machine.disk.mount().space(DIRECTORY.as_ref()).unwrap().available > 0);

    scene.restart_whole();
    scene.machine.threads.run();
    assert_eq!(scene.append(0), Err(AppendError::Full));

    scene.machine.disk.set_capacity(1 << 30);
    scene.idle(Duration::from_secs(1));
    scene.write_rounds(1);
    scene.restart_whole();
}

#[test]
fn a_failed_sync_takes_the_store_offline_and_acknowledges_nothing() {
    let mut scene = Scene::new(|_| ());
    scene.write_rounds(1);
    scene.append(0).unwrap();
    // The write succeeds.
    scene.machine.disk.fail_after(1);
    scene.machine.threads.run();

    assert!(!scene.state(0).is_acknowledged());
    assert!(scene.state(1).log.owner.0.lock().is_offline);
    assert_eq!(scene.append(1), Err(AppendError::Offline));
    let error = scene.machine.close(&scene.store).unwrap_err();
    assert!(matches!(*error, StoreError::Sync { .. }));

    scene.machine.crash(Crash::Kill);
    assert_eq!(scene.machine.open().unwrap().logs[0].durable_end(), Offset(2));
}
