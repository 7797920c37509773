"""The project's database through aiosqlite, from asyncio or trio."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, closing
from functools import partial
from pathlib import Path
from typing import TypeVar

import aiosqlite
import anyio
from anyio.from_thread import BlockingPortal, start_blocking_portal

from slackwater.errors import MachineError
from slackwater.storage import database
from slackwater.storage.database import Database, Query, Row, Write
from slackwater.storage.files import Disk, publish
from slackwater.storage.location import has_database

T = TypeVar("T")

_ROWS_PER_FETCH = 64  # aiosqlite's default


class _Sqlite:
    """Sends whole transactions to aiosqlite, which runs on an asyncio loop in its own thread."""

    def __init__(self, project: Path, portal: BlockingPortal) -> None:
        self._path = project / database.FILE_NAME
        self._portal = portal
        self._lock = asyncio.Lock()
        self._connection: aiosqlite.Connection | None = None

    async def open(self) -> None:
        await self._call(self._connect)

    async def transact(self, writes: Sequence[Write], queries: Sequence[Query]) -> list[list[Row]]:
        assert self._connection is not None
        return await self._call(partial(database.transact, self._connection, writes, queries))

    async def close(self) -> None:
        try:
            await self._call(self._disconnect)
        finally:
            # `Task.cancel()` gets through anyio's shield and may interrupt the call above, so
            # disconnect again with a blocking call, which cannot be cancelled.
            self._portal.call(self._uninterrupted, self._disconnect)

    async def _call(self, function: Callable[[], Awaitable[T]]) -> T:
        with anyio.CancelScope(shield=True), database.translated_errors(self._path):
            result: T = await self._portal.call_async(self._uninterrupted, function)
        return result

    async def _uninterrupted(self, function: Callable[[], Awaitable[T]]) -> T:
        """Runs one call at a time on aiosqlite's loop, and finishes it despite cancellation.

        Otherwise aiosqlite's thread could deliver the result after that loop has closed.
        """
        with anyio.CancelScope(shield=True):
            async with self._lock:
                result = await function()
        return result

    async def _connect(self) -> None:
        if not has_database(self._path.parent):
            _create(self._path)
        # Open the file with sqlite3, since a failure within aiosqlite leaves its thread running.
        opened = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        opened.text_factory = database.lenient_text
        self._connection = await aiosqlite.Connection(lambda: opened, _ROWS_PER_FETCH)
        await database.prepare(self._connection)

    async def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            await connection.close()


def _create(path: Path) -> None:
    """Creates the database with its tables atomically, so an empty file always means damage."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        for statement in database.migration_from(0):
            connection.execute(statement)
        try:
            publish(Disk(), path, connection.serialize())
        except OSError as error:
            raise MachineError(f"{path} cannot be written: {error.strerror}") from error


@asynccontextmanager
async def open_database(project: Path) -> AsyncIterator[Database]:
    with start_blocking_portal("asyncio", name="slackwater-store") as portal:
        sqlite = _Sqlite(project, portal)
        try:
            await sqlite.open()
            yield sqlite
        finally:
            await sqlite.close()
