"""kafka-python behind the commands of interop/README.md."""

import sys
from collections.abc import Generator
from contextlib import closing

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource
from kafka.errors import BrokerResponseError, for_code

from driver import Consumed, Driver, Partition, Receipt, Record

LOG_APPEND_TIME = 1


class KafkaPython(Driver):
    def __init__(self, address: str) -> None:
        self.address = address
        self.admin = KafkaAdminClient(bootstrap_servers=address)

    def create(self, topic: str, partitions: int, configs: dict[str, str]) -> None:
        layout = {"num_partitions": partitions, "replication_factor": 1, "configs": configs}
        self.admin.create_topics({topic: layout})

    def describe(self, topic: str) -> list[Partition]:
        [description] = self.admin.describe_topics([topic])
        if description["error_code"]:
            raise for_code(description["error_code"])(topic)
        return [
            Partition(p["partition_index"], p["leader_id"], p["replica_nodes"], p["isr_nodes"])
            for p in description["partitions"]
        ]

    def config(self, topic: str, key: str) -> str:
        described = self.admin.describe_configs([ConfigResource("topic", topic)], False, "all")
        return str(described["topic"][topic][key]["value"])

    def delete(self, topic: str) -> None:
        self.admin.delete_topics([topic])

    def produce(
        self, topic: str, acks: int, idempotent: bool, codec: str, records: list[Record]
    ) -> list[Receipt]:
        producer = KafkaProducer(
            bootstrap_servers=self.address,
            acks=acks,
            enable_idempotence=idempotent,
            compression_type=None if codec == "none" else codec,
        )
        with closing(producer):
            sent = [
                producer.send(topic, r.value, r.key, r.headers, r.partition, r.timestamp)
                for r in records
            ]
            producer.flush()
            return [Receipt(r.offset, r.timestamp) for r in (future.get() for future in sent)]

    def consume(self, topic: str, partition: int, offset: int) -> Generator[Consumed, None, None]:
        with closing(self._consumer()) as consumer:
            consumer.assign([TopicPartition(topic, partition)])
            consumer.seek(TopicPartition(topic, partition), offset)
            for r in consumer:
                record = Record(r.partition, r.timestamp, r.key, r.value, r.headers)
                yield Consumed(r.offset, r.timestamp_type == LOG_APPEND_TIME, record)

    def watermarks(self, topic: str, partition: int) -> tuple[int, int]:
        key = TopicPartition(topic, partition)
        with closing(self._consumer()) as consumer:
            return consumer.beginning_offsets([key])[key], consumer.end_offsets([key])[key]

    def offset_at(self, topic: str, partition: int, timestamp: int) -> int:
        key = TopicPartition(topic, partition)
        with closing(self._consumer()) as consumer:
            found = consumer.offsets_for_times({key: timestamp})[key]
            return -1 if found is None else int(found.offset)

    def error_code(self, error: Exception) -> int | None:
        return error.errno if isinstance(error, BrokerResponseError) else None

    def _consumer(self) -> KafkaConsumer:
        return KafkaConsumer(bootstrap_servers=self.address, auto_offset_reset="none")


if __name__ == "__main__":
    KafkaPython(sys.argv[1]).serve()
