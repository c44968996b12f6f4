//! Listeners, requests and quotas.

use super::row::*;

#[rustfmt::skip]
pub(super) const SETTINGS: &[Setting] = &[
    list("listeners").default("PLAINTEXT://localhost:9092").non_empty().dynamic().in_effect("Where to listen, as `NAME://host:port`. An empty host is every address; port 0 is any free port."),
    list("advertised.listeners").in_effect("The address that each listener's clients are told. Unset, it is the listener's own, or for a wildcard the one that the client reached."),
    string("listener.security.protocol.map").default("SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT").dynamic().in_effect("Each listener's protocol, as `NAME:PROTOCOL`. A listener whose protocol is not PLAINTEXT stops the start."),
    list("controller.listener.names").in_effect("The listeners that are for controllers. They stay closed while this node is the whole quorum."),
    string("inter.broker.listener.name").pending("The listener that brokers replicate over."),
    long("connections.max.idle.ms").default("600000").in_effect("How long a silent connection stays open; -1 is for ever, and 0 is refused."),
    int("socket.request.max.bytes").default("104857600").min(1).in_effect("The largest request."),
    long("queued.max.request.bytes").default("-1").in_effect("The memory for requests in progress, at least `socket.request.max.bytes`. With -1 the node chooses."),
    int("fetch.max.bytes").default("57671680").min(1024).in_effect("The most that one fetch returns, unless its first batch is larger."),
    int("max.incremental.fetch.session.cache.slots").default("1000").min(0).in_effect("The fetch sessions that are kept."),
    int("max.request.partition.size.limit").default("2000").min(1).in_effect("The partitions in one page of DescribeTopicPartitions."),
    long("max.decompressed.batch.bytes").default("134217728").range(1, 1 << 30).in_effect("What one compressed batch may expand to. Ottla's own."),
    int("queued.max.requests").default("500").min(1).meaningless("waiting requests are bounded by their size, with `queued.max.request.bytes`"),
    int("socket.send.buffer.bytes").default("102400").meaningless("the kernel tunes socket buffers"),
    int("socket.receive.buffer.bytes").default("102400").meaningless("the kernel tunes socket buffers"),
    int("replica.socket.receive.buffer.bytes").default("65536").meaningless("the kernel tunes socket buffers"),
    int("socket.listen.backlog.size").default("50").min(1).pending("The connections that may wait to be accepted."),
    int("max.connections").default(MAX_INT).min(0).dynamic().pending("The most open connections."),
    int("max.connections.per.ip").default(MAX_INT).min(0).dynamic().pending("The most connections from one address. 0, which shuts out all but the listed addresses, stops the start."),
    string("max.connections.per.ip.overrides").default("").dynamic().pending("Other limits for some addresses, as `host:count`."),
    int("max.connection.creation.rate").default(MAX_INT).min(0).dynamic().pending("The most new connections in a second."),
    class("client.quota.callback.class").refused(NO_PLUG_INS),
    int("quota.window.num").default("11").min(1).pending("The samples over which client quotas are measured."),
    int("controller.quota.window.num").default("11").min(1).pending("The samples over which quotas on topic changes are measured."),
    int("replication.quota.window.num").default("11").min(1).pending("The samples over which replication throttles are measured."),
    int("alter.log.dirs.replication.quota.window.num").default("11").min(1).pending("The samples over which moves between directories are measured."),
    int("quota.window.size.seconds").default("1").min(1).pending("The length of one sample of the measured rate."),
    int("controller.quota.window.size.seconds").default("1").min(1).pending("The length of one sample of the measured rate."),
    int("replication.quota.window.size.seconds").default("1").min(1).pending("The length of one sample of the measured rate."),
    int("alter.log.dirs.replication.quota.window.size.seconds").default("1").min(1).pending("The length of one sample of the measured rate."),
];
