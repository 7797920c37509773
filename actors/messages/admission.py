"""The one protocol by which work starts and ends.

queue -Offer-> governor -Reserve-> budget -Granted-> governor -Admit-> queue -Dispatch-> executor
"""

from typing import NamedTuple

from slackwater.actors.messages import Message
from slackwater.actors.terms.capacity import HostReading
from slackwater.kinds.contract import Contract, DevicePolicy, Estimate


class SequenceStats(NamedTuple):
    """What a sequence did, as its worker measured it."""

    items: int
    steps: int
    busy_s: float


ONE_CALL = SequenceStats(items=1, steps=1, busy_s=0.0)


class LastArrival(NamedTuple):
    captured_at: float
    arrived_at: float
    size: int


class TaskOffer(Message, frozen=True):
    """The task that is next in its lane. It replaces the lane's last offer."""

    task: int
    kind: str
    priority: int
    estimate: Estimate
    planning: bool
    ready: int
    """Items that could start now. Planning counts as one."""
    others: int
    """Tasks behind it, some of which may share its sequence."""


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
    sources: tuple[LastArrival, ...]
    """The newest request of each key, kept or not: what look-ahead predicts from."""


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


class BudgetFreed(Message, frozen=True):
    pass


class AdmitTask(Message, frozen=True):
    grant: int
    offer: TaskOffer
    contract: Contract
    probe_gpu: bool
    may_run_at_once: bool
    """Whether planning may go on to run an item, which it may not if that needs a slot."""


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
    stats: SequenceStats | None = None
    """What the governor may learn from: nothing, after a failure or a suspend."""
    returned_bytes: int | None = None
    """Of a generative piece. Where it is not known, all the tokens ordered are charged."""


class GpuProbed(Message, frozen=True):
    present: bool


class FellBack(Message, frozen=True):
    """Items of an `auto` task were granted the GPU, and did not run on it."""

    items: dict[str, int]
    """By reason."""


class SlotReturned(Message, frozen=True):
    """The sequence will not touch the accelerator after all. It keeps its cores and memory."""

    grant: int


class ReadHost(Message, frozen=True):
    pass


class HostRead(Message, frozen=True):
    reading: HostReading
