"""Reads a project's tasks without opening a runtime, so also while another process writes it."""

import sqlite3
from contextlib import closing
from pathlib import Path

from slackwater.actors.queue.graph import TaskGraph
from slackwater.actors.queue.task import QueuedTask
from slackwater.actors.terms.tasks import TaskInfo
from slackwater.storage import database, tables
from slackwater.storage.errors import UsageError


def stored_tasks(project: Path) -> list[TaskInfo]:
    """Every task as of the last commit, oldest first."""
    path = project.absolute() / database.FILE_NAME
    if not path.is_file():
        raise UsageError(f"{project} is no project: give the folder that was passed to -o")
    uri = f"{path.as_uri()}?mode=ro"
    with database.explained(path), closing(sqlite3.connect(uri, uri=True)) as connection:
        version = database.format_version(connection.execute(*database.FORMAT).fetchone())
        rows = connection.execute(*tables.ALL_TASKS).fetchall() if version else []
    graph = TaskGraph()
    tasks = [QueuedTask(tables.TaskRow(*row)) for row in rows]
    for task in tasks:
        if task.state != "done":
            graph.add(task)
    return [task.info() for task in tasks]
