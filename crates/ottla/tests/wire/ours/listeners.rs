//! The address that each client is told.

use crate::support::*;

/// What Metadata and DescribeCluster, which must agree, tell a client that reached `address`.
async fn advertised_at(address: &str) -> String {
    let client = Client::connect(address).await;
    let listed = only(client.cluster().await.brokers);
    let described = only(client.ask(&DescribeClusterRequest::default()).await.brokers);
    assert_eq!((&listed.host, listed.port), (&described.host, described.port));
    format!("{}:{}", listed.host, listed.port)
}

fn two_listeners() -> Launch {
    Launch::new()
        .set("listeners", "INSIDE://127.0.0.1:0,OUTSIDE://127.0.0.1:0")
        .set("listener.security.protocol.map", "INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT")
        .set("inter.broker.listener.name", "INSIDE")
}

#[tokio::test]
async fn a_client_is_told_the_listener_that_it_came_in_on() {
    let node = two_listeners().start().await;
    let [inside, outside] = node.addresses().await;

    assert_ne!(inside, outside);
    assert_eq!(advertised_at(&inside).await, inside);
    assert_eq!(advertised_at(&outside).await, outside);
}

#[tokio::test]
async fn an_advertised_address_takes_the_place_of_its_listeners() {
    let advertised = "INSIDE://inside.invalid:1,OUTSIDE://outside.invalid:2";
    let node = two_listeners().set("advertised.listeners", advertised).start().await;
    let [inside, outside] = node.addresses().await;

    assert_eq!(advertised_at(&inside).await, "inside.invalid:1");
    assert_eq!(advertised_at(&outside).await, "outside.invalid:2");
}

/// Only Linux answers on all of 127.0.0.0/8 without being set up to.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_wildcard_listener_tells_each_client_the_address_that_it_reached() {
    for wildcard in ["PLAINTEXT://0.0.0.0:0", "PLAINTEXT://:0"] {
        let node = Node::with("listeners", wildcard).await;
        let (_, port) = node.address().rsplit_once(':').unwrap();
        for host in ["127.0.0.1", "127.0.0.2"] {
            let reached = format!("{host}:{port}");
            assert_eq!(advertised_at(&reached).await, reached, "{wildcard}");
        }
    }
}

#[tokio::test]
async fn a_wildcard_cannot_be_advertised() {
    let launch = Launch::new().set("advertised.listeners", "PLAINTEXT://0.0.0.0:9092");
    assert!(launch.refusal().await.contains("advertised.listeners"));
}

#[tokio::test]
async fn a_port_that_is_taken_stops_the_start() {
    let holder = Node::start().await;
    let launch = Launch::new().set("listeners", &format!("PLAINTEXT://{}", holder.address()));
    let reason = launch.refusal().await;
    assert!(reason.contains(holder.address()), "{reason}");
}
