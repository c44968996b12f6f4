use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use openraft::EntryPayload;
use ottla_platform::sim::{Crash, SeededRandom, SimDisk};
use ottla_platform::{Access, BLOCK_SIZE};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::raft::{Entry, LogId, SnapshotMeta, Term, Vote, Voter};

const DIRECTORY: &str = "/metadata";

fn create_on(disk: &SimDisk, seed: u64) -> Result<Journal, JournalError> {
    let random = Arc::new(SeededRandom::new(seed));
    Journal::open_or_create(&*disk.mount(), random, DIRECTORY.as_ref(), NodeId(1))
}

fn open_on(disk: &SimDisk, seed: u64) -> Result<Journal, JournalError> {
    Journal::open(&*disk.mount(), Arc::new(SeededRandom::new(seed)), DIRECTORY.as_ref())
}

fn path(name: &str) -> PathBuf {
    Path::new(DIRECTORY).join(name)
}

fn log_id(index: u64) -> LogId {
    LogId::new(Term { term: 2, node_id: 1 }, index)
}

fn append(contents: &Contents, bytes: Vec<u8>) -> Operation {
    let log_id = log_id(contents.last_log_id().map_or(0, |last| last.index + 1));
    Operation::Append(vec![Entry {
        log_id,
        payload: EntryPayload::Normal(Bytes::from(bytes).into()),
    }])
}

fn snapshot(contents: &Contents) -> Operation {
    let meta = SnapshotMeta { last_log_id: contents.last_log_id(), ..SnapshotMeta::default() };
    Operation::Snapshot(StoredSnapshot { meta, records: "image".into() })
}

fn any_operation(contents: &Contents, random: &mut SmallRng) -> Operation {
    let some_entry = contents.entries.get(random.random_range(0..4)).map(|entry| entry.log_id);
    match (random.random_range(0..8), some_entry) {
        (0, _) => Operation::Vote(Vote::new(random.random(), 1)),
        (1, _) => snapshot(contents),
        (2, Some(last)) => Operation::TruncateAfter(Some(last)),
        (3, Some(last)) => Operation::PurgeThrough(last),
        _ => append(contents, vec![random.random(); random.random_range(0..3 * BLOCK_SIZE)]),
    }
}

/// Writes through one fault after another, and returns the first broken promise.
fn suffer_faults(disk: &SimDisk, seed: u64) -> Result<(), String> {
    let mut random = SmallRng::seed_from_u64(seed);
    // What was acknowledged, and what was being written. Empty until the first start has ended.
    let mut allowed = Vec::new();
    for _ in 0..30 {
        let changes = random.random_range(0..20);
        match random.random_range(0..3) {
            0 => disk.crash_after(changes, Crash::Kill),
            1 => disk.crash_after(changes, Crash::PowerLoss),
            _ => disk.fail_after(changes),
        }
        let open = if allowed.is_empty() { create_on } else { open_on };
        let mut journal = match open(disk, random.random()) {
            Ok(journal) => journal,
            Err(error) if disk.has_fault_planned() => return Err(error.to_string()),
            Err(_) => continue,
        };
        if !allowed.is_empty() && !allowed.contains(journal.contents()) {
            return Err("an acknowledged write is gone".into());
        }
        // Raft does nothing with what it has recovered before it has stored a vote.
        let mut expected = journal.contents().clone();
        allowed.push(expected.clone());
        loop {
            let operation = any_operation(&expected, &mut random);
            expected.apply(operation.clone());
            if journal.write(vec![operation]).is_err() {
                allowed.push(expected);
                break;
            }
            allowed = vec![expected.clone()];
        }
    }
    Ok(())
}

#[test]
fn no_kill_power_loss_or_io_error_loses_an_acknowledged_write() {
    for seed in 0..300 {
        assert_eq!(suffer_faults(&SimDisk::new(seed), seed), Ok(()), "seed {seed}");
    }
}

#[test]
fn the_fault_test_notices_a_disk_that_does_not_sync() {
    let disk = SimDisk::new(0);
    disk.ignore_syncs();
    assert!(suffer_faults(&disk, 0).is_err());
}

/// A journal in its second generation, with a block for its first frame and one for each entry.
fn journal_with(entries: usize) -> (SimDisk, Contents) {
    let disk = SimDisk::new(0);
    let mut journal = create_on(&disk, 0).unwrap();
    journal.write(vec![snapshot(journal.contents())]).unwrap();
    for _ in 0..entries {
        journal.write(vec![append(journal.contents(), vec![7; 100])]).unwrap();
    }
    disk.crash(Crash::PowerLoss);
    (disk, journal.contents().clone())
}

#[test]
fn damage_to_any_acknowledged_frame_is_reported_with_its_place() {
    for frame in (0..4).map(|block| block * BLOCK_SIZE as u64) {
        for byte in 0..60 {
            let (disk, _) = journal_with(3);
            disk.flip_byte(&path("raft-1.log"), frame + byte);
            let expected =
                format!("metadata log /metadata/raft-1.log: it is damaged at byte {frame}");
            assert_eq!(open_on(&disk, 1).err().unwrap().to_string(), expected);
        }
    }
}

#[test]
fn a_shortened_log_is_not_taken_for_a_torn_one() {
    let (disk, _) = journal_with(3);
    let log = disk.mount().open(&path("raft-1.log"), Access::Buffered).unwrap();
    log.set_size(3 * BLOCK_SIZE as u64).unwrap();
    assert_eq!(open_on(&disk, 1).err().unwrap().path, path("raft-1.log"));
}

#[test]
fn one_damaged_seal_loses_nothing_and_two_are_reported() {
    for (entries, slot) in (0..3).flat_map(|entries| [(entries, 0), (entries, BLOCK_SIZE as u64)]) {
        let (disk, contents) = journal_with(entries);
        disk.flip_byte(&path("raft.seals"), slot);
        assert_eq!(*open_on(&disk, 1).unwrap().contents(), contents);

        disk.flip_byte(&path("raft.seals"), 0);
        disk.flip_byte(&path("raft.seals"), BLOCK_SIZE as u64);
        assert_eq!(create_on(&disk, 2).err().unwrap().path, path("raft.seals"));
    }
}

#[test]
fn a_missing_file_is_named() {
    for name in ["raft-0.log", "raft-1.log", "raft.seals"] {
        let (disk, _) = journal_with(1);
        disk.mount().remove(&path(name)).unwrap();
        assert_eq!(open_on(&disk, 1).err().unwrap().path, path(name));
    }
}

#[test]
fn a_newer_format_is_not_taken_for_damage() {
    let (disk, _) = journal_with(0);
    let mut newer = frame::encode(Generation::default(), 0, &());
    newer[8] = 2;
    let checksum = crc_fast::crc32_iscsi(&newer[..44]);
    newer[44..48].copy_from_slice(&checksum.to_le_bytes());
    disk.mount().open(&path("raft.seals"), Access::Buffered).unwrap().write_at(&newer, 0).unwrap();
    assert!(open_on(&disk, 1).err().unwrap().to_string().contains("format version 2"));
}

/// Much of the encoding is openraft's, and a new release of that must not change it unnoticed.
#[test]
fn format_version_one_never_changes() {
    let voters = BTreeMap::from([(1, Voter::default())]);
    let members = openraft::Membership::new(vec![BTreeSet::from([1])], voters).unwrap();
    let mut contents =
        Contents::new(Identity { node: NodeId(1), directory: DirectoryId(uuid::Uuid::nil()) });
    let operations = [
        Operation::Vote(Vote::new_committed(2, 1)),
        Operation::Append(vec![
            Entry { log_id: log_id(5), payload: EntryPayload::Membership(members) },
            Entry { log_id: log_id(6), payload: EntryPayload::Blank },
        ]),
        append(&contents, vec![9]),
        Operation::TruncateAfter(Some(log_id(7))),
        Operation::PurgeThrough(log_id(4)),
        snapshot(&contents),
    ];
    contents.apply(operations[0].clone());
    let stored: [&[u8]; 8] = [
        &[0, 2, 1, 1],
        &[1, 2, 2, 1, 5, 2, 1, 1, 1, 1, 1, 0, 0, 2, 1, 6, 0],
        &[1, 1, 2, 1, 0, 1, 1, 9],
        &[2, 1, 2, 1, 7],
        &[3, 2, 1, 4],
        b"\x04\0\0\0\0\0\x05image",
        &[2, 16, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],
        &[1, 2, 1, 1, 0, 0, 0],
    ];
    assert_eq!(postcard::to_stdvec(&(operations, contents)).unwrap(), stored.concat());
}
