"""Controlling many tasks at once."""

import pytest

from slackwater import UsageError, open_runtime
from slackwater.opening import open_for_control
from slackwater.project.control import control_all
from slackwater.project.status import stored_tasks
from tests.jobs import KINDS

pytestmark = pytest.mark.anyio


async def test_many_tasks_are_cancelled_in_few_commits(tmp_path):
    async with open_runtime(tmp_path, kinds=KINDS) as runtime:
        task = await runtime.submit("troubled", {"count": 1, "how": "hang"})
        for _ in range(99):
            task = await runtime.submit("total", after={"numbers": task})
    async with open_for_control(tmp_path) as runtime:
        tasks = [await runtime.task(info.id) for info in await runtime.unfinished()]
        before = (await runtime.statistics()).store.commits
        await control_all(tasks, "cancel")
        assert (await runtime.statistics()).store.commits - before < 10
    assert [task.state for task in stored_tasks(tmp_path)] == ["cancelled"] * 100
    with pytest.raises(UsageError, match="closed"):
        await control_all(tasks, "retry")
