"""What a worker is asked to do, and what it answers."""

import hashlib
from collections.abc import Iterable

from slackwater.kinds.contract import Contract, Estimate, Fallback, Need
from slackwater.kinds.worker.failure import Failure
from slackwater.kinds.worker.wire import Wire

PLANNING_ESTIMATE = Estimate()
NEED_BYTES = 64  # a need's key is often a digest

PlanInputs = dict[str, dict[str, bytes | None]]
"""By dependency and key: the result, or None where the dependency is per item."""


class StoredJob(Wire, frozen=True):
    """All that rebuilding a task's job takes."""

    task: int
    kind: str
    parameters: bytes
    cursor: int
    estimate: Estimate | None = None


class PlannedItem(Wire, frozen=True, gc=False):
    key: str
    value: bytes
    needs: tuple[Need, ...]
    identity: str
    """A digest of the job's `identity`, or empty where the job does not opt in to reuse."""
    memory_bytes: int = 0

    @property
    def size(self) -> int:
        """About the bytes that it takes."""
        return len(self.key) + len(self.value) + NEED_BYTES * len(self.needs)

    def fingerprint(self, task_token: str, need_digests: Iterable[str]) -> str:
        """Equal for two items exactly when one's result may stand for the other's."""
        parts = [self.identity, *need_digests] if self.identity else [task_token, self.key]
        return hashlib.sha256("\0".join(parts).encode()).hexdigest()


class ReadyItem(Wire, frozen=True):
    key: str
    fingerprint: str
    value: bytes
    inputs: list[tuple[Need, str]]
    """Each need, with the fingerprint of its result."""


class PlanOrder(Wire, frozen=True):
    """A job that has a stored estimate has its plan too, and is only asked about the estimate."""

    job: StoredJob
    inputs: PlanInputs = {}
    token: str | None = None
    """The task's, if a job that is only one plain item may run it under the same contract."""
    spooled: list[str] = []
    """Files of more inputs, which come before `inputs`."""
    damage: str = ""
    """Why the inputs could not be read, if they could not."""


class RunOrder(Wire, frozen=True):
    job: StoredJob
    contract: Contract
    items: list[ReadyItem]
    results: dict[str, bytes] = {}
    """The items' inputs, by fingerprint."""
    probe_gpu: bool = False


class WarmUp(Wire, frozen=True):
    """Prepares for an order, and computes none of its items."""

    order: RunOrder

    @property
    def job(self) -> StoredJob:
        return self.order.job


class DropJob(Wire, frozen=True):
    """The task has ended, so its job can close what it opened. It gets no answer."""

    task: int


class Result(Wire, frozen=True):
    value: bytes
    digest: str
    assets: list[str]
    """Digests of the files that it names."""


class Ran(Wire, frozen=True):
    results: list[Result]
    """Of the order's first items. `failure` is that of the next; without one, time ran out."""
    failure: Failure | None = None
    has_gpu: bool | None = None
    steps: int = 0
    """Items and pauses within items."""
    busy_s: float = 0.0
    fallbacks: list[Fallback] = []
    culprit_known: bool = True
    """Not where a batch shares its work: any of its items may have made all of them fail."""


class Plan(Wire, frozen=True):
    items: list[PlannedItem]
    estimate: Estimate
    ran: Ran | None = None
    """Of its one item, if that was run at once."""
    spooled: list[str] = []
    """The files that hold the rows of a large plan, in place of `items`."""


Order = PlanOrder | RunOrder | WarmUp
Outcome = Plan | Ran | Failure
