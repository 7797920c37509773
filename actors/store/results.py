"""Reading a task's results a page at a time: for a caller, or for planning a dependant."""

import itertools
from collections import deque
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from slackwater.actors.messages import Answer, Message, Ticket
from slackwater.actors.messages.tasks import ReadResults, ResolveInputs
from slackwater.actors.store.operations import GroupedOperation
from slackwater.actors.terms.tasks import Dependency
from slackwater.errors import DataError, UsageError
from slackwater.kinds.encoding import encode
from slackwater.kinds.worker.orders import PlanInputs, PlanOrder
from slackwater.kinds.worker.spool import SPOOL_BYTES, SPOOL_ITEMS, Spool
from slackwater.kinds.worker.stored_items import ResultsPage, results_page
from slackwater.storage import statements
from slackwater.storage.database import Database, DiskFullError, Row
from slackwater.storage.files import OffLoop


def read_results(read: ReadResults) -> GroupedOperation:
    def answer(rows: list[Row]) -> Message:
        if not rows:
            return Answer(read.ticket, UsageError(f"task {read.task} has been pruned"))
        try:
            return Answer(read.ticket, results_page(rows, read.start))
        except DataError as error:
            return Answer(read.ticket, error)

    # One query can read many tasks only from the same position, so only first pages share a lookup.
    if read.start:
        return GroupedOperation(
            answer, queries=[statements.item_page([read.task], read.start)], ticket=read.ticket
        )
    return GroupedOperation(answer, lookup=(statements.item_page, read.task), ticket=read.ticket)


class PlanningInputs:
    """Adds the dependencies' results to a `PlanOrder`, and passes it on to the executor.

    Large inputs reach the worker through temporary spool files.
    """

    ticket: Ticket | None = None

    def __init__(self, resolve: ResolveInputs, spool: Spool, off_loop: OffLoop) -> None:
        self._dispatch = resolve.dispatch
        self._spool = spool
        self._off_loop = off_loop
        self._unread = deque(resolve.dependencies)
        self._start = 0
        """The position from which the first of the unread dependencies is still to be read."""
        self._counts: dict[int, object] | None = None
        """The item count of each dependency, by task. A damaged row may hold a non-integer."""
        self._inputs: PlanInputs = {}
        self._items = self._bytes = 0
        self._spooled: list[str] = []

    async def advance(self, database: Database) -> Message | None:
        if self._counts is None:
            query = statements.item_counts({dependency.task for dependency in self._unread})
            (rows,) = await database.transact([], [query])
            self._counts = {row[0]: row[1] for row in rows}
            # A pruned dependency is left out, so that it is not mistaken for an empty one.
            self._unread = deque(each for each in self._unread if each.task in self._counts)
        if self._items >= SPOOL_ITEMS or self._bytes >= SPOOL_BYTES:
            await self._spool_inputs()
        try:
            if self._unread:
                await self._read(database, self._next_dependencies(self._counts))
        except DataError as error:
            return self._order(damage=str(error))
        return None if self._unread else self._order()

    def _next_dependencies(self, counts: dict[int, object]) -> list[Dependency]:
        """Returns the next unread dependencies that one query can read, about a page of items."""
        first, *others = itertools.islice(self._unread, statements.PAGE_ITEMS)
        chosen, room = [first], statements.PAGE_ITEMS
        for before, dependency in itertools.pairwise([first, *others]):
            count = counts[before.task]
            room -= count if isinstance(count, int) else room
            if self._start or room <= 0 or dependency.whole != first.whole:
                break
            chosen.append(dependency)
        return chosen

    async def _read(self, database: Database, dependencies: Sequence[Dependency]) -> None:
        # Planning gets the results of an `after=` (`whole`) dependency, but only the item keys of
        # an `each=` one.
        whole = dependencies[0].whole
        query = statements.item_page(
            {each.task for each in dependencies}, self._start, values=whole
        )
        (rows,) = await database.transact([], [query])
        pages: dict[int, ResultsPage] = {
            task: results_page(list(task_rows), self._start)
            for task, task_rows in itertools.groupby(rows, lambda row: row[0])
        }
        for dependency in dependencies:
            if (page := pages.get(dependency.task)) is None:
                raise DataError(f"the row of task {dependency.task} is missing: run gc")
            values = page.values if whole else dict.fromkeys(page.values)
            self._inputs.setdefault(dependency.name, {}).update(values)
            self._items += len(page.values)
            self._bytes += sum(map(len, page.values)) + sum(map(len, page.values.values()))
            self._start = page.next_start or 0
            if page.next_start is not None:
                break
            self._unread.popleft()

    async def _spool_inputs(self) -> None:
        try:
            name = await self._off_loop(partial(self._spool.write, encode(self._inputs)))
        except OSError as error:
            raise DiskFullError(str(error)) from error
        self._spooled.append(name)
        self._inputs, self._items, self._bytes = {}, 0, 0

    def _order(self, damage: str = "") -> Message:
        """Returns the completed dispatch. `damage` says why the inputs could not be read."""
        order = PlanOrder(self._dispatch.orders[0].job, self._inputs, None, self._spooled, damage)
        return replace(self._dispatch, orders=[order])
