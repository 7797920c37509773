"""The queue's durable half: it takes each task from its submission to its end."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import assert_never

from msgspec.structs import replace

from slackwater.actors.messages import Answer, Message
from slackwater.actors.messages import tasks as say
from slackwater.actors.messages.admission import AdmitTask, RefuseTask
from slackwater.actors.queue.sequences import Sequences
from slackwater.actors.queue.table import TaskTable
from slackwater.actors.queue.task import QueuedTask, corrupt
from slackwater.actors.terms.limits import MAX_UNFINISHED_TASKS
from slackwater.errors import MachineError, UsageError
from slackwater.storage.tables import TaskRow

Inbox = (
    say.Committed
    | say.PlanLoaded
    | say.ItemsLoaded
    | say.PlanDamaged
    | say.Submit
    | say.TaskInserted
    | say.Inspect
    | AdmitTask
    | say.OrdersEnded
    | say.ResultsFound
    | say.Control
    | say.ListUnfinished
    | say.DiskFailed
    | RefuseTask
)


class TaskQueue:
    def __init__(
        self, rows: Iterable[TaskRow], last_id: int, versions: Mapping[str, int] | None
    ) -> None:
        """`versions` has those of the registered kinds. Without it, no task is ever offered."""
        self._last_id = last_id
        self._versions = versions
        self._book = TaskTable()
        self._graph = self._book.graph
        self._sequences = Sequences(self._book)
        self._controls: set[int] = set()
        """Tickets that are answered when their change is durable."""
        self._store_problem = ""
        self.seconds = self._sequences.seconds
        self.computed: Counter[str] = Counter()
        self.reused: Counter[str] = Counter()
        for row in rows:
            self._adopt(row)

    def handle(self, message: Inbox, now: float) -> Iterable[Message]:
        match message:
            case say.Committed():
                return self._on_committed(message.commit)
            case say.PlanLoaded():
                return self._on_plan_loaded(message)
            case say.ItemsLoaded():
                return self._on_items_loaded(message)
            case say.PlanDamaged():
                self._on_store_answered()
                return self._book.condemn(self._graph[message.task], corrupt(message.cause))
            case say.Submit():
                return [self._on_submit(message)]
            case say.TaskInserted():
                return [self._on_inserted(message)]
            case say.Inspect():
                return [self._describe(message)]
            case AdmitTask():
                return [self._sequences.admit(message)]
            case say.OrdersEnded():
                return self._sequences.ended(message, now)
            case say.ResultsFound():
                return self._on_results_found(message)
            case say.Control():
                return [self._on_control(message)]
            case say.ListUnfinished():
                return [Answer(message.ticket, [t.info(self._store_problem) for t in self._graph])]
            case say.DiskFailed():
                return self._on_disk_failed(message)
            case RefuseTask():
                return self._sequences.refuse(message)
            case _:
                assert_never(message)

    def settle(self, now: float) -> Iterable[Message]:
        self._book.wake(now)
        return () if self._versions is None else self._sequences.offer()

    def wake_at(self) -> float:
        return self._book.wake_at()

    @property
    def unfinished(self) -> int:
        return len(self._graph)

    def _on_submit(self, submit: say.Submit) -> Message:
        if len(self._graph) >= MAX_UNFINISHED_TASKS:
            problem = f"{MAX_UNFINISHED_TASKS:,} tasks are unfinished: wait for some first"
            return Answer(submit.ticket, UsageError(problem))
        self._last_id += 1
        return say.InsertTask(submit.ticket, replace(submit.row, id=self._last_id))

    def _on_inserted(self, inserted: say.TaskInserted) -> Message:
        row, stored = inserted.row, inserted.stored
        if stored.id == row.id:
            self._adopt(row)
        return Answer(inserted.ticket, stored)

    def _adopt(self, row: TaskRow) -> None:
        task = QueuedTask(row, self._versions)
        self._graph.add(task)
        self._book.lanes.update(task)

    def _describe(self, inspect: say.Inspect) -> Message:
        if task := self._graph.get(inspect.task):
            return Answer(inspect.ticket, task.info(self._store_problem))
        if inspect.even_if_done:
            return say.ReadTask(inspect.ticket, inspect.task)
        return Answer(inspect.ticket, None)

    def _on_control(self, control: say.Control) -> Message:
        task = self._graph.get(control.task)
        # A task that can never run can only be given up, which lets it be pruned.
        if task is None or (task.defect and control.action != "cancel"):
            return self._describe(say.Inspect(control.ticket, control.task))
        if task.apply(control.action):
            if control.action == "retry":
                task.forgive()
        elif not task.commits_pending:
            return self._describe(say.Inspect(control.ticket, control.task))
        self._controls.add(control.ticket)
        return self._book.commit(task, ticket=control.ticket)

    def _on_disk_failed(self, failed: say.DiskFailed) -> list[Message]:
        if failed.tasks is not None:
            return []
        # A caller's own write is dropped when it fails, and then holds up no task.
        if self._book.store_backlog:
            self._store_problem = failed.problem
        tickets, self._controls = self._controls, set()
        return [Answer(ticket, MachineError(failed.problem)) for ticket in sorted(tickets)]

    def _on_plan_loaded(self, loaded: say.PlanLoaded) -> list[Message]:
        self._on_store_answered()
        task = self._graph[loaded.task]
        items = task.take_plan(loaded)
        self._book.update([task, *self._graph.planned(task)])
        is_over = items.done + len(task.troubles.set_aside()) == len(items)
        return [self._book.commit(task)] if is_over else []

    def _on_items_loaded(self, page: say.ItemsLoaded) -> list[Message]:
        self._on_store_answered()
        # A task is not done while a page of its items is open.
        task = self._graph[page.task]
        task.take_page(page)
        self._book.lanes.update(task)
        return []

    def _on_store_answered(self) -> None:
        self._book.store_answered()
        self._store_problem = ""

    def _on_results_found(self, found: say.ResultsFound) -> list[Message]:
        self._on_store_answered()
        task = self._graph[found.task]
        assert task.items is not None
        finished = []
        for position, digest in found.digests.items():
            if digest is None:
                task.items.ready.append(position)
            else:
                finished.append(task.finish(position, digest))
        self._book.lanes.update(task)
        return [self._book.commit(task, finished)] if finished else []

    def _on_committed(self, commit: say.Commit) -> Iterator[Message]:
        self._on_store_answered()
        if task := self._graph.get(commit.task):
            state_before = task.durable.state
            task.committed(commit)
            for item in commit.finished:
                (self.computed if item.result else self.reused)[task.row.kind or ""] += 1
            for dependant in task.dependants.values():
                if dependant.items is not None:
                    for item in commit.finished:
                        dependant.items.supply(task.id, item.key, item.fingerprint, item.digest)
                    self._book.lanes.update(dependant)
            if commit.state == "done":
                self._book.update(self._graph.remove(task))
                whole = commit.finished if commit.plan else ()
                results = {item.key: item.result.value for item in whole if item.result}
                yield say.TasksSettled([task.id], "done", results or None)
            elif commit.state != state_before:
                if commit.state == task.state and task.stopped:
                    yield say.TasksSettled([task.id], commit.state)
                yield from self._book.propagate(task)
        if commit.ticket in self._controls:
            self._controls.remove(commit.ticket)
            yield self._describe(say.Inspect(commit.ticket, commit.task))
