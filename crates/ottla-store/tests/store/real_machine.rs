//! What a simulation cannot show: real threads, and a real file system's rules for direct I/O.

use ottla_platform::{MemoryBudget, Platform};
use ottla_records::{BatchBuilder, Codec, LeaderEpoch, Offset, Timestamp, batches};
use ottla_store::{Log, Opened, Options, Sizes, Store};

use crate::owner::{Digest, digest_with, partition};
use crate::scene::UNLIMITED;

const BATCHES: u64 = 600;

#[tokio::test]
async fn threads_append_and_tail_at_once_and_a_restart_finds_it_all() {
    for sync in [true, false] {
        let (platform, directory) = (Platform::real(), tempfile::tempdir().unwrap());
        let options = Options {
            directory: directory.path().join("log-0"),
            create: true,
            sync,
            cache_limit: 1 << 20,
            budget: MemoryBudget::new(1 << 30),
            sizes: Sizes { file: 128 << 10, least_cache: 16 << 10, ..Sizes::default() },
        };
        let store = Store::open::<Digest>(&platform, options.clone()).unwrap().store;
        let digests = std::thread::scope(|scope| {
            let store = &store;
            let threads = [0, 1, 2].map(|index| scope.spawn(move || append_and_tail(store, index)));
            threads.map(|thread| thread.join().unwrap())
        });
        store.close();
        store.ended().await.unwrap();

        let Opened { store, logs } = Store::open::<Digest>(&platform, options).unwrap();
        assert_eq!(logs.len(), digests.len());
        for log in logs {
            let digest = digests[log.partition().index as usize];
            assert_eq!(log.owner.0.lock().digest, digest);
            assert_eq!(read_on(&store, &*log, (Offset(0), 0)), (Offset(BATCHES), digest));
        }
        store.close();
        store.ended().await.unwrap();
    }
}

/// Returns the digest of the log.
fn append_and_tail(store: &Store, index: usize) -> u64 {
    let log = store.create_log(partition(index), Digest::default());
    let mut read = (Offset(0), 0);
    for offset in (0..BATCHES).map(Offset) {
        let mut builder = BatchBuilder::new(Codec::Uncompressed);
        builder.push(Timestamp(0), None, Some(&vec![index as u8; 3 * offset.0 as usize]));
        let mut batch = builder.build().to_vec();
        ottla_records::stamp(&mut batch, offset, LeaderEpoch(0));

        let mut known = log.owner.0.lock();
        known.digest = digest_with(known.digest, &batch);
        store.append(&log, batch.into(), offset, LeaderEpoch(0)).unwrap();
        drop(known);
        store.flush();
        while offset.0 % 10 == 9 && read.0 <= offset {
            assert!(!store.has_failed());
            read = read_on(store, &*log, read);
            std::thread::yield_now();
        }
    }
    assert_eq!(read.1, log.owner.0.lock().digest);
    read.1
}

/// Carries a reader's offset and digest on to the durable end.
fn read_on(store: &Store, log: &Log, from: (Offset, u64)) -> (Offset, u64) {
    let records = store.read(log, from.0..Offset(u64::MAX), UNLIMITED).unwrap();
    batches(&records.pieces.concat()).fold(from, |(_, digest), batch| {
        assert!(batch.crc_matches());
        (batch.end_offset(), digest_with(digest, batch.as_bytes()))
    })
}
