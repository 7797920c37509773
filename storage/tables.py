"""Every statement on the tasks, items and results tables."""

import sys
from collections.abc import Iterable, Sequence

import msgspec

from slackwater.storage.database import Query, Row, Write


class TaskRow(msgspec.Struct, frozen=True):
    """A row as it is stored, before anything in it is trusted."""

    id: int
    key: str | None
    kind: str | None
    kind_version: int | None
    priority: int
    dependencies: str
    """JSON, so that SQL can follow them."""
    token: str
    """Random, so that idempotency keys differ between projects."""
    checkpoint_version: int
    parameters: bytes
    parameters_digest: str
    state: str
    failure: bytes | None = None
    estimate: bytes | None = None
    item_count: int | None = None
    """None until the task is planned."""
    items_done: int = 0
    cursor: int = 0


_COLUMNS = ", ".join(TaskRow.__struct_fields__)
# SQLite lets a damaged row hold any type. A plan without its count reads as one with a wrong count.
_READ_AS = {name: f"CAST({name} AS TEXT)" for name in ("key", "kind", "token")} | {
    "item_count": "coalesce(item_count, CASE WHEN estimate NOT NULL THEN -1 END)"
}
_READ_COLUMNS = ", ".join(_READ_AS.get(name, name) for name in TaskRow.__struct_fields__)
_TASKS = f"SELECT {_READ_COLUMNS} FROM tasks"
IN_LIST = "IN (SELECT value FROM json_each(?))"

ALL_TASKS = Query(f"{_TASKS} ORDER BY id")
UNFINISHED_TASKS = Query(f"{_TASKS} WHERE state != 'done' ORDER BY id")
LAST_TASK_ID = Query("SELECT coalesce(max(seq), 0) FROM sqlite_sequence")

_INSERT_TASK = (
    f"INSERT INTO tasks ({_COLUMNS}) VALUES ({', '.join('?' * len(TaskRow.__struct_fields__))})"
    " ON CONFLICT (key) DO NOTHING"
)


def insert_task(row: TaskRow) -> Write:
    return Write(_INSERT_TASK, [msgspec.structs.astuple(row)])


def tasks_by_id(tasks: Iterable[int]) -> Query:
    return Query(f"{_TASKS} WHERE id {IN_LIST}", as_list(tasks))


def tasks_by_key(keys: Iterable[str]) -> Query:
    """Rows of the key, then the task."""
    return Query(f"SELECT key, {_READ_COLUMNS} FROM tasks WHERE key {IN_LIST}", as_list(keys))


def latest_done(key_prefix: str) -> Query:
    """One row, of an id or NULL."""
    return Query(
        "SELECT max(id) FROM tasks WHERE state = 'done' AND key BETWEEN ? AND ?",
        (key_prefix, key_prefix + chr(sys.maxunicode)),
    )


def insert_plan(
    task: int, estimate: bytes, items: Sequence[tuple[str, bytes]], fingerprint: str | None = None
) -> list[Write]:
    """From (key, plan). A `fingerprint` is that of a lone item that is committed with its plan."""
    return [
        Write(
            "INSERT INTO items (task, position, key, plan, fingerprint) VALUES (?, ?, ?, ?, ?)",
            [(task, position, *item, fingerprint) for position, item in enumerate(items)],
        ),
        Write(
            "UPDATE tasks SET estimate = ?, item_count = ? WHERE id = ?",
            [(estimate, len(items), task)],
        ),
    ]


def plan_of(task: int) -> Query:
    """Rows of (plan, whether it is committed, trouble)."""
    return Query(
        "SELECT plan, fingerprint NOT NULL, trouble FROM items WHERE task = ? ORDER BY position",
        (task,),
    )


def insert_results(results: Iterable[tuple[str, str, int | None, list[str], bytes]]) -> Write:
    """From (fingerprint, digest, owner, asset digests, value). Two tasks may race to one result."""
    return Write(
        "INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?, ?)",
        [(*first, " ".join(assets), value) for *first, assets, value in results],
    )


def finish_items(task: int, fingerprints: Iterable[tuple[int, str]]) -> Write:
    return Write(
        "UPDATE items SET fingerprint = ?, trouble = NULL WHERE task = ? AND position = ?",
        [(fingerprint, task, position) for position, fingerprint in fingerprints],
    )


def note_troubles(task: int, troubles: Iterable[tuple[int, bytes]] | None) -> Write:
    """By position. None forgives them all. It is one statement, so that these keep their order."""
    return Write(
        "UPDATE items SET trouble = ? WHERE task = ? AND position BETWEEN ? AND ?",
        [(None, task, 0, sys.maxsize)]
        if troubles is None
        else [(trouble, task, position, position) for position, trouble in troubles],
    )


def advance_task(task: int, state: str, failure: bytes | None, done: int, cursor: int) -> Write:
    return Write(
        "UPDATE tasks SET state = ?, failure = ?, items_done = ?, cursor = ? WHERE id = ?",
        [(state, failure, done, cursor, task)],
    )


def item_keys(tasks: Iterable[int]) -> Query:
    """Like `item_values`, with only the first two columns."""
    return Query(
        "SELECT id, items.key FROM tasks LEFT JOIN items ON task = id"
        f" WHERE id {IN_LIST} ORDER BY id, position",
        as_list(tasks),
    )


def item_values(tasks: Iterable[int]) -> Query:
    """Rows of (task, key, value, digest). A task without items has one of NULLs."""
    return Query(
        "SELECT id, items.key, value, digest FROM tasks LEFT JOIN items ON task = id"
        f" LEFT JOIN results USING (fingerprint) WHERE id {IN_LIST} ORDER BY id, position",
        as_list(tasks),
    )


def item_digests(tasks: Iterable[int]) -> Query:
    """Rows of (task, key, fingerprint, digest) of the committed items."""
    return Query(
        "SELECT task, key, fingerprint, coalesce(digest, '') FROM items"
        f" LEFT JOIN results USING (fingerprint) WHERE task {IN_LIST} AND fingerprint NOT NULL",
        as_list(tasks),
    )


def result_values(fingerprints: Iterable[str]) -> Query:
    return _results("value, digest", fingerprints)


def result_digests(fingerprints: Iterable[str]) -> Query:
    return _results("digest", fingerprints)


def _results(column: str, fingerprints: Iterable[str]) -> Query:
    return Query(
        f"SELECT fingerprint, {column} FROM results WHERE fingerprint {IN_LIST}",
        as_list(fingerprints),
    )


def as_list(values: Iterable[int | str]) -> Row:
    """One JSON parameter, since SQLite limits how many a statement may have."""
    return (msgspec.json.encode(list(values)).decode(),)
