"""kafka-python as a member of a group, with its default assignors, which are eager."""

from collections.abc import Iterable
from contextlib import closing

from kafka import ConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError

from member import HEARTBEAT_MS, LONGEST_RECONNECT_PAUSE_MS, Member


class Reporter(ConsumerRebalanceListener):  # type: ignore[misc]  # The base class has no types.
    def __init__(self, member: Member) -> None:
        self.member = member

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self.member.report("assigned", assigned)

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self.member.report("revoked", revoked)


def run(member: Member) -> None:
    consumer = KafkaConsumer(
        bootstrap_servers=member.address,
        group_id=member.group,
        client_id=member.name,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        session_timeout_ms=member.session_ms,
        heartbeat_interval_ms=HEARTBEAT_MS,
        reconnect_backoff_max_ms=LONGEST_RECONNECT_PAUSE_MS,
    )
    with closing(consumer):
        consumer.subscribe([member.topic], listener=Reporter(member))
        while not member.should_leave():
            if not (batches := consumer.poll(timeout_ms=200)):
                continue
            member.report("read", ((*p, r.offset) for p, batch in batches.items() for r in batch))
            ends = {partition: batch[-1].offset + 1 for partition, batch in batches.items()}
            try:
                consumer.commit({p: OffsetAndMetadata(end, "", -1) for p, end in ends.items()})
            except KafkaError as error:
                member.report("refused", [[type(error).__name__]])
            else:
                member.report("committed", ((*p, end) for p, end in ends.items()))


if __name__ == "__main__":
    run(Member.from_arguments())
