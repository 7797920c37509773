"""The second copy of what was submitted, which unlike a result cannot be computed again.

Each row of `submissions` repeats the columns of a task that never change, under a checksum. Where
the two disagree, the checksum says which is right.
"""

import hashlib
import zlib
from collections.abc import Iterable

import msgspec

from slackwater.storage.database import Query, Row, Write
from slackwater.storage.tables import IN_LIST, TaskRow, as_list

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
    """Of a task's or a copy's row. The parameters count through their digest."""
    checked = *columns[:_PARAMETERS], *columns[_PARAMETERS + 1 : len(_CHECKED)]
    return zlib.crc32(msgspec.msgpack.encode(checked))


def has_parameters(columns: Row) -> bool:
    parameters, digest = columns[_PARAMETERS : _PARAMETERS + 2]
    return isinstance(parameters, bytes) and parameters_digest(parameters) == digest


def is_whole(columns: Row, stored_checksum: object) -> bool:
    return has_parameters(columns) and checksum(columns) == stored_checksum


def originals(tasks: Iterable[int]) -> Query:
    return Query(f"SELECT {_COLUMNS} FROM tasks WHERE id {IN_LIST}", as_list(tasks))


def copies(tasks: Iterable[int]) -> Query:
    """Like `originals`, with the checksum as one more column."""
    return Query(f"{ALL_COPIES.sql} WHERE id {IN_LIST}", as_list(tasks))


def copy(rows: Iterable[Row]) -> Write:
    """Copies these tasks. One that was not inserted, since its key was taken, is left out."""
    return Write(
        f"INSERT OR REPLACE INTO submissions SELECT {_COLUMNS}, ? FROM tasks WHERE id = ?",
        [(checksum(row), row[0]) for row in rows],
    )


def restore(task: int) -> list[Write]:
    """Mends a task from its copy. A row that was lost comes back with no state."""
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


def condemn(task: int) -> list[Write]:
    """With both damaged, it loses its digest. So it counts as corrupt, and can be given up."""
    return [
        Write("UPDATE tasks SET parameters_digest = '' WHERE id = ?", [(task,)]),
        discard(task),
    ]
