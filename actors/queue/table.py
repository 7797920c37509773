"""The unfinished tasks, their turns, and the one way in which a change to one becomes durable."""

import heapq
import math
from collections.abc import Iterable, Sequence

from slackwater.actors.messages import Message
from slackwater.actors.messages.tasks import Commit, Finished, TasksSettled
from slackwater.actors.queue.graph import TaskGraph
from slackwater.actors.queue.lanes import Lanes
from slackwater.actors.queue.task import QueuedTask
from slackwater.actors.terms.limits import MAX_STORE_BACKLOG
from slackwater.kinds.worker.failure import Failure
from slackwater.kinds.worker.orders import Plan


class TaskTable:
    def __init__(self) -> None:
        self.graph = TaskGraph()
        self.lanes = Lanes()
        self._resting: list[tuple[float, int]] = []
        self.store_backlog = 0

    def update(self, tasks: Iterable[QueuedTask]) -> None:
        for task in tasks:
            self.lanes.update(task)

    def propagate(self, task: QueuedTask) -> list[Message]:
        """It has stopped or started again, which blocks or frees the tasks that depend on it."""
        changed = self.graph.propagate(task)
        self.update([task, *changed])
        blocked = [each.id for each in changed if each.blocked_by]
        return [TasksSettled(blocked, "blocked")] if blocked else []

    def condemn(self, task: QueuedTask, defect: str) -> list[Message]:
        """It has turned out to be unrunnable. Nothing of that is stored."""
        task.defect = defect
        return [TasksSettled([task.id], "unrunnable"), *self.propagate(task)]

    def rest(self, task: QueuedTask, until: float) -> None:
        task.resting = True
        heapq.heappush(self._resting, (until, task.id))

    def wake_at(self) -> float:
        return self._resting[0][0] if self._resting else math.inf

    def wake(self, now: float) -> None:
        while self.wake_at() <= now:
            if task := self.graph.get(heapq.heappop(self._resting)[1]):
                task.resting = False
                self.lanes.update(task)

    @property
    def store_has_room(self) -> bool:
        return self.store_backlog < MAX_STORE_BACKLOG

    def ask_store(self, request: Message) -> Message:
        self.store_backlog += 1
        return request

    def store_answered(self) -> None:
        self.store_backlog -= 1

    def commit(
        self,
        task: QueuedTask,
        finished: Sequence[Finished] = (),
        failure: Failure | None = None,
        *,
        ticket: int | None = None,
        grant: int | None = None,
        plan: Plan | None = None,
    ) -> Message:
        """Makes the task's present state durable, together with these items."""
        done, cursor = task.progress()
        if task.items is not None:
            set_aside = task.troubles.set_aside()
            if done + len(set_aside) == len(task.items):
                failure = failure or next(iter(set_aside.values()), None)
                if failure is None:
                    task.apply("finish")
        if failure and task.apply("fail"):
            task.failure = failure
        self.lanes.update(task)
        troubles = task.troubles.take_changes()
        task.commits_pending += 1
        return self.ask_store(
            Commit(
                task.id,
                finished,
                troubles,
                done,
                cursor,
                task.state,
                task.failure,
                ticket,
                grant,
                plan,
            )
        )
