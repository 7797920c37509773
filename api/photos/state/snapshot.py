"""Reading a reconstruction's tasks straight from the database, without a runtime or its lock.

A snapshot also shows each task's parameters and dependencies, which a `Task` handle does not.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import anyio.to_thread
import msgspec

from slackwater.actors.terms.stored_task import decode_task
from slackwater.errors import DataError
from slackwater.kinds.encoding import checked_value, decode
from slackwater.photos.state.keys import KEY_PREFIX, prefix_of
from slackwater.project.status import Rows, reading
from slackwater.storage import statements

T = TypeVar("T")


@dataclass(frozen=True)
class TaskSnapshot:
    id: int
    key: str
    kind: str | None
    is_done: bool
    is_planned: bool
    parameters: bytes
    """The job's fields as MessagePack. Empty if they are damaged."""
    dependencies: dict[str, int]
    """Task ids, by the dependency's name."""

    def job(self, type: type[T]) -> T | None:
        """The task's job, or None if its parameters are damaged or are another job's."""
        try:
            return decode(self.parameters, type)
        except (DataError, msgspec.DecodeError):
            return None


class ProjectSnapshot(dict[int, TaskSnapshot]):
    """The tasks of all `reconstruct` calls at one moment, by id, oldest first."""

    @classmethod
    def from_rows(cls, rows: Rows) -> Self:
        tasks = (statements.TaskRow(*columns) for columns in rows(statements.ALL_TASKS))
        return cls((row.id, _snapshot(row)) for row in tasks if _is_from_reconstruct(row))

    @staticmethod
    async def take(project: Path) -> "ProjectSnapshot":
        def read() -> ProjectSnapshot:
            with reading(project) as rows:
                return ProjectSnapshot.from_rows(rows)

        return await anyio.to_thread.run_sync(read)

    def of_stage(self, stage: str) -> list[TaskSnapshot]:
        """The stage's tasks, newest first."""
        return [task for task in reversed(self.values()) if task.key.startswith(prefix_of(stage))]

    def done_of_stage(self, stage: str) -> list[TaskSnapshot]:
        """The stage's finished tasks, newest first."""
        return [task for task in self.of_stage(stage) if task.is_done]

    def is_done(self, id: int) -> bool:
        return id in self and self[id].is_done

    def dependency(self, task: TaskSnapshot, name: str) -> TaskSnapshot | None:
        return self.get(task.dependencies[name]) if name in task.dependencies else None

    def with_dependencies(self, ids: Iterable[int]) -> set[int]:
        """The given tasks and all that they depend on, however indirectly."""
        found = set(ids)
        for task in reversed(self.values()):  # a task is always newer than its dependencies
            if task.id in found:
                found.update(task.dependencies.values())
        return found


def read_results(rows: Rows, task: int, type: Any) -> dict[str, Any]:
    """A finished task's results by item key, in the order of its plan."""
    try:
        return {key: decode(value, type) for key, value in _encoded_results(rows, task)}
    except msgspec.DecodeError as error:
        raise DataError(f"task {task} is damaged: run gc, then reconstruct") from error


def read_intact_results(rows: Rows, task: int, type: Any) -> dict[str, Any]:
    """Like `read_results`, but leaves out the items that are unfinished or damaged."""
    results = {}
    for key, value in _encoded_results(rows, task):
        with suppress(DataError, msgspec.DecodeError):
            results[key] = decode(value, type)
    return results


def _encoded_results(rows: Rows, task: int) -> Iterator[tuple[str, bytes]]:
    start = 0
    while True:
        # A row has the task's id and item count, then an item's columns: NULL past the last item.
        page = [row[2:] for row in rows(statements.item_page([task], start)) if row[2] is not None]
        if not page:
            return
        for position, key, _, value, digest in page:
            yield key, checked_value(value, digest)
            start = position + 1


def _is_from_reconstruct(row: statements.TaskRow) -> bool:
    return row.key is not None and row.key.startswith(KEY_PREFIX)


def _snapshot(row: statements.TaskRow) -> TaskSnapshot:
    return TaskSnapshot(
        id=row.id,
        key=row.key or "",
        kind=row.kind,
        is_done=row.state == "done",
        is_planned=row.item_count is not None,
        parameters=checked_value(row.parameters, row.parameters_digest),
        dependencies={each.name: each.task for each in decode_task(row).dependencies},
    )
