"""How many items go into a sequence, learned from the sequences before. Nothing here is stored."""

import math

from slackwater.actors.messages.admission import TaskOffer
from slackwater.kinds.contract import Device

# Long enough to hide admission and commit; short enough to pause promptly and lose little.
TARGET_SEQUENCE_S = 0.2
MAX_GROWTH = 8  # the first few items may be unusually cheap


class Batches:
    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._sizes: dict[tuple[str, Device], int] = {}

    def size(self, offer: TaskOffer, device: Device) -> int:
        learned = self._sizes.get((offer.kind, device), 1)
        # Sequences shrink towards the end of a task, so that the cores finish together.
        share = offer.ready if device == "gpu" else math.ceil(offer.ready / (2 * self._cores - 1))
        return max(1, min(learned, share, offer.estimate.max_batch))

    def observe(self, kind: str, device: Device, items: int, seconds: float) -> None:
        ceiling = max(MAX_GROWTH * items, self._sizes.get((kind, device), 1))
        fitting = items * TARGET_SEQUENCE_S / seconds if seconds else ceiling
        self._sizes[kind, device] = max(1, int(min(fitting, ceiling)))
