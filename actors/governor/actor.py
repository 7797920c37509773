"""The governor's mailbox."""

import itertools
from typing import assert_never

import msgspec

from slackwater.actors.governor.streams import StreamAdmission
from slackwater.actors.governor.tasks import TaskAdmission
from slackwater.actors.messages import Message
from slackwater.actors.messages import admission as say
from slackwater.actors.messages.streams import EndUnknown, HoldModel, Lagging
from slackwater.actors.post import Actor
from slackwater.actors.terms.capacity import Capacity
from slackwater.actors.terms.config import Config

Inbox = (
    say.RequestOffer
    | say.Granted
    | say.Ended
    | say.WithdrawRequest
    | say.TaskOffer
    | say.WithdrawTask
    | say.Denied
    | say.Freed
    | say.GpuProbed
    | EndUnknown
    | HoldModel
    | Lagging
)


class GovernorStatistics(msgspec.Struct, frozen=True):
    free_cores: int
    sequences: int
    has_gpu: bool | None
    slots_in_use: int
    typical_ms: dict[str, dict[str, float]]
    """The learned median runtime, by stream and model. Generative streams are left out."""


class Governor(Actor[Inbox]):
    inbox = Inbox

    def __init__(self, config: Config, capacity: Capacity, now: float) -> None:
        grants = itertools.count(1)
        self._streams = StreamAdmission(config, grants, now)
        self._tasks = TaskAdmission(capacity, grants)

    def handle(self, message: Inbox, now: float) -> list[Message]:
        streams, tasks = self._streams, self._tasks
        match message:
            case say.RequestOffer():
                streams.outlooks[message.stream].offered(message, now)
            case say.Granted():
                return [self._owner(message.grant).granted(message.grant, now)]
            case say.Ended():
                self._owner(message.grant).ended(message.grant, message.items, now)
            case say.WithdrawRequest():
                streams.outlooks[message.stream].offer = None
            case say.TaskOffer():
                tasks.offers[message.estimate.device] = message
            case say.WithdrawTask():
                tasks.offers.pop(message.lane, None)
            case say.Denied():
                self._owner(message.grant).denied(message.grant)
            case say.Freed():
                streams.freed()
                tasks.short_of_memory = False
            case say.GpuProbed():
                tasks.has_gpu = message.present
            case EndUnknown():
                streams.calls[message.grant].quarantined = True
            case HoldModel(model, held):
                (streams.held_models.add if held else streams.held_models.discard)(model)
            case Lagging():
                streams.outlooks[message.stream].lagging = message.lagging
            case _:
                assert_never(message)
        return []

    def settle(self, now: float) -> list[Message]:
        return self._streams.decide(now) + self._tasks.decide(now)

    def wake_at(self) -> float:
        return self._streams.wake_at

    def statistics(self, now: float) -> GovernorStatistics:
        return GovernorStatistics(
            self._tasks.free_cores,
            len(self._tasks.sequences),
            self._tasks.has_gpu,
            len(self._streams.calls),
            {
                name: {c.model: round(c.runtimes.typical * 1000, 3) for c in outlook.choices}
                for name, outlook in self._streams.outlooks.items()
                if not outlook.stream.generative
            },
        )

    def _owner(self, grant: int) -> StreamAdmission | TaskAdmission:
        return self._streams if grant in self._streams.calls else self._tasks
