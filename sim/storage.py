"""Stand-ins for the database driver and the file system. The SQL and publication code are real."""

import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import anyio

from slackwater.storage import database
from slackwater.storage.database import Query, Row, Write

COMMIT_S = 0.002  # about one sync of a solid-state disk


class MemoryDatabase:
    """Synchronous sqlite3 in memory, since a thread would break virtual time."""

    def __init__(self) -> None:
        self.connection = sqlite3.connect(":memory:", isolation_level=None)

    async def execute_fetchall(self, sql: str, parameters: Row = ()) -> Iterable[Any]:
        return self.connection.execute(sql, parameters).fetchall()

    async def executemany(self, sql: str, parameters: Iterable[Row]) -> object:
        return self.connection.executemany(sql, parameters)

    async def transact(self, writes: Sequence[Write], queries: Sequence[Query]) -> list[list[Row]]:
        # A crash may come before a commit, or after it and before anyone has heard of it.
        await anyio.sleep(COMMIT_S / 2 if writes else 0)
        rows = await database.transact(self, writes, queries)
        await anyio.sleep(COMMIT_S / 2 if writes else 0)
        return rows


class _File:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.synced = b""


class MemoryFiles:
    """Keeps through a loss of power only the bytes and the names that were synced."""

    def __init__(self) -> None:
        self._files: dict[Path, _File] = {}
        self._synced_names: dict[Path, _File] = {}

    def lose_power(self) -> None:
        self._files = dict(self._synced_names)
        for file in self._files.values():
            file.data = file.synced

    def make_folder(self, path: Path) -> None:
        """Folders exist through their files."""

    def write(self, path: Path, data: bytes) -> None:
        self._files[path] = _File(data)

    def sync(self, path: Path) -> None:
        self._files[path].synced = self._files[path].data

    def rename(self, source: Path, target: Path) -> None:
        self._files[target] = self._files.pop(source)

    def sync_folder(self, path: Path) -> None:
        others = {name: file for name, file in self._synced_names.items() if name.parent != path}
        self._synced_names = others | {n: f for n, f in self._files.items() if n.parent == path}

    def remove(self, path: Path) -> None:
        self._files.pop(path, None)

    def read(self, path: Path) -> memoryview:
        if path not in self._files:
            raise FileNotFoundError(path)
        return memoryview(bytearray(self._files[path].data))
