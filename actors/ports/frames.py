"""What passes over a worker's pipes: MessagePack, each value after its length."""

import msgspec

from slackwater.kinds.failure import Failure
from slackwater.kinds.orders import DropJob, Order, Outcome
from slackwater.kinds.registry import KindPath
from slackwater.kinds.wire import Wire

LENGTH_BYTES = 8


class Hello(Wire, frozen=True):
    project: bytes
    kinds: list[KindPath]


class CheckKinds(Wire, frozen=True):
    """Asks the worker to import every kind now."""


class KindsChecked(Wire, frozen=True):
    failure: Failure | None


class Execute(Wire, frozen=True):
    orders: list[Order]


class Executed(Wire, frozen=True):
    outcomes: list[Outcome]


class LogLine(Wire, frozen=True):
    logger: str
    level: int
    text: str


TO_WORKER = msgspec.msgpack.Decoder(Hello | CheckKinds | Execute | DropJob)
FROM_WORKER = msgspec.msgpack.Decoder(KindsChecked | Executed | LogLine)


def framed(value: Wire) -> bytes:
    body = msgspec.msgpack.encode(value)
    return len(body).to_bytes(LENGTH_BYTES) + body
