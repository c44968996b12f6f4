//! ApiVersions, and what happens outside the ranges that it gives.

use crate::support::*;

#[tokio::test]
async fn every_version_advertises_kafkas_ranges() {
    let broker = Broker::start().await;
    let mut socket = broker.socket().await;
    for version in versions(ApiKey::ApiVersions) {
        // The reply is decoded with a header that is never flexible, and no byte may be left.
        let reply = socket.ask(version, &api_versions()).await;
        assert_eq!(status(reply.error_code), Ok(()), "v{version}");
        for (api, range) in SERVED {
            let entries = reply.api_keys.iter().filter(|entry| entry.api_key == api as i16);
            let ranges: Vec<_> = entries.map(|e| e.min_version..=e.max_version).collect();
            assert_eq!(ranges, [range], "{api:?} in v{version}");
        }
    }
}

#[tokio::test]
async fn an_unknown_version_is_told_the_range_in_version_0_and_may_try_again() {
    let broker = Broker::start().await;
    let mut socket = broker.socket().await;
    for version in [6, 100, i16::MAX] {
        let request = [&header(18, version, Some("wire"))[..], b"\0of a layout yet to come"];
        socket.send(&framed(&request.concat())).await;

        // Error 35, and one entry: key 18, from version 0 to 5.
        let refusal = [0, 35, 0, 0, 0, 1, 0, 18, 0, 0, 0, 5];
        let expected = [&CORRELATION_ID.to_be_bytes()[..], &refusal].concat();
        assert_eq!(socket.receive().await.unwrap(), expected, "v{version}");
    }
    assert_eq!(status(socket.ask(3, &api_versions()).await.error_code), Ok(()));
}

#[tokio::test]
async fn features_that_start_at_level_0_are_hidden_below_version_4() {
    let broker = Broker::start().await;
    let features = async |version| {
        let supported = broker.ask_at(version, &api_versions()).await.supported_features;
        let mut features: Vec<_> = supported.into_iter().map(|f| (f.name, f.min_version)).collect();
        features.sort();
        features
    };

    let mut expected = features(4).await;
    expected.retain(|(_, min_level)| *min_level > 0);
    assert_eq!(features(3).await, expected);
}

#[tokio::test]
async fn a_client_that_reached_another_cluster_or_node_is_told_to_bootstrap_again() {
    let broker = Broker::start().await;
    let (cluster, node) = (broker.cluster().await.cluster_id, broker.node_id().await.0);
    let cases = [
        (cluster.clone(), node, Ok(())),
        (None, -1, Ok(())),
        (Some(text("another")), node, Err(RebootstrapRequired)),
        (cluster.clone(), node + 1, Err(RebootstrapRequired)),
        (cluster, -1, Err(InvalidRequest)),
        (None, node, Err(InvalidRequest)),
    ];
    for (cluster, node, expected) in cases {
        let request = api_versions().with_cluster_id(cluster).with_node_id(node);
        let reply = broker.socket().await.ask(5, &request).await;
        assert_eq!(status(reply.error_code), expected, "{request:?}");
    }
}

#[tokio::test]
async fn the_name_and_version_of_the_clients_software_must_be_plain() {
    let broker = Broker::start().await;
    for version in versions_from(3, ApiKey::ApiVersions) {
        for bad in ["", "two words", "-dash", "dot."] {
            let named = api_versions().with_client_software_name(text(bad));
            for request in [named, api_versions().with_client_software_version(text(bad))] {
                let reply = broker.socket().await.ask(version, &request).await;
                assert_eq!(status(reply.error_code), Err(InvalidRequest), "v{version} {bad:?}");
            }
        }
    }
}

#[tokio::test]
async fn produce_below_version_3_closes_the_connection_though_it_is_advertised() {
    let broker = Broker::start().await;
    for version in 0..3 {
        // acks, a timeout, and no topics.
        let body = [0, 1, 0, 0, 3, 232, 0, 0, 0, 0];
        let mut socket = broker.socket().await;
        socket.send(&framed(&[&header(0, version, None)[..], &body].concat())).await;
        assert_eq!(socket.receive().await, None, "v{version}");
    }
}

#[tokio::test]
async fn any_other_api_closes_the_connection_outside_its_range() {
    let broker = Broker::start().await;
    for (api, range) in SERVED.into_iter().filter(|(api, _)| *api != ApiKey::ApiVersions) {
        for version in [range.start() - 1, range.end() + 1] {
            let mut socket = broker.socket().await;
            socket.send(&framed(&[header(api as i16, version, None), vec![0; 64]].concat())).await;
            assert_eq!(socket.receive().await, None, "{api:?} v{version}");
        }
    }
}
