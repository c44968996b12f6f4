//! Damage is never served, good records stay, and no offset is used twice. What should be there
//! and is not is an error.

use std::path::Path;
use std::time::Duration;

use ottla_platform::sim::Crash;
use ottla_platform::{Access, BLOCK_SIZE};
use ottla_records::{BATCH_PREFIX_SIZE, Offset, batches};
use ottla_store::{Log, ReadError, Store, StoreError};

use crate::machine::{DIRECTORY, Machine};
use crate::model::State;
use crate::scene::{Scene, UNLIMITED};

/// Of the bytes that are not zero, the tests flip one in this many.
const STRIDE: usize = 23;

#[test]
fn a_byte_flipped_after_a_clean_close_costs_at_most_its_run() {
    let scene = filled();
    scene.machine.close(&scene.store).unwrap();
    flip_throughout(&scene);
}

#[test]
fn a_byte_flipped_after_a_kill_costs_at_most_its_run() {
    flip_throughout(&killed());
}

#[test]
fn missing_indexes_catalogs_and_checkpoints_are_rebuilt() {
    let mut scene = killed();
    let (indexes, catalogs) = (scene.machine.files(".index"), scene.machine.files(".catalog"));
    [".index", ".catalog", ".checkpoint"].iter().for_each(|kind| remove(&scene.machine, kind));

    scene.restart_whole();
    scene.machine.threads.settle();

    assert!(scene.machine.files(".index").starts_with(&indexes));
    assert_eq!(scene.machine.files(".catalog"), catalogs);
    assert_eq!(scene.machine.files(".checkpoint").len(), 1);
}

#[test]
fn any_missing_data_file_is_an_error() {
    let scene = killed();
    for lost in scene.machine.files(".data") {
        let mut machine = copy_of(&scene.machine);
        machine.disk.mount().remove(&lost).unwrap();
        assert!(matches!(machine.open(), Err(StoreError::Missing { path }) if path == lost));
    }
}

#[test]
fn either_manifest_will_do_but_none_is_an_error() {
    let mut scene = killed();
    for copy in scene.machine.files("manifest") {
        let disk = scene.machine.disk.mount();
        disk.remove(&copy).unwrap();
        disk.sync_directory(Path::new(DIRECTORY)).unwrap();
        scene.restart_whole();
    }
    remove(&scene.machine, "manifest");
    assert!(matches!(scene.machine.open(), Err(StoreError::Missing { .. })));

    scene.machine.options.create = true;
    assert!(matches!(scene.machine.open(), Err(StoreError::Unlisted { .. })));
}

#[test]
fn a_missing_or_emptied_directory_is_an_error() {
    let mut machine = Machine::new(0);
    machine.options.create = false;
    assert!(matches!(machine.open(), Err(StoreError::Missing { .. })));

    let mut scene = killed();
    remove(&scene.machine, "");
    assert!(matches!(scene.machine.open(), Err(StoreError::Missing { .. })));
}

#[test]
fn a_synced_round_that_is_gone_whole_stops_the_start() {
    // The writer moves on to the next file while the keeper has yet to seal the first.
    let mut scene = Scene::new(|options| options.sizes.file = 3 * BLOCK_SIZE as u64);
    for _ in 0..5 {
        scene.append(0).unwrap();
        while scene.machine.threads.step_named("writer") {}
    }
    scene.machine.threads.pass(Duration::from_millis(20));
    while scene.machine.threads.step_named("writer") {}
    scene.machine.crash(Crash::Kill);

    for round in 0..5 {
        let mut machine = copy_of(&scene.machine);
        let (file, start) = (&machine.files(".data")[round / 3], round % 3 * BLOCK_SIZE);
        wipe_block(&machine, file, start);
        let Err(StoreError::Lost { path, position }) = machine.open() else {
            panic!("round {round} was dropped in silence")
        };
        assert_eq!((&path, position), (file, start as u64));
    }
}

#[test]
fn a_round_gone_from_an_indexed_file_costs_only_its_records() {
    let mut scene = filled();
    scene.machine.close(&scene.store).unwrap();
    wipe_block(&scene.machine, &scene.machine.files(".data")[0], 0);

    let opened = scene.machine.open().unwrap();

    let unread =
        read_around_damage(&scene.machine, &opened.store, &*opened.logs[0], scene.state(0));
    assert_eq!(unread, [Offset(0), Offset(1)]);
}

/// It has files of every kind, and records in one that is not sealed.
fn filled() -> Scene {
    let mut scene = Scene::new(|options| options.sizes.file = 4 * BLOCK_SIZE as u64);
    while scene.machine.files(".catalog").is_empty() {
        scene.write_rounds(1);
    }
    scene.write_rounds(1);
    // Until the writer has confirmed its last round, damage there looks like a torn write.
    scene.idle(Duration::from_millis(20));
    assert!(scene.machine.files(".checkpoint").len() > 1);
    scene
}

fn killed() -> Scene {
    let scene = filled();
    scene.machine.crash(Crash::Kill);
    scene
}

fn flip_throughout(scene: &Scene) {
    for path in scene.machine.files("") {
        let bytes = contents(&scene.machine, &path);
        let telling = (0..bytes.len()).filter(|&at| bytes[at] != 0).step_by(STRIDE);
        for position in telling.chain((2000..bytes.len()).step_by(BLOCK_SIZE)) {
            flip_and_check(scene, &path, &bytes, position);
        }
    }
}

fn flip_and_check(scene: &Scene, path: &Path, original: &[u8], position: usize) {
    let place = format!("byte {position} of {}", path.display());
    let mut machine = copy_of(&scene.machine);
    machine.disk.flip_byte(path, position as u64);
    let opened = machine.open().unwrap_or_else(|error| panic!("{place}: {error}"));

    assert_eq!(opened.logs.len(), 2, "{place}");
    for (index, log) in opened.logs.iter().enumerate() {
        let state = scene.state(index);
        assert_eq!(log.durable_end(), state.end, "{place}");
        let unread = read_around_damage(&machine, &opened.store, &**log, state);
        assert_eq!(unread, taken_by_flip(state, original, position), "{place}");
        assert!(log.owner.0.lock().digest == state.digest() || !unread.is_empty(), "{place}");
    }
    machine.threads.run();
    if path.extension().is_some_and(|kind| kind == "index" || kind == "catalog") {
        assert!(contents(&machine, path) == original, "{place} was not repaired");
    }
}

/// A flip in a batch takes that batch, and one in its prefix the whole run.
fn taken_by_flip(state: &State, file: &[u8], position: usize) -> Vec<Offset> {
    for batch in &state.batches {
        let starts = (position + 1).saturating_sub(batch.bytes.len())..=position;
        if let Some(start) = starts.into_iter().find(|&at| file[at..].starts_with(&batch.bytes)) {
            let (offset, run) = (batch.offsets.start, Offset(batch.offsets.start.0 / 2 * 2));
            let in_prefix = position - start < BATCH_PREFIX_SIZE;
            return if in_prefix { vec![run, run + 1] } else { vec![offset] };
        }
    }
    Vec::new()
}

/// Checks all that is served, and returns the offsets that were reported as damaged.
fn read_around_damage(machine: &Machine, store: &Store, log: &Log, state: &State) -> Vec<Offset> {
    let (mut next, mut unread, mut has_waited) = (Offset(0), Vec::new(), false);
    while next < state.end {
        match store.read(log, next..state.end, UNLIMITED) {
            Ok(records) => {
                assert!(records.size > 0);
                for batch in batches(&records.pieces.concat()) {
                    assert!(batch.as_bytes() == state.batches[next.0 as usize].bytes);
                    next = batch.end_offset();
                }
            }
            Err(ReadError::Damaged { offsets, .. }) => {
                unread.extend((offsets.start.0..offsets.end.0).map(Offset));
                next = offsets.end;
            }
            Err(ReadError::Store(error)) => {
                assert!(!std::mem::replace(&mut has_waited, true), "never repaired: {error}");
                machine.threads.run();
            }
        }
    }
    unread
}

fn copy_of(original: &Machine) -> Machine {
    let mut copy = Machine::new(2);
    copy.options = original.options.clone();
    let disk = copy.disk.mount();
    disk.create_directory(Path::new(DIRECTORY)).unwrap();
    for path in original.files("") {
        let file = disk.create(&path, Access::Buffered).unwrap();
        file.write_at(&contents(original, &path), 0).unwrap();
    }
    copy
}

fn contents(machine: &Machine, path: &Path) -> Vec<u8> {
    let file = machine.disk.mount().open(path, Access::Buffered).unwrap();
    let mut bytes = vec![0; file.size().unwrap() as usize];
    file.read_at(&mut bytes, 0).unwrap();
    bytes
}

fn wipe_block(machine: &Machine, path: &Path, start: usize) {
    let file = machine.disk.mount().open(path, Access::Buffered).unwrap();
    file.write_at(&[0; BLOCK_SIZE], start as u64).unwrap();
}

fn remove(machine: &Machine, kind: &str) {
    let disk = machine.disk.mount();
    machine.files(kind).iter().for_each(|path| disk.remove(path).unwrap());
    disk.sync_directory(Path::new(DIRECTORY)).unwrap();
}
