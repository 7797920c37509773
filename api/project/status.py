"""A project's state as another process sees it: its last commit, and the status file of its run."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from slackwater.actors.queue.graph import TaskGraph
from slackwater.actors.queue.task import QueuedTask
from slackwater.actors.terms.tasks import TaskInfo
from slackwater.errors import UsageError
from slackwater.storage import database, tables
from slackwater.storage.database import Query, Row
from slackwater.storage.location import has_database

STATUS_NAME = "status.json"
LOG_FILES_BYTES = 64 * 1024  # twice what SQLite's index of the log starts with

Rows = Callable[[Query], Iterable[Row]]


class Live(msgspec.Struct, frozen=True):
    """What the status file says of the governor. No runtime ever reads it back."""

    running: list[int] = []
    last_decision: str = ""
    fallbacks: dict[str, int] = {}
    starved: list[str] = []


class _StatusFile(msgspec.Struct, frozen=True):
    governor: Live


def require_project(project: Path) -> Path:
    path = project.absolute() / database.FILE_NAME
    if not has_database(path.parent):
        raise UsageError(f"{project} is no project: give the folder that was passed to -o")
    return path


@contextmanager
def reading(project: Path) -> Iterator[Rows]:
    """Answers queries from one snapshot."""
    path = require_project(project)
    uri = f"{path.as_uri()}?mode=ro"
    # A reader has to make the log's files. Where it cannot, their absence shows that none writes.
    can_write = os.access(path.parent, os.W_OK) and shutil.disk_usage(path).free >= LOG_FILES_BYTES
    if not can_write and not Path(f"{path}-wal").exists():
        uri += "&immutable=1"
    with database.explained(path), closing(sqlite3.connect(uri, uri=True)) as connection:
        connection.text_factory = database.lenient_text
        connection.execute("BEGIN")
        database.format_version(connection.execute(*database.FORMAT).fetchone())
        yield lambda query: connection.execute(*query)


def stored_tasks(project: Path, running: Iterable[int] = ()) -> list[TaskInfo]:
    """Every task, oldest first."""
    with reading(project) as rows:
        tasks = [QueuedTask(tables.TaskRow(*row)) for row in rows(tables.ALL_TASKS)]
    graph = TaskGraph()
    for task in tasks:
        if task.state != "done":
            graph.add(task)
    busy = set(running)
    return [
        replace(info, state="running") if info.id in busy and info.state == "pending" else info
        for info in map(QueuedTask.info, tasks)
    ]


def live(project: Path) -> Live:
    """The file is disposable, so one that is missing or half written just says nothing."""
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((project / STATUS_NAME).read_bytes(), type=_StatusFile).governor
    return Live()


def has_foreign_status(project: Path) -> bool:
    """A folder that became a project may have had a file of that name. A power cut leaves zeros."""
    with suppress(OSError):
        text = (project / STATUS_NAME).read_bytes().strip(b"\0")
        return bool(text) and b'"governor":{' not in text
    return False
