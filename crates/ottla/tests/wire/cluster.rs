//! What a broker says of its cluster, its coordinators and its directories.

use ottla_client::messages::describe_log_dirs_request::DescribableLogDirTopic;

use crate::support::*;

/// Create, alter, describe, cluster action, describe configs, alter configs and idempotent write.
const ALL_CLUSTER_OPERATIONS: i32 = 0b1_1111_1010_0000;

#[tokio::test]
async fn every_version_of_metadata_names_the_cluster_and_a_live_controller() {
    let broker = Broker::start().await;
    let cluster_id = broker.cluster().await.cluster_id.expect("the cluster has an id");
    assert!(!cluster_id.is_empty());
    for version in versions(ApiKey::Metadata) {
        let reply = broker.ask_at(version, &metadata(&[])).await;
        let node = only(reply.brokers);
        assert_eq!(format!("{}:{}", node.host, node.port), broker.address(), "v{version}");
        assert_eq!(node.rack, None);
        assert_eq!(reply.controller_id, since(1, version, node.node_id, BrokerId(-1)));
        assert_eq!(reply.cluster_id, since(2, version, Some(cluster_id.clone()), None));
    }
}

#[tokio::test]
async fn every_version_of_describe_cluster_agrees_with_metadata() {
    let broker = Broker::start().await;
    let cluster = broker.cluster().await;
    for version in versions(ApiKey::DescribeCluster) {
        let reply = broker.ask_at(version, &DescribeClusterRequest::default()).await;
        assert_eq!(status(reply.error_code), Ok(()), "v{version}");
        assert_eq!(Some(reply.cluster_id), cluster.cluster_id);
        assert_eq!((reply.controller_id, reply.endpoint_type), (cluster.controller_id, 1));
        let node = only(reply.brokers);
        assert_eq!(format!("{}:{}", node.host, node.port), broker.address());
        assert_eq!((node.broker_id, node.is_fenced), (cluster.controller_id, false));
    }
}

#[tokio::test]
async fn the_operations_allowed_on_the_cluster_come_on_request() {
    let broker = Broker::start().await;
    for (wanted, expected) in [(true, ALL_CLUSTER_OPERATIONS), (false, i32::MIN)] {
        for version in versions(ApiKey::DescribeCluster) {
            let request = DescribeClusterRequest::default();
            let request = request.with_include_cluster_authorized_operations(wanted);
            let reply = broker.ask_at(version, &request).await;
            assert_eq!(reply.cluster_authorized_operations, expected, "v{version}");
        }
        for version in 8..=10 {
            let request = metadata(&[]).with_include_cluster_authorized_operations(wanted);
            let reply = broker.ask_at(version, &request).await;
            assert_eq!(reply.cluster_authorized_operations, expected, "Metadata v{version}");
        }
    }
}

#[tokio::test]
async fn a_broker_does_not_pass_for_a_controller() {
    let broker = Broker::start().await;
    for version in versions_from(1, ApiKey::DescribeCluster) {
        for (endpoint, expected) in [(2, MismatchedEndpointType), (9, UnsupportedEndpointType)] {
            let request = DescribeClusterRequest::default().with_endpoint_type(endpoint);
            let reply = broker.ask_at(version, &request).await;
            assert_eq!(status(reply.error_code), Err(expected), "v{version}");
        }
    }
}

#[tokio::test]
async fn a_coordinator_is_either_this_node_or_not_available() {
    let broker = Broker::start().await;
    let node = broker.node_id().await;
    for version in versions(ApiKey::FindCoordinator) {
        for key_type in [0, since(1, version, 1, 0)] {
            let found = broker.find_coordinator(version, key_type, "key").await;
            let answer = (found.node_id, format!("{}:{}", found.host, found.port));
            let expected = match status(found.error_code) {
                Ok(()) => (node, broker.address().to_owned()),
                Err(CoordinatorNotAvailable) => (BrokerId(-1), ":-1".to_owned()),
                Err(error) => panic!("v{version}: {error}"),
            };
            assert_eq!((found.key, answer), (text("key"), expected), "v{version}");
        }
    }
}

#[tokio::test]
async fn each_key_gets_a_coordinator_of_its_own() {
    let broker = Broker::start().await;
    let keys = ["a", "b", "c"].map(text);
    for version in versions_from(4, ApiKey::FindCoordinator) {
        let request = FindCoordinatorRequest::default().with_coordinator_keys(keys.to_vec());
        let found = broker.ask_at(version, &request).await.coordinators;
        assert_eq!(found.into_iter().map(|found| found.key).collect::<Vec<_>>(), keys);
    }
}

#[tokio::test]
async fn an_unknown_kind_of_coordinator_is_an_invalid_request() {
    let broker = Broker::start().await;
    for version in versions_from(1, ApiKey::FindCoordinator) {
        let found = broker.find_coordinator(version, 9, "key").await;
        assert_eq!(status(found.error_code), Err(InvalidRequest), "v{version}");
    }
}

#[tokio::test]
async fn without_an_authorizer_there_are_no_acls_to_describe() {
    let broker = Broker::start().await;
    // In each filter, 1 stands for any.
    let request = DescribeAclsRequest::default()
        .with_resource_type_filter(1)
        .with_pattern_type_filter(1)
        .with_operation(1)
        .with_permission_type(1);
    for version in versions(ApiKey::DescribeAcls) {
        let reply = broker.ask_at(version, &request).await;
        assert_eq!((status(reply.error_code), reply.resources), (Err(SecurityDisabled), vec![]));
    }
}

/// The index and size of each partition of `topic` that is listed.
fn sizes(reply: &DescribeLogDirsResponse, topic: &Topic) -> Vec<(i32, i64)> {
    let listed = reply.results.iter().flat_map(|directory| &directory.topics);
    let partitions = listed.filter(|listed| listed.name == topic.name).flat_map(|t| &t.partitions);
    let mut sizes: Vec<_> = partitions.map(|p| (p.partition_index, p.partition_size)).collect();
    sizes.sort_unstable();
    sizes
}

#[tokio::test]
async fn log_directories_list_all_partitions_with_their_sizes_unless_some_are_named() {
    let broker = Broker::start().await;
    let topic = broker.new_topic(2).await;
    let records = batch(&["some", "bytes"]);
    let size = records.len() as i64;
    broker.produce(&topic.partition(1), records).await.unwrap();
    let named = [&topic, &Topic::unknown()].map(|topic| {
        DescribableLogDirTopic::default().with_topic(topic.name.clone()).with_partitions(vec![1, 7])
    });

    for version in versions(ApiKey::DescribeLogDirs) {
        let ask =
            |topics| broker.ask_at(version, &DescribeLogDirsRequest::default().with_topics(topics));
        let all = ask(None).await;
        assert_eq!(sizes(&all, &topic), [(0, 0), (1, size)], "v{version}");
        assert_eq!(sizes(&ask(Some(named.to_vec())).await, &topic), [(1, size)], "v{version}");
        assert_eq!(only(ask(Some(vec![])).await.results).topics, [], "v{version}");

        let directory = only(all.results);
        assert_eq!((all.error_code, directory.error_code), (0, 0));
        assert!(directory.log_dir.starts_with('/'), "{:?}", directory.log_dir);
        if version >= 4 {
            assert!((1..=directory.total_bytes).contains(&directory.usable_bytes));
        }
    }
}
