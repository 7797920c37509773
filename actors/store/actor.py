"""The store's mailbox. What arrives during one commit shares the next."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import anyio
import msgspec
from anyio.abc import TaskGroup

from slackwater.actors.door import disk_error
from slackwater.actors.messages import Answer, Message
from slackwater.actors.messages.tasks import DiskFailed
from slackwater.actors.post import Actor, Mailbox, Post
from slackwater.actors.store.steps import Inbox, Lookup, Step, step_for
from slackwater.actors.terms.limits import DISK_RETRY_S
from slackwater.storage import tables
from slackwater.storage.assets import Assets
from slackwater.storage.database import Database, Query, Row, Write
from slackwater.storage.errors import MachineError
from slackwater.storage.files import OffLoop
from slackwater.storage.tables import TaskRow

_log = logging.getLogger("slackwater.tasks")


class StoreStatistics(msgspec.Struct, frozen=True):
    requests: int
    commits: int


class Store(Actor[Inbox]):
    inbox = Inbox

    def __init__(
        self, database: Database, assets: Assets, off_loop: OffLoop, steps: Mailbox[Step]
    ) -> None:
        self._database = database
        self._steps = steps
        self._requests = self._commits = 0

    async def recover(self) -> tuple[list[TaskRow], int]:
        """The unfinished tasks, and the last id that was given out."""
        rows, ((last_id,),) = await self._database.transact(
            [], [tables.UNFINISHED_TASKS, tables.LAST_TASK_ID]
        )
        return [TaskRow(*row) for row in rows], last_id

    def start(self, tasks: TaskGroup, post: Post) -> None:
        tasks.start_soon(self._commit_groups, post)

    def handle(self, message: Inbox, now: float) -> list[Message]:
        self._requests += 1
        self._steps.put(step_for(message))
        return []

    def statistics(self, now: float) -> StoreStatistics:
        return StoreStatistics(self._requests, self._commits)

    async def _commit_groups(self, post: Post) -> None:
        while True:
            await self._steps.filled()
            steps = self._steps.take()
            failures = 0
            while steps:
                try:
                    await self._commit_group(steps, post)
                    break
                except MachineError as error:
                    if not failures:
                        _log.warning("Tasks wait for the disk: %s", error)
                    failures += 1
                    steps = await self._answer_callers(steps, str(error), post)
                    await anyio.sleep(DISK_RETRY_S if steps else 0)
                    steps += self._steps.take()

    async def _answer_callers(self, steps: list[Step], problem: str, post: Post) -> list[Step]:
        """Callers are not kept waiting for the disk. Returns the work, which is."""
        post.send(DiskFailed(problem))
        refused = [step for step in steps if step.ticket]
        with suppress(MachineError):
            await self._commit_group([step for step in refused if not step.writes], post)
            refused = [step for step in refused if step.writes]
        post.send_all(Answer(step.ticket or 0, disk_error(problem)) for step in refused)
        return [step for step in steps if not step.ticket]

    async def _commit_group(self, steps: list[Step], post: Post) -> None:
        writes = _merged([write for step in steps for write in step.writes])
        queries: list[Query] = []
        keys: dict[Lookup, list[int | str]] = defaultdict(list)
        for step in steps:
            queries += step.queries
            if step.lookup:
                keys[step.lookup[0]].append(step.lookup[1])
        lookups = [build(set(wanted)) for build, wanted in keys.items()]
        answers = iter(await self._database.transact(writes, lookups + queries))
        self._commits += bool(writes)

        found: dict[tuple[Lookup, int | str], list[Row]] = defaultdict(list)
        for build in keys:
            for row in next(answers):
                found[build, row[0]].append(row)
        for step in steps:
            rows = [found[step.lookup]] if step.lookup else [next(answers) for _ in step.queries]
            post.send(step.answer(*rows))


def _merged(writes: Sequence[Write]) -> list[Write]:
    """One call for each statement.

    That may reorder different statements, which is safe: nobody asks for a write before hearing
    that those it builds on are committed.
    """
    rows: dict[str, list[Row]] = defaultdict(list)
    for sql, some in writes:
        rows[sql] += some
    return [Write(sql, some) for sql, some in rows.items() if some]
