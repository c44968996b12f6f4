//! The transaction coordinator.

use super::row::*;

#[rustfmt::skip]
pub(super) const SETTINGS: &[Setting] = &[
    int("transaction.max.timeout.ms").default("900000").min(1).pending("The longest timeout that a transaction may ask for."),
    int("transactional.id.expiration.ms").default("604800000").min(1).pending("How long an idle transactional id is remembered."),
    boolean("transaction.partition.verification.enable").default("true").dynamic().pending("Whether a write is checked to be part of its transaction."),
    boolean("transaction.two.phase.commit.enable").default("false").pending("Whether an outside coordinator may decide a transaction."),
    int("transaction.state.log.num.partitions").default("50").min(1).pending("The partitions of `__transaction_state`."),
    short("transaction.state.log.replication.factor").default("3").min(1).pending("The replicas of `__transaction_state`."),
    int("transaction.state.log.min.isr").default("2").min(1).pending("The in-sync replicas that `__transaction_state` needs."),
    int("add.partitions.to.txn.retry.backoff.ms").default("20").min(1).pending("The pause before a partition is offered to a busy transaction again."),
    int("add.partitions.to.txn.retry.backoff.max.ms").default("100").min(0).pending("How long a partition goes on being offered to a busy transaction."),
    int("transaction.state.log.segment.bytes").default("104857600").min(1).meaningless(SHARED_LOG),
    int("transaction.state.log.load.buffer.size").default("5242880").min(1).meaningless(BUFFERS),
    int("transaction.abort.timed.out.transaction.cleanup.interval.ms").default("10000").min(1).meaningless(DEADLINES),
    int("transaction.remove.expired.transaction.cleanup.interval.ms").default("3600000").min(1).meaningless(DEADLINES),
];
