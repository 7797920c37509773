"""Starts the actors in one task group, on the ports that it is given, and ends them together."""

import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import anyio

from slackwater.actors.actuation import Actuation
from slackwater.actors.budget import Budget
from slackwater.actors.client.client import Client
from slackwater.actors.client.runtime import Runtime, Spare
from slackwater.actors.core.bus import Actor, Mailbox, MessageBus, start
from slackwater.actors.coverage import CoverageLedger
from slackwater.actors.executor.actor import Executor
from slackwater.actors.governor.actor import Governor
from slackwater.actors.messages import Message
from slackwater.actors.monitor import Monitor
from slackwater.actors.ports.backend import Backends, CountingBackend, backend_of_each_model
from slackwater.actors.ports.device import Device
from slackwater.actors.ports.host import Host
from slackwater.actors.ports.workers.protocols import Workers
from slackwater.actors.queue.actor import Queue
from slackwater.actors.queue.requests import RequestQueue
from slackwater.actors.queue.tasks import TaskQueue
from slackwater.actors.reconciliation.actor import Reconciliation
from slackwater.actors.reconciliation.orphans import (
    settle_on_opening,
)
from slackwater.actors.reconciliation.repair import complete_redundancy
from slackwater.actors.store.actor import Store
from slackwater.actors.terms.capacity import capacity
from slackwater.actors.terms.clocks import DeviceSettings
from slackwater.actors.terms.config import Config
from slackwater.actors.terms.limits import mailbox_bound
from slackwater.kinds.registry import Registry
from slackwater.storage.assets import Assets
from slackwater.storage.database import Database
from slackwater.storage.files import OffLoop

_log = logging.getLogger("slackwater.streams")


@dataclass(frozen=True, kw_only=True)
class Ports:
    """All that the actors know of the world: time, randomness, processes and storage."""

    host: Host
    workers: Workers
    database: Database
    assets: Assets
    backends: Backends = field(default_factory=dict)
    device: Device | None = None
    off_loop: OffLoop
    observe: Callable[[Message], None] | None = None
    """Sees every message."""


@asynccontextmanager
async def open_nursery(
    ports: Ports,
    registry: Registry,
    config: Config,
    *,
    run_tasks: bool = True,
    companion: Callable[[Runtime], Coroutine[Any, Any, None]] | None = None,
    spare: Spare | None = None,
) -> AsyncIterator[Runtime]:
    """`companion` runs beside the actors, for as long as they do."""
    room = capacity(config, ports.host.machine())
    backends = backend_of_each_model(config, ports.backends)
    counters = {
        m: backend for m, backend in backends.items() if isinstance(backend, CountingBackend)
    }
    timeout_s = config.call_timeout_ms / 1000
    for note in config.unenforced():
        _log.warning("%s", note)
    bound = mailbox_bound(config, room.cores)
    bus = MessageBus()
    if ports.observe:
        bus.tap(ports.observe)

    await settle_on_opening(ports.database, ports.assets, ports.off_loop)
    if run_tasks:
        await complete_redundancy(ports.database)

    with ExitStack() as stack:
        store = Store(
            ports.database, ports.assets, ports.off_loop, stack.enter_context(Mailbox(bound))
        )
        versions = {name: kind.version for name, kind in registry.items()} if run_tasks else None
        task_queue = TaskQueue(*await store.recover(), versions)
        now = ports.host.now()
        actors: dict[str, Actor[Any]] = {
            "queue": Queue(RequestQueue(config, counters.keys()), task_queue),
            "governor": Governor(config, room, now),
            "budget": Budget(room.working_bytes, config.payload_bytes),
            "reconciliation": Reconciliation(backends, counters.keys(), timeout_s),
            "actuation": Actuation(
                ports.host, room.pool, ports.device, config.device or DeviceSettings()
            ),
            "coverage": CoverageLedger(config.streams, now),
            "executor": Executor(
                ports.workers, room.cores, backends, counters.keys(), timeout_s, ports.host.now
            ),
            "store": store,
            "monitor": Monitor(ports.host, counters, ports.device),
        }
        mailboxes = {name: stack.enter_context(Mailbox[Message](bound)) for name in actors}
        client = Client(bus)
        stack.callback(client.close)
        senders = {name: mailbox.put for name, mailbox in mailboxes.items()}

        try:
            async with anyio.create_task_group() as tasks:
                for name, actor in actors.items():
                    start(actor, mailboxes[name], tasks, bus, ports.host.now)
                runtime = Runtime(
                    client, senders, registry, config, ports.host, ports.assets, run_tasks, spare
                )
                if companion:
                    tasks.start_soon(companion, runtime)
                yield runtime
                tasks.cancel_scope.cancel()
        except BaseExceptionGroup as group:
            # Our task group is not the caller's business: its `except` should see what was raised.
            raised = group.exceptions[0] if len(group.exceptions) == 1 else group
        else:
            return
    # Raised outside the handler, so that the group does not become its context.
    raise raised
