"""The tasks of one `reconstruct` call: submitting stages, and waiting for them with progress."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

import anyio

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.client.task import Task
from slackwater.actors.terms.tasks import TaskInfo
from slackwater.errors import UsageError
from slackwater.photos.pipeline import Stage
from slackwater.photos.state.keys import KEY_PREFIX, digest_of, is_record, prefix_of
from slackwater.photos.state.resuming import find_or_submit

PROGRESS_PERIOD_S = 0.2

OnProgress = Callable[[Mapping[str, TaskInfo]], None]


class StageTasks(Mapping[str, Task]):
    """A call's tasks by stage name. Holding their handles keeps a prune from deleting them."""

    def __init__(self, runtime: Runtime, on_progress: OnProgress | None) -> None:
        self._runtime = runtime
        self._on_progress = on_progress
        self._tasks: dict[str, Task] = {}
        self._infos: dict[Task, TaskInfo] = {}

    def __getitem__(self, name: str) -> Task:
        return self._tasks[name]

    def __setitem__(self, name: str, task: Task) -> None:
        self._tasks[name] = task

    def __iter__(self) -> Iterator[str]:
        return iter(self._tasks)

    def __len__(self) -> int:
        return len(self._tasks)

    async def submit(
        self,
        stage: Stage,
        *,
        also_after: Mapping[str, Task] | None = None,
        instead: Mapping[str, Task] | None = None,
        key_prefix: str = "",
        key_salt: object = None,
    ) -> None:
        """Submits a stage, or finds its earlier task by key. The task becomes `self[stage.name]`.

        `also_after` adds dependencies that are not stages of this call, and the tasks of `instead`
        take the place of the stages of those names. The key is `reconstruct/STAGE/`, then
        `key_prefix`, then a digest of the job, its dependencies and `key_salt`. So a later call can
        find the task by the prefix, and another salt gives a new task for the same job.
        """
        known = {**self, **(instead or {})}
        after = {name: known[name] for name in stage.after} | dict(also_after or {})
        each = {name: known[name] for name in stage.each}
        dependencies = [task.id for task in (after | each).values()]
        kind, job = stage.kind, stage.job
        identity = kind.name, kind.version, job.revision, job, dependencies, key_salt
        key = f"{prefix_of(stage.name)}{key_prefix}{digest_of(identity)}"
        self[stage.name] = await find_or_submit(
            self._runtime, kind, job, key, after=after, each=each
        )

    async def wait_for(self, names: Iterable[str]) -> None:
        """Waits until these stages are done, and meanwhile reports the progress of all stages."""
        awaited = [self[name] for name in names]
        if self._on_progress is None:
            await _wait_for_each(awaited)
            return
        while unfinished := [task for task in awaited if not self._was_seen_done(task)]:
            with anyio.move_on_after(PROGRESS_PERIOD_S):
                await _wait_for_each(unfinished)
            for task in self.values():
                if not self._was_seen_done(task):
                    self._infos[task] = await task.info()
            self._on_progress({name: self._infos[task] for name, task in self.items()})

    def _was_seen_done(self, task: Task) -> bool:
        return task in self._infos and self._infos[task].state == "done"


async def cancel_stages(runtime: Runtime, *, sparing: Iterable[Task] = ()) -> None:
    """Cancels the unfinished stages of all `reconstruct` calls. Their results stay, for reuse.

    Records, the tasks that store the photo list, options and models, are never cancelled.
    """
    spared = {task.id for task in sparing}
    for info in await _unfinished(runtime):
        if info.id not in spared and info.state != "cancelled" and not is_record(info.key or ""):
            with suppress(UsageError):  # it has just finished, and a prune has deleted it
                await (await runtime.task(info.id)).cancel()


async def has_unrunnable_task(runtime: Runtime) -> bool:
    """Whether a task of `reconstruct` cannot start, as after damage to its parameters or plan."""
    return any(info.state == "unrunnable" for info in await _unfinished(runtime))


async def _unfinished(runtime: Runtime) -> list[TaskInfo]:
    return [info for info in await runtime.unfinished() if (info.key or "").startswith(KEY_PREFIX)]


async def _wait_for_each(tasks: Iterable[Task]) -> None:
    for task in tasks:
        await task.wait()
