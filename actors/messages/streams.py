"""Messages that carry a request from the client to its backend, and report how it ended.

Some backends have a counter of each model's finished calls. Reconciliation compares that counter
with the calls that were sent, to learn whether a call that never replied has ended.
"""

from collections.abc import Hashable
from typing import Any

from slackwater.actors.messages import Message, Ticket
from slackwater.actors.terms.finished import Count
from slackwater.actors.terms.requests import Reason


class Request(Message, frozen=True):
    ticket: Ticket
    stream: str
    size: int
    """The payload's size in bytes. The client keeps the payload itself until the dispatch."""
    captured_at: float
    key: Hashable = None
    """A stand-in for the `key` given to `infer`, so that no actor runs that object's code."""
    deadline_s: float | None = None
    """Overrides the stream's deadline."""
    account: int | None = None
    """The token account of the `generate` call that this request is one piece of."""
    tokens: int = 0
    """The tokens that are left in that account."""
    has_room: bool = True
    """False if the payload did not fit `payload_budget`.

    The queue then refuses the request, but still uses its time to predict the next arrival.
    """


class CallerLeft(Message, frozen=True):
    """The caller has stopped waiting."""

    ticket: Ticket
    stream: str


class Shed(Message, frozen=True):
    """Tells the queue to refuse a request that would be stale before its call ended."""

    ticket: Ticket
    stream: str


class RequestChosen(Message, frozen=True):
    """The queue's choice for a grant. The client adds the payload, and dispatches it."""

    grant: int
    request: Request
    model: str
    tokens: int
    counted: bool
    """Whether the model's backend has a counter, so that `CountedCallStarted` must be sent."""


class DispatchCall(Message, frozen=True):
    """Has the executor call the model's backend."""

    grant: int
    request: Request
    payload: Any
    model: str
    tokens: int
    """The most tokens that the call may generate, or 0 if the stream is not generative."""


class RequestEnded(Message, frozen=True):
    """How a request ended for its caller."""

    stream: str
    captured_at: float
    outcome: Reason | None
    """Why the request was refused, or None if it got a result."""
    model: str = ""


class Lagging(Message, frozen=True):
    """Whether the stream is fresh at fewer of its samples than its configured minimum.

    That minimum is the percentage `minimum_background_progress_pct`.
    """

    stream: str
    lagging: bool


class OpenTokenAccount(Message, frozen=True):
    """Has the budget track how many tokens one `generate` call may still use."""

    account: int
    tokens: int


class AskTokensLeft(Message, frozen=True):
    ticket: Ticket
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
    """Whether the backend's counter includes this call."""


class EndUnknown(Message, frozen=True):
    """A call timed out or broke off, and may still be running. Only reconciliation can end it."""

    grant: int
    model: str


class LateReply(Message, frozen=True):
    """A call whose end was unknown is over after all."""

    grant: int
    model: str
    counted: bool
    """Whether the backend's counter includes this call."""


class AbandonCall(Message, frozen=True):
    """Tells the executor to stop waiting for the reply to a call that is known to be over."""

    grant: int


class ReadCounter(Message, frozen=True):
    """Asks the monitor for a `CounterRead`."""

    model: str


class CounterRead(Message, frozen=True):
    model: str
    count: Count | None
    """None if the backend could not be reached."""


class HoldModel(Message, frozen=True):
    """Stops, or allows again, the admission of calls to a model."""

    model: str
    held: bool


class DeclareIdle(Message, frozen=True):
    """The operator declares that none of the model's unanswered calls is still running."""

    ticket: Ticket
    model: str
