use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ottla_metadata::{Broker, BrokerEpoch, Image, Partition, Topic};
use ottla_records::{DirectoryId, NodeId, TopicId};
use uuid::Uuid;

use super::*;

const DEFAULTS: TopicDefaults = TopicDefaults { partitions: 3, replication_factor: 1 };

#[derive(Default)]
struct Cluster {
    image: Image,
    seed: u64,
}

impl Cluster {
    /// Brokers from 1 on, each with the directory of the same number.
    fn of(brokers: i32) -> Self {
        let mut cluster = Self::default();
        (1..=brokers).for_each(|id| _ = cluster.register(id, &[id as u128]));
        cluster
    }

    fn commit<T>(&mut self, decision: Decision<T>) -> T {
        decision.records.iter().for_each(|record| self.image.apply(record));
        self.seed += 1;
        decision.reply
    }

    fn register(&mut self, id: i32, directories: &[u128]) -> BrokerEpoch {
        let directories = directories.iter().map(|n| DirectoryId(Uuid::from_u128(*n))).collect();
        let broker = Registration { id: NodeId(id), rack: None, endpoints: [].into(), directories };
        self.commit(register_broker(&self.image, &broker))
    }

    fn fence(&mut self, id: i32) {
        let broker =
            Broker { fenced: true, ..Broker::clone(self.image.broker(NodeId(id)).unwrap()) };
        self.image.apply(&Record::RegisterBroker(broker.into()));
    }

    fn create_all(&mut self, topics: &[NewTopic]) -> Vec<Option<CreateTopicError>> {
        let results = self.commit(create_topics(&self.image, topics, DEFAULTS, self.seed));
        results.into_iter().map(Result::err).collect()
    }

    fn create(&mut self, topic: NewTopic) -> Result<Arc<Topic>, CreateTopicError> {
        let name = topic.name.clone();
        self.create_all(&[topic]).remove(0).map_or_else(|| Ok(self.topic(&name)), Err)
    }

    fn grow(
        &mut self,
        topic: &str,
        count: i32,
        to: Option<&[&[i32]]>,
    ) -> Result<(), CreatePartitionsError> {
        let assignments = to.map(|lists| lists.iter().map(|list| nodes(list)).collect());
        let request = NewPartitions { topic: topic.into(), count, assignments };
        self.commit(create_partitions(&self.image, &[request], self.seed)).remove(0)
    }

    fn delete(&mut self, topics: &[TopicRef]) -> Vec<Option<DeleteTopicError>> {
        self.commit(delete_topics(&self.image, topics)).into_iter().map(Result::err).collect()
    }

    fn topic(&self, name: &str) -> Arc<Topic> {
        self.image.topic_named(name).unwrap().clone()
    }

    /// The leader, its epoch and the in-sync set of each partition.
    fn leadership(&self, name: &str) -> Vec<(Option<i32>, u32, Vec<i32>)> {
        let describe = |p: &Arc<Partition>| {
            (p.leader.map(|id| id.0), p.leader_epoch.0, p.isr.iter().map(|id| id.0).collect())
        };
        self.topic(name).partitions.iter().map(describe).collect()
    }
}

fn nodes(ids: &[i32]) -> Vec<NodeId> {
    ids.iter().copied().map(NodeId).collect()
}

fn named(name: &str) -> NewTopic {
    NewTopic { name: name.into(), ..NewTopic::default() }
}

fn sized(name: &str, partitions: i32, replicas: i16) -> NewTopic {
    NewTopic { partitions: Some(partitions), replication_factor: Some(replicas), ..named(name) }
}

fn assigned(assignments: &[(i32, &[i32])]) -> NewTopic {
    let assignments = assignments.iter().map(|(index, brokers)| (*index, nodes(brokers)));
    NewTopic { assignments: assignments.collect(), ..named("t") }
}

fn tally<T: Ord>(items: impl Iterator<Item = T>) -> Vec<usize> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts.into_values().collect()
}

#[test]
fn a_topic_gets_the_defaults_and_keeps_its_configs() {
    let configs = BTreeMap::from([("retention.ms".into(), "1".into())]);
    let mut cluster = Cluster::of(1);
    let topic = cluster.create(NewTopic { configs: configs.clone(), ..named("t") }).unwrap();
    assert_eq!(topic.configs, configs);
    assert_eq!(cluster.leadership("t"), vec![(Some(1), 0, vec![1]); 3]);
}

#[test]
fn bad_topics_are_refused_for_the_reason_that_kafka_finds_first() {
    use CreateTopicError::*;
    let mut cluster = Cluster::of(2);
    cluster.create(named("a.b")).unwrap();
    cluster.create(named(&"x".repeat(249))).unwrap();
    let before = cluster.image.clone();
    for (topic, error) in [
        (named(""), Name(NameError::Empty)),
        (named(".."), Name(NameError::Dots)),
        (named(&"x".repeat(250)), Name(NameError::TooLong)),
        (sized("é", 0, 0), Name(NameError::Character('é'))),
        (named("__cluster_metadata"), Reserved),
        (sized("a.b", 0, 0), Exists("a.b".into())),
        (named("a_b"), Collides("a.b".into())),
        (sized("t", 0, 0), ReplicationFactor(0)),
        (sized("t", 1, -2), ReplicationFactor(-2)),
        (sized("t", -2, 3), Partitions(-2)),
        (sized("t", 1, 3), TooFewBrokers(super::TooFewBrokers { wanted: 3, live: 2 })),
        (sized("t", i32::MAX, 1), Limit(LimitError::Request)),
        (NewTopic { partitions: Some(1), ..assigned(&[(0, &[1])]) }, AssignmentWithCounts),
    ] {
        assert_eq!(cluster.create(topic), Err(error));
    }
    assert_eq!(cluster.image, before);
}

#[test]
fn a_manual_assignment_is_checked_and_then_followed() {
    use AssignmentError::*;
    let mut cluster = Cluster::of(3);
    cluster.fence(3);
    cluster.register(4, &[]);
    for (topic, error) in [
        (assigned(&[(1, &[1])]), Numbering),
        (assigned(&[(0, &[1]), (0, &[2])]), Numbering),
        (assigned(&[(0, &[])]), NoReplicas),
        (assigned(&[(0, &[9])]), UnknownBroker(NodeId(9))),
        (assigned(&[(0, &[1, 4])]), NoDirectory(NodeId(4))),
        (assigned(&[(0, &[1, 1])]), RepeatedBroker(NodeId(1))),
        (assigned(&[(0, &[1]), (1, &[1, 2])]), ReplicaCount { assigned: 2, expected: 1 }),
        (assigned(&[(0, &[3])]), NoLiveBroker),
    ] {
        assert_eq!(cluster.create(topic), Err(error.into()));
    }
    cluster.create(assigned(&[(1, &[3, 1]), (0, &[2, 1])])).unwrap();
    assert_eq!(cluster.leadership("t"), [(Some(2), 0, vec![2, 1]), (Some(1), 0, vec![1])]);
}

#[test]
fn topics_fail_alone_unless_the_request_is_too_large() {
    let mut cluster = Cluster::of(1);
    let repeated = Some(CreateTopicError::Repeated);
    let errors = cluster.create_all(&[named("a"), named("b"), named("a")]);
    assert_eq!(errors, [repeated.clone(), None, repeated]);

    let errors =
        cluster.create_all(&[named("c"), sized("d", MAX_PARTITIONS_PER_REQUEST as i32, 1)]);
    assert_eq!(errors, vec![Some(LimitError::Request.into()); 2]);
    assert!(cluster.image.topics().map(|topic| &*topic.name).eq(["b"]));
}

#[test]
fn a_cluster_takes_no_more_partitions_than_its_limit() {
    let mut cluster = Cluster::of(1);
    let topic = cluster.create(sized("t", 1, 1)).unwrap();
    let partitions = vec![topic.partitions[0].clone(); MAX_PARTITIONS - 4];
    cluster.image.apply(&Record::AddPartitions { topic: topic.id, partitions });

    let errors = cluster.create_all(&[sized("a", 2, 1), sized("b", 2, 1), sized("c", 1, 1)]);
    assert_eq!(errors, [None, Some(LimitError::Cluster.into()), None]);
    assert_eq!(cluster.grow("a", 3, None), Err(LimitError::Cluster.into()));
}

#[test]
fn replicas_and_leaders_are_spread_evenly_over_live_brokers() {
    let mut cluster = Cluster::of(6);
    cluster.fence(6);
    let mut first_leaders = BTreeSet::new();
    for name in 0..50 {
        let topic = cluster.create(sized(&name.to_string(), 20, 3)).unwrap();
        let partitions = || topic.partitions.iter();
        assert!(partitions().all(|p| tally(p.replicas.iter()) == [1, 1, 1]));
        assert_eq!(tally(partitions().flat_map(|p| &p.replicas)), [12; 5]);
        assert_eq!(tally(partitions().map(|p| p.leader)), [4; 5]);
        let successions = partitions().map(|p| (p.isr[0], p.isr[1]));
        assert_eq!(tally(successions), [1; 20], "every other broker succeeds a leader once");
        assert!(!topic.id.to_string().contains('-'));
        first_leaders.extend(topic.partitions[0].leader);
    }
    assert!(first_leaders.into_iter().eq(nodes(&[1, 2, 3, 4, 5])));
}

#[test]
fn a_new_directory_fills_until_it_is_level() {
    let mut cluster = Cluster::of(1);
    cluster.create(sized("old", 4, 1)).unwrap();
    cluster.register(1, &[1, 2]);
    cluster.create_all(&[sized("a", 3, 1), sized("b", 3, 1)]);
    assert!(cluster.image.directories_in_use(NodeId(1)).map(|(_, count)| count).eq([5, 5]));
}

#[test]
fn partitions_are_only_ever_added() {
    use AssignmentError::{PartitionCount, ReplicaCount};
    use CreatePartitionsError::*;
    let mut cluster = Cluster::of(2);
    cluster.create(sized("t", 2, 2)).unwrap();
    assert_eq!(cluster.grow("u", 3, None), Err(UnknownTopic));
    assert_eq!(cluster.grow("t", 2, None), Err(NoIncrease { current: 2, requested: 2 }));
    assert_eq!(cluster.grow("t", -1, None), Err(NoIncrease { current: 2, requested: -1 }));
    assert_eq!(cluster.grow("t", i32::MAX, None), Err(Limit(LimitError::Request)));
    assert_eq!(
        cluster.grow("t", 3, Some(&[])),
        Err(PartitionCount { added: 1, assigned: 0 }.into())
    );
    assert_eq!(
        cluster.grow("t", 3, Some(&[&[1]])),
        Err(ReplicaCount { assigned: 1, expected: 2 }.into())
    );
    let twice = vec![NewPartitions { topic: "t".into(), count: 3, assignments: None }; 2];
    assert_eq!(create_partitions(&cluster.image, &twice, 0).reply, [Err(Repeated), Err(Repeated)]);

    cluster.grow("t", 3, Some(&[&[2, 1]])).unwrap();
    cluster.grow("t", 5, None).unwrap();
    assert_eq!(cluster.leadership("t")[2], (Some(2), 0, vec![2, 1]));
    assert!(cluster.topic("t").partitions.iter().map(|p| p.replicas.len()).eq([2; 5]));
}

#[test]
fn a_topic_is_deleted_only_if_it_is_named_once() {
    use DeleteTopicError::*;
    let mut cluster = Cluster::of(1);
    let [a, b] = ["a", "b"].map(|name| cluster.create(named(name)).unwrap().id);
    let name = |name: &str| TopicRef::Name(name.into());
    assert_eq!(cluster.delete(&[name("a"), name("a")]), [Some(Repeated); 2]);
    assert_eq!(cluster.delete(&[name("a"), TopicRef::Id(a)]), [Some(ByNameAndId(a)); 2]);
    let unknown = [name("c"), TopicRef::Id(TopicId(Uuid::max()))];
    assert_eq!(cluster.delete(&unknown), [Some(UnknownName), Some(UnknownId)]);

    assert_eq!(cluster.delete(&[name("a"), TopicRef::Id(b)]), [None, None]);
    assert_eq!(cluster.image.topics().len(), 0);
    assert_ne!(cluster.create(named("a")).unwrap().id, a);
}

#[test]
fn a_restarted_leader_never_resumes_in_its_old_epoch() {
    let mut cluster = Cluster::of(2);
    cluster.create(assigned(&[(0, &[1, 2]), (1, &[2, 1])])).unwrap();
    assert_eq!(cluster.register(1, &[1]), BrokerEpoch(3));
    assert_eq!(cluster.leadership("t"), [(Some(1), 1, vec![1, 2]), (Some(2), 0, vec![2, 1])]);
}

#[test]
fn a_partition_waits_for_the_directory_of_its_last_replica_in_sync() {
    let mut cluster = Cluster::of(2);
    cluster.create(assigned(&[(0, &[1, 2])])).unwrap();
    cluster.register(1, &[7]);
    assert_eq!(cluster.leadership("t"), [(Some(2), 1, vec![2])]);
    cluster.register(2, &[8]);
    assert_eq!(cluster.leadership("t"), [(None, 2, vec![2])]);
    cluster.register(1, &[1]);
    assert_eq!(cluster.leadership("t"), [(None, 2, vec![2])], "broker 1 may lack records");
    cluster.register(2, &[8, 2]);
    assert_eq!(cluster.leadership("t"), [(Some(2), 3, vec![2])]);
}

#[test]
fn producer_ids_go_in_turn_to_known_brokers_until_they_run_out() {
    let mut cluster = Cluster::of(2);
    let blocks =
        [1, 3, 2].map(|id| cluster.commit(allocate_producer_ids(&cluster.image, NodeId(id))));
    assert_eq!(
        blocks,
        [Ok(0..1000), Err(ProducerIdError::UnknownBroker(NodeId(3))), Ok(1000..2000)]
    );

    cluster.image.apply(&Record::NextProducerId(i64::MAX - 1));
    assert_eq!(
        allocate_producer_ids(&cluster.image, NodeId(1)).reply,
        Err(ProducerIdError::Exhausted)
    );
}
