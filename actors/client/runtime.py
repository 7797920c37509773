"""What an application can ask of an open nursery."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Hashable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from slackwater.actors.actuation import ActuationStatistics
from slackwater.actors.budget import BudgetStatistics
from slackwater.actors.client import submission
from slackwater.actors.client.client import Client
from slackwater.actors.client.inference import RequestClient
from slackwater.actors.client.keys import check_key
from slackwater.actors.client.submission import Dependencies
from slackwater.actors.client.task import Task
from slackwater.actors.coverage import StreamStatistics
from slackwater.actors.executor.actor import ExecutorStatistics
from slackwater.actors.governor.actor import GovernorStatistics
from slackwater.actors.messages import AskStatistics, Message
from slackwater.actors.messages.streams import DeclareIdle
from slackwater.actors.messages.tasks import FindLastId, FindLatest, ListUnfinished, Prune, Submit
from slackwater.actors.monitor import MonitorStatistics
from slackwater.actors.ports.host import Host
from slackwater.actors.queue.actor import QueueStatistics
from slackwater.actors.reconciliation.actor import ModelStatistics
from slackwater.actors.store.actor import StoreStatistics
from slackwater.actors.terms.config import Config
from slackwater.actors.terms.requests import Generation, Inference
from slackwater.actors.terms.tasks import State, TaskInfo
from slackwater.errors import UsageError
from slackwater.kinds.contract import Kind
from slackwater.kinds.registry import Registry
from slackwater.storage.assets import Asset, Assets
from slackwater.storage.tables import TaskRow

if TYPE_CHECKING:
    from numpy.typing import NDArray

Spare = Callable[["Runtime", str], Awaitable[list[Task]]]
"""Given a key prefix, finds the tasks that a prune of it must keep."""


class Statistics(msgspec.Struct, frozen=True):
    """Each actor's account of itself."""

    queue: QueueStatistics
    governor: GovernorStatistics
    budget: BudgetStatistics
    actuation: ActuationStatistics
    executor: ExecutorStatistics
    store: StoreStatistics
    coverage: dict[str, StreamStatistics]
    """By stream."""
    reconciliation: dict[str, ModelStatistics]
    """By model."""
    monitor: MonitorStatistics


class Runtime:
    """Use it from the event loop on which it was opened."""

    def __init__(
        self,
        client: Client,
        mailboxes: Mapping[str, Callable[[Message], None]],
        registry: Registry,
        config: Config,
        host: Host,
        assets: Assets,
        runs_tasks: bool,
        spare: Spare | None,
    ) -> None:
        # A running queue still holds the cancelled tasks, for a retry.
        self._finished_states: list[State] = ["done"] if runs_tasks else ["done", "cancelled"]
        self._client = client
        self._mailboxes = mailboxes
        self._registry = registry
        self.config = config
        self._requests = RequestClient(client, config, host.now)
        self._host = host
        self._assets = assets
        self._spare = spare

    @property
    def project(self) -> Path:
        return self._assets.folder.parent

    def now(self) -> float:
        """Seconds on the runtime's clock, which never steps and runs on through a suspend."""
        return self._host.now()

    async def infer(
        self,
        stream: str,
        payload: Any,
        *,
        captured_at: float | None = None,
        key: Hashable = None,
        deadline_ms: float | None = None,
    ) -> Inference:
        """Has the stream's model run on a copy of `payload`, or raises `RefusedError`.

        `captured_at` is on the clock of `now`, and is now by default. `key` names the source in a
        `latest_per_key` queue. `deadline_ms` counts from capture, in place of the stream's.
        """
        return await self._requests.infer(stream, payload, captured_at, key, deadline_ms)

    async def generate(
        self,
        stream: str,
        prompt: str,
        *,
        max_tokens: int | None = None,
        captured_at: float | None = None,
    ) -> Generation:
        """Continues `prompt`, in pieces that fit the gaps, up to the stream's token ceiling."""
        return await self._requests.generate(stream, prompt, max_tokens, captured_at)

    async def declare_idle(self, model: str) -> int:
        """Frees the model's quarantined slots on the caller's word, and says how many there were.

        It is for the one case that no counter can settle: a request that was lost on its way.
        """
        if model not in self.config.models_in_use():
            raise UsageError(f"no stream uses the model {model!r}")
        freed: int = await self._client.ask(lambda ticket: DeclareIdle(ticket, model))
        return freed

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
        A higher `priority` goes first. Repeating a `key` gives the task that first had it, and is
        an error with another kind, other parameters or other dependencies.
        """
        kind = submission.registered(self._registry, kind)
        row = submission.new_row(
            self._registry,
            kind,
            parameters,
            submission.dependencies(self._client, after, each),
            priority=priority,
            key=key,
            token=self._host.random_token(),
        )
        stored: TaskRow = await self._client.ask(lambda ticket: Submit(ticket, row))
        task = Task(self._client, stored.id)  # from here on, a prune spares it
        await check_key(self._client, self._registry, stored, row, parameters)
        return task

    async def task(self, id: int) -> Task:
        """A task of this project, also one from an earlier run."""
        task = Task(self._client, submission.task_id(id))
        await task.info()
        return task

    async def latest(self, key_prefix: str) -> Task | None:
        """The newest task that is done and whose key starts like this."""
        prefix = submission.key_text(key_prefix)
        id: int | None = await self._client.ask(lambda ticket: FindLatest(ticket, prefix))
        return None if id is None else Task(self._client, id)

    async def unfinished(self) -> list[TaskInfo]:
        """Every task that is not done, oldest first."""
        tasks: list[TaskInfo] = await self._client.ask(ListUnfinished)
        return tasks

    async def prune(self, key_prefix: str | None = None) -> None:
        """Deletes the tasks that are done, but for those that a handle or a task that stays needs.

        One with a key stays, and so keeps its promise, unless its key starts with `key_prefix`.
        The tasks that hold the project's photos, options and current models always stay.
        """
        prefix = None if key_prefix is None else submission.key_text(key_prefix)
        last_id: int = await self._client.ask(FindLastId)
        spared = await self._spare(self, prefix) if self._spare and prefix is not None else []

        def prune(ticket: int) -> Prune:
            held = [task.id for task in (*self._client.handles, *spared)]
            return Prune(ticket, last_id, self._finished_states, prefix, held)

        # One batch at a time, so that each spares the handles that were given out meanwhile.
        while await self._client.ask(prune):
            pass

    def load(self, asset: Asset) -> dict[str, NDArray[Any]]:
        """The arrays that an item saved. This reads a file, so give large ones to a thread."""
        from slackwater.storage.arrays import unpack

        return unpack(self._assets.get(asset))

    def read(self, asset: Asset) -> memoryview:
        """The bytes of a file that an item saved."""
        return self._assets.get(asset)

    async def statistics(self) -> Statistics:
        return Statistics(
            **{
                name: await self._client.ask(AskStatistics, send=send)
                for name, send in self._mailboxes.items()
            }
        )
