//! The runtime, with a machine of the tests' own. Time is simulated.

mod counter;
mod scene;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ottla_coordinator::runtime::{Unavailable, partition_for};
use ottla_metadata::Image;
use ottla_records::LeaderEpoch;
use tokio::time::sleep;

use self::scene::{COMMIT_TIMEOUT, DIRECTORY, KEY, Scene};

const MOMENT: Duration = Duration::from_millis(100);

#[test]
fn a_key_has_the_partition_that_kafka_gives_it() {
    // Their hashes in Java: positive, negative, of two UTF-16 units, and the least there is.
    let cases = [("hello", 22), ("my-group", 12), ("\u{1F600}", 49), ("polygenelubricants", 0)];
    for (key, partition) in cases {
        assert_eq!(partition_for(key, 50), partition, "{key}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_state_outlives_a_loss_of_leadership_however_brief() {
    // The metadata may or may not show that another node led in between.
    for epochs in [&[None, Some(2)][..], &[Some(2)]] {
        let scene = Scene::new();
        assert_eq!(scene.add(7).await, Ok(7));
        let set_timer = scene.runtime.step(KEY, |counter, step| {
            counter.tick_at = Some(step.now + MOMENT);
        });
        set_timer.await.committed().await.unwrap();
        let watcher = scene.watch().await;
        // As the other leader would have.
        scene.write(b"add", &30_u64.to_be_bytes());

        epochs.iter().for_each(|epoch| scene.lead(*epoch));

        assert_eq!(watcher.committed().await, Err(Unavailable::NotCoordinator));
        sleep(2 * MOMENT).await;
        assert_eq!(scene.look(|counter| (counter.total, counter.additions)).await, Ok((37, 0)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_shard_that_has_not_heard_of_a_new_epoch_neither_reads_nor_writes_in_it() {
    let scene = Scene::new();
    assert_eq!(scene.add(7).await, Ok(7));

    scene.partition.assign(Some(LeaderEpoch(2)));
    assert_eq!(scene.total().await, Err(Unavailable::NotCoordinator));
    assert_eq!(scene.add(1).await, Err(Unavailable::NotCoordinator));

    scene.lead(Some(2));
    assert_eq!(scene.total().await, Ok(7));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_straddles_two_epochs_is_not_acknowledged_but_the_next_load_waits_for_it() {
    let scene = Scene::new();
    scene.stall_disk(true);
    let adding = scene.begin_adding(7).await;
    scene.lead(Some(1));
    assert_eq!(adding.committed().await, Err(Unavailable::NotCoordinator));
    assert_eq!(scene.total().await, Err(Unavailable::Loading));

    scene.stall_disk(false);
    sleep(MOMENT).await;
    assert_eq!(scene.total().await, Ok(7));
}

#[tokio::test(start_paused = true)]
async fn a_node_that_does_not_lead_is_not_the_coordinator() {
    let scene = Scene::new();
    scene.lead(None);
    assert_eq!(scene.add(1).await, Err(Unavailable::NotCoordinator));
    assert!(scene.runtime.read_all(|_, _| ()).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_request_waits_for_a_load_that_is_under_way() {
    let scene = Scene::new();
    assert_eq!(scene.add(7).await, Ok(7));
    scene.lead(Some(1));
    assert_eq!(scene.add(1).await, Ok(8));
}

#[tokio::test(start_paused = true)]
async fn no_answer_shows_what_is_not_committed() {
    let scene = Scene::new();
    let watcher = scene.watch().await;
    scene.stall_disk(true);
    let answers = tokio::join!(biased; scene.add(7), scene.total(), watcher.committed());
    let timed_out = Err(Unavailable::TimedOut);
    assert_eq!(answers, (timed_out, timed_out, timed_out));

    scene.stall_disk(false);
    sleep(MOMENT).await;
    assert_eq!(scene.total().await, Ok(7));
}

#[tokio::test(start_paused = true)]
async fn writes_do_not_pile_up_behind_a_disk_that_hangs() {
    let scene = Scene::new();
    scene.stall_disk(true);
    for _ in 0..100 {
        assert_eq!(scene.add(1).await, Err(Unavailable::TimedOut));
    }
    scene.stall_disk(false);
    sleep(COMMIT_TIMEOUT).await;
    assert_eq!(scene.total().await, Ok(2));
}

#[tokio::test(start_paused = true)]
async fn a_deadline_that_comes_forward_is_kept() {
    let scene = Scene::new();
    for delay in [Duration::from_hours(1), MOMENT] {
        let set = scene.runtime.step(KEY, |counter, step| counter.tick_at = Some(step.now + delay));
        set.await.committed().await.unwrap();
        sleep(MOMENT / 2).await;
    }
    assert_eq!(scene.total().await, Ok(0));
    sleep(MOMENT).await;
    assert_eq!(scene.total().await, Ok(1));
}

#[tokio::test(start_paused = true)]
async fn new_metadata_reaches_the_machine_without_a_load() {
    let scene = Scene::new();
    let watcher = scene.watch().await;
    let mut image = Image::default();
    image.version = 3;
    scene.runtime.follow(&Arc::new(image), &[Some(scene.partition.clone())]);
    assert_eq!((watcher.committed().await, scene.loads()), (Ok(3), 1));
}

#[tokio::test(start_paused = true)]
async fn a_full_disk_costs_one_load_and_leaves_reads_working() {
    let scene = Scene::new();
    let space = scene.disk.mount().space(DIRECTORY.as_ref()).unwrap();
    scene.disk.set_capacity(space.total - space.available + (256 << 10));
    let mut acknowledged = 0;
    while let Ok(total) = scene.add(1).await {
        acknowledged = total;
    }
    assert!(acknowledged > 0);

    for _ in 0..50 {
        assert_eq!(scene.add(1).await, Err(Unavailable::DiskFull));
        assert_eq!(scene.total().await, Ok(acknowledged));
        sleep(MOMENT).await;
    }
    scene.disk.set_capacity(1 << 30);
    sleep(Duration::from_secs(2)).await;
    assert_eq!((scene.add(1).await, scene.loads()), (Ok(acknowledged + 1), 2));
}

#[tokio::test(start_paused = true)]
async fn after_a_failed_write_nothing_is_answered() {
    let scene = Scene::new();
    assert_eq!(scene.add(7).await, Ok(7));
    sleep(MOMENT).await;
    scene.disk.fail_after(0);
    assert_eq!(scene.add(1).await, Err(Unavailable::NotCoordinator));
    assert_eq!(scene.total().await, Err(Unavailable::NotCoordinator));
}

#[tokio::test(start_paused = true)]
async fn a_record_of_an_unknown_kind_is_skipped_but_a_malformed_one_stops_the_load() {
    for (key, expected) in [("multiply", Ok(7)), ("add", Err(Unavailable::Damaged))] {
        let scene = Scene::new();
        assert_eq!(scene.add(7).await, Ok(7));
        scene.write(key.as_bytes(), b"two");
        scene.lead(Some(1));
        assert_eq!(scene.total().await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn damage_on_disk_leaves_the_shard_unavailable_rather_than_short() {
    let scene = Scene::new();
    let marked = u64::from_be_bytes(*b"\0damaged");
    for amount in [1, marked, 1] {
        scene.add(amount).await.unwrap();
    }
    // Until the cache has let go of them.
    sleep(Duration::from_secs(30)).await;
    let disk = scene.disk.mount();
    for name in disk.list(DIRECTORY.as_ref()).unwrap() {
        let path = Path::new(DIRECTORY).join(name);
        let file = disk.open(&path, ottla_platform::Access::Buffered).unwrap();
        let mut bytes = vec![0; file.size().unwrap() as usize];
        file.read_at(&mut bytes, 0).unwrap();
        if let Some(position) = bytes.windows(7).position(|window| window == b"damaged") {
            scene.disk.flip_byte(&path, position as u64);
        }
    }

    scene.lead(Some(1));
    assert_eq!(scene.total().await, Err(Unavailable::Damaged));
}
