"""A simulated machine and project, on which the production actors run."""

import random
import weakref
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.core.nursery import Ports, open_nursery
from slackwater.actors.messages import Message
from slackwater.actors.ports.backend import Backends
from slackwater.actors.terms.config import Config
from slackwater.kinds.contract import Kind
from slackwater.kinds.registry import Registry
from slackwater.kinds.worker.runner import Runner
from slackwater.sim.ports.device import SimulatedDevice
from slackwater.sim.ports.host import SimulatedHost
from slackwater.sim.ports.storage import MemoryDatabase, MemoryFiles
from slackwater.sim.ports.workers import Cost, SimulatedWorker, SimulatedWorkers, ten_ms_an_item
from slackwater.storage import database
from slackwater.storage.assets import Assets

PROJECT = Path("simulated-project")


class World:
    """What is stored outlives each runtime, so opening another is a restart."""

    def __init__(
        self,
        seed: int = 0,
        *,
        cpus: int = 2,
        memory_bytes: int = 8 * 2**30,
        cost: Cost = ten_ms_an_item,
        overhead_s: float = 0.0005,
    ) -> None:
        self.host = SimulatedHost(random.Random(f"host {seed}"), cpus, memory_bytes)
        self.device = SimulatedDevice()
        self.files = MemoryFiles()
        self.database = MemoryDatabase()
        weakref.finalize(self, self.database.connection.close)
        self._cost, self._overhead_s = cost, overhead_s
        self.workers: list[SimulatedWorker] = []
        """Those of the open runtime."""

    @asynccontextmanager
    async def open_runtime(
        self,
        *,
        kinds: Iterable[Kind] = (),
        config: Config | str | Path | None = None,
        backends: Backends | None = None,
        observe: Callable[[Message], None] | None = None,
    ) -> AsyncIterator[Runtime]:
        """Like `slackwater.open_runtime`, with only these kinds. `observe` sees every message."""
        registry, config = Registry(kinds), Config.of(config)
        workers = SimulatedWorkers(
            lambda: Runner(registry, Assets(PROJECT, self.files), self.host.now),
            self._cost,
            self._overhead_s,
        )
        self.workers = workers.running
        # As after a crash in the middle of a migration.
        self.database.connection.rollback()
        await database.prepare(self.database)
        ports = Ports(
            host=self.host,
            workers=workers,
            database=self.database,
            assets=Assets(PROJECT, self.files),
            backends=backends or {},
            device=self.device if config.device else None,
            off_loop=_at_once,
            observe=observe,
        )
        async with open_nursery(ports, registry, config) as runtime:
            yield runtime


async def _at_once(function: Callable[[], Any]) -> Any:
    """A thread would break virtual time."""
    return function()
