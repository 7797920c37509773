"""A request's way from the door to its backend, and what is learned from how it ends."""

from collections.abc import Hashable
from typing import Any

from slackwater.actors.messages import Message
from slackwater.actors.terms.finished import Count
from slackwater.actors.terms.requests import Reason


class Request(Message, frozen=True):
    ticket: int
    stream: str
    size: int
    """Of its payload, which stays with the door until its dispatch."""
    captured_at: float
    key: Hashable = None
    """A stand-in for the caller's key, so that no actor runs the caller's code."""
    deadline_s: float | None = None
    """In place of the stream's."""
    account: int | None = None
    tokens: int = 0
    """For a piece of a generative job: the job's account, and what is left in it."""
    has_room: bool = True
    """False if the door could not keep its payload. The queue then notes it, and refuses it."""


class CallerLeft(Message, frozen=True):
    """The caller has stopped waiting."""

    ticket: int
    stream: str


class Shed(Message, frozen=True):
    """The request would be stale before it ended."""

    ticket: int
    stream: str


class RequestChosen(Message, frozen=True):
    """The queue's choice for a grant. The door adds the payload, and dispatches it."""

    grant: int
    request: Request
    model: str
    tokens: int
    counted: bool
    """Whether the model's backend has a counter."""


class DispatchCall(Message, frozen=True):
    grant: int
    request: Request
    payload: Any
    model: str
    tokens: int


class RequestEnded(Message, frozen=True):
    """As its caller saw it."""

    stream: str
    captured_at: float
    outcome: Reason | None
    """None for a result."""
    model: str = ""


class Lagging(Message, frozen=True):
    """Whether the stream is short of its minimum background progress."""

    stream: str
    lagging: bool


class OpenTokenAccount(Message, frozen=True):
    account: int
    tokens: int


class AskTokensLeft(Message, frozen=True):
    ticket: int
    account: int


class CloseTokenAccount(Message, frozen=True):
    account: int


class CountedCallStarted(Message, frozen=True):
    """A call is about to go to a backend that has a counter."""

    grant: int
    model: str


class CallReplied(Message, frozen=True):
    """A call to a backend that has a counter is known to be over."""

    grant: int
    model: str
    counted: bool


class EndUnknown(Message, frozen=True):
    """From now on only reconciliation can end this grant."""

    grant: int
    model: str


class LateReply(Message, frozen=True):
    """A call whose end was unknown is over after all."""

    grant: int
    model: str
    counted: bool


class AbandonCall(Message, frozen=True):
    """The call is over, so its reply need be awaited no longer."""

    grant: int


class ReadCounter(Message, frozen=True):
    model: str


class CounterRead(Message, frozen=True):
    model: str
    count: Count | None
    """None if the backend could not be reached."""


class HoldModel(Message, frozen=True):
    """While it is held, no call to the model is admitted."""

    model: str
    held: bool


class DeclareIdle(Message, frozen=True):
    """The operator knows that none of the model's unanswered calls is running."""

    ticket: int
    model: str
