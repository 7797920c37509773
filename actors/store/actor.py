"""The store's mailbox. What arrives during one commit shares the next."""

import logging
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress

import anyio
import msgspec
from anyio.abc import TaskGroup

from slackwater.actors.core.bus import Actor, Mailbox, MessageBus
from slackwater.actors.messages import Answer, Message
from slackwater.actors.messages.tasks import DiskFailed
from slackwater.actors.store.steps import Inbox, work_for
from slackwater.actors.store.work import Lookup, PagedRequest, Step
from slackwater.actors.terms.limits import DISK_RETRY_S
from slackwater.errors import MachineError
from slackwater.storage import tables
from slackwater.storage.assets import Assets
from slackwater.storage.database import Database, Query, Row, Write
from slackwater.storage.files import OffLoop
from slackwater.storage.tables import TaskRow

_log = logging.getLogger("slackwater.tasks")


class StoreStatistics(msgspec.Struct, frozen=True):
    requests: int
    commits: int


class Store(Actor[Inbox]):
    inbox = Inbox

    def __init__(
        self,
        database: Database,
        assets: Assets,
        off_loop: OffLoop,
        work: Mailbox[Step | PagedRequest],
    ) -> None:
        self._database = database
        self._assets = assets
        self._off_loop = off_loop
        self._work = work
        self._steps: list[Step] = []
        self._paged: deque[PagedRequest] = deque()
        self._requests = self._commits = 0

    async def recover(self) -> tuple[list[TaskRow], int]:
        """The unfinished tasks, and the last id that was given out."""
        rows, ((last_id,),) = await self._database.transact(
            [], [tables.UNFINISHED_TASKS, tables.LAST_TASK_ID]
        )
        return [TaskRow(*row) for row in rows], last_id

    def start(self, tasks: TaskGroup, bus: MessageBus) -> None:
        self._bus = bus
        tasks.start_soon(self._serve)

    def handle(self, message: Inbox, now: float) -> list[Message]:
        self._requests += 1
        self._work.put(work_for(message, self._assets, self._off_loop))
        return []

    def statistics(self, now: float) -> StoreStatistics:
        return StoreStatistics(self._requests, self._commits)

    async def _serve(self) -> None:
        """A group commit and one page of a paged request take turns."""
        was_failing = False
        while True:
            if not (self._steps or self._paged):
                await self._work.filled()
            for work in self._work.take():
                if isinstance(work, Step):
                    self._steps.append(work)
                else:
                    self._paged.append(work)
            error = await self._commit_steps() if self._steps else None
            # A prune must not wait for the room that it is there to make.
            is_pruning = any(request.ticket for request in self._paged)
            if self._paged:
                error = await self._advance(self._paged.popleft()) or error
            if error and not was_failing:
                _log.warning("Tasks wait: %s", error)
            was_failing = error is not None
            if error and (self._steps or self._paged) and not is_pruning:
                await anyio.sleep(DISK_RETRY_S)

    async def _commit_steps(self) -> MachineError | None:
        """If that fails, callers get the error at once, and the rest is kept for another try."""
        steps, self._steps = self._steps, []
        try:
            await self._commit_group(steps)
        except MachineError as error:
            self._bus.send(DiskFailed(str(error)))
            self._steps = [step for step in steps if not step.ticket]
            refused = [step for step in steps if step.ticket]
            with suppress(MachineError):
                await self._commit_group([step for step in refused if not step.writes])
                refused = [step for step in refused if step.writes]
            self._bus.send_all(Answer(s.ticket or 0, MachineError(str(error))) for s in refused)
            return error
        return None

    async def _advance(self, request: PagedRequest) -> MachineError | None:
        try:
            answer = await request.advance(self._database)
        except MachineError as error:
            if request.ticket:
                self._bus.send(Answer(request.ticket, error))
                return None
            self._bus.send(DiskFailed(str(error)))
            self._paged.append(request)
            return error
        if answer is None:
            self._paged.append(request)
        else:
            self._bus.send(answer)
        return None

    async def _commit_group(self, steps: list[Step]) -> None:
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
            self._bus.send(step.answer(*rows))


def _merged(writes: Sequence[Write]) -> list[Write]:
    """One call for each statement.

    That may reorder different statements, which is safe: nobody asks for a write before hearing
    that those it builds on are committed.
    """
    rows: dict[str, list[Row]] = defaultdict(list)
    for sql, some in writes:
        rows[sql] += some
    return [Write(sql, some) for sql, some in rows.items() if some]
