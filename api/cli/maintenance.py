"""`slackwater verify`, `gc`, and the commands under `tasks` that change a project."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import anyio

from slackwater.actors.terms.tasks import Action, TaskInfo
from slackwater.cli.status import show_tasks
from slackwater.cli.terminal import say, say_json
from slackwater.errors import UsageError
from slackwater.opening import open_for_control
from slackwater.photos.state.keys import KEY_PREFIX
from slackwater.project.control import control_all
from slackwater.project.maintenance import collect_garbage, verify
from slackwater.project.status import stored_tasks

MAX_PROBLEMS = 40  # about a screen; --json has them all


def run_verify(project: Path, as_json: bool) -> bool:
    report = verify(project)
    if as_json:
        say_json(report)
        return not report.problems
    for problem in report.problems[:MAX_PROBLEMS]:
        say(problem)
    outcome = f"{len(report.problems):,} problems" if report.problems else "clean"
    say(f"{project}: {outcome}; {report.tasks:,} tasks and {report.assets:,} assets checked")
    if report.unneeded_files:
        say(f"gc would free {_amount(report.unneeded_files, report.unneeded_bytes)}")
    return not report.problems


def run_gc(project: Path, wait: bool, as_json: bool) -> None:
    freed = anyio.run(partial(collect_garbage, project, wait=wait))
    if as_json:
        say_json(freed)
    else:
        say(f"Freed {_amount(freed.files, freed.bytes)}")
        if freed.reopened:
            say(
                f"Damage has set back {len(freed.reopened):,} tasks. Unused results are kept "
                "until those have run again, or are cancelled and pruned."
            )


def run_control(project: Path, action: Action, ids: Sequence[int], every: bool, wait: bool) -> None:
    if bool(ids) == every:
        raise UsageError("give the numbers of tasks, or --all")

    async def control() -> list[TaskInfo]:
        async with open_for_control(project, wait=wait) as runtime:
            chosen = ids or [info.id for info in await runtime.unfinished()]
            tasks = [await runtime.task(id) for id in chosen]
            await control_all(tasks, action)
            return [await task.info() for task in tasks]

    show_tasks(anyio.run(control))


def run_prune(project: Path, wait: bool) -> None:
    async def prune() -> int:
        async with open_for_control(project, wait=wait) as runtime:
            before = stored_tasks(project)
            await runtime.prune(KEY_PREFIX)
            return len(before) - len(stored_tasks(project))

    say(f"Pruned {anyio.run(prune):,} finished tasks; gc frees their files")


def _amount(files: int, size: int) -> str:
    return f"{files:,} files, {size / 2**20:,.1f} MiB"
