//! Whole controllers, on a simulated disk and in simulated time.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use ottla_controller::{
    Controller, ControllerError, CreateTopicError, NewPartitions, NewTopic, Options, Registration,
    StartError, TopicDefaults, TopicRef,
};
use ottla_metadata::Image;
use ottla_platform::sim::{Crash, SeededRandom, SimDisk, SimSpawner};
use ottla_platform::{Platform, Random};
use ottla_records::{DirectoryId, LeaderEpoch, NodeId};
use tokio::time::Instant;

const NODE: NodeId = NodeId(1);

struct Machine {
    disk: SimDisk,
    random: Arc<dyn Random>,
}

impl Machine {
    fn new(seed: u64) -> Self {
        Self { disk: SimDisk::new(seed), random: Arc::new(SeededRandom::new(seed)) }
    }

    async fn start(&self, options: Options) -> Result<Controller, StartError> {
        let (disk, random) = (self.disk.mount(), self.random.clone());
        let longest_pause = Duration::from_millis(2);
        let spawner = Arc::new(SimSpawner { random: random.clone(), longest_pause });
        Controller::start(Platform { disk, random, spawner, ..Platform::real() }, options).await
    }

    async fn start_with_broker(&self, first_start: bool) -> Controller {
        let controller = self.start(options(first_start)).await.unwrap();
        controller.register_broker(broker()).await.unwrap();
        controller
    }
}

fn options(first_start: bool) -> Options {
    let defaults = TopicDefaults { partitions: 1, replication_factor: 1 };
    Options {
        node_id: NODE,
        directory: "/metadata".into(),
        cluster_id: "ours".into(),
        first_start,
        defaults,
    }
}

fn broker() -> Registration {
    let directories = vec![DirectoryId(uuid::Uuid::max())];
    Registration { id: NODE, rack: None, endpoints: [].into(), directories }
}

fn topic(name: impl ToString, partitions: i32) -> NewTopic {
    NewTopic { name: name.to_string(), partitions: Some(partitions), ..NewTopic::default() }
}

fn image(controller: &Controller) -> Arc<Image> {
    controller.images().borrow().clone()
}

#[tokio::test(flavor = "multi_thread")]
async fn metadata_outlives_a_restart_on_a_real_disk() {
    let directory = tempfile::tempdir().unwrap();
    let start = |first_start| {
        let options = Options { directory: directory.path().join("m"), ..options(first_start) };
        tokio::spawn(Controller::start(Platform::real(), options))
    };
    let controller = start(true).await.unwrap().unwrap();
    controller.register_broker(broker()).await.unwrap();
    let created = controller.create_topics(vec![topic("t", 2)], false).await.unwrap();
    let before = image(&controller);
    assert_eq!(before.version, created.version);
    assert_eq!(before.topic_named("t").unwrap().id, created.value[0].clone().unwrap().id);
    let clone = controller.clone();
    tokio::spawn(async move { clone.stop().await }).await.unwrap();
    assert_eq!(controller.register_broker(broker()).await, Err(ControllerError::NotActive));

    let controller = start(false).await.unwrap().unwrap();
    assert_eq!(image(&controller).to_records(), before.to_records());
    controller.stop().await;
}

#[tokio::test(start_paused = true)]
async fn it_starts_only_on_its_own_metadata() {
    let machine = Machine::new(0);
    let error = machine.start(options(false)).await.err().unwrap();
    assert!(error.to_string().contains("/metadata/raft.seals"), "{error}");

    machine.start_with_broker(true).await.stop().await;
    let error = machine.start(Options { cluster_id: "theirs".into(), ..options(true) }).await.err();
    assert!(matches!(error, Some(StartError::OtherCluster { found, .. }) if found == "ours"));
    let error = machine.start(Options { node_id: NodeId(2), ..options(false) }).await.err();
    assert!(matches!(error, Some(StartError::OtherNode { found: NODE, .. })));
    assert!(image(&machine.start(options(true)).await.unwrap()).broker(NODE).is_some());
}

#[tokio::test(start_paused = true)]
async fn a_first_start_can_be_cut_short_anywhere() {
    for crash in [Crash::Kill, Crash::PowerLoss] {
        for changes in 0.. {
            let machine = Machine::new(changes);
            machine.disk.crash_after(changes, crash);
            if machine.start(options(true)).await.is_ok() {
                assert!(machine.disk.has_fault_planned());
                break;
            }
            assert_eq!(image(&machine.start_with_broker(true).await).cluster_id(), "ours");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn validating_changes_nothing() {
    let controller = Machine::new(0).start_with_broker(true).await;
    controller.create_topics(vec![topic("t", 1)], false).await.unwrap();
    let before = image(&controller);
    let created = controller.create_topics(vec![topic("u", 4)], true).await.unwrap();
    let more = NewPartitions { topic: "t".into(), count: 2, assignments: None };
    assert_eq!(controller.create_partitions(vec![more], true).await.unwrap().value, [Ok(())]);
    assert_eq!(created.value[0].clone().unwrap().partitions, 4);
    assert_eq!(image(&controller), before);
}

#[tokio::test(start_paused = true)]
async fn concurrent_requests_see_each_other_and_share_a_commit() {
    let controller = Machine::new(0).start_with_broker(true).await;
    let race = (0..20).map(|_| controller.create_topics(vec![topic("t", 1)], false));
    let answers: Vec<_> = join_all(race).await.into_iter().map(Result::unwrap).collect();
    assert!(answers[0].value[0].is_ok());
    for answer in &answers[1..] {
        assert_eq!(answer.value, [Err(CreateTopicError::Exists("t".into()))]);
        assert_eq!(answer.version, answers[0].version);
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_controller_never_wakes() {
    let _controller = Machine::new(0).start_with_broker(true).await;
    let wakes = || tokio::runtime::Handle::current().metrics().worker_park_count(0);
    tokio::time::sleep(Duration::from_secs(10)).await;
    let before = wakes();
    tokio::time::sleep(Duration::from_secs(3600)).await;
    // This test's own sleep wakes the runtime once for each level of its timer wheel.
    assert!(wakes() - before <= 6, "{} wakes", wakes() - before);
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_ends_the_controller_and_names_the_file() {
    let machine = Machine::new(0);
    let controller = machine.start_with_broker(true).await;
    machine.disk.fail_after(1);
    assert_eq!(controller.allocate_producer_ids(NODE).await, Err(ControllerError::NotActive));
    let failure = tokio::spawn(async move { controller.failed().await }).await.unwrap();
    assert!(failure.to_string().contains("/metadata/raft-0.log"), "{failure}");
}

#[tokio::test(start_paused = true)]
async fn a_full_disk_stops_nothing_but_growth() {
    let machine = Machine::new(0);
    let mut controller = machine.start_with_broker(true).await;
    machine.disk.set_capacity(0);
    let mut topics = 0;
    while controller.create_topics(vec![topic(topics, 100)], false).await.is_ok() {
        topics += 1;
    }
    let (refused, ids) = tokio::join!(
        controller.create_topics(vec![topic("more", 100)], false),
        controller.allocate_producer_ids(NODE),
    );
    assert_eq!(refused, Err(ControllerError::DiskFull));
    assert_eq!(ids.unwrap().value, Ok(0..1000));

    // Several times as many bytes as were reserved.
    for _ in 0..60 {
        controller.stop().await;
        controller = machine.start_with_broker(false).await;
    }
    for name in 0..topics {
        let deleted = controller.delete_topics(vec![TopicRef::Name(name.to_string())]).await;
        assert!(deleted.unwrap().value[0].is_ok());
    }
    assert_eq!(image(&controller).partition_count(), 0);
    machine.disk.set_capacity(u64::MAX);
    assert!(controller.create_topics(vec![topic("more", 100)], false).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_hundred_thousand_partitions_are_created_at_once_and_restored() {
    let machine = Machine::new(0);
    let controller = machine.start_with_broker(true).await;
    controller.create_topics(vec![topic("wide", 100_000)], false).await.unwrap();
    machine.disk.crash(Crash::PowerLoss);

    let wide = image(&machine.start_with_broker(false).await).topic_named("wide").unwrap().clone();
    assert_eq!(wide.partitions.len(), 100_000);
    assert!(wide.partitions.iter().all(|partition| partition.leader_epoch == LeaderEpoch(1)));
}

/// Works through one crash after another, and returns when each answer came and what it was.
async fn suffer_crashes(seed: u64) -> Vec<String> {
    let (machine, began) = (Machine::new(seed), Instant::now());
    machine.start_with_broker(true).await.stop().await;
    let (mut trace, mut topics, mut next_producer_id) = (Vec::new(), BTreeSet::new(), 0);
    for life in 0..10 {
        let crash = [Crash::Kill, Crash::PowerLoss][machine.random.next_u64() as usize % 2];
        machine.disk.crash_after(machine.random.next_u64() % 100, crash);
        let Ok(controller) = machine.start(options(false)).await else {
            assert!(!machine.disk.has_fault_planned(), "seed {seed}: it failed for no reason");
            continue;
        };
        let recovered = image(&controller);
        assert!(topics.iter().all(|id| recovered.topic(*id).is_some()), "seed {seed}");
        for step in 0.. {
            // Large enough to bring on snapshots.
            let configs = [("padding".into(), "x".repeat(20_000))].into();
            let new = NewTopic { configs, ..topic(format!("{life}-{step}"), 1) };
            let (Ok(created), Ok(ids)) = tokio::join!(
                biased;
                controller.create_topics(vec![new], false),
                controller.allocate_producer_ids(NODE),
            ) else {
                break;
            };
            trace.push(format!("{:?} {created:?} {ids:?}", began.elapsed()));
            topics.insert(created.value[0].clone().unwrap().id);
            let ids = ids.value.unwrap();
            assert!(ids.start >= next_producer_id, "seed {seed}");
            next_producer_id = ids.end;
        }
        controller.stop().await;
    }
    trace
}

#[tokio::test(start_paused = true)]
async fn no_crash_loses_a_topic_or_reuses_a_producer_id() {
    for seed in 0..20 {
        assert!(!suffer_crashes(seed).await.is_empty());
    }
}

#[test]
fn one_seed_gives_the_same_run_twice() {
    let run = || {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_time().start_paused(true).build().unwrap().block_on(suffer_crashes(7))
    };
    assert_eq!(run(), run());
}
