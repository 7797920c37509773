"""Why the gateway gives no result: one reason and one gRPC status for each case."""

from typing import Literal

from grpc import StatusCode

from slackwater.actors.ports.triton.errors import TritonError
from slackwater.actors.terms import requests
from slackwater.errors import SlackwaterError

REASON_KEY = "slackwater-reason"
MAX_DETAILS = 600  # characters; escaped, they still fit the 8 KiB that a client takes as metadata

Reason = (
    requests.Reason
    | Literal[
        "bad_request",
        "unauthenticated",
        "class_is_fixed",
        "shared_memory_denied",
        "unknown_model",
        "too_many_requests",
        "slow_request",
        "unsupported",
    ]
)

STATUS: dict[Reason, StatusCode] = {
    "superseded": StatusCode.ABORTED,
    "stale": StatusCode.ABORTED,
    "queue_full": StatusCode.RESOURCE_EXHAUSTED,
    "too_large": StatusCode.RESOURCE_EXHAUSTED,
    "backend_failed": StatusCode.UNAVAILABLE,
    "backend_timeout": StatusCode.DEADLINE_EXCEEDED,
    "end_unknown": StatusCode.UNAVAILABLE,
    "cancelled": StatusCode.CANCELLED,
    "bad_request": StatusCode.INVALID_ARGUMENT,
    "unauthenticated": StatusCode.UNAUTHENTICATED,
    "class_is_fixed": StatusCode.PERMISSION_DENIED,
    "shared_memory_denied": StatusCode.PERMISSION_DENIED,
    "unknown_model": StatusCode.NOT_FOUND,
    "too_many_requests": StatusCode.RESOURCE_EXHAUSTED,
    "slow_request": StatusCode.DEADLINE_EXCEEDED,
    "unsupported": StatusCode.UNIMPLEMENTED,
}


class RefusalError(SlackwaterError):
    """`stream` is a configured one or empty, so that clients cannot make up labels of metrics."""

    def __init__(
        self, reason: Reason, text: str, stream: str = "", code: StatusCode | None = None
    ) -> None:
        # Triton's client shows the text alone, so the reason leads it.
        super().__init__(f"{reason}: {text}"[:MAX_DETAILS])
        self.reason = reason
        self.stream = stream
        self.code = code or STATUS[reason]


def from_triton(error: TritonError, stream: str = "") -> RefusalError:
    """The client sees the status that it would have had from Triton."""
    return RefusalError("backend_failed", error.details, stream, error.code)


def from_runtime(error: requests.RefusedError) -> RefusalError:
    cause = error.__cause__
    if isinstance(cause, TritonError):
        if error.reason == "backend_failed":
            return from_triton(cause, error.stream)
        return RefusalError(error.reason, f"the call may still run ({cause})", error.stream)
    text = str(error).removeprefix(f"{error.stream}: {error.reason}: ")
    return RefusalError(error.reason, text, error.stream)
