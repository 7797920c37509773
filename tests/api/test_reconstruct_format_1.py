"""The photo project in `tests/storage/format-1`, whose photos are gone."""

import shutil
from pathlib import Path

import pytest

from slackwater import open_runtime, reconstruct
from tests.jobs import KINDS

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("anyio_backend", ["asyncio"])]


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "storage/format-1", tmp_path / "project")


async def test_its_photos_choices_and_model_are_there(project):
    async with open_runtime(project, kinds=KINDS) as runtime:
        summary = await reconstruct(runtime, quality="fast")
    assert (summary.scan_sets, summary.forgotten) == ({"card": 2, "day2": 2}, ["view_000.jpg"])
    assert (summary.registered, summary.points) == (4, 1004)
    assert summary.computed["features.extract.rootsift"] == 0
