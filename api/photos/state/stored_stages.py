"""A reconstruction's stored tasks with their dependencies, which no `Task` shows."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import anyio.to_thread

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.client.task import Task
from slackwater.actors.queue.task import QueuedTask
from slackwater.photos.state.keys import KEY_PREFIX, prefix_of
from slackwater.project.status import reading
from slackwater.storage import tables


@dataclass(frozen=True)
class StoredStage:
    id: int
    key: str
    kind: str | None
    state: str
    is_planned: bool
    parameters: bytes
    dependencies: dict[str, int]


class StoredStages(dict[int, StoredStage]):
    """By id, oldest first."""

    @classmethod
    async def read(cls, runtime: Runtime) -> Self:
        return cls(await anyio.to_thread.run_sync(_read, runtime.project))

    def of(self, stage: str) -> list[StoredStage]:
        """Newest first."""
        return [task for task in reversed(self.values()) if task.key.startswith(prefix_of(stage))]

    def with_dependencies(self, ids: Iterable[int]) -> set[int]:
        found = set(ids)
        for task in reversed(self.values()):
            if task.id in found:
                found.update(task.dependencies.values())
        return found


async def finish(runtime: Runtime, id: int) -> Task:
    """Runs a task to its end, however it or those that it depends on were stopped."""
    task = await runtime.task(id)
    if (await task.info()).state != "done":
        for needed in sorted((await StoredStages.read(runtime)).with_dependencies([id])):
            await restart(await runtime.task(needed))
        await task.wait()
    return task


async def restart(task: Task) -> bool:
    """Lets a stopped task go on. False if it never can, because its row is damaged."""
    await task.retry()
    return (await task.resume()).state not in ("unrunnable", "cancelled")


def _read(project: Path) -> dict[int, StoredStage]:
    stages = {}
    with reading(project) as rows:
        for row in (tables.TaskRow(*columns) for columns in rows(tables.ALL_TASKS)):
            if row.key and row.key.startswith(KEY_PREFIX):
                needs = {need.name: need.task for need in QueuedTask(row).dependencies}
                is_planned = row.item_count is not None
                stages[row.id] = StoredStage(
                    row.id, row.key, row.kind, row.state, is_planned, row.parameters, needs
                )
    return stages
