"""`slackwater status`: prints a project's tasks and the governor's last decision."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import msgspec

from slackwater.actors.terms.tasks import TaskInfo
from slackwater.cli.terminal import say, say_json, say_table
from slackwater.project.status import live, stored_tasks
from slackwater.storage.lock import owner

MAX_ROWS = 40  # about a screen; --json has every task


def show_status(project: Path, as_json: bool) -> None:
    # The process that has the project open, if any, and the governor's last published state.
    owner_pid, governor = owner(project), live(project)
    # The database does not say which tasks are running. Only a live governor knows that.
    tasks = stored_tasks(project, governor.running if owner_pid else ())
    states = Counter(task.state for task in tasks)
    if as_json:
        fields = msgspec.structs.asdict(governor)
        del fields["running"]
        say_json({"owner": owner_pid, "states": states, **fields, "tasks": tasks})
        return
    counts = ", ".join(f"{count:,} {state}" for state, count in states.items()) or "no tasks"
    say(f"{project}: {counts}; {f'in use by process {owner_pid}' if owner_pid else 'not running'}")
    # If not all tasks fit, prefer unfinished to finished ones, and then newer to older ones.
    by_relevance = sorted(tasks, key=lambda task: (task.state in ("done", "cancelled"), -task.id))
    show_tasks(sorted(by_relevance[:MAX_ROWS], key=lambda task: task.id))
    if len(tasks) > MAX_ROWS:
        say(f"and {len(tasks) - MAX_ROWS:,} more, which `slackwater tasks list` shows")
    if governor.last_decision:
        say(f"Last decision: {governor.last_decision}")
    for reason, items in governor.fallbacks.items():
        say(f"Ran without the GPU: {items:,} items ({reason})")
    for name in governor.starved:
        say(f"Starved: {name} fits no gap between the more important streams")


def show_tasks(tasks: Sequence[TaskInfo]) -> None:
    rows: list[tuple[object, ...]] = [("task", "kind", "state", "items", "")]
    for task in tasks:
        items = "" if task.item_count is None else f"{task.items_done} of {task.item_count}"
        rows.append((task.id, task.kind or "", task.state, items, task.reason))
    if tasks:
        say_table(rows)
