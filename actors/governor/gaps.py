"""Finds gaps between the streams' calls in which a task sequence can use a slot."""

from collections.abc import Sequence
from typing import NamedTuple

from slackwater.actors.core.logs import GuardedLogger
from slackwater.actors.governor.batches import CostModel
from slackwater.actors.governor.grants import GrantTable
from slackwater.actors.governor.lookahead import Lookahead
from slackwater.actors.governor.slots import SlotTable
from slackwater.actors.governor.stream_state import STARVED_AFTER_S, StreamState
from slackwater.actors.messages.admission import TaskOffer
from slackwater.actors.terms.config import Config
from slackwater.kinds.contract import Device

MAX_TIME_SLICE_S = 0.1  # how long a sequence may hold a slot while no guarded request is expected
# The share of a sequence's time that must be work rather than overhead. A gap that is too short
# for that is left unused, since a longer one usually comes soon.
MIN_EFFICIENCY = 0.6
MAX_WAIT_FOR_EFFICIENCY_S = 0.25  # after this, any gap that fits a step is taken
STEP_MARGIN = 1.01  # a factor on one step's duration, so that the step fits despite rounding

# The devices whose sequences take a slot, for each value of `Config.tasks_on_slots`.
_DEVICES_ON_SLOTS = {"none": (), "gpu": ("gpu",), "all": ("gpu", "cpu")}

_log = GuardedLogger("slackwater.tasks")


class Gap(NamedTuple):
    """The size of a sequence that may take a slot now."""

    steps: int
    """A step is an item, or the part of an item up to a point at which its job can pause."""
    work_s: float
    """The time that is left for the steps after the sequence's overhead."""


class GapFinder:
    """Sizes sequences to fit the gaps, and tracks the kinds that are waiting for one."""

    def __init__(
        self,
        config: Config,
        streams: Sequence[StreamState],
        lookahead: Lookahead,
        grants: GrantTable,
        slots: SlotTable,
    ) -> None:
        self._devices_on_slots = _DEVICES_ON_SLOTS[config.tasks_on_slots if streams else "none"]
        self._unguarded = [stream for stream in streams if not stream.guarded]
        self._lookahead = lookahead
        self._grants = grants
        self._slots = slots
        # A stream that has stopped may resume at any time, and must not wait long for the slot.
        self._time_slice_s = min([MAX_TIME_SLICE_S, *(s.max_blocking / 2 for s in streams)])
        self._waiting_since: dict[str, float] = {}
        self.starved_kinds: set[str] = set()

    def needs_slot(self, device: Device) -> bool:
        """Whether sequences on this device share the streams' slots."""
        return device in self._devices_on_slots

    def request_gap(self, offer: TaskOffer, costs: CostModel, now: float) -> Gap | None:
        """Returns the gap that the offered task gets now, or None if its kind has to wait."""
        waited_s = now - self._waiting_since.setdefault(offer.kind, now)
        if gap := self._find_gap(offer, costs, waited_s, now):
            del self._waiting_since[offer.kind]
            self.starved_kinds.discard(offer.kind)
        elif waited_s >= STARVED_AFTER_S and offer.kind not in self.starved_kinds:
            self._on_starved(offer.kind, costs, now)
        return gap

    def retry_at(self, now: float) -> float:
        """When a gap may open even if no message arrives."""
        return self._lookahead.next_expiry(now)

    def _find_gap(
        self, offer: TaskOffer, costs: CostModel, waited_s: float, now: float
    ) -> Gap | None:
        if self._grants.awaits_budget("call") or self._slots.is_full:
            return None
        forecast = self._lookahead.all_guarded(now)
        if forecast is None:  # no guarded request is expected
            steps = max(1, costs.steps_within(self._time_slice_s))
            return Gap(steps, max(0, self._time_slice_s - costs.overhead_s))

        # A waiting unguarded request has the first claim on the guarded calls' slack (the time by
        # which they can be delayed). A starved stream's request fits no gap, and so has no claim.
        if any(stream.offer and not stream.starved for stream in self._unguarded):
            forecast.forbid_any_delay()
        # Look no further than two time slices, unless a single step needs more.
        longest_wanted_s = max(2 * self._time_slice_s, costs.duration_s(1) * STEP_MARGIN)
        seconds = forecast.longest_allowed(longest_wanted_s)
        steps = costs.steps_within(seconds)
        if not steps:
            return None
        is_inefficient = costs.overhead_s > (1 - MIN_EFFICIENCY) * costs.duration_s(steps)
        # Waiting for a longer gap helps only if more items are ready than fit into this one.
        if is_inefficient and steps < offer.ready and waited_s < MAX_WAIT_FOR_EFFICIENCY_S:
            return None
        return Gap(steps, max(0, seconds - costs.overhead_s))

    def _on_starved(self, kind: str, costs: CostModel, now: float) -> None:
        self.starved_kinds.add(kind)
        _log.warning(
            "%s is starved: its smallest step takes %.1f ms and fits no gap between the "
            "streams; it runs when they stop, or if its job yields Pause within an item",
            kind,
            1000 * costs.duration_s(1),
        )
        # The estimate may be too high, and only running a sequence can correct it.
        costs.reset_for_probe(unused_since=now)
