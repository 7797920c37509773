"""Checking a whole project, and freeing what nothing needs."""

import math
from collections.abc import Iterable
from pathlib import Path

import anyio.to_thread
import msgspec

from slackwater.actors.queue.task import DAMAGED_PLAN
from slackwater.actors.reconciliation.orphans import named_files, settle_orphans, survey
from slackwater.kinds.encoding import LOST, checked_value, unseal
from slackwater.opening import open_storage
from slackwater.status import reading, require_project, stored_tasks
from slackwater.storage import upkeep
from slackwater.storage.assets import Assets, files_mentioned
from slackwater.storage.database import Row
from slackwater.storage.files import Disk, is_temporary
from slackwater.storage.location import release_reserve

# Besides the assets, these hold files that are published through a temporary one.
_OUTPUTS = ".*", "sparse/*/.*", "images/**/.*"


class Verdict(msgspec.Struct, frozen=True):
    tasks: int
    assets: int
    problems: list[str]
    unneeded_files: int
    unneeded_bytes: int


class Freed(msgspec.Struct, frozen=True):
    files: int
    bytes: int


def verify(project: Path) -> Verdict:
    """It changes nothing, and works while another process runs the project."""
    with reading(project) as rows:
        problems = [f"the database: {line}" for (line,) in rows(upkeep.INTEGRITY) if line != "ok"]
        named, mentioned = _needed_files(rows(upkeep.NAMED_FILES), rows(upkeep.INPUTS_TO_COME))
        lost = _lost_results(rows(upkeep.RESULT_VALUES), rows(upkeep.LOST_RESULTS))
        unplanned = {task for task, plan in rows(upkeep.UNFINISHED_PLANS) if unseal(plan) == LOST}
    tasks = stored_tasks(project)
    found = survey(Assets(project, Disk()), named, math.inf, mentioned)
    mend = "run gc, and the next run computes it again"
    problems += [f"task {task.id}: {task.reason}" for task in tasks if task.state == "unrunnable"]
    problems += [f"task {id}: {DAMAGED_PLAN}" for id in sorted(unplanned)]
    problems += [f"result {result} is missing or damaged: {mend}" for result in sorted(lost)]
    problems += [f"assets/{digest} is missing: {mend}" for digest in found.missing]
    problems += [f"assets/{digest} is damaged: {mend}" for digest in found.damaged]
    unneeded = found.unnamed | found.temporary
    return Verdict(len(tasks), len(named), problems, len(unneeded), sum(unneeded.values()))


async def collect_garbage(project: Path, *, wait: bool = False) -> Freed:
    """Removes results that no task has, files that no result names, and whatever is damaged."""
    require_project(project)
    release_reserve(project)
    async with open_storage(project, wait=wait) as (database, assets):
        queries = [
            upkeep.RESULT_VALUES,
            upkeep.LOST_RESULTS,
            upkeep.NAMED_FILES,
            upkeep.INPUTS_TO_COME,
        ]
        values, lost, *files = await database.transact([upkeep.DELETE_UNUSED_RESULTS], queries)
        named, mentioned = _needed_files(*files)
        found = await anyio.to_thread.run_sync(survey, assets, named, math.inf, mentioned)
        await settle_orphans(database, assets, found, _lost_results(values, lost))
        for name in found.unnamed:
            assets.remove(name)
        sizes = [*found.unnamed.values(), *found.temporary.values(), *_sweep_outputs(project)]
    return Freed(len(sizes), sum(sizes))


def _lost_results(values: Iterable[Row], missing: Iterable[Row]) -> set[str]:
    damaged = {result for result, digest, value in values if checked_value(value, digest) == LOST}
    return damaged | {result for (result,) in missing}


def _needed_files(named: Iterable[Row], to_come: Iterable[Row]) -> tuple[set[str], set[str]]:
    """Those that results name, and those that the tasks' parameters and open items may."""
    blobs = (blob for (blob,) in to_come if isinstance(blob, bytes))
    return named_files(named), set[str]().union(*map(files_mentioned, blobs))


def _sweep_outputs(project: Path) -> list[int]:
    sizes = []
    for path in (path for pattern in _OUTPUTS for path in project.glob(pattern)):
        if is_temporary(path.name):
            sizes.append(path.stat().st_size)
            path.unlink()
    return sizes
