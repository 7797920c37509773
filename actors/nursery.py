"""Starts the actors in one task group, on the ports that it is given, and ends them together."""

from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

import anyio

from slackwater.actors.actuation import Actuation
from slackwater.actors.budget import Budget
from slackwater.actors.door import Door
from slackwater.actors.executor.actor import Executor
from slackwater.actors.governor.actor import Governor
from slackwater.actors.messages import Message
from slackwater.actors.ports.host import Host
from slackwater.actors.ports.workers import Workers
from slackwater.actors.post import Actor, Mailbox, Post, start
from slackwater.actors.queue.actor import Queue
from slackwater.actors.queue.tasks import TaskQueue
from slackwater.actors.runtime import Runtime
from slackwater.actors.store import Step, Store
from slackwater.actors.terms.capacity import capacity
from slackwater.actors.terms.config import Config
from slackwater.actors.terms.limits import mailbox_bound
from slackwater.kinds.registry import Registry
from slackwater.storage.assets import Assets
from slackwater.storage.database import Database


@dataclass(frozen=True, kw_only=True)
class Ports:
    """All that the actors know of the world: time, randomness, processes and storage."""

    host: Host
    workers: Workers
    database: Database
    assets: Assets
    observe: Callable[[Message], None] | None = None
    """Sees every message."""


@asynccontextmanager
async def open_nursery(ports: Ports, registry: Registry, config: Config) -> AsyncIterator[Runtime]:
    room = capacity(config, ports.host.machine())
    bound = mailbox_bound(room.cores)
    post = Post()
    if ports.observe:
        post.tap(ports.observe)

    with ExitStack() as stack:
        store = Store(ports.database, stack.enter_context(Mailbox[Step](bound)))
        versions = {name: kind.version for name, kind in registry.items()}
        actors: dict[str, Actor[Any]] = {
            "queue": Queue(TaskQueue(*await store.recover(), versions)),
            "governor": Governor(room),
            "budget": Budget(room.working_bytes),
            "actuation": Actuation(ports.host, room.pool),
            "executor": Executor(ports.workers, room.cores),
            "store": store,
        }
        mailboxes = {name: stack.enter_context(Mailbox[Message](bound)) for name in actors}
        door = Door(post)
        stack.callback(door.close)
        senders = {name: mailbox.put for name, mailbox in mailboxes.items()}

        try:
            async with anyio.create_task_group() as tasks:
                for name, actor in actors.items():
                    start(actor, mailboxes[name], tasks, post, ports.host.now)
                yield Runtime(door, senders, registry, ports.host, ports.assets)
                tasks.cancel_scope.cancel()
        except BaseExceptionGroup as group:
            # Our task group is not the caller's business: its `except` should see what was raised.
            raised = group.exceptions[0] if len(group.exceptions) == 1 else group
        else:
            return
    # Raised outside the handler, so that the group does not become its context.
    raise raised
