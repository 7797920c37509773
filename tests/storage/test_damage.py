"""Damaged bytes give one of our errors, and never a crash or a wrong value."""

import functools
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import anyio
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slackwater import DataError, SlackwaterError, sim
from slackwater.project.maintenance import verify
from slackwater.sim.ports.storage import MemoryFiles
from slackwater.storage.arrays import pack, unpack
from slackwater.storage.assets import Assets
from slackwater.storage.database import lenient_text
from tests.jobs import KINDS, squares

PACKED = pack({"flags": np.ones(3, bool), "xy": np.arange(40.0).reshape(20, 2)})
COUNT = 12
RIGHT = squares(COUNT), {"total": sum(squares(COUNT).values())}
CELLS = {
    "tasks": "key kind kind_version priority token checkpoint_version parameters parameters_digest "
    "state failure estimate item_count items_done cursor",
    "items": "plan fingerprint trouble",
    "results": "fingerprint digest owner assets value",
}


@st.composite
def damaged(draw, data):
    """With a bit flipped, cut short, or with a stretch overwritten."""
    at = draw(st.integers(0, len(data) - 1))
    flipped = bytes([data[at] ^ 1 << draw(st.integers(0, 7))]) + data[at + 1 :]
    noise = draw(st.binary(min_size=1, max_size=8))
    return data[:at] + draw(st.sampled_from([flipped, b"", noise + data[at + len(noise) :]]))


@given(damaged(PACKED))
def test_a_damaged_file_of_arrays_is_refused(data):
    files = MemoryFiles()
    asset = Assets(Path(), files).put_file(PACKED)
    files.write(Path("assets", asset.digest), data)
    with suppress(DataError):
        assert Assets(Path(), files).get(asset) == PACKED


@settings(max_examples=300)
@given(damaged(PACKED[:64]), st.sampled_from([b"", PACKED[64:]]))
def test_any_other_bytes_give_arrays_of_numbers_or_our_error(header, rest):
    with suppress(DataError):
        assert all(a.dtype.kind in "biufc" for a in unpack(memoryview(header + rest)).values())


@functools.cache
def half_done():
    """A database with a task under way, and one that waits for it."""

    async def start():
        async with world.open_runtime(kinds=KINDS) as runtime:
            numbers = await runtime.submit("square", {"count": COUNT, "max_batch": 2})
            await runtime.submit("total", after={"numbers": numbers})
            async for info in numbers.progress():
                if info.items_done:
                    return

    world = sim.World()
    sim.run(start)
    return world.database.connection.serialize()


def damage_a_cell(connection, table, column, data):
    where = {"tasks": "id", "items": "position", "results": "rowid"}[table]
    rows = connection.execute(f"SELECT {where}, {column} FROM {table}").fetchall()
    row, value = data.draw(st.sampled_from(rows))
    new, cast = st.none() | st.integers(-2, 2**62) | st.binary(max_size=4), "?"
    if isinstance(value, str) and value and data.draw(st.booleans()):
        new, cast = damaged(value.encode()), "CAST(? AS TEXT)"
    elif isinstance(value, bytes) and data.draw(st.integers(0, 4)) < 4:
        new = damaged(value)
    with suppress(sqlite3.IntegrityError):
        connection.execute(
            f"UPDATE {table} SET {column} = {cast} WHERE {where} = ?", (data.draw(new), row)
        )


@pytest.mark.parametrize(
    ("table", "column"), [(table, each) for table in CELLS for each in CELLS[table].split()]
)
@settings(max_examples=8)
@given(data=st.data())
def test_a_task_with_a_damaged_checkpoint_gives_its_result_or_our_error(table, column, data):
    async def resume():
        async with world.open_runtime(kinds=KINDS) as runtime:
            for id, right in enumerate(RIGHT, 1):
                with anyio.fail_after(600), suppress(SlackwaterError):
                    assert await (await runtime.task(id)).result() == right

    world = sim.World()
    with closing(world.database.connection) as connection:
        connection.deserialize(half_done())
        connection.text_factory = lenient_text
        damage_a_cell(connection, table, column, data)
        sim.run(resume)


def test_verify_names_a_task_whose_plan_has_changed(tmp_path):
    (tmp_path / "slackwater.db").write_bytes(half_done())
    assert not verify(tmp_path).problems
    with closing(sqlite3.connect(tmp_path / "slackwater.db")) as connection, connection:
        (plan,) = connection.execute("SELECT plan FROM items WHERE position = 9").fetchone()
        changed = plan.replace(b"\xc4\x01\x09", b"\xc4\x01\x08")
        connection.execute("UPDATE items SET plan = ? WHERE position = 9", (changed,))
    (problem,) = verify(tmp_path).problems
    assert problem.startswith("task 1 is damaged")


def test_a_schema_that_is_no_text_is_named(tmp_path):
    (tmp_path / "slackwater.db").write_bytes(half_done().replace(b"TABLE items", b"TA\xffLE items"))
    with pytest.raises(DataError, match="restore it"):
        verify(tmp_path)
