"""Admitting task sequences: which is next, on which device, with how many cores and items."""

from collections.abc import Iterator
from dataclasses import dataclass

from slackwater.actors.governor.batches import Batches
from slackwater.actors.messages import Message
from slackwater.actors.messages.admission import AdmitTask, RefuseTask, Reserve, TaskOffer
from slackwater.actors.terms.capacity import Capacity
from slackwater.kinds.contract import MIB, Contract, Device, DevicePolicy


@dataclass(frozen=True)
class _Sequence:
    offer: TaskOffer
    contract: Contract
    started_at: float


class TaskAdmission:
    def __init__(self, capacity: Capacity, grants: Iterator[int]) -> None:
        self._capacity = capacity
        self._grants = grants
        self._batches = Batches(capacity.cores)
        self.offers: dict[DevicePolicy, TaskOffer] = {}
        self.sequences: dict[int, _Sequence] = {}
        self.has_gpu: bool | None = None
        self.short_of_memory = False
        self.free_cores = capacity.cores
        self._gpu_busy = False
        self._reserving = False

    def decide(self, now: float) -> list[Message]:
        # Nothing overtakes a task that waits for memory, or small ones could starve it.
        if not self.offers or not self.free_cores or self._reserving or self.short_of_memory:
            return []
        for offer in sorted(self.offers.values(), key=lambda offer: (-offer.priority, offer.task)):
            if offer.estimate.memory_bytes > self._capacity.working_bytes:
                del self.offers[offer.estimate.device]
                return [RefuseTask(offer, self._too_large(offer))]
            if device := self._device(offer):
                return [self._reserve(offer, device, now)]
        return []

    def granted(self, grant: int, now: float) -> Message:
        self._reserving = False
        sequence = self.sequences[grant]
        lane = sequence.offer.estimate.device
        # The queue answers every admission with the lane's next offer.
        self.offers.pop(lane, None)
        probe_gpu = lane == "auto" and self.has_gpu is None
        return AdmitTask(grant, sequence.offer, sequence.contract, probe_gpu)

    def denied(self, grant: int) -> None:
        self._reserving, self.short_of_memory = False, True
        self._release(grant)

    def ended(self, grant: int, items: int, now: float) -> None:
        sequence = self._release(grant)
        if items:
            seconds = now - sequence.started_at
            self._batches.observe(sequence.offer.kind, sequence.contract.device, items, seconds)

    def _device(self, offer: TaskOffer) -> Device | None:
        match offer.estimate.device:
            case "gpu":
                return None if self._gpu_busy else "gpu"
            case "auto" if self.has_gpu and not self._gpu_busy:
                return "gpu"
            case _:
                return "cpu"

    def _reserve(self, offer: TaskOffer, device: Device, now: float) -> Reserve:
        estimate = offer.estimate
        # Items side by side use cores better than threads within one do.
        cores = min(estimate.max_cores, max(1, self.free_cores // max(1, offer.ready)))
        contract = Contract(cores, estimate.memory_bytes, self._batches.size(offer, device), device)
        grant = next(self._grants)
        self.sequences[grant] = _Sequence(offer, contract, now)
        self.free_cores -= cores
        self._gpu_busy |= device == "gpu"
        self._reserving = True
        return Reserve(grant, estimate.memory_bytes)

    def _release(self, grant: int) -> _Sequence:
        sequence = self.sequences.pop(grant)
        self.free_cores += sequence.contract.cores
        self._gpu_busy &= sequence.contract.device != "gpu"
        return sequence

    def _too_large(self, offer: TaskOffer) -> str:
        needed = offer.estimate.memory_bytes
        short = needed - self._capacity.working_bytes
        return (
            f"it needs {needed // MIB} MiB of working memory, {-(-short // MIB)} MiB more than "
            "there is: allow more memory or fewer cpus"
        )
