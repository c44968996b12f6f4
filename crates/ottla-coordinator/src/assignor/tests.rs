use std::collections::BTreeMap;

use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use uuid::Uuid;

use super::*;

#[derive(Clone, Debug, Default)]
struct Consumer {
    id: String,
    instance_id: Option<String>,
    topics: Vec<Topic>,
    target: Partitions,
}

fn topic(id: u128, partitions: u32) -> Topic {
    Topic { id: TopicId(Uuid::from_u128(id)), partitions }
}

fn consumer(id: impl ToString, topics: &[Topic]) -> Consumer {
    Consumer { id: id.to_string(), topics: topics.to_vec(), ..Consumer::default() }
}

/// Assigns, checks what every assignor promises, and returns the members that changed.
fn reassign(assignor: Assignor, group: &mut [Consumer]) -> Vec<usize> {
    let members = Vec::from_iter(group.iter().map(|c| Member {
        id: &c.id,
        instance_id: c.instance_id.as_deref(),
        topics: &c.topics,
        target: &c.target,
    }));
    let mut changed = Vec::new();
    for (index, target) in assign(assignor, &members) {
        assert_ne!(group[index].target, target);
        group[index].target = target;
        changed.push(index);
    }

    let subscribed = group.iter().flat_map(|c| &c.topics).flat_map(|t| t.partition_ids());
    let mut assigned = Vec::from_iter(group.iter().flat_map(|c| c.target.iter().copied()));
    assigned.sort();
    assert_eq!(assigned, *Partitions::from_iter(subscribed), "each partition has one owner");
    assert!(group.iter().all(|c| c.target.iter().all(|p| c.subscribes_to(p.topic))));
    changed
}

impl Consumer {
    fn subscribes_to(&self, topic: TopicId) -> bool {
        self.topics.iter().any(|t| t.id == topic)
    }

    fn indexes(&self, topic: Topic) -> Vec<u32> {
        self.target.iter().filter(|p| p.topic == topic.id).map(|p| p.index).collect()
    }
}

/// Groups with lopsided targets, which also name topics and partitions that are gone.
fn groups(equal_subscriptions: bool) -> impl Iterator<Item = Vec<Consumer>> {
    (0..500).map(move |seed| {
        let random = &mut SmallRng::seed_from_u64(seed);
        let topics = (0..random.random_range(1..7)).map(|id| topic(id, random.random_range(1..25)));
        let topics = Vec::from_iter(topics);
        let mut group = Vec::from_iter((0..random.random_range(1..12)).map(|id| {
            let mut consumer = consumer(id, &topics);
            consumer.topics.retain(|_| equal_subscriptions || random.random());
            consumer.topics.extend(consumer.topics.first().copied().filter(|_| random.random()));
            consumer.topics.shuffle(random);
            consumer
        }));
        let mut targets = vec![Vec::new(); group.len() + 1];
        for partition in (0..8).flat_map(|id| topic(id, 27).partition_ids()) {
            let last = random.random_range(0..=group.len());
            targets[random.random_range(0..=last)].push(partition);
        }
        targets.shuffle(random);
        group
            .iter_mut()
            .zip(targets)
            .for_each(|(c, target)| c.target = Partitions::from_iter(target));
        group
    })
}

#[test]
fn uniform_leaves_no_partition_that_a_lighter_subscriber_could_take() {
    for mut group in groups(true).chain(groups(false)) {
        reassign(Assignor::Uniform, &mut group);
        for (heavy, light) in group.iter().flat_map(|a| group.iter().map(move |b| (a, b))) {
            let could_take = heavy.target.iter().any(|p| light.subscribes_to(p.topic));
            assert!(!could_take || heavy.target.len() <= light.target.len() + 1, "{group:#?}");
        }
        assert!(reassign(Assignor::Uniform, &mut group).is_empty(), "a settled group stays put");
    }
}

#[test]
fn uniform_keeps_as_much_in_place_as_balance_allows() {
    for before in groups(true) {
        let mut after = before.clone();
        reassign(Assignor::Uniform, &mut after);

        let all = Partitions::from_iter(after.iter().flat_map(|c| c.target.iter().copied()));
        let (quota, extras) = (all.len() / after.len(), all.len() % after.len());
        let held = before.iter().map(|c| c.target.iter().filter(|p| all.contains(p)).count());
        let within_quota: usize = held.clone().map(|held| held.min(quota)).sum();
        let best = within_quota + held.filter(|&held| held > quota).count().min(extras);

        let kept = before.iter().zip(&after);
        let kept =
            kept.map(|(old, new)| old.target.iter().filter(|p| new.target.contains(p)).count());
        assert_eq!(kept.sum::<usize>(), best, "{before:#?}");
    }
}

#[test]
fn a_join_disturbs_only_those_who_give_to_the_newcomer() {
    let topics = Vec::from_iter((0..10).map(|id| topic(id, 100)));
    let mut group = Vec::from_iter((0..100).map(|id| consumer(id, &topics)));
    reassign(Assignor::Uniform, &mut group);
    assert!(group.iter().all(|c| c.target.by_topic().count() == 10), "topics are spread");

    group.push(consumer("new", &topics));
    let changed = reassign(Assignor::Uniform, &mut group);
    assert_eq!((group[100].target.len(), changed.len()), (9, 10));
}

#[test]
fn a_partition_in_two_targets_ends_up_in_one() {
    let topics = [topic(1, 2)];
    let target = Partitions::from_iter(topics[0].partition_ids());
    let mut group =
        ["a", "b"].map(|id| Consumer { target: target.clone(), ..consumer(id, &topics) });
    assert_eq!(reassign(Assignor::Uniform, &mut group), [0, 1]);
}

#[test]
fn range_gives_each_subscriber_an_even_run_in_the_order_of_ids() {
    for mut group in groups(true).chain(groups(false)) {
        reassign(Assignor::Range, &mut group);
        group.sort_by(|a, b| a.id.cmp(&b.id));
        let mut runs = BTreeMap::<Topic, Vec<Vec<u32>>>::new();
        for consumer in &mut group {
            consumer.topics.sort();
            consumer.topics.dedup();
            consumer
                .topics
                .iter()
                .for_each(|&t| runs.entry(t).or_default().push(consumer.indexes(t)));
        }
        for (topic, runs) in runs {
            assert_eq!(runs.concat(), Vec::from_iter(0..topic.partitions));
            assert!(runs.is_sorted_by(|a, b| a.len() >= b.len()));
            assert!(runs[0].len() <= runs[runs.len() - 1].len() + 1);
        }
        assert!(reassign(Assignor::Range, &mut group).is_empty());
    }
}

#[test]
fn range_co_partitions_and_static_members_keep_their_ranges() {
    let topics = [topic(1, 7), topic(2, 7)];
    let fixed =
        |id, name: &str| Consumer { instance_id: Some(name.into()), ..consumer(id, &topics) };
    let mut group = [consumer("a", &topics), fixed("b", "second"), fixed("c", "first")];
    reassign(Assignor::Range, &mut group);
    for topic in topics {
        assert_eq!(group.each_ref().map(|c| c.indexes(topic)), [&[5, 6][..], &[3, 4], &[0, 1, 2]]);
    }

    (group[1].id, group[2].id) = ("z".into(), "0".into());
    assert!(reassign(Assignor::Range, &mut group).is_empty());
}
