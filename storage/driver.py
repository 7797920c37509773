"""The project's database through aiosqlite, from asyncio or trio."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import aiosqlite
import anyio
from anyio.from_thread import BlockingPortal, start_blocking_portal

from slackwater.storage import database
from slackwater.storage.database import Database, Query, Row, Write


class _Sqlite:
    """aiosqlite needs asyncio, so it gets a loop of its own, and whole transactions are sent."""

    def __init__(self, path: Path, portal: BlockingPortal) -> None:
        self._path = path
        self._portal = portal
        self._connection = aiosqlite.connect(path, isolation_level=None)

    async def open(self) -> None:
        async def connect() -> None:
            (await self._connection).text_factory = database.lenient_text
            await database.prepare(self._connection)

        with self._call():
            await self._portal.call_async(connect)

    async def transact(self, writes: Sequence[Write], queries: Sequence[Query]) -> list[list[Row]]:
        with self._call():
            return await self._portal.call_async(
                database.transact, self._connection, writes, queries
            )

    async def close(self) -> None:
        with self._call():
            await self._portal.call_async(self._connection.close)

    @contextmanager
    def _call(self) -> Iterator[None]:
        with anyio.CancelScope(shield=True), database.explained(self._path):
            yield


@asynccontextmanager
async def open_database(project: Path) -> AsyncIterator[Database]:
    with start_blocking_portal("asyncio", name="slackwater-store") as portal:
        sqlite = _Sqlite(project / database.FILE_NAME, portal)
        try:
            await sqlite.open()
            yield sqlite
        finally:
            await sqlite.close()
