"""The table of unfinished tasks: their graph, run queues and backoff timers, and their commits."""

import heapq
import math
from collections.abc import Iterable, Sequence

from slackwater.actors.messages import Message, Ticket
from slackwater.actors.messages.tasks import Commit, FinishedItem, TasksSettled
from slackwater.actors.queue.graph import TaskGraph
from slackwater.actors.queue.run_queues import RunQueues
from slackwater.actors.queue.task import QueuedTask
from slackwater.actors.terms.limits import MAX_STORE_BACKLOG
from slackwater.actors.terms.stored_task import corruption_defect
from slackwater.kinds.worker.failure import Failure
from slackwater.kinds.worker.orders import Plan


class TaskTable:
    def __init__(self) -> None:
        self.graph = TaskGraph()
        self.run_queues = RunQueues()
        self._backoffs: list[tuple[float, int]] = []
        """A heap of pairs: the time at which a task's backoff ends, and the task's id."""
        self.store_backlog = 0
        """The number of commands that the store has not answered yet."""

    def update(self, tasks: Iterable[QueuedTask]) -> None:
        """Updates the places of these tasks in the run queues."""
        for task in tasks:
            self.run_queues.update(task)

    def propagate(self, task: QueuedTask) -> list[Message]:
        """Blocks or unblocks the descendants of a task that has stopped or been retried."""
        changed = self.graph.propagate(task)
        self.update([task, *changed])
        blocked = [each.id for each in changed if each.blocked_by]
        return [TasksSettled(blocked, "blocked")] if blocked else []

    def mark_corrupt(self, task: QueuedTask, cause: str) -> list[Message]:
        """Makes a task unrunnable in this runtime. Nothing is written to the database."""
        task.stored.defect = corruption_defect(cause)
        return [TasksSettled([task.id], "unrunnable"), *self.propagate(task)]

    def back_off(self, task: QueuedTask, until: float) -> None:
        task.backing_off = True
        heapq.heappush(self._backoffs, (until, task.id))

    def wake_at(self) -> float:
        return self._backoffs[0][0] if self._backoffs else math.inf

    def end_backoffs(self, now: float) -> None:
        while self.wake_at() <= now:
            if task := self.graph.get(heapq.heappop(self._backoffs)[1]):
                task.backing_off = False
                self.run_queues.update(task)

    @property
    def store_has_room(self) -> bool:
        """Whether few enough commands are unanswered that the queue may send the store more."""
        return self.store_backlog < MAX_STORE_BACKLOG

    def ask_store(self, command: Message) -> Message:
        """Counts a command to the store as unanswered, and returns it for sending."""
        self.store_backlog += 1
        return command

    def store_answered(self) -> None:
        self.store_backlog -= 1

    def commit(
        self,
        task: QueuedTask,
        finished: Sequence[FinishedItem] = (),
        failure: Failure | None = None,
        *,
        ticket: Ticket | None = None,
        grant: int | None = None,
        plan: Plan | None = None,
    ) -> Message:
        """Returns the `Commit` that makes these items and the task's present state durable.

        `failure` fails the task. Otherwise, once no item is left to run, the task is done, unless
        an item has used up its attempts, which also fails the task. The keyword arguments go into
        the `Commit` unchanged.
        """
        done, cursor = task.progress()
        if task.items is not None:
            exhausted = task.retries.exhausted()
            if done + len(exhausted) == len(task.items):
                failure = failure or next(iter(exhausted.values()), None)
                if failure is None:
                    task.apply("finish")
        if failure and task.apply("fail"):
            task.failure = failure
        self.run_queues.update(task)
        failed_attempts = task.retries.take_changes()
        task.commits_pending += 1
        return self.ask_store(
            Commit(
                task.id,
                finished,
                failed_attempts,
                done,
                cursor,
                task.state,
                task.failure,
                ticket,
                grant,
                plan,
            )
        )
