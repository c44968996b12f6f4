"""confluent-kafka, and so a recent librdkafka, as a member of a group."""

import sys
from collections.abc import Callable
from contextlib import closing
from typing import Any

from confluent_kafka import Consumer, KafkaException, TopicPartition

from member import HEARTBEAT_MS, LONGEST_RECONNECT_PAUSE_MS, Member

ASSIGNORS = {"eager": "range", "cooperative": "cooperative-sticky"}


def run(member: Member) -> None:
    def reporter(event: str) -> Callable[[Consumer, list[TopicPartition]], None]:
        return lambda _, partitions: member.report(
            event, ((p.topic, p.partition) for p in partitions)
        )

    with closing(Consumer(settings(member))) as consumer:
        consumer.subscribe([member.topic], reporter("assigned"), reporter("revoked"))
        while not member.should_leave():
            # One at a time: consume() may run a callback between the records that it returns.
            message = consumer.poll(0.2)
            if message is None:
                continue
            if message.error():
                print(message.error(), file=sys.stderr)
                continue
            member.report("read", [(message.topic(), message.partition(), message.offset())])
            try:
                outcomes = consumer.commit(message=message, asynchronous=False)
            except KafkaException as error:
                member.report("refused", [[error.args[0].name()]])
            else:
                accepted = ((p.topic, p.partition, p.offset) for p in outcomes if not p.error)
                member.report("committed", accepted)


def settings(member: Member) -> dict[str, Any]:
    common = {
        "bootstrap.servers": member.address,
        "group.id": member.group,
        "client.id": member.name,
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "reconnect.backoff.max.ms": LONGEST_RECONNECT_PAUSE_MS,
    }
    if member.protocol == "consumer":
        return common | {"group.protocol": "consumer"}
    return common | {
        "group.protocol": "classic",
        "partition.assignment.strategy": ASSIGNORS[member.protocol],
        "session.timeout.ms": member.session_ms,
        "heartbeat.interval.ms": HEARTBEAT_MS,
    }


if __name__ == "__main__":
    run(Member.from_arguments())
