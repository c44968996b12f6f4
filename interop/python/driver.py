"""The commands of interop/README.md, for any Python client."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Self


@dataclass
class Record:
    partition: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]

    @classmethod
    def parse(cls, word: str) -> Self:
        partition, timestamp, key, value, *rest = word.split(":")
        headers = list(zip(rest[::2], map(_unhex, rest[1::2]), strict=True))
        return cls(int(partition), int(timestamp), _unhex(key), _unhex(value), headers)

    def __str__(self) -> str:
        headers = "".join(f":{name}:{_hex(value)}" for name, value in self.headers)
        return f"{self.partition}:{self.timestamp}:{_hex(self.key)}:{_hex(self.value)}{headers}"


@dataclass
class Consumed:
    offset: int
    log_append_time: bool
    record: Record

    def __str__(self) -> str:
        return f"{self.offset}:{'append' if self.log_append_time else 'create'}:{self.record}"


@dataclass
class Receipt:
    offset: int
    timestamp: int

    def __str__(self) -> str:
        return f"{self.offset}:{self.timestamp}"


@dataclass
class Partition:
    index: int
    leader: int
    replicas: list[int]
    isr: list[int]

    def __str__(self) -> str:
        replicas, isr = (",".join(map(str, ids)) for ids in (self.replicas, self.isr))
        return f"{self.index}:{self.leader}:{replicas}:{isr}"


class Driver(ABC):
    """One client library. Its methods raise that library's own exceptions."""

    @abstractmethod
    def create(self, topic: str, partitions: int, configs: dict[str, str]) -> None: ...

    @abstractmethod
    def describe(self, topic: str) -> list[Partition]: ...

    @abstractmethod
    def config(self, topic: str, key: str) -> str: ...

    @abstractmethod
    def delete(self, topic: str) -> None: ...

    @abstractmethod
    def produce(
        self, topic: str, acks: int, idempotent: bool, codec: str, records: list[Record]
    ) -> list[Receipt]: ...

    @abstractmethod
    def consume(self, topic: str, partition: int, offset: int) -> Generator[Consumed, None, None]:
        """Yields records until it is closed."""

    @abstractmethod
    def watermarks(self, topic: str, partition: int) -> tuple[int, int]: ...

    @abstractmethod
    def offset_at(self, topic: str, partition: int, timestamp: int) -> int: ...

    @abstractmethod
    def error_code(self, error: Exception) -> int | None:
        """Kafka's code for an exception, if it stands for one."""

    def serve(self) -> None:
        for line in sys.stdin:
            try:
                print("ok", *self._run(line.split()), flush=True)
            except Exception as error:
                if (code := self.error_code(error)) is None:
                    raise
                print("error", code, repr(error), flush=True)

    def _run(self, words: list[str]) -> Iterable[object]:
        match words:
            case ["create", topic, partitions, *settings]:
                self.create(topic, int(partitions), dict(s.split("=", 1) for s in settings))
                return []
            case ["describe", topic]:
                return self.describe(topic)
            case ["config", topic, key]:
                return [self.config(topic, key)]
            case ["delete", topic]:
                self.delete(topic)
                return []
            case ["produce", topic, acks, codec, *fields]:
                required = int(acks) if acks.isdigit() else -1
                records = list(map(Record.parse, fields))
                return self.produce(topic, required, acks == "idempotent", codec, records)
            case ["consume", topic, partition, offset, count]:
                with closing(self.consume(topic, int(partition), int(offset))) as consumed:
                    return list(islice(consumed, int(count)))
            case ["offset", topic, partition, "earliest" | "latest" as end]:
                low, high = self.watermarks(topic, int(partition))
                return [low if end == "earliest" else high]
            case ["offset", topic, partition, timestamp]:
                return [self.offset_at(topic, int(partition), int(timestamp))]
            case _:
                raise ValueError(f"unknown command {words[:2]}")


def _unhex(field: str) -> bytes | None:
    return None if field == "-" else bytes.fromhex(field)


def _hex(data: bytes | None) -> str:
    return "-" if data is None else data.hex()
