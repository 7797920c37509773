"""Transactions as data, and how any SQLite connection carries them out."""

import sqlite3
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from slackwater.storage.errors import DataError, MachineError
from slackwater.storage.schema import APPLICATION_ID, MIGRATIONS

FILE_NAME = "slackwater.db"

Row = Sequence[Any]

# One damaged byte in a row must not keep every other row from being read.
lenient_text = partial(str, encoding="utf-8", errors="replace")


class Write(NamedTuple):
    sql: str
    rows: Sequence[Row]


class Query(NamedTuple):
    sql: str
    parameters: Row = ()


class Database(Protocol):
    async def transact(self, writes: Sequence[Write], queries: Sequence[Query]) -> list[list[Row]]:
        """Commits the writes durably and as one. The queries see them."""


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
        # Before the commit, so that an error always means that the writes may be tried again.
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


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Says whose fault a SQLite error is. Those that are bugs pass unchanged."""
    try:
        yield
    except sqlite3.OperationalError as error:
        hint = " (the disk may be full)" if "I/O" in str(error) else ""
        raise MachineError(f"{path}: {error}{hint}") from error
    except UnicodeDecodeError as error:  # SQLite's own message has quoted a damaged schema
        raise DataError(f"{path} is damaged; restore it, or choose another folder") from error
    except sqlite3.DatabaseError as error:
        if type(error) is not sqlite3.DatabaseError:
            raise
        raise DataError(f"{path}: {error}; restore it, or choose another folder") from error


FORMAT = Query(
    "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
    " FROM pragma_application_id, pragma_user_version"
)


def format_version(row: Row) -> int:
    """Reads the answer to `FORMAT`, and refuses a database that this release must not touch."""
    application, version, tables = row
    if application != APPLICATION_ID and tables:
        raise DataError(f"{FILE_NAME} belongs to another program: choose another folder")
    if version > len(MIGRATIONS):
        raise DataError(
            f"the project has format {version}, and this release reads up to {len(MIGRATIONS)}: "
            "upgrade slackwater"
        )
    return int(version)


async def prepare(connection: Connection) -> None:
    """Makes commits durable, and brings the tables up to date."""
    (row,) = await connection.execute_fetchall(*FORMAT)
    version = format_version(row)
    # macOS reaches the platter only with fullfsync. Other systems ignore it.
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON"):
        await connection.execute_fetchall(f"PRAGMA {pragma}")
    for reached, statements in enumerate(MIGRATIONS[version:], version + 1):
        for statement in (
            "BEGIN IMMEDIATE",
            *statements,
            f"PRAGMA application_id = {APPLICATION_ID}",
            f"PRAGMA user_version = {reached}",
            "COMMIT",
        ):
            await connection.execute_fetchall(statement)
