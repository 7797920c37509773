"""The governor's mailbox."""

import itertools
from typing import assert_never

import msgspec

from slackwater.actors.governor.tasks import TaskAdmission
from slackwater.actors.messages import Message
from slackwater.actors.messages.admission import (
    Denied,
    Ended,
    Freed,
    GpuProbed,
    Granted,
    TaskOffer,
    WithdrawTask,
)
from slackwater.actors.post import Actor
from slackwater.actors.terms.capacity import Capacity

Inbox = Granted | Ended | TaskOffer | WithdrawTask | Denied | Freed | GpuProbed


class GovernorStatistics(msgspec.Struct, frozen=True):
    free_cores: int
    sequences: int
    has_gpu: bool | None


class Governor(Actor[Inbox]):
    inbox = Inbox

    def __init__(self, capacity: Capacity) -> None:
        self._tasks = TaskAdmission(capacity, itertools.count(1))

    def handle(self, message: Inbox, now: float) -> list[Message]:
        match message:
            case Granted():
                return [self._tasks.granted(message.grant)]
            case Ended():
                self._tasks.ended(message.grant, message.items, now)
            case TaskOffer():
                self._tasks.offers[message.estimate.device] = message
            case WithdrawTask():
                self._tasks.offers.pop(message.lane, None)
            case Denied():
                self._tasks.denied(message.grant)
            case Freed():
                self._tasks.short_of_memory = False
            case GpuProbed():
                self._tasks.has_gpu = message.present
            case _:
                assert_never(message)
        return []

    def settle(self, now: float) -> list[Message]:
        return self._tasks.decide(now)

    def statistics(self, now: float) -> GovernorStatistics:
        tasks = self._tasks
        return GovernorStatistics(tasks.free_cores, len(tasks.sequences), tasks.has_gpu)
