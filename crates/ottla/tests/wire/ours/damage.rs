//! Files that have changed or gone while the node was down.

use std::fs;
use std::path::PathBuf;

use crate::support::*;

fn data_files(launch: &Launch) -> Vec<PathBuf> {
    let paths = fs::read_dir(launch.path("data/log-0")).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "data")).collect()
}

/// Hands `spoil` the one file that holds `value`, and where in it that is.
fn spoil_at(launch: &Launch, value: &str, spoil: impl Fn(&mut Vec<u8>, usize)) {
    let holders = data_files(launch).into_iter().filter_map(|path| {
        let at = fs::read(&path).unwrap().windows(value.len()).position(|w| w == value.as_bytes());
        Some((path, at?))
    });
    let (path, at) = only(holders.collect());
    let mut bytes = fs::read(&path).unwrap();
    spoil(&mut bytes, at);
    fs::write(path, bytes).unwrap();
}

const VALUES: [&str; 3] = ["the first value", "the second value", "the third value"];

/// A node that has ended, with [`VALUES`] in each of two partitions, and in capitals in the other.
async fn ended_by(signal: Signal) -> (Launch, [Partition; 2]) {
    let launch = Launch::new();
    let node = launch.start().await;
    let [partition, neighbour] = node.new_partitions().await;
    for value in VALUES {
        let both = [(&partition, batch(&[value])), (&neighbour, batch(&[&value.to_uppercase()]))];
        let answers = only(node.ask(&produce(both)).await.responses).partition_responses;
        assert!(answers.iter().all(|answer| answer.error_code == 0), "{answers:?}");
    }
    node.stop(signal).await;
    (launch, [partition, neighbour])
}

/// Checks that only the record at `lost` cannot be read, and that its offset stays taken.
async fn assert_only_lost(node: &Client, partition: &Partition, lost: usize) {
    for version in versions(ApiKey::Fetch) {
        for offset in 0..VALUES.len() {
            let fetched = node.ask_at(version, &long_poll(partition.fetch(offset as i64))).await;
            let fetched = fetched.sole();
            if offset == lost {
                assert_eq!(status(fetched.error_code), Err(CorruptMessage), "v{version}");
                assert_eq!(fetched.records, Some(Bytes::new()));
            } else {
                // A reply that went on behind the damage would hide it from the consumer.
                let end = if offset < lost { lost } else { VALUES.len() };
                assert_eq!(values(&fetched), VALUES[offset..end], "v{version} from {offset}");
            }
        }
    }
    assert_eq!(node.offset_at(partition, LATEST).await, Ok(VALUES.len() as i64));
}

#[tokio::test]
async fn a_flipped_bit_costs_its_own_batch_and_no_other() {
    // After a kill, damage to the very last write cannot be told from a torn one.
    let cases = [0, 1, 2].map(|lost| (Signal::TERM, lost));
    for (signal, lost) in cases.into_iter().chain([(Signal::KILL, 0), (Signal::KILL, 1)]) {
        let (launch, [partition, neighbour]) = ended_by(signal).await;
        spoil_at(&launch, VALUES[lost], |bytes, at| bytes[at] ^= 1);

        let node = launch.start().await;
        assert_only_lost(&node, &partition, lost).await;
        assert_eq!(node.values(&neighbour).await, VALUES.map(str::to_uppercase));
        assert!(node.log().contains(".data"), "the damaged file is not named");

        let node = node.restart(signal).await;
        assert_only_lost(&node, &partition, lost).await;
        assert_eq!(node.produce(&partition, batch(&["next"])).await, Ok(3));
    }
}

#[tokio::test]
async fn a_changed_offset_is_noticed_though_the_batchs_own_crc_does_not_cover_it() {
    for signal in [Signal::TERM, Signal::KILL] {
        let (launch, [partition, _]) = ended_by(signal).await;
        // Only the count of headers follows the value.
        let before_value = batch(&[VALUES[1]]).len() - VALUES[1].len() - 1;
        spoil_at(&launch, VALUES[1], |bytes, at| bytes[at - before_value + 7] ^= 4);

        assert_only_lost(&*launch.start().await, &partition, 1).await;
    }
}

/// Either the node does not start, or it knows that the partition had three records.
async fn assert_loss_is_noticed(launch: &Launch, partition: &Partition) {
    for _ in 0..2 {
        let node = match launch.try_start().await {
            Ok(node) => node,
            Err(exit) => {
                exit.assert_refused();
                continue;
            }
        };
        assert_eq!(status(node.describe(&partition.topic.name).await.error_code), Ok(()));
        assert!(status(node.fetch(partition, 2).await.error_code).is_err());
        let next = node.produce(partition, batch(&["next"])).await;
        assert!(!matches!(next, Ok(..3)), "an offset is used again: {next:?}");
    }
}

#[tokio::test]
async fn a_missing_log_or_missing_metadata_is_not_taken_for_a_fresh_start() {
    for signal in [Signal::TERM, Signal::KILL] {
        for folder in ["data/log-0", "data/metadata"] {
            for folder_stays in [false, true] {
                let (launch, [partition, _]) = ended_by(signal).await;
                fs::remove_dir_all(launch.path(folder)).unwrap();
                if folder_stays {
                    fs::create_dir(launch.path(folder)).unwrap();
                }
                assert_loss_is_noticed(&launch, &partition).await;
            }
        }
    }
}

#[tokio::test]
async fn missing_data_files_are_not_taken_for_empty_partitions() {
    for signal in [Signal::TERM, Signal::KILL] {
        let (launch, [partition, _]) = ended_by(signal).await;
        data_files(&launch).iter().for_each(|path| fs::remove_file(path).unwrap());
        assert_loss_is_noticed(&launch, &partition).await;
    }
}

#[tokio::test]
async fn a_file_that_was_cut_short_after_a_clean_stop_is_not_taken_for_a_torn_write() {
    let (launch, [partition, _]) = ended_by(Signal::TERM).await;
    spoil_at(&launch, VALUES[1], Vec::truncate);
    assert_loss_is_noticed(&launch, &partition).await;
}
