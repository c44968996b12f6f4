//! A group that changes its protocol, while it runs or once it is empty.

use crate::support::*;

/// Runs both members until each has one of the two partitions, and never the other's.
async fn share_between(classic: &mut Classic, mut held: Vec<i32>, consumer: &mut Consumer) {
    eventually("each protocol's member has a partition", async || {
        consumer.heartbeat().await.unwrap();
        assert!(consumer.indexes().iter().all(|index| !held.contains(index)), "two owners");
        if held.is_empty() || classic.heartbeat().await == Err(RebalanceInProgress) {
            let joined = classic.join().await.unwrap();
            assert_eq!((&*joined.leader, joined.members.len()), ("", 0), "the coordinator assigns");
            held = match classic.sync(&[]).await {
                Err(RebalanceInProgress) => Vec::new(),
                synced => assigned(&synced.unwrap()),
            };
        }
        let stable = consumer.group.describe_consumer().await.group_state == text("Stable");
        (stable && held.len() == 1 && consumer.owned.len() == 1).then_some(())
    })
    .await;
    assert_eq!(sorted([held, consumer.indexes()]), [[0], [1]]);
}

#[tokio::test]
async fn a_classic_group_is_upgraded_one_member_at_a_time() {
    let broker = Broker::start().await;
    let (group, topic) = (broker.new_group().await, broker.new_topic(2).await);
    let mut classic = group.classic(&topic).await.alone_with(assignment(&topic, &[0, 1])).await;
    classic.commit(&topic.partition(0), 5).await.unwrap();
    let mut consumer = group.consumer(&[&topic]).await;

    share_between(&mut classic, vec![0, 1], &mut consumer).await;

    let members = group.describe_consumer().await.members;
    let types = sorted(members.into_iter().map(|member| (member.member_type, member.member_id)));
    assert_eq!(types, [(0, classic.id()), (1, consumer.id())]);
    let old_commit = group.ask_at(2, &classic.commit_request(&topic.partition(1), 6)).await;
    assert_eq!(outcomes(old_commit), [Ok(())]);

    classic.leave().await.unwrap();
    share([(&mut consumer, 2)]).await;
    assert_eq!(group.offsets().await, Ok(vec![5, 6]));
}

#[tokio::test]
async fn a_consumer_group_is_downgraded_when_only_classic_members_remain() {
    let broker = Broker::start().await;
    let (group, topic) = (broker.new_group().await, broker.new_topic(2).await);
    let mut consumer = group.consumer(&[&topic]).await.alone(2).await;
    consumer.commit_in(consumer.epoch(), &topic.partition(0), 5).await.unwrap();
    let mut classic = group.classic(&topic).await;
    share_between(&mut classic, Vec::new(), &mut consumer).await;
    let generation = classic.generation;

    consumer.leave(LEAVE).await.unwrap();

    let joined = classic.rejoin_when_told().await;
    assert!(joined.generation_id > generation, "{joined:?}");
    assert_eq!(joined.leader, classic.id());
    assert_eq!(only(joined.members).metadata, subscription(&topic));
    classic.sync(&[(classic.id(), assignment(&topic, &[0, 1]))]).await.unwrap();
    assert_eq!(group.listing().await.unwrap(), "classic Stable");
    assert_eq!(group.offsets().await, Ok(vec![5]));
}

#[tokio::test]
async fn an_empty_group_takes_either_protocol_and_keeps_its_offsets() {
    let broker = Broker::start().await;
    let (group, partition) = (broker.new_group().await, broker.new_partition().await);
    group.commit(&partition, 5).await.unwrap();

    let mut consumer = group.consumer(&[&partition.topic]).await.alone(1).await;
    assert_eq!(group.listing().await.unwrap(), "consumer Stable");
    consumer.leave(LEAVE).await.unwrap();
    group.classic(&partition.topic).await.alone().await;

    assert_eq!(group.listing().await.unwrap(), "classic Stable");
    assert_eq!(group.offset(&partition).await, 5);
}

#[tokio::test]
async fn only_consumers_mix() {
    let broker = Broker::start().await;
    let topic = broker.new_topic(1).await;
    let (workers, consumers) = (broker.new_group().await, broker.new_group().await);
    let worker = async |group: &Group| {
        group.classic(&topic).await.with(|request| request.with_protocol_type(text("connect")))
    };
    let working = worker(&workers).await.alone().await;
    consumers.consumer(&[&topic]).await.alone(1).await;

    assert_eq!(workers.consumer(&[&topic]).await.heartbeat().await, Err(GroupIdNotFound));
    assert_eq!(worker(&consumers).await.join().await, Err(InconsistentGroupProtocol));

    assert_eq!(working.heartbeat().await, Ok(()));
    assert_eq!(consumers.listing().await.unwrap(), "consumer Stable");
}
