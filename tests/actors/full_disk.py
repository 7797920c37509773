"""Fills a simulated world's disk."""

import errno
import sqlite3

from slackwater.sim.ports.storage import sqlite_error


def fill_disk(world, where):
    """Makes writes to "files" or to "database" fail. Returns a function that makes room again."""

    def refuse(step):
        if step == "write":
            raise OSError(errno.ENOSPC, "No space left on device")
        if step == "COMMIT":
            raise sqlite_error(sqlite3.SQLITE_FULL, "database or disk is full")

    part = getattr(world, where)
    room, part.before_step = part.before_step, refuse
    return lambda: setattr(part, "before_step", room)
