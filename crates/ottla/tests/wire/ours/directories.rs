//! Which directories a node agrees to start on.

use std::fs;

use crate::support::*;

#[tokio::test]
async fn a_second_process_is_refused_and_the_first_is_unharmed() {
    let launch = Launch::new().set("log.dirs", "contested");
    let node = launch.start().await;
    let partition = node.new_partition().await;
    node.append(&partition, &["before"]).await;

    let reason = launch.refusal().await;
    assert!(reason.contains("contested"), "{reason}");

    node.append(&partition, &["after"]).await;
    assert_eq!(node.restart(Signal::KILL).await.values(&partition).await, ["before", "after"]);
}

#[tokio::test]
async fn a_cluster_id_admits_only_a_directory_that_holds_that_cluster() {
    let launch = Launch::new();
    let node = launch.start().await;
    let id = node.cluster().await.cluster_id.unwrap();
    node.stop(Signal::TERM).await;

    let empty = Launch::new().set("cluster.id", &id);
    let other = launch.clone().set("cluster.id", "YW5vdGhlci1jbHVzdGVyLg");
    // A refusal must not leave behind what would make the next attempt pass.
    for refused in [&empty, &empty, &other, &other] {
        let reason = refused.refusal().await;
        assert!(reason.contains("cluster"), "{reason}");
    }
    let node = launch.set("cluster.id", &id).start().await;
    assert_eq!(node.cluster().await.cluster_id, Some(id));
}

#[tokio::test]
async fn another_nodes_directory_is_refused() {
    let launch = Launch::new().set("node.id", "41");
    launch.start().await.stop(Signal::TERM).await;

    let reason = launch.set("node.id", "42").refusal().await;
    assert!(reason.contains("41") && reason.contains("42"), "{reason}");
}

#[tokio::test]
async fn directories_of_two_clusters_are_not_mixed() {
    let launch = Launch::new();
    for directory in ["left", "right"] {
        launch.clone().set("log.dirs", directory).start().await.stop(Signal::TERM).await;
    }
    let reason = launch.set("log.dirs", "left,right").refusal().await;
    assert!(reason.contains("right"), "{reason}");
}

/// A stopped node with two directories, and four partitions that each hold a record.
async fn spread_over_two_directories() -> (Launch, [Partition; 4]) {
    let launch = Launch::new().set("log.dirs", "left,right");
    let node = launch.start().await;
    let partitions = node.new_partitions().await;
    for partition in &partitions {
        node.append(partition, &["kept"]).await;
    }
    let listed = node.ask(&DescribeLogDirsRequest::default().with_topics(None)).await.results;
    let counts = listed.into_iter().map(|directory| only(directory.topics).partitions.len());
    assert_eq!(counts.collect::<Vec<_>>(), [2, 2]);
    node.stop(Signal::TERM).await;
    (launch, partitions)
}

async fn assert_all_kept(launch: &Launch, partitions: &[Partition]) {
    let node = launch.start().await;
    for partition in partitions {
        assert_eq!(node.values(partition).await, ["kept"]);
    }
}

#[tokio::test]
async fn a_wiped_directory_is_refused_until_its_contents_are_back() {
    for wiped in ["left", "right"] {
        let (launch, partitions) = spread_over_two_directories().await;
        fs::rename(launch.path(wiped), launch.path("unmounted")).unwrap();
        fs::create_dir(launch.path(wiped)).unwrap();

        launch.refusal().await;
        launch.refusal().await;

        fs::remove_dir_all(launch.path(wiped)).unwrap();
        fs::rename(launch.path("unmounted"), launch.path(wiped)).unwrap();
        assert_all_kept(&launch, &partitions).await;
    }
}

#[tokio::test]
async fn a_directory_that_holds_partitions_cannot_be_left_out() {
    let (launch, partitions) = spread_over_two_directories().await;
    for remaining in ["left", "right"] {
        launch.clone().set("log.dirs", remaining).refusal().await;
    }
    assert_all_kept(&launch, &partitions).await;
}

#[tokio::test]
async fn directories_may_be_renamed_and_added() {
    let (launch, partitions) = spread_over_two_directories().await;
    fs::rename(launch.path("right"), launch.path("moved")).unwrap();
    assert_all_kept(&launch.set("log.dirs", "left,new,moved"), &partitions).await;
}

#[tokio::test]
async fn an_old_copy_of_the_metadata_is_refused_and_deletes_nothing() {
    let launch = Launch::new();
    let node = launch.start().await;
    let [current, old, aside] = ["data/metadata", "old", "aside"].map(|name| launch.path(name));
    fs::create_dir(&old).unwrap();
    for file in fs::read_dir(&current).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), old.join(file.file_name())).unwrap();
    }
    let partition = node.new_partition().await;
    node.append(&partition, &["newer than the copy"]).await;
    node.stop(Signal::KILL).await;

    fs::rename(&current, &aside).unwrap();
    fs::rename(&old, &current).unwrap();
    for _as_a_supervisor_would in 0..5 {
        let reason = launch.refusal().await;
        assert!(reason.contains("older than the records"), "{reason}");
    }
    fs::remove_dir_all(&current).unwrap();
    fs::rename(&aside, &current).unwrap();
    assert_eq!(launch.start().await.values(&partition).await, ["newer than the copy"]);
}
