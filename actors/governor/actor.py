"""The governor's mailbox."""

import itertools
import math
from typing import assert_never

import msgspec

from slackwater.actors.core.bus import Actor
from slackwater.actors.governor.gaps import GapFiller
from slackwater.actors.governor.streams import StreamAdmission
from slackwater.actors.governor.tasks import TaskAdmission
from slackwater.actors.messages import Message
from slackwater.actors.messages import admission as say
from slackwater.actors.messages.device import ClocksRead
from slackwater.actors.messages.streams import EndUnknown, HoldModel, Lagging
from slackwater.actors.messages.tasks import Committed
from slackwater.actors.terms.capacity import Capacity
from slackwater.actors.terms.clocks import DeviceState, state_of
from slackwater.actors.terms.config import Config

Inbox = (
    say.RequestOffer
    | say.Granted
    | say.Ended
    | Committed
    | say.WithdrawRequest
    | say.TaskOffer
    | say.WithdrawTask
    | say.Denied
    | say.BudgetFreed
    | say.HostRead
    | say.GpuProbed
    | say.FellBack
    | say.SlotReturned
    | EndUnknown
    | HoldModel
    | Lagging
    | ClocksRead
)


class GovernorStatistics(msgspec.Struct, frozen=True):
    free_cores: int
    running: list[int]
    """The task that leads each sequence."""
    last_decision: str
    """On a task, with its reason."""
    has_gpu: bool | None
    """Whether `auto` takes a GPU. None until a task has asked."""
    fallbacks: dict[str, int]
    """Items that were granted the GPU and ran without it, by reason."""
    starved: list[str]
    """Kinds and streams that have been kept from the slots for 5 s."""
    slots_in_use: int
    device_state: DeviceState
    typical_ms: dict[str, dict[str, float]]
    """The learned median runtime, in that state, by stream and model; not of generative streams."""


class Governor(Actor[Inbox]):
    inbox = Inbox

    def __init__(self, config: Config, capacity: Capacity, now: float) -> None:
        grants = itertools.count(1)
        self._streams = StreamAdmission(config, grants, now)
        self._device_state: DeviceState = "unknown"
        self._gaps = GapFiller(config, self._streams)
        self._tasks = TaskAdmission(capacity, grants, self._gaps)

    def handle(self, message: Inbox, now: float) -> list[Message]:
        streams, tasks = self._streams, self._tasks
        match message:
            case say.RequestOffer():
                streams.outlooks[message.stream].offered(message, now)
            case say.Granted():
                return [self._owner(message.grant).granted(message.grant, now)]
            case say.Ended():
                self._owner(message.grant).ended(message, now)
            case Committed():
                tasks.committed(message.commit.grant or 0)
            case say.WithdrawRequest():
                streams.outlooks[message.stream].offer = None
            case say.TaskOffer():
                tasks.offers[message.estimate.device] = message
            case say.WithdrawTask():
                tasks.offers.pop(message.lane, None)
            case say.Denied():
                self._owner(message.grant).denied(message.grant)
            case say.BudgetFreed():
                streams.freed()
                tasks.short_of_memory = False
            case say.HostRead():
                tasks.pressure.read(message.reading)
            case say.GpuProbed():
                tasks.has_gpu = message.present and tasks.has_gpu is not False
            case say.FellBack():
                tasks.fell_back(message)
            case say.SlotReturned():
                self._gaps.release(message.grant)
            case EndUnknown():
                streams.calls[message.grant].quarantined = True
            case HoldModel(model, held):
                (streams.held_models.add if held else streams.held_models.discard)(model)
            case Lagging():
                streams.outlooks[message.stream].lagging = message.lagging
            case ClocksRead():
                self._device_state = state_of(message.clocks)
                for outlook in streams.outlooks.values():
                    outlook.device_changed(self._device_state)
            case _:
                assert_never(message)
        return []

    def settle(self, now: float) -> list[Message]:
        self._gaps.wake_at = math.inf
        return self._streams.decide(now) + self._tasks.decide(now)

    def wake_at(self) -> float:
        return min(self._streams.wake_at, self._tasks.wake_at(), self._gaps.wake_at)

    def statistics(self, now: float) -> GovernorStatistics:
        tasks = self._tasks
        return GovernorStatistics(
            tasks.free_cores,
            [sequence.offer.task for sequence in tasks.sequences.values()],
            tasks.last_decision,
            tasks.has_gpu,
            dict(tasks.fallbacks),
            sorted(self._gaps.starved | self._streams.starved),
            self._streams.slots_in_use,
            self._device_state,
            {
                name: {c.model: round(c.runtimes.typical * 1000, 3) for c in outlook.choices}
                for name, outlook in self._streams.outlooks.items()
                if not outlook.stream.generative
            },
        )

    def _owner(self, grant: int) -> StreamAdmission | TaskAdmission:
        return self._streams if grant in self._streams.calls else self._tasks
