"""`slackwater status`"""

from collections import Counter
from pathlib import Path

from slackwater.cli.terminal import say, say_json, say_table
from slackwater.status import stored_tasks
from slackwater.storage.lock import owner

MAX_ROWS = 40  # about a screen; --json has every task


def show_status(project: Path, as_json: bool) -> None:
    tasks = stored_tasks(project)
    writer = owner(project)
    states = Counter(task.state for task in tasks)
    if as_json:
        say_json({"owner": writer, "states": states, "tasks": tasks})
        return
    counts = ", ".join(f"{count:,} {state}" for state, count in states.items()) or "no tasks"
    say(f"{project}: {counts}; {f'in use by process {writer}' if writer else 'not running'}")
    # What needs attention comes before what is over, and the recent before the old.
    chosen = sorted(tasks, key=lambda task: (task.state in ("done", "cancelled"), -task.id))
    rows: list[tuple[object, ...]] = [("task", "kind", "state", "items", "")]
    for task in sorted(chosen[:MAX_ROWS], key=lambda task: task.id):
        items = "" if task.item_count is None else f"{task.items_done} of {task.item_count}"
        rows.append((task.id, task.kind or "", task.state, items, task.reason))
    if tasks:
        say_table(rows)
    if len(tasks) > MAX_ROWS:
        say(f"and {len(tasks) - MAX_ROWS:,} more, which --json lists")
