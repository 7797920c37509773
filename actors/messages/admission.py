"""The one protocol by which work starts and ends.

queue -Offer-> governor -Reserve-> budget -Granted-> governor -Admit-> queue -Dispatch-> executor
"""

from slackwater.actors.messages import Message
from slackwater.kinds.contract import Contract, DevicePolicy, Estimate


class TaskOffer(Message, frozen=True):
    """The task that is next in its lane. It replaces the lane's last offer."""

    task: int
    kind: str
    priority: int
    estimate: Estimate
    ready: int
    """Items that could start now, or 0 if the task must be planned first."""


class WithdrawTask(Message, frozen=True):
    lane: DevicePolicy


class RequestOffer(Message, frozen=True):
    """The request that is next in its stream. It replaces the stream's last offer."""

    stream: str
    ticket: int
    captured_at: float
    arrived_at: float
    deadline_s: float | None
    size: int
    account: int | None
    tokens: int
    newest_capture: float
    newest_arrival: float
    """Of the stream, whether or not that request was kept: what look-ahead predicts from."""


class WithdrawRequest(Message, frozen=True):
    stream: str


class Reserve(Message, frozen=True):
    grant: int
    working_bytes: int = 0
    payload_bytes: int = 0
    account: int | None = None
    tokens: int = 0


class Granted(Message, frozen=True):
    grant: int


class Denied(Message, frozen=True):
    """It does not fit now. `Freed` will say when asking again makes sense."""

    grant: int


class Freed(Message, frozen=True):
    pass


class AdmitTask(Message, frozen=True):
    grant: int
    offer: TaskOffer
    contract: Contract
    probe_gpu: bool


class AdmitRequest(Message, frozen=True):
    grant: int
    offer: RequestOffer
    model: str
    tokens: int


class RefuseTask(Message, frozen=True):
    """No amount of waiting would let the task start."""

    offer: TaskOffer
    reason: str


class Ended(Message, frozen=True):
    """Nothing runs under this grant any more, so all that it held is free."""

    grant: int
    items: int = 0
    """Items computed without a failure, if any: what the governor learns their cost from."""
    returned_bytes: int | None = None
    """Of a generative piece. Where it is not known, all the tokens ordered are charged."""


class GpuProbed(Message, frozen=True):
    present: bool
