"""Resuming stored tasks that were paused, were cancelled, failed, or lost results to damage."""

from collections.abc import Mapping

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.client.task import Task
from slackwater.kinds.contract import Job, Kind
from slackwater.photos.state.keys import REPLACEMENT_MARK
from slackwater.photos.state.snapshot import ProjectSnapshot


async def find_or_submit(
    runtime: Runtime,
    kind: Kind,
    job: Job,
    key: str,
    *,
    after: Mapping[str, Task],
    each: Mapping[str, Task],
) -> Task:
    """Returns the task with this key, which is submitted if it is new and resumed if it stopped.

    A task that is too damaged to run is replaced by a new one, whose key has a mark appended.
    """
    while True:
        task = await runtime.submit(kind, job, after=after, each=each, key=key)
        if await _restart(task):
            return task
        key += REPLACEMENT_MARK


async def finish(runtime: Runtime, id: int) -> Task:
    """Runs a stored task to its end, restarting it and its dependencies where they have stopped."""
    task = await runtime.task(id)
    if (await task.info()).state != "done":
        snapshot = await ProjectSnapshot.take(runtime.project)
        for needed in sorted(snapshot.with_dependencies([id])):
            await _restart(await runtime.task(needed))
        await task.wait()
    return task


async def _restart(task: Task) -> bool:
    """Lets a stopped task go on. Returns False if it cannot, because its stored row is damaged."""
    await task.retry()
    return (await task.resume()).state not in ("unrunnable", "cancelled")
