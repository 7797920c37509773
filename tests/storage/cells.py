"""Each way to damage one row of a project: a flipped bit in a cell, or the loss of the row."""

import random
import sqlite3
from typing import NamedTuple

ROW_KEYS = {
    "tasks": ("id",),
    "submissions": ("id",),
    "items": ("task", "position"),
    "results": ("fingerprint",),
    "sqlite_sequence": ("name",),
}


class Damage(NamedTuple):
    table: str
    row: tuple
    column: str | None
    """None for the whole row."""

    def strike(self, connection, seed=0):
        """False where a constraint keeps SQL from doing it."""
        where = " AND ".join(f"{key} = ?" for key in ROW_KEYS[self.table])
        if self.column is None:
            connection.execute(f"DELETE FROM {self.table} WHERE {where}", self.row)
            return True
        read = f"SELECT {self.column} FROM {self.table} WHERE {where}"
        (value,) = connection.execute(read, self.row).fetchone()
        cast = "CAST(? AS TEXT)" if isinstance(value, str) else "?"
        write = f"UPDATE {self.table} SET {self.column} = {cast} WHERE {where}"
        try:
            connection.execute(write, (flipped(value, random.Random(f"{self}{seed}")), *self.row))
        except sqlite3.IntegrityError:
            return False
        return True


def flipped(value, rng):
    if isinstance(value, int):
        return value ^ 1 << rng.randrange(7)
    if not value:
        return rng.choice([0, 1, b"\x01"])
    data = bytearray(value.encode() if isinstance(value, str) else value)
    data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    return bytes(data)


def every_damage(connection):
    for table, keys in ROW_KEYS.items():
        columns = [column[1] for column in connection.execute(f"PRAGMA table_info({table})")]
        for row in connection.execute(f"SELECT {', '.join(keys)} FROM {table}").fetchall():
            yield from (Damage(table, row, column) for column in (*columns, None))
