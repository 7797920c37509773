"""Pruning beside a running `reconstruct` loses nothing that the project was told."""

import anyio
import pytest

import slackwater
from tests.api.photos import harbour

pytestmark = pytest.mark.anyio

LAST = harbour.name(3)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def runtime(tmp_path):
    async with slackwater.open_runtime(tmp_path / "project") as runtime:
        card = harbour.put(tmp_path / "card", range(4))
        await slackwater.reconstruct(runtime, card, quality="fast")
        yield runtime


async def forget_add_and_be_refused(runtime, card):
    """Makes calls that return to earlier entries, and checks that each next call agrees."""
    for call in [{"forget": LAST}, {"photos": card / LAST}] * 2:
        summary = await slackwater.reconstruct(runtime, **call)
        assert summary.forgotten == ([LAST] if "forget" in call else [])
        again = await slackwater.reconstruct(runtime)
        assert (again.digest, again.forgotten) == (summary.digest, summary.forgotten)
    with pytest.raises(slackwater.UsageError, match="full-size pixels"):
        await slackwater.reconstruct(runtime, forget=LAST, intrinsics="SIMPLE_PINHOLE:9,9,9")
    again = await slackwater.reconstruct(runtime)
    assert (again.digest, again.forgotten) == (summary.digest, [])


async def test_pruning_all_the_time_beside_calls_loses_nothing(runtime, tmp_path):
    async def prune_forever():
        while True:
            await runtime.prune("")

    async with anyio.create_task_group() as group:
        group.start_soon(prune_forever)
        await forget_add_and_be_refused(runtime, tmp_path / "card")
        group.cancel_scope.cancel()


async def test_a_prune_before_and_after_each_submission_loses_nothing(
    runtime, tmp_path, monkeypatch
):
    submit = runtime.submit

    async def submit_between_prunes(*arguments, **options):
        await runtime.prune("")
        task = await submit(*arguments, **options)
        await runtime.prune("")
        return task

    monkeypatch.setattr(runtime, "submit", submit_between_prunes)
    await forget_add_and_be_refused(runtime, tmp_path / "card")
