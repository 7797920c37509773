"""Damaging a photo project, and the commands that a user runs afterwards."""

import sqlite3
from contextlib import closing

import anyio

import slackwater
from slackwater.cli.tasks import run_control, run_prune
from slackwater.project.maintenance import collect_garbage


def reconstruct(project, *photos, **options):
    async def main():
        async with slackwater.open_runtime(project) as runtime:
            return await slackwater.reconstruct(runtime, photos, matcher="cpu", **options)

    return anyio.run(main)


def gc(project):
    anyio.run(collect_garbage, project)


def prune(project):
    run_prune(project, wait=False)
    gc(project)


def cancel_all(project):
    run_control(project, "cancel", (), all_unfinished=True, wait=False)


def sql(project, statement, *parameters):
    with closing(sqlite3.connect(project / "slackwater.db")) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def newest(project, key, kind="%"):
    """The id of the newest task whose key starts with `reconstruct/<key>`."""
    query = "SELECT max(id) FROM tasks WHERE key LIKE ? AND kind LIKE ?"
    ((id,),) = sql(project, query, f"reconstruct/{key}%", kind)
    assert id is not None
    return id


def _result(project, task, item):
    query = (
        "SELECT fingerprint, value, assets FROM items JOIN results USING (fingerprint)"
        " WHERE task = ? AND key LIKE ? ORDER BY position"
    )
    return sql(project, query, task, f"%{item}")[-1]


def flip_result(project, task, item=""):
    """Flips a bit in the result of the last item whose key ends with `item`."""
    fingerprint, value, _ = _result(project, task, item)
    flipped = value[:-1] + bytes([value[-1] ^ 1])
    sql(project, "UPDATE results SET value = ? WHERE fingerprint = ?", flipped, fingerprint)


def lose_asset(project, task, item=""):
    """Deletes the file of the last item whose key ends with `item`."""
    (digest,) = _result(project, task, item)[2].split()
    (project / "assets" / digest).unlink()


def corrupt_plan(project, task):
    sql(project, "UPDATE items SET plan = x'c1' WHERE task = ?", task)
