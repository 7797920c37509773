"""A second copy of each submitted task, since a submission cannot be computed again.

Each row of `submissions` repeats the columns of a task that never change, with a checksum. Where
the two rows disagree, the checksum shows which is right.
"""

import hashlib
import zlib
from collections.abc import Iterable

import msgspec

from slackwater.storage.database import Query, Row, Write
from slackwater.storage.statements import IN_LIST, TaskRow, as_list

SINCE_FORMAT = 2

_CHECKED = TaskRow.__struct_fields__[: TaskRow.__struct_fields__.index("state")]
_COLUMNS = ", ".join(_CHECKED)
_PARAMETERS = _CHECKED.index("parameters")

UNEQUAL = Query(
    "SELECT id FROM submissions LEFT JOIN tasks USING (id)"
    f" WHERE {' OR '.join(f'tasks.{name} IS NOT submissions.{name}' for name in _CHECKED[1:])}"
)
"""Tasks that differ from their copy, or have lost their row."""

UNCOPIED = Query("SELECT id FROM tasks WHERE id NOT IN (SELECT id FROM submissions)")
ALL_COPIES = Query(f"SELECT {_COLUMNS}, checksum FROM submissions")


def parameters_digest(parameters: bytes) -> str:
    return hashlib.sha256(parameters).hexdigest()


def checksum(columns: Row) -> int:
    """The CRC-32 of a row of `tasks` or `submissions`. Parameters count through their digest."""
    checked = *columns[:_PARAMETERS], *columns[_PARAMETERS + 1 : len(_CHECKED)]
    return zlib.crc32(msgspec.msgpack.encode(checked))


def has_parameters(columns: Row) -> bool:
    """Whether a row's parameters match their digest."""
    parameters, digest = columns[_PARAMETERS : _PARAMETERS + 2]
    return isinstance(parameters, bytes) and parameters_digest(parameters) == digest


def is_intact(columns: Row, stored_checksum: object) -> bool:
    return has_parameters(columns) and checksum(columns) == stored_checksum


def originals(tasks: Iterable[int]) -> Query:
    return Query(f"SELECT {_COLUMNS} FROM tasks WHERE id {IN_LIST}", as_list(tasks))


def copies(tasks: Iterable[int]) -> Query:
    """Like `originals`, with the checksum as one more column."""
    return Query(f"{ALL_COPIES.sql} WHERE id {IN_LIST}", as_list(tasks))


def copy(rows: Iterable[Row]) -> Write:
    """Copies these tasks. A task that was not inserted, because its key was taken, is skipped."""
    return Write(
        f"INSERT OR REPLACE INTO submissions SELECT {_COLUMNS}, ? FROM tasks WHERE id = ?",
        [(checksum(row), row[0]) for row in rows],
    )


def restore(task: int) -> list[Write]:
    """Restores a task from its copy. A lost row comes back with an empty state."""
    return [
        # A row whose id is damaged is known by its token.
        Write(
            "UPDATE OR IGNORE tasks SET id = ?1 WHERE id NOT IN (SELECT id FROM submissions)"
            " AND token = (SELECT token FROM submissions WHERE id = ?1)",
            [(task,)],
        ),
        Write(
            f"INSERT INTO tasks ({_COLUMNS}, state, items_done, cursor)"
            f" SELECT {_COLUMNS}, '', 0, 0 FROM submissions WHERE id = ?"
            f" ON CONFLICT (id) DO UPDATE SET {', '.join(f'{c} = excluded.{c}' for c in _CHECKED)}",
            [(task,)],
        ),
    ]


def discard(task: int) -> Write:
    return Write("DELETE FROM submissions WHERE id = ?", [(task,)])


def mark_corrupt(task: int) -> list[Write]:
    """Marks a task as corrupt when both of its copies are damaged, so that it can be cancelled."""
    return [
        Write("UPDATE tasks SET parameters_digest = '' WHERE id = ?", [(task,)]),
        discard(task),
    ]
