"""Measuring the work of one `reconstruct` call, from the runtime's statistics."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple, Self

from slackwater.actors.client.runtime import Runtime
from slackwater.kinds.builtin.catalogue import KIND_OF_JOB
from slackwater.kinds.builtin.photo_list.job import UpdatePhotoList

_PHOTO_LIST_KIND = KIND_OF_JOB[UpdatePhotoList].name


class WorkDone(NamedTuple):
    items: Counter[str]
    """The number of computed items, by kind. Reused items do not count."""
    seconds: dict[str, float]
    """The time spent, summed over the workers, by kind."""


class WorkMeter:
    """Counts the work that a runtime has done since `start`.

    The photo list's kind is also used for records: tasks that only store a value, and compute
    nothing. So items of that kind count only within `counting_list_update`.
    """

    def __init__(self, runtime: Runtime, at_start: WorkDone) -> None:
        self._runtime = runtime
        self._at_start = at_start
        self._list_items = 0

    @classmethod
    async def start(cls, runtime: Runtime) -> Self:
        return cls(runtime, await _totals(runtime))

    @asynccontextmanager
    async def counting_list_update(self) -> AsyncIterator[None]:
        before = (await _totals(self._runtime)).items[_PHOTO_LIST_KIND]
        yield
        self._list_items = (await _totals(self._runtime)).items[_PHOTO_LIST_KIND] - before

    async def read(self) -> WorkDone:
        start, now = self._at_start, await _totals(self._runtime)
        items = now.items - start.items
        items[_PHOTO_LIST_KIND] = self._list_items
        seconds = {kind: total - start.seconds.get(kind, 0) for kind, total in now.seconds.items()}
        return WorkDone(items, seconds)


async def _totals(runtime: Runtime) -> WorkDone:
    queue = (await runtime.statistics()).queue
    return WorkDone(Counter(queue.computed), dict(queue.seconds))
