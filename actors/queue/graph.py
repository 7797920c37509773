"""The unfinished tasks, and who waits for whom.

A task depends only on earlier ones, so there are no cycles and the order of ids is topological.
A task that is not here is durably done.
"""

from collections.abc import Iterator

from slackwater.actors.queue.task import QueuedTask


class TaskGraph:
    def __init__(self) -> None:
        self._tasks: dict[int, QueuedTask] = {}

    def __len__(self) -> int:
        return len(self._tasks)

    def __iter__(self) -> Iterator[QueuedTask]:
        return iter(self._tasks.values())

    def __getitem__(self, task: int) -> QueuedTask:
        return self._tasks[task]

    def get(self, task: int) -> QueuedTask | None:
        return self._tasks.get(task)

    def add(self, task: QueuedTask) -> None:
        self._tasks[task.id] = task
        for dependency in task.dependencies:
            if earlier := self._tasks.get(dependency.task):
                if not earlier.dependants or earlier.dependants[-1] is not task:
                    earlier.dependants.append(task)
                if dependency.whole or earlier.item_count is None:
                    task.awaited.add(earlier.id)
        task.blocker = self._blocker(task)

    def planned(self, task: QueuedTask) -> list[QueuedTask]:
        """Its items' keys are stored, which is all that a per-item dependant waits for."""
        for dependant in task.dependants:
            if not any(d.whole and d.task == task.id for d in dependant.dependencies):
                dependant.awaited.discard(task.id)
        return task.dependants

    def remove(self, task: QueuedTask) -> list[QueuedTask]:
        """It is durably done."""
        del self._tasks[task.id]
        for dependant in task.dependants:
            dependant.awaited.discard(task.id)
        return self.restate(task) if task.blocker else task.dependants

    def restate(self, task: QueuedTask) -> list[QueuedTask]:
        """It has stopped or started again. Blocks or frees, and returns, all that depend on it."""
        found: dict[int, QueuedTask] = {}
        unvisited = [task]
        while unvisited:
            for dependant in unvisited.pop().dependants:
                if dependant.id not in found:
                    found[dependant.id] = dependant
                    unvisited.append(dependant)
        descendants = [found[id] for id in sorted(found)]
        for descendant in descendants:
            descendant.blocker = self._blocker(descendant)
        return descendants

    def _blocker(self, task: QueuedTask) -> QueuedTask | None:
        for dependency in task.dependencies:
            earlier = self._tasks.get(dependency.task)
            if earlier and (earlier.stopped or earlier.blocker):
                return earlier if earlier.stopped else earlier.blocker
        return None
