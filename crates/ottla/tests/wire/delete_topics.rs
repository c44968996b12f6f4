//! DeleteTopics, and what is left of a topic afterwards.

use ottla_client::messages::delete_topics_request::DeleteTopicState;

use crate::support::*;

fn delete(topics: &[(Option<&TopicName>, Uuid)]) -> DeleteTopicsRequest {
    let topics = topics
        .iter()
        .map(|&(name, id)| DeleteTopicState::default().with_name(name.cloned()).with_topic_id(id));
    delete_topics(6, &[]).with_topics(topics.collect())
}

#[tokio::test]
async fn every_version_deletes_a_topic_by_name_once() {
    let broker = Broker::start().await;
    for version in versions(ApiKey::DeleteTopics) {
        let topic = broker.new_topic(2).await;
        let request = delete_topics(version, &[&topic.name]);

        let deleted = only(broker.ask_at(version, &request).await.responses);
        assert_eq!(status(deleted.error_code), Ok(()), "v{version}");
        assert_eq!(deleted.name.as_ref(), Some(&topic.name));
        assert_eq!(deleted.topic_id, since(6, version, topic.id, Uuid::nil()));
        broker.settle_deleted(&topic).await;

        let again = only(broker.ask_at(version, &request).await.responses);
        assert_eq!(status(again.error_code), Err(UnknownTopicOrPartition), "v{version}");
    }
}

#[tokio::test]
async fn a_topic_is_deleted_by_its_id_once() {
    let broker = Broker::start().await;
    let topic = broker.new_topic(1).await;
    let request = delete(&[(None, topic.id)]);

    let deleted = only(broker.ask(&request).await.responses);
    assert_eq!((deleted.error_code, deleted.name.as_ref()), (0, Some(&topic.name)));
    broker.settle_deleted(&topic).await;

    let again = only(broker.ask(&request).await.responses);
    assert_eq!((status(again.error_code), again.topic_id), (Err(UnknownTopicId), topic.id));
}

#[tokio::test]
async fn an_ambiguous_request_deletes_nothing() {
    let broker = Broker::start().await;
    let topic = broker.new_topic(1).await;
    let (by_name, by_id) = ((Some(&topic.name), Uuid::nil()), (None, topic.id));
    let cases: [&[_]; 5] = [
        &[(None, Uuid::nil())],
        &[(Some(&topic.name), topic.id)],
        &[by_name, by_name],
        &[by_id, by_id],
        &[by_name, by_id],
    ];
    for topics in cases {
        let refused = only(broker.ask(&delete(topics)).await.responses);
        assert_eq!(status(refused.error_code), Err(InvalidRequest), "{topics:?}");
    }
    assert_eq!(status(broker.describe(&topic.name).await.error_code), Ok(()));
}

#[tokio::test]
async fn a_topic_that_is_created_again_is_empty_and_its_old_id_reaches_nothing() {
    let broker = Broker::start().await;
    let old = broker.new_partition().await;
    let producer = broker.new_producer().await;
    broker.produce(&old, producer.batch(0, &["old", "older"])).await.unwrap();

    let new = broker.recreate(&old.topic).await.partition(0);
    assert_ne!(new.topic.id, old.topic.id);
    assert_eq!(broker.produce(&new, producer.batch(0, &["new", "newer"])).await, Ok(0));
    assert_eq!(broker.produce(&old, batch(&["stale"])).await, Err(UnknownTopicId));

    for version in versions(ApiKey::Fetch) {
        let fetched = broker.ask_at(version, &old.fetch(0)).await.sole();
        if version < 13 {
            assert_eq!(values(&fetched), ["new", "newer"], "v{version} goes by name");
        } else {
            assert_eq!(status(fetched.error_code), Err(UnknownTopicId), "v{version}");
            assert_eq!(fetched.records, Some(Bytes::new()));
        }
    }
}

#[tokio::test]
async fn deleting_a_topic_wakes_the_fetches_that_wait_on_it() {
    let broker = Broker::start().await;
    for (version, session_epoch) in [(12, -1), (12, 0), (18, -1), (18, 0)] {
        let partition = broker.new_partition().await;
        let request = long_poll(partition.fetch(0)).with_session_epoch(session_epoch);
        let mut waiting = broker.another().await.ask_at(version, &request);
        assert_waits(&mut waiting).await;

        broker.delete(&partition.topic).await;

        // Each of these makes a consumer refresh its metadata.
        let outcome = status(waiting.await.sole().error_code);
        let gone = matches!(outcome, Err(NotLeaderOrFollower | UnknownTopicOrPartition))
            || (version >= 13 && outcome == Err(UnknownTopicId));
        assert!(gone, "v{version}: {outcome:?}");
    }
}
