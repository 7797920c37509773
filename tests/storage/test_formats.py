"""A project as release 0.1.0 stored it, in format 1.

It has two cards of rendered photos, which are gone, with one photo forgotten and `quality="fast"`;
and tasks of the kinds in `tests/jobs.py` in every state.
"""

import os
import shutil
from pathlib import Path

import pytest

from slackwater import Asset, TaskError, open_runtime
from slackwater.project.maintenance import verify
from slackwater.project.status import stored_tasks
from tests.jobs import KINDS, squares

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("anyio_backend", ["asyncio"])]

UNFINISHED = {
    "refused": ("failed", 3),
    "set aside": ("failed", 5),
    "blocked": ("blocked", 0),
    "half": ("paused", 36),
    "cancelled": ("cancelled", 11),
    "unknown": ("paused", 32),
    "total": ("pending", 0),
    "following": ("pending", 36),
    "interrupted": ("pending", 61),
}


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "project")


async def test_it_can_be_inspected_before_it_is_opened(project):
    assert verify(project).problems == []
    unfinished = [task for task in stored_tasks(project) if task.state != "done"]
    assert {task.key: (task.state, task.items_done) for task in unfinished} == UNFINISHED


async def test_its_tasks_go_on_from_where_they_were(project):
    async with open_runtime(project, kinds=KINDS) as runtime:
        (asset,) = (await (await runtime.latest("ramp")).result(Asset)).values()
        assert runtime.load(asset)["ramp"].tolist() == list(range(4200))
        assert await (await runtime.latest("few")).result() == squares(5)

        ids = {task.key: task.id for task in stored_tasks(project)}
        tasks = {key: await runtime.task(ids[key]) for key in UNFINISHED}
        await tasks["half"].resume()
        await tasks["cancelled"].retry()
        assert await tasks["total"].result() == {"total": sum(squares(120).values())}
        assert await tasks["following"].result() == {k: n + 1 for k, n in squares(120).items()}
        for key in ("cancelled", "interrupted"):
            assert await tasks[key].result() == squares(120)
        for key, reason in {
            "refused": "the number is damaged",
            "set aside": "no luck",
            "blocked": "is blocked",
            "unknown": "unknown kind gone",
        }.items():
            with pytest.raises(TaskError, match=reason):
                await tasks[key].wait()
        assert (await runtime.statistics()).queue.computed["square"] == 3 * 120 - 36 - 11 - 61
    assert verify(project).problems == []


async def test_it_is_read_without_leaving_a_file_where_it_may_not_be_written(project, monkeypatch):
    before = sorted(project.iterdir())
    monkeypatch.setattr(os, "access", lambda *arguments: False)
    assert verify(project).tasks == 42 and sorted(project.iterdir()) == before
