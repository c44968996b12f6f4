//! Listeners, and the quorum that they take part in.

use ottla_config::Listener;

use super::*;

const MAP: &str = "listener.security.protocol.map";
const BOOTSTRAP: &str = "controller.quorum.bootstrap.servers";
const VOTERS: &str = "controller.quorum.voters";

#[track_caller]
fn only_listener(text: &str) -> Listener {
    let [listener] = config(text).listeners.try_into().unwrap();
    listener
}

#[test]
fn hosts_are_names_literals_or_wildcards() {
    for (address, host, port) in [
        ("broker_1.example:9092", Some("broker_1.example"), 9092),
        ("127.0.0.1:0", Some("127.0.0.1"), 0),
        ("[::1]:9092", Some("::1"), 9092),
        ("[fe80::1%eth0]:9092", Some("fe80::1%eth0"), 9092),
        (":65535", None, 65535),
        ("0.0.0.0:9092", None, 9092),
        ("[::]:9092", None, 9092),
    ] {
        let host = host.map(str::to_owned);
        let advertised = host.clone().map(|host| (host, port));
        assert_eq!(
            only_listener(&format!("listeners=plaintext://{address}")),
            Listener { name: "PLAINTEXT".into(), host, port, advertised }
        );
    }
    assert_eq!(only_listener(""), only_listener("listeners=PLAINTEXT://localhost:9092"));
}

#[test]
fn a_malformed_listener_is_one_problem() {
    for bad in ["host:9092", "A://host", "A://host:65536", "A://host:-1", "://:1", "A://[x]:1"] {
        let text = format!("listeners={bad} advertised.listeners=A://host:1 {BOOTSTRAP}=host:1");
        assert_stops(&text, "listeners", "NAME://host:port");
    }
}

#[test]
fn a_client_is_told_an_address_that_it_can_use() {
    let reached = "[::ffff:192.0.2.7]:4000".parse().unwrap();
    for (listens, advertised, told) in [
        (":0", "", ("192.0.2.7", 4000)),
        (":4000", "PLAINTEXT://:4000", ("192.0.2.7", 4000)),
        ("inside:0", "", ("inside", 4000)),
        (":0", "PLAINTEXT://outside:0", ("outside", 4000)),
        ("inside:4000", "plaintext://outside:5000", ("outside", 5000)),
    ] {
        let text = format!("listeners=PLAINTEXT://{listens} advertised.listeners={advertised}");
        let (host, port) = only_listener(&text).address_for(reached);
        assert_eq!((host.as_str(), port), told, "{text}");
    }
}

#[test]
fn an_address_that_no_client_can_use_is_not_advertised() {
    for (advertised, why) in [
        ("PLAINTEXT://0.0.0.0:9092", "a host that clients can connect to"),
        ("PLAINTEXT://[::]:9092", "a host that clients can connect to"),
        ("PLAINTEXT://:1", "a host that clients can connect to"),
        ("PLAINTEXT://a:1,PLAINTEXT://b:1", "one address"),
        ("OTHER://a:1", "OTHER is not"),
    ] {
        assert_stops(&format!("advertised.listeners={advertised}"), "advertised.listeners", why);
    }
}

#[test]
fn listeners_have_their_own_names_and_ports() {
    let two = |listeners: &str| format!("{MAP}=A:PLAINTEXT,b:plaintext listeners={listeners}");
    assert_stops(&two("A://:1,a://:2"), "listeners", "its own name");
    assert_stops(&two("A://:1,B://[::1]:1"), "listeners", "its own port");
    assert_eq!(config(&two("A://127.0.0.1:1,B://[::1]:1")).listeners.len(), 2);
    assert_eq!(config(&two("A://:0,B://:0")).listeners.len(), 2);
}

#[test]
fn only_plaintext_is_served_whatever_a_listener_is_called() {
    assert_stops("listeners=PLAINTEXT://:1,SSL://:2", "listeners", "SSL uses SSL");
    assert_stops(&format!("{MAP}=PLAINTEXT:SASL_SSL"), "listeners", "PLAINTEXT uses SASL_SSL");
    assert_stops(&format!("{MAP}=PLAINTEXT:SSL,PLAINTEXT:PLAINTEXT"), MAP, "one protocol");
    assert_stops(&format!("{MAP}=PLAINTEXT:TLS"), MAP, "NAME:PROTOCOL");
    assert_stops("listeners=INSIDE://:1", "listeners", "add INSIDE:PLAINTEXT");
    assert_eq!(only_listener(&format!("listeners=SSL://:1 {MAP}=SSL:PLAINTEXT")).name, "SSL");
}

#[test]
fn controller_listeners_are_checked_and_kept_apart() {
    let both = "listeners=PLAINTEXT://:1,C://:2 controller.listener.names=c";
    assert_eq!(only_listener(both).name, "PLAINTEXT");
    assert_stops(&format!("{both} {MAP}=PLAINTEXT:PLAINTEXT,C:SSL"), "listeners", "C uses SSL");
    assert_stops(&format!("{both} {MAP}=PLAINTEXT:PLAINTEXT"), "listeners", "C needs a protocol");
    let inter_broker = "inter.broker.listener.name";
    assert_stops(&format!("{both} {inter_broker}=C"), inter_broker, "not a controller's");
    assert_stops("controller.listener.names=C", "controller.listener.names", "C is not");
    assert_stops("listeners=C://:2 controller.listener.names=C", "listeners", "must have one");
}

#[test]
fn a_node_that_was_meant_to_join_others_does_not_start_alone() {
    config(&format!("node.id=2 {VOTERS}=2@anywhere:9093"));
    assert_stops(&format!("{VOTERS}=2@a:9093"), VOTERS, "whose id is 1");
    assert_stops(&format!("{VOTERS}=1@a:9093,2@b:9093"), VOTERS, "only this node");
    assert_stops(&format!("{VOTERS}=a:9093"), VOTERS, "id@host:port");
    for roles in ["broker", "controller", "broker,broker", ""] {
        assert_stops(&format!("process.roles={roles}"), "process.roles", "broker,controller");
    }
}

#[test]
fn bootstrap_servers_must_name_this_nodes_controller_listener() {
    let node = |controller: &str, servers: &str| {
        format!(
            "listeners=PLAINTEXT://:9092,C://{controller} controller.listener.names=C
             advertised.listeners=PLAINTEXT://mine:9092 {BOOTSTRAP}={servers}"
        )
    };
    config(&node(":9093", "localhost:9093"));
    config(&node(":9093", "MINE:9093"));
    config(&node("localhost:9093", "127.0.0.1:9093,[::1]:9093"));
    for (controller, servers) in [
        (":9093", "other:9093"),
        (":9093", "mine:9093,other:9093"),
        (":9094", "localhost:9093"),
        (":9093", "mine:9092"),
        ("127.0.0.2:9093", "127.0.0.1:9093"),
    ] {
        assert_stops(&node(controller, servers), BOOTSTRAP, "only this node's");
    }
}
