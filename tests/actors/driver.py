"""Runs one actor that does I/O, with no other actor and no mailbox loop."""

import logging
from contextlib import asynccontextmanager, contextmanager

import anyio

from slackwater.actors.core.bus import MessageBus


class ActorDriver:
    """Calls an actor's `handle` and `settle`, and collects all that the actor sends."""

    def __init__(self, actor, bus):
        self.actor = actor
        self._sent = []
        self._bus = bus
        bus.tap(self._sent.append)

    async def send(self, *messages, wait_s=0.5):
        """Delivers the messages as one mailbox load, and returns what is sent within `wait_s`."""
        now = anyio.current_time()
        for message in messages:
            self._bus.send_all(self.actor.handle(message, now))
        self._bus.send_all(self.actor.settle(now))
        await anyio.sleep(wait_s)
        sent = self._sent.copy()
        self._sent.clear()
        return sent

    @property
    def statistics(self):
        return self.actor.statistics(anyio.current_time())


@asynccontextmanager
async def driving(actor):
    bus = MessageBus()
    async with anyio.create_task_group() as tasks:
        actor.start(tasks, bus)
        yield ActorDriver(actor, bus)
        tasks.cancel_scope.cancel()


@contextmanager
def raising_log_filter(name):
    """Adds a filter to a logger that raises on every record."""

    def broken(record):
        raise RuntimeError("a broken filter")

    logging.getLogger(name).addFilter(broken)
    try:
        yield
    finally:
        logging.getLogger(name).removeFilter(broken)
