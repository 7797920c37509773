"""Transactions as plain data, executed on any SQLite connection, and the errors that result."""

import sqlite3
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from slackwater.errors import DataError, MachineError
from slackwater.storage.schema import APPLICATION_ID, MIGRATIONS

FILE_NAME = "slackwater.db"
SHRINK_ON_COMMIT = "PRAGMA auto_vacuum = FULL"
"""Makes each commit release free pages. Set it before the first table, or with a VACUUM."""

_SETTINGS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "fullfsync = ON",  # on macOS, a plain fsync does not flush the drive's cache
    f"journal_size_limit = {8 * 2**20}",  # truncates the WAL after a large commit
    "secure_delete = OFF",  # some builds default to ON, which enlarges the WAL
)

Row = Sequence[Any]

# Decodes text columns without raising, so that one damaged byte cannot fail a whole query.
lenient_text = partial(str, encoding="utf-8", errors="replace")


class Write(NamedTuple):
    """A statement that is executed once for each row of parameters."""

    sql: str
    rows: Sequence[Row]


class Query(NamedTuple):
    sql: str
    parameters: Row = ()


class Database(Protocol):
    async def transact(self, writes: Sequence[Write], queries: Sequence[Query]) -> list[list[Row]]:
        """Commits the writes in one durable transaction, and returns the rows of each query."""


class Connection(Protocol):
    """The part of aiosqlite that is used. The connection is in autocommit mode."""

    def execute_fetchall(self, sql: str, parameters: Row = ...) -> Awaitable[Iterable[Any]]: ...

    def executemany(self, sql: str, parameters: Iterable[Row]) -> Awaitable[object]: ...


async def transact(
    connection: Connection, writes: Sequence[Write], queries: Sequence[Query]
) -> list[list[Row]]:
    if not writes:
        return await _answer(connection, queries)
    try:
        await connection.execute_fetchall("BEGIN IMMEDIATE")
        for write in writes:
            await connection.executemany(*write)
        # Query before the commit, so that after any error nothing is committed and a retry is safe.
        answers = await _answer(connection, queries)
        await connection.execute_fetchall("COMMIT")
    except sqlite3.Error:
        # After some errors SQLite has rolled back by itself.
        with suppress(sqlite3.OperationalError):
            await connection.execute_fetchall("ROLLBACK")
        raise
    return answers


async def _answer(connection: Connection, queries: Sequence[Query]) -> list[list[Row]]:
    return [list(await connection.execute_fetchall(*query)) for query in queries]


class DiskFullError(MachineError):
    """The project's disk accepts no more writes.

    SQLite's I/O errors count too, since some systems report a full disk that way.
    """

    def __str__(self) -> str:
        return f"the disk is full or failing ({self.args[0]}): make room, and the work will resume"


def damaged(path: Path, cause: str) -> DataError:
    return DataError(f"{path} is damaged ({cause}): restore it, or choose another folder")


@contextmanager
def translated_errors(path: Path) -> Iterator[None]:
    """Turns SQLite's errors into ours. Those that indicate a bug pass unchanged."""
    try:
        yield
    except UnicodeDecodeError as error:  # SQLite's own message has quoted a damaged schema
        raise damaged(path, "its schema is not valid UTF-8") from error
    except sqlite3.DatabaseError as error:
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                raise DiskFullError(f"{path}: {error}") from error
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED | sqlite3.SQLITE_PROTOCOL:
                problem = f"{path} is locked by another program"
                raise MachineError(f"{problem}: close it, and the work will resume") from error
            case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
                problem = f"{path} cannot be opened or written ({error})"
                raise MachineError(f"{problem}: check its permissions and its disk") from error
            # A damaged schema shows as a missing column, and damaged rows as a broken constraint.
            case (
                sqlite3.SQLITE_CORRUPT
                | sqlite3.SQLITE_NOTADB
                | sqlite3.SQLITE_ERROR
                | sqlite3.SQLITE_CONSTRAINT
            ):
                raise damaged(path, str(error)) from error
        raise


FORMAT = Query(
    "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
    " FROM pragma_application_id, pragma_user_version"
)


def format_version(row: Row) -> int:
    """The project's format version, from the row that `FORMAT` returns.

    Raises `DataError` if the database is damaged, too new, or another program's.
    """
    application, version, tables = row
    if application != APPLICATION_ID and tables:
        raise DataError(f"{FILE_NAME} belongs to another program: choose another folder")
    if not tables or version < 1:
        raise damaged(Path(FILE_NAME), "it has lost its tables")
    if version > len(MIGRATIONS):
        raise DataError(
            f"the project has format {version}, and this release reads up to {len(MIGRATIONS)}: "
            "upgrade slackwater"
        )
    return int(version)


def migration_from(version: int) -> Iterator[str]:
    """The statements that bring a database of this format version up to date. Zero means empty."""
    if not version:
        yield SHRINK_ON_COMMIT
    for reached, statements in enumerate(MIGRATIONS[version:], version + 1):
        yield "BEGIN IMMEDIATE"
        yield from statements
        yield f"PRAGMA application_id = {APPLICATION_ID}"
        yield f"PRAGMA user_version = {reached}"
        yield "COMMIT"


async def prepare(connection: Connection) -> None:
    """Makes commits durable, and brings the tables up to date."""
    (row,) = await connection.execute_fetchall(*FORMAT)
    migration = migration_from(format_version(row))
    for statement in (*(f"PRAGMA {setting}" for setting in _SETTINGS), *migration):
        await connection.execute_fetchall(statement)
