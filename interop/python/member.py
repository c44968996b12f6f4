"""A member of a group as interop/README.md describes it, for any Python client."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from select import select
from typing import Self

HEARTBEAT_MS = 500
# The libraries' own limits would outlast the session that a restarted broker gives a member.
LONGEST_RECONNECT_PAUSE_MS = 500


@dataclass
class Member:
    address: str
    group: str
    name: str
    topic: str
    protocol: str
    session_ms: int

    @classmethod
    def from_arguments(cls) -> Self:
        address, group, name, topic, protocol, session_ms = sys.argv[1:]
        return cls(address, group, name, topic, protocol, int(session_ms))

    def should_leave(self) -> bool:
        input_has_ended, _, _ = select([sys.stdin], [], [], 0)
        return bool(input_has_ended)

    def report(self, event: str, items: Iterable[Iterable[object]]) -> None:
        if words := " ".join(":".join(map(str, fields)) for fields in items):
            sys.stdout.write(f"{self.name} {event} {words}\n")
            sys.stdout.flush()
