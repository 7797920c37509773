"""A project that format 1 stored: a reconstruction whose photos are gone, and unfinished tasks."""

import os
import shutil
from pathlib import Path

import pytest

from slackwater import Asset, open_runtime, reconstruct
from slackwater.upkeep import verify
from tests.jobs import KINDS, squares

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_project_of_format_1_opens_whole(tmp_path):
    project = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "project")
    assert verify(project).problems == []
    async with open_runtime(project, kinds=KINDS) as runtime:
        (asset,) = (await (await runtime.latest("ramp")).result(Asset)).values()
        assert runtime.load(asset)["ramp"].tolist() == list(range(4200))

        unfinished = {info.key: info for info in await runtime.unfinished()}
        assert [info.state for info in unfinished.values()] == ["failed", "paused", "pending"]
        assert 0 < unfinished["half"].items_done < 300
        await (await runtime.task(unfinished["half"].id)).resume()
        total = await runtime.task(unfinished["total"].id)
        assert await total.result() == {"total": sum(squares(300).values())}

        assert (await reconstruct(runtime)).registered == 3


def test_a_project_that_may_not_be_written_is_read_without_leaving_a_file(tmp_path, monkeypatch):
    project = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "project")
    before = sorted(project.iterdir())
    monkeypatch.setattr(os, "access", lambda *arguments: False)
    assert verify(project).tasks > 3 and sorted(project.iterdir()) == before
