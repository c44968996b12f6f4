"""confluent-kafka, and so a recent librdkafka, behind the commands of interop/README.md."""

import sys
from collections.abc import Generator
from contextlib import closing
from functools import partial
from typing import Any

from confluent_kafka import (
    TIMESTAMP_LOG_APPEND_TIME,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, ResourceType

from driver import Consumed, Driver, Partition, Receipt, Record


class ConfluentKafka(Driver):
    def __init__(self, address: str) -> None:
        self.connection: dict[str, Any] = {"bootstrap.servers": address}
        self.admin = AdminClient(self.connection)

    def create(self, topic: str, partitions: int, configs: dict[str, str]) -> None:
        self.admin.create_topics([NewTopic(topic, partitions, 1, config=configs)])[topic].result()

    def describe(self, topic: str) -> list[Partition]:
        description = self.admin.describe_topics(TopicCollection([topic]))[topic].result()
        return [
            Partition(p.id, p.leader.id, [n.id for n in p.replicas], [n.id for n in p.isr])
            for p in description.partitions
        ]

    def config(self, topic: str, key: str) -> str:
        resource = ConfigResource(ResourceType.TOPIC, topic)
        return str(self.admin.describe_configs([resource])[resource].result()[key].value)

    def delete(self, topic: str) -> None:
        self.admin.delete_topics([topic])[topic].result()

    def produce(
        self, topic: str, acks: int, idempotent: bool, codec: str, records: list[Record]
    ) -> list[Receipt]:
        settings = {"acks": acks, "enable.idempotence": idempotent, "compression.type": codec}
        producer = Producer(self.connection | settings)
        # Otherwise a new producer may sit out a timer of a second before it asks for the topic.
        producer.list_topics(topic)
        receipts: dict[int, Receipt] = {}
        errors: list[KafkaError] = []

        def delivered(index: int, error: KafkaError | None, message: Any) -> None:
            if error:
                errors.append(error)
            else:
                offset = -1 if message.offset() is None else message.offset()
                receipts[index] = Receipt(offset, message.timestamp()[1])

        for index, record in enumerate(records):
            producer.produce(
                topic,
                partition=record.partition,
                timestamp=record.timestamp,
                key=record.key,
                value=record.value,
                headers=list(record.headers),
                on_delivery=partial(delivered, index),
            )
        producer.flush()
        if errors:
            raise KafkaException(errors[0])
        return [receipts[index] for index in range(len(records))]

    def consume(self, topic: str, partition: int, offset: int) -> Generator[Consumed, None, None]:
        with closing(self._consumer(topic)) as consumer:
            consumer.assign([TopicPartition(topic, partition, offset)])
            while True:
                message: Any = consumer.poll()
                if message.error():
                    raise KafkaException(message.error())
                clock, timestamp = message.timestamp()
                headers = message.headers() or []
                record = Record(
                    message.partition(), timestamp, message.key(), message.value(), headers
                )
                yield Consumed(message.offset(), clock == TIMESTAMP_LOG_APPEND_TIME, record)

    def watermarks(self, topic: str, partition: int) -> tuple[int, int]:
        with closing(self._consumer(topic)) as consumer:
            return consumer.get_watermark_offsets(TopicPartition(topic, partition))

    def offset_at(self, topic: str, partition: int, timestamp: int) -> int:
        with closing(self._consumer(topic)) as consumer:
            [found] = consumer.offsets_for_times([TopicPartition(topic, partition, timestamp)])
            if found.error:
                raise KafkaException(found.error)
            return found.offset

    def error_code(self, error: Exception) -> int | None:
        return error.args[0].code() if isinstance(error, KafkaException) else None

    def _consumer(self, topic: str) -> Consumer:
        settings = {
            # The library insists on a group, even for a consumer that never joins it.
            "group.id": "unused",
            "enable.auto.commit": False,
            "auto.offset.reset": "error",
            "check.crcs": True,
        }
        consumer = Consumer(self.connection | settings)
        consumer.list_topics(topic)
        return consumer


if __name__ == "__main__":
    ConfluentKafka(sys.argv[1]).serve()
