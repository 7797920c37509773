"""What passes over a worker's pipes: MessagePack, each value after its length."""

from typing import TypeVar

import msgspec

from slackwater.actors.ports.workers.protocols import WorkerLostError
from slackwater.kinds.registry import KindPath
from slackwater.kinds.worker.failure import Failure
from slackwater.kinds.worker.orders import DropJob, Order, Outcome
from slackwater.kinds.worker.wire import Wire

LENGTH_BYTES = 8
MAX_LENGTH = 2**40  # beyond any memory, so a larger length is stray bytes
GOODBYE = bytes(LENGTH_BYTES)
"""Ends a worker. The end of its pipe would not, while a forked child of the parent holds that."""

W = TypeVar("W", bound=Wire)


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
_FROM_WORKER = msgspec.msgpack.Decoder(KindsChecked | Executed | LogLine)


def framed(value: Wire) -> bytes:
    body = msgspec.msgpack.encode(value)
    return len(body).to_bytes(LENGTH_BYTES) + body


def from_worker(body: bytes, expected: type[W]) -> W | LogLine:
    """A job shares its worker's process, so nothing that comes from there is trusted."""
    try:
        value = _FROM_WORKER.decode(body)
    except (msgspec.DecodeError, ValueError) as error:
        raise unreadable(error) from error
    if not isinstance(value, (expected, LogLine)):
        raise unreadable(f"it is a {type(value).__name__}")
    return value


def outcomes_in(body: bytes) -> list[Outcome]:
    """Of an answer that comes without the worker's log."""
    answer = from_worker(body, Executed)
    if isinstance(answer, LogLine):
        raise unreadable("it is a LogLine")
    return answer.outcomes


def unreadable(cause: object) -> WorkerLostError:
    return WorkerLostError(f"its worker's answer cannot be read ({cause})")
