"""What goes wrong for tasks: power cuts at any step of a write, full disks, deaths, crowding."""

import errno
import random
import sqlite3
from collections import Counter

import anyio

from slackwater.actors.terms.capacity import HostReading
from slackwater.sim.ports.storage import sqlite_error
from slackwater.sim.world import PROJECT, World

FILE_STEPS = "write", "sync", "rename", "sync folder"
DATABASE_STEPS = "BEGIN IMMEDIATE", "statement", "COMMIT", "acknowledge"
SUBMITTED_COLUMNS = "key", "kind", "kind_version", "dependencies", "token", "parameters"
MISHAPS = (
    *(f"power cut before {step}" for step in FILE_STEPS + DATABASE_STEPS),
    "power cut at random",
    "full disk for files",
    "full disk for the database",
    "locked database",
    "worker death",
    "memory pressure",
    "suspend",
    "damaged asset",
    "damaged submission",
)
OUTAGES = "full disk", "locked database"
MAX_WORKER_DEATHS = 2  # a third could fall on the same item, and then rightly fail its task


class PowerCut(BaseException):
    """No handler of the runtime may catch it."""


class TaskFaults:
    def __init__(self, world: World, rng: random.Random) -> None:
        self._world = world
        self._rng = rng
        self._cut_before = ""
        self._steps_left = 0
        self._outage, self._outage_until = "", 0.0
        self.fired: Counter[str] = Counter()
        world.files.before_step = world.database.before_step = self._before_step

    def arm(self) -> None:
        # Opening writes too, and is rightly refused during an outage.
        self._outage_until = 0.0
        self._cut_before = self._rng.choice(FILE_STEPS + DATABASE_STEPS)
        self._steps_left = self._rng.randint(1, 12)

    def heal(self) -> None:
        self._cut_before, self._outage_until = "", 0.0
        self._world.host.pressure = HostReading(self._world.host.machine().memory_bytes)

    async def strike(self) -> None:
        """Ends in a power cut, unless an armed one comes first."""
        rng, world = self._rng, self._world
        for _ in range(rng.randint(0, 3)):
            await anyio.sleep(rng.uniform(0, 0.3))
            mishap = rng.choice([*OUTAGES, "worker death", "memory pressure", "suspend"])
            if mishap in OUTAGES:
                self._outage, self._outage_until = (
                    mishap,
                    anyio.current_time() + rng.uniform(0, 1.5),
                )
                await anyio.sleep(rng.uniform(0, 3))
                continue
            if mishap == "memory pressure":
                world.host.pressure = HostReading(0, 50)
            elif mishap == "suspend":
                world.host.suspend(rng.uniform(1, 10**5))
            elif world.workers and self.fired[mishap] < MAX_WORKER_DEATHS:
                rng.choice(world.workers).kill()
            else:
                continue
            self.fired[mishap] += 1
        await anyio.sleep(rng.uniform(0, 0.3))
        self.fired["power cut at random"] += 1
        raise PowerCut

    def damage_an_asset(self, digests: set[str]) -> None:
        self._cut_before, self._outage_until = "", 0.0
        path = PROJECT / "assets" / self._rng.choice(sorted(digests))
        self._world.files.write(path, b"rot")
        self.fired["damaged asset"] += 1

    def damage_a_submission(self) -> None:
        """Flips one bit of what was submitted, in a task's row or in its copy."""
        sql, rng = self._world.database.connection.execute, self._rng
        table, column = rng.choice(["tasks", "submissions"]), rng.choice(SUBMITTED_COLUMNS)
        if cells := sql(f"SELECT id, CAST({column} AS BLOB) FROM {table}").fetchall():
            task, stored = rng.choice(cells)
            flipped = bytearray(stored)
            flipped[rng.randrange(len(flipped))] ^= 1 << rng.randrange(8)
            sql(f"UPDATE {table} SET {column} = CAST(? AS TEXT) WHERE id = ?", (flipped, task))
            self.fired["damaged submission"] += 1

    def _before_step(self, step: str) -> None:
        if step == self._cut_before:
            self._steps_left -= 1
            if not self._steps_left:
                self.fired[f"power cut before {step}"] += 1
                raise PowerCut
        outage = self._outage if anyio.current_time() < self._outage_until else ""
        if outage == "locked database" and step == "BEGIN IMMEDIATE":
            self.fired[outage] += 1
            raise sqlite_error(sqlite3.SQLITE_BUSY, "database is locked")
        if outage == "full disk":
            if step == "write":
                self.fired["full disk for files"] += 1
                raise OSError(errno.ENOSPC, "No space left on device")
            if step == "COMMIT":
                self.fired["full disk for the database"] += 1
                raise sqlite_error(sqlite3.SQLITE_FULL, "database or disk is full")
