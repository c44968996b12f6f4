//! Settings that people already run Kafka with.

use ottla_config::Notice;

use super::*;

/// The keys and values that Kafka 4 comes with.
const STOCK: &str = "
    process.roles=broker,controller
    node.id=1
    controller.quorum.bootstrap.servers=localhost:9093
    listeners=PLAINTEXT://:9092,CONTROLLER://:9093
    inter.broker.listener.name=PLAINTEXT
    advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093
    controller.listener.names=CONTROLLER
    listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,\
        SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
    num.network.threads=3
    num.io.threads=8
    socket.send.buffer.bytes=102400
    socket.receive.buffer.bytes=102400
    socket.request.max.bytes=104857600
    log.dirs=/tmp/kraft-combined-logs
    num.partitions=1
    num.recovery.threads.per.data.dir=1
    offsets.topic.replication.factor=1
    share.coordinator.state.topic.replication.factor=1
    share.coordinator.state.topic.min.isr=1
    transaction.state.log.replication.factor=1
    transaction.state.log.min.isr=1
    log.retention.hours=168
    log.segment.bytes=1073741824
    log.retention.check.interval.ms=300000
";

const CONTAINER: &str = "
    PATH=/usr/bin
    CLUSTER_ID=c2luZ2xlLW5vZGUtdGVzdA
    KAFKA_NODE_ID=7
    KAFKA_PROCESS_ROLES=broker,controller
    KAFKA_LISTENERS=CONTROLLER://:29093,PLAINTEXT_HOST://:9092,PLAINTEXT://:19092
    KAFKA_ADVERTISED_LISTENERS=PLAINTEXT_HOST://localhost:9092,PLAINTEXT://broker:19092
    KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,\
        PLAINTEXT_HOST:PLAINTEXT
    KAFKA_CONTROLLER_QUORUM_VOTERS=7@broker:29093
    KAFKA_CONTROLLER_LISTENER_NAMES=CONTROLLER
    KAFKA_INTER_BROKER_LISTENER_NAME=PLAINTEXT
    KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR=1
    KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS=0
    KAFKA_LOG_DIRS=/var/lib/kafka/data
";

#[test]
fn the_stock_file_starts_and_each_idle_key_is_named_once() {
    let Loaded { config, notices } = Config::load(file(STOCK)).unwrap();
    assert_eq!(config.listeners.len(), 1);
    assert_eq!(config.listeners[0].advertised, Some(("localhost".into(), 9092)));
    assert_eq!(config.controller_listeners[0].port, 9093);
    assert!(!notices.iter().any(Notice::is_warning), "{notices:?}");

    let said: String = notices.iter().map(|notice| format!("{notice}\n")).collect();
    for key in ["num.io.threads", "socket.send.buffer.bytes", "log.retention.hours", "CONTROLLER"] {
        assert_eq!(said.matches(key).count(), 1, "{key} in {said}");
    }
    assert!(!said.contains("num.partitions"), "{said}");
}

#[test]
fn the_container_environment_starts_on_an_empty_directory() {
    let Loaded { config, notices } = Config::load(environment(CONTAINER)).unwrap();
    assert_eq!(config.node_id, 7);
    assert_eq!(config.initial_cluster_id.as_deref(), Some("c2luZ2xlLW5vZGUtdGVzdA"));
    assert_eq!(config.cluster_id, None);
    let names: Vec<_> = config.listeners.iter().map(|listener| &listener.name).collect();
    assert_eq!(names, ["PLAINTEXT_HOST", "PLAINTEXT"]);
    assert!(!notices.iter().any(Notice::is_warning), "{notices:?}");
}

#[test]
fn two_cluster_ids_must_agree() {
    assert!(Config::load(environment("CLUSTER_ID=a KAFKA_CLUSTER_ID=a")).is_ok());
    assert_eq!(
        Config::load(environment("CLUSTER_ID=a KAFKA_CLUSTER_ID=b")).unwrap_err().to_string(),
        "environment variable KAFKA_CLUSTER_ID: cluster.id=b: must equal CLUSTER_ID, which is a"
    );
}

#[test]
fn underscores_stand_for_dots_underscores_and_hyphens() {
    let variable = "KAFKA_LISTENER_NAME_MY__NET_SCRAM___SHA___256_SASL_JAAS_CONFIG=secret";
    assert_eq!(
        notices(environment(variable)),
        ["kept, but not yet in effect: listener.name.my_net.scram-sha-256.sasl.jaas.config"]
    );
}

#[test]
fn variables_for_java_are_named_without_their_values() {
    let variables = "KAFKA_HEAP_OPTS=-Xmx1G KAFKA_OPTS=-Dpassword=secret KAFKA_JMX_PORT=9101
        KAFKA_LOG4J_ROOT_LOGLEVEL=WARN";
    assert_eq!(
        notices(environment(variables)),
        [
            "no meaning here: KAFKA_HEAP_OPTS, KAFKA_OPTS, KAFKA_JMX_PORT, KAFKA_LOG4J_ROOT_LOGLEVEL; \
          Ottla is one native program, with no JVM to tune"
        ]
    );
}

#[test]
fn what_kubernetes_injects_is_passed_over() {
    let variables = "KAFKA_PORT=tcp://10.0.0.1:9092 KAFKA_SERVICE_HOST=10.0.0.1
        KAFKA_SERVICE_PORT=9092 KAFKA_SERVICE_PORT_CLIENT=9092 KAFKA_PORT_9092_TCP_ADDR=10.0.0.1
        KAFKA_UI_PORT=tcp://10.0.0.2:80 KAFKA_UI_PORT_80_TCP=tcp://10.0.0.2:80";
    assert_eq!(notices(environment(variables)), [""; 0]);
    assert!(notices(environment("KAFKA_PORT=9094"))[0].contains("unknown setting port"));
}
