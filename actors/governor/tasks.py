"""Admitting task sequences: which is next, on which device, with how many cores and items."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from slackwater.actors.core.logs import GuardedLogger
from slackwater.actors.governor.batches import Costs
from slackwater.actors.governor.gaps import GapFiller
from slackwater.actors.governor.pressure import READ_PERIOD_S, Pressure
from slackwater.actors.governor.tuning import Tuner
from slackwater.actors.messages import Message
from slackwater.actors.messages import admission as say
from slackwater.actors.messages.admission import SequenceStats, TaskOffer
from slackwater.actors.terms.capacity import Capacity
from slackwater.kinds.contract import MIB, Contract, Device, DevicePolicy

MAX_AWAITED_COMMITS = 1024  # sequences whose lesson waits for their commit

_log = GuardedLogger("slackwater.tasks")

Way = tuple[str, bool, DevicePolicy, Device]
"""Kind, planning or not, policy and device: what is learned of one says nothing of another."""


@dataclass(slots=True)
class _Sequence:
    offer: TaskOffer
    way: Way
    contract: Contract
    started_at: float
    trial: int
    had_full_company: bool = False
    """Whether as many ran beside it as its step allows, at some time."""


class TaskAdmission:
    def __init__(self, capacity: Capacity, grants: Iterator[int], gaps: GapFiller) -> None:
        self._capacity = capacity
        self._grants = grants
        self._gaps = gaps
        self._costs: dict[Way, Costs] = defaultdict(Costs)
        self.tuners: dict[Way, Tuner] = defaultdict(lambda: Tuner(capacity.cores))
        self.pressure = Pressure(capacity.cores)
        self.offers: dict[DevicePolicy, TaskOffer] = {}
        self.sequences: dict[int, _Sequence] = {}
        self._running: Counter[Way] = Counter()
        self._lessons: dict[int, tuple[_Sequence, int, float]] = {}
        self.has_gpu: bool | None = None
        self.fallbacks: Counter[str] = Counter()
        self.short_of_memory = False
        self.free_cores = capacity.cores
        self._reserving = False
        self.last_decision = ""

    def decide(self, now: float) -> list[Message]:
        if not self.offers:
            return []
        messages: list[Message] = []
        if now >= self.pressure.read_at:
            self.pressure.read_at = now + READ_PERIOD_S
            messages.append(say.ReadHost())
        # Nothing overtakes a task that waits for memory, or small ones could starve it.
        if not self.free_cores or self._reserving or self.short_of_memory:
            return messages
        for offer in sorted(self.offers.values(), key=lambda offer: (-offer.priority, offer.task)):
            if offer.estimate.memory_bytes > self._capacity.working_bytes:
                del self.offers[offer.estimate.device]
                return [*messages, say.RefuseTask(offer, self._too_large(offer))]
            if not self.pressure.allows(len(self.sequences), offer.estimate.memory_bytes):
                self.last_decision = f"{offer.kind} waits: the machine is short of memory"
                break
            for device in self._devices(offer):
                if reserve := self._reserve(offer, device, now):
                    return [*messages, reserve]
        return messages

    def wake_at(self) -> float:
        return self.pressure.read_at if self.offers else math.inf

    def granted(self, grant: int, now: float) -> Message:
        self._reserving = False
        sequence = self.sequences[grant]
        lane = sequence.offer.estimate.device
        # The queue answers every admission with the lane's next offer.
        self.offers.pop(lane, None)
        probe_gpu = lane == "auto" and self.has_gpu is None
        return say.AdmitTask(
            grant, sequence.offer, sequence.contract, probe_gpu, not self._gaps.is_shared("cpu")
        )

    def denied(self, grant: int) -> None:
        self._reserving, self.short_of_memory = False, True
        self.last_decision = f"{self._release(grant).offer.kind} waits for working memory"

    def ended(self, ended: say.Ended, now: float) -> None:
        sequence = self._release(ended.grant)
        if ended.stats is None:
            return
        seconds = now - sequence.started_at
        self._costs[sequence.way].observe(ended.stats, seconds, now)
        if sequence.had_full_company and _teaches_rate(sequence, ended.stats):
            self._lessons[ended.grant] = sequence, ended.stats.items, seconds
            if len(self._lessons) > MAX_AWAITED_COMMITS:
                del self._lessons[next(iter(self._lessons))]

    def committed(self, grant: int) -> None:
        """Only work that is newly durable counts in a trial."""
        if lesson := self._lessons.pop(grant, None):
            sequence, items, seconds = lesson
            tuner, offer = self.tuners[sequence.way], sequence.offer
            if sequence.trial == tuner.trial:
                tuner.observe(
                    items, seconds, left=offer.ready, uses_batch=offer.estimate.uses_batch
                )

    def fell_back(self, fell: say.FellBack) -> None:
        self.fallbacks.update(fell.items)
        if fell.items.get("backend failure") and self.has_gpu:
            _log.warning("The GPU has failed, so work that can goes on without it")
            self.has_gpu = False

    def _devices(self, offer: TaskOffer) -> list[Device]:
        """Those that it may start on now, best first."""
        gpu_is_free = all(each.contract.device != "gpu" for each in self.sequences.values())
        gpu: list[Device] = ["gpu"] if gpu_is_free else []
        if offer.estimate.device == "gpu":
            return gpu
        return [*gpu, "cpu"] if offer.estimate.device == "auto" and self.has_gpu else ["cpu"]

    def _reserve(self, offer: TaskOffer, device: Device, now: float) -> say.Reserve | None:
        estimate = offer.estimate
        way = offer.kind, offer.planning, estimate.device, device
        tuner, costs = self.tuners[way], self._costs[way]
        if self._running[way] >= tuner.step.cores:
            return None
        # Sequences shrink towards the end of the work, so that the cores finish together.
        peers = 1 if device == "gpu" else 2 * tuner.step.cores - 1
        share = math.ceil((offer.ready + offer.others) / peers)
        batch = min(costs.batch * tuner.step.batch_factor, share, estimate.max_batch)
        grant, seconds = next(self._grants), None
        if not offer.planning and self._gaps.is_shared(device):
            if (gap := self._gaps.fill(grant, offer, costs, now)) is None:
                self.last_decision = f"{offer.kind} waits for a gap between the streams"
                return None
            batch, seconds = min(gap.steps, estimate.max_batch), gap.seconds

        # Items side by side use cores better than threads within one do.
        cores = min(estimate.max_cores, max(1, self.free_cores // offer.ready))
        contract = Contract(cores, estimate.memory_bytes, batch, device, seconds)
        self.sequences[grant] = _Sequence(offer, way, contract, now, tuner.trial)
        self._running[way] += 1
        if self._running[way] == tuner.step.cores:
            for sequence in self.sequences.values():
                sequence.had_full_company |= sequence.way == way
        self.free_cores -= cores
        self._reserving = True
        if not offer.planning:
            self.last_decision = (
                f"{offer.kind}: up to {batch} items on the {device}{self._why(offer, device)}; "
                f"{tuner.step.cores} at once, {tuner.describe()}"
            )
        return say.Reserve(grant, estimate.memory_bytes)

    def _release(self, grant: int) -> _Sequence:
        sequence = self.sequences.pop(grant)
        self._running[sequence.way] -= 1
        self.free_cores += sequence.contract.cores
        self._gaps.release(grant)
        return sequence

    def _why(self, offer: TaskOffer, device: Device) -> str:
        if offer.estimate.device != "auto" or device == "gpu":
            return ""
        if self.fallbacks["backend failure"]:
            return " (the GPU has failed)"
        reasons = {None: "not looked for yet", True: "busy", False: "not there"}
        return f" (a hardware GPU is {reasons[self.has_gpu]})"

    def _too_large(self, offer: TaskOffer) -> str:
        needed = offer.estimate.memory_bytes
        short = needed - self._capacity.working_bytes
        return (
            f"it needs {needed // MIB} MiB of working memory, {-(-short // MIB)} MiB more than "
            "there is: allow more memory or fewer cpus"
        )


def _teaches_rate(sequence: _Sequence, stats: SequenceStats) -> bool:
    on_its_own = sequence.contract.seconds is None and sequence.contract.cores == 1
    return on_its_own and not sequence.offer.planning and stats.items > 0
