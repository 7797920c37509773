"""Fitting task sequences into the gaps that the streams leave on their slots."""

import logging
import math
from typing import NamedTuple

from slackwater.actors.governor.batches import Costs
from slackwater.actors.governor.stream_state import STARVED_AFTER_S
from slackwater.actors.governor.streams import StreamAdmission
from slackwater.actors.messages.admission import TaskOffer
from slackwater.actors.terms.config import Config
from slackwater.kinds.contract import Device

# With less, most of the slot's time would go to starting sequences. A longer gap soon comes.
MIN_USEFUL_SHARE = 0.6
PATIENCE_S = 0.25  # after this, any gap that fits will do
STEP_MARGIN = 1.01  # for rounding

_log = logging.getLogger("slackwater.tasks")


class Gap(NamedTuple):
    steps: int
    seconds: float


class GapFiller:
    def __init__(self, config: Config, streams: StreamAdmission) -> None:
        sharing = config.tasks_on_slots if config.streams else "none"
        self._shared = {"none": (), "gpu": ("gpu",), "all": ("gpu", "cpu")}[sharing]
        self._streams = streams
        self._waiting_since: dict[str, float] = {}
        self.starved: set[str] = set()
        """Kinds that have found no gap for a long time."""
        self.wake_at = math.inf

    def is_shared(self, device: Device) -> bool:
        return device in self._shared

    def fill(self, grant: int, offer: TaskOffer, costs: Costs, now: float) -> Gap | None:
        """Takes a slot for as long as can be spared, if that is long enough."""
        waited_s = now - self._waiting_since.setdefault(offer.kind, now)
        seconds, nobody_is_expected = self._streams.gap(now, costs.duration_s(1) * STEP_MARGIN)
        steps = costs.steps_within(seconds) if seconds else 0
        if seconds and nobody_is_expected:
            steps = max(steps, 1)
        elif waited_s < PATIENCE_S and steps < offer.ready:
            duration_s = costs.duration_s(steps)
            steps *= costs.overhead_s <= (1 - MIN_USEFUL_SHARE) * duration_s
        if not steps:
            self.wake_at = self._streams.next_lapse(now)
            if waited_s >= STARVED_AFTER_S:
                self._starve(offer.kind, costs, now)
            return None
        del self._waiting_since[offer.kind]
        self.starved.discard(offer.kind)
        self._streams.lent[grant] = now + costs.duration_s(steps)
        return Gap(steps, max(0, seconds - costs.overhead_s))

    def release(self, grant: int) -> None:
        self._streams.lent.pop(grant, None)

    def _starve(self, kind: str, costs: Costs, now: float) -> None:
        if kind not in self.starved:
            self.starved.add(kind)
            _log.warning(
                "%s is starved: its smallest step takes %.1f ms and fits no gap between the "
                "streams; it runs when they stop, or if it yields within an item",
                kind,
                1000 * costs.duration_s(1),
            )
            costs.doubt(unused_since=now)
