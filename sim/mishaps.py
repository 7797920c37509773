"""What goes wrong for tasks: power cuts at any step of a write, full disks, deaths, crowding."""

import errno
import random
import sqlite3
from collections import Counter

import anyio

from slackwater.actors.terms.capacity import HostReading
from slackwater.sim.world import PROJECT, World

FILE_STEPS = "write", "sync", "rename", "sync folder"
DATABASE_STEPS = "BEGIN IMMEDIATE", "statement", "COMMIT", "acknowledge"
MISHAPS = (
    *(f"power cut before {step}" for step in FILE_STEPS + DATABASE_STEPS),
    "power cut at random",
    "full disk for files",
    "full disk for the database",
    "worker death",
    "memory pressure",
    "suspend",
    "damaged asset",
)
MAX_WORKER_DEATHS = 2  # a third could fall on the same item, and then rightly fail its task


class PowerCut(BaseException):
    """No handler of the runtime may catch it."""


class Mishaps:
    def __init__(self, world: World, rng: random.Random) -> None:
        self._world = world
        self._rng = rng
        self._cut_before = ""
        self._steps_left = 0
        self._disk_full_until = 0.0
        self.fired: Counter[str] = Counter()
        world.files.before_step = world.database.before_step = self._before_step

    def arm(self) -> None:
        self._cut_before = self._rng.choice(FILE_STEPS + DATABASE_STEPS)
        self._steps_left = self._rng.randint(1, 12)

    def heal(self) -> None:
        self._cut_before, self._disk_full_until = "", 0.0
        self._world.host.pressure = HostReading(self._world.host.machine().memory_bytes)

    async def strike(self) -> None:
        """Ends in a power cut, unless an armed one comes first."""
        rng, world = self._rng, self._world
        for _ in range(rng.randint(0, 3)):
            await anyio.sleep(rng.uniform(0, 0.3))
            mishap = rng.choice(["full disk", "worker death", "memory pressure", "suspend"])
            if mishap == "full disk":
                self._disk_full_until = anyio.current_time() + rng.uniform(0, 1.5)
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
        self._cut_before, self._disk_full_until = "", 0.0
        path = PROJECT / "assets" / self._rng.choice(sorted(digests))
        self._world.files.write(path, b"rot")
        self.fired["damaged asset"] += 1

    def _before_step(self, step: str) -> None:
        if step == self._cut_before:
            self._steps_left -= 1
            if not self._steps_left:
                self.fired[f"power cut before {step}"] += 1
                raise PowerCut
        if anyio.current_time() < self._disk_full_until:
            if step == "write":
                self.fired["full disk for files"] += 1
                raise OSError(errno.ENOSPC, "No space left on device")
            if step == "COMMIT":
                self.fired["full disk for the database"] += 1
                raise sqlite3.OperationalError("database or disk is full")
