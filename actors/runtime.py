"""What an application can ask of an open nursery."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from slackwater.actors import submission
from slackwater.actors.actuation import ActuationStatistics
from slackwater.actors.budget import BudgetStatistics
from slackwater.actors.door import Door
from slackwater.actors.executor.actor import ExecutorStatistics
from slackwater.actors.governor.actor import GovernorStatistics
from slackwater.actors.handle import Task
from slackwater.actors.messages import AskStatistics, Message
from slackwater.actors.messages.tasks import ListUnfinished, Submit
from slackwater.actors.ports.host import Host
from slackwater.actors.queue.tasks import TaskStatistics
from slackwater.actors.store import StoreStatistics
from slackwater.actors.submission import Dependencies
from slackwater.actors.terms.tasks import TaskInfo
from slackwater.kinds.contract import Kind
from slackwater.kinds.registry import Registry
from slackwater.storage.assets import Asset, Assets

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Statistics(msgspec.Struct, frozen=True):
    """Each actor's account of itself."""

    queue: TaskStatistics
    governor: GovernorStatistics
    budget: BudgetStatistics
    actuation: ActuationStatistics
    executor: ExecutorStatistics
    store: StoreStatistics


class Runtime:
    """Use it from the event loop on which it was opened."""

    def __init__(
        self,
        door: Door,
        mailboxes: Mapping[str, Callable[[Message], None]],
        registry: Registry,
        host: Host,
        assets: Assets,
    ) -> None:
        self._door = door
        self._mailboxes = mailboxes
        self._registry = registry
        self._host = host
        self._assets = assets

    @property
    def project(self) -> Path:
        return self._assets.folder.parent

    def now(self) -> float:
        """Seconds on the runtime's clock, which never steps and runs on through a suspend."""
        return self._host.now()

    async def submit(
        self,
        kind: Kind | str,
        parameters: object = None,
        *,
        after: Dependencies = (),
        each: Dependencies = (),
        priority: int = 0,
        key: str | None = None,
    ) -> Task:
        """Adds a task, which is durable once this returns.

        `parameters` is the kind's job, or a dict of its fields. The task is planned once those in
        `after` are done; of those in `each`, its items wait only for the results that they need.
        A higher `priority` goes first. Repeating a `key` gives the task that first had it.
        """
        row = submission.new_row(
            submission.registered(self._registry, kind),
            parameters,
            submission.dependencies(self._door, after, each),
            priority=priority,
            key=key,
            token=self._host.random_token(),
        )
        return Task(self._door, await self._door.ask(lambda ticket: Submit(ticket, row)))

    async def task(self, id: int) -> Task:
        """A task of this project, also one from an earlier run."""
        task = Task(self._door, submission.task_id(id))
        await task.info()
        return task

    async def unfinished(self) -> list[TaskInfo]:
        """Every task that is not done, oldest first."""
        tasks: list[TaskInfo] = await self._door.ask(ListUnfinished)
        return tasks

    def load(self, asset: Asset) -> dict[str, NDArray[Any]]:
        """The arrays that an item saved. This reads a file, so give large ones to a thread."""
        from slackwater.storage.arrays import unpack

        return unpack(self._assets.get(asset))

    async def statistics(self) -> Statistics:
        return Statistics(
            **{
                name: await self._door.ask(AskStatistics, send)
                for name, send in self._mailboxes.items()
            }
        )
