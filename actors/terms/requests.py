"""The two ways in which a request ends: with a result, or with a typed reason."""

from typing import Any, Literal

import msgspec

from slackwater.errors import SlackwaterError

Reason = Literal[
    "superseded",
    "stale",
    "queue_full",
    "too_large",
    "backend_failed",
    "backend_timeout",
    "end_unknown",
    "cancelled",
]

_MEANING: dict[Reason, str] = {
    "superseded": "a newer capture took its place",
    "stale": "its result would have been older than max_age_ms",
    "queue_full": "its queue is full, or payload_budget has no room for it to wait",
    "too_large": "its payload alone is over payload_budget",
    "backend_failed": "the backend failed",
    "backend_timeout": "the backend did not answer within call_timeout_ms",
    "end_unknown": "the call broke off, and may still be running",
    "cancelled": "its caller left",
}


class Inference(msgspec.Struct, frozen=True):
    value: Any
    model: str
    """The variant that served it."""
    captured_at: float
    age_ms: float
    """On delivery."""
    fresh: bool
    """False if it aged past `max_age_ms` while it ran."""


class Piece(msgspec.Struct, frozen=True):
    """What a generative model gives for one call."""

    text: str
    finished: bool = False


class Generation(msgspec.Struct, frozen=True):
    text: str
    tokens: int
    """Charged against the ceiling: never fewer than the model produced."""
    pieces: int
    finished: bool
    """False if the token ceiling ended it, and not the model."""
    age_ms: float
    fresh: bool


class RefusedError(SlackwaterError):
    """A request has ended without a result. A backend's exception is its `__cause__`."""

    def __init__(self, stream: str, reason: Reason, cause: BaseException | None = None) -> None:
        super().__init__(stream, reason)
        self.stream = stream
        self.reason = reason
        self.__cause__ = cause

    def __str__(self) -> str:
        cause = f" ({self.__cause__!r})" if self.__cause__ is not None else ""
        return f"{self.stream}: {self.reason}: {_MEANING[self.reason]}{cause}"
