"""The tasks that turn photos into a model, and how they depend on each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.client.task import Task
from slackwater.kinds.builtin.campaign.results import Entries
from slackwater.kinds.builtin.catalogue import KIND_OF_JOB
from slackwater.kinds.builtin.develop.job import DevelopBatch
from slackwater.kinds.builtin.features.job import ExtractOrbBatch, ExtractRootSift, ExtractSift
from slackwater.kinds.builtin.index.job import UpdateIndex
from slackwater.kinds.builtin.mapping.job import MapScene
from slackwater.kinds.builtin.matching.job import MatchPairs
from slackwater.kinds.builtin.pairs.job import GeneratePairs
from slackwater.kinds.builtin.tracks.job import BuildTracks
from slackwater.kinds.builtin.triage.job import Triage
from slackwater.kinds.builtin.verification.job import VerifyPairs
from slackwater.kinds.contract import Job
from slackwater.photos.choices import Features, Matcher, Quality
from slackwater.photos.options import Options
from slackwater.photos.state.keys import KEY_PREFIX, RECORD_MARK, digest_of, prefix_of
from slackwater.photos.state.stored_stages import restart

TITLES = {
    "files": "Reading files",
    "developed": "Developing",
    "photos": "Checking photos",
    "features": "Finding features",
    "index": "Indexing",
    "pairs": "Choosing pairs",
    "matches": "Matching",
    "verified": "Verifying",
    "tracks": "Building tracks",
    "model": "Mapping",
}
"""What people call the stages, in their order."""

REPLACEMENT_MARK = "+"
"""Ends the key of a task that takes the place of a damaged one."""

_EXTRACTORS: dict[Features, type[ExtractSift | ExtractOrbBatch]] = {
    "rootsift": ExtractRootSift,
    "sift": ExtractSift,
    "orb": ExtractOrbBatch,
}
# How the side of the searched image and the number of features compare with the extractor's own.
_EFFORT: dict[Quality, tuple[float, float]] = {
    "fast": (5 / 6, 1 / 2),
    "normal": (1, 1),
    "high": (2, 2),
}


@dataclass(frozen=True)
class Stage:
    name: str
    job: Job
    after: Sequence[str] = ()
    each: Sequence[str] = ()
    scope: str = ""
    """Stands in its key before the digest, so that related tasks share a prefix."""
    context: object = None
    """What tells it from another task with the same job and dependencies."""


def stages(entries: Entries, options: Options, matcher: Matcher) -> list[Stage]:
    """What follows the task named campaign, which gave these entries."""
    extract = extraction(options.quality, options.features)
    triage = Triage(max_side=max(Triage().max_side, extract.max_side))
    developing = any(
        e.role == "used" and e.photo.needs_developing for e in entries.values() if e.photo
    )
    develop = [Stage("developed", DevelopBatch(), after=["campaign"])] if developing else []
    return [
        *develop,
        Stage("photos", triage, after=["campaign", *(stage.name for stage in develop)]),
        Stage("features", extract, after=["photos"]),
        Stage("index", UpdateIndex(), each=["features"]),
        Stage("pairs", GeneratePairs(), after=["photos", "features"], each=["index"]),
        Stage("matches", MatchPairs(device=matcher), after=["pairs"], each=["features"]),
        Stage("verified", VerifyPairs(), each=["matches", "features"]),
        Stage("tracks", BuildTracks(), after=["features"], each=["verified"]),
        Stage(
            "model",
            MapScene(intrinsics=options.lens),
            after=["photos", "features"],
            each=["verified", "tracks"],
        ),
    ]


def extraction(quality: Quality, features: Features) -> ExtractSift | ExtractOrbBatch:
    usual = _EXTRACTORS[features]()
    side, count = _EFFORT[quality]
    return type(usual)(
        max_side=round(usual.max_side * side), max_features=round(usual.max_features * count)
    )


async def submit(
    runtime: Runtime, stages: Sequence[Stage], earlier: Mapping[str, Task]
) -> dict[str, Task]:
    """Submits the stages, or finds them again by their keys. Returns them after `earlier`.

    What is unfinished of any other reconstruction is cancelled. Its results stay, for reuse.
    """
    tasks = dict(earlier)
    for stage in stages:
        after = {name: tasks[name] for name in stage.after}
        each = {name: tasks[name] for name in stage.each}
        key = _key_of(stage, [task.id for task in (after | each).values()])
        tasks[stage.name] = await find_or_submit(runtime, stage.job, key, after=after, each=each)

    current = {task.id for task in tasks.values()}
    for info in await runtime.unfinished():
        is_stage = info.key and info.key.startswith(KEY_PREFIX) and RECORD_MARK not in info.key
        if is_stage and info.id not in current and info.state != "cancelled":
            await (await runtime.task(info.id)).cancel()
    return tasks


async def find_or_submit(
    runtime: Runtime, job: Job, key: str, *, after: Mapping[str, Task], each: Mapping[str, Task]
) -> Task:
    """A task that is done or on its way, however an earlier one with this key was stopped."""
    while True:
        task = await runtime.submit(KIND_OF_JOB[type(job)], job, after=after, each=each, key=key)
        if await restart(task):
            return task
        key += REPLACEMENT_MARK


async def has_unrunnable(runtime: Runtime) -> bool:
    return any(
        info.state == "unrunnable" and info.key and info.key.startswith(KEY_PREFIX)
        for info in await runtime.unfinished()
    )


def _key_of(stage: Stage, dependencies: Sequence[int]) -> str:
    kind = KIND_OF_JOB[type(stage.job)]
    identity = kind.name, kind.version, stage.job.revision, stage.job, dependencies, stage.context
    return f"{prefix_of(stage.name)}{stage.scope}{digest_of(identity)}"
