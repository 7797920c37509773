"""The tasks that turn photos into a model, and how they depend on each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from slackwater.actors.handle import Task
from slackwater.actors.runtime import Runtime
from slackwater.choices import Features, Matcher, Quality
from slackwater.keys import KEY_PREFIX, digest_of
from slackwater.kinds.builtin import KIND_OF_JOB
from slackwater.kinds.campaign.results import Entries
from slackwater.kinds.contract import Job
from slackwater.kinds.develop.job import DevelopBatch
from slackwater.kinds.features.job import ExtractOrbBatch, ExtractRootSift, ExtractSift
from slackwater.kinds.index.job import UpdateIndex
from slackwater.kinds.mapping.intrinsics import Intrinsics
from slackwater.kinds.mapping.job import MapScene
from slackwater.kinds.matching.job import MatchPairs
from slackwater.kinds.pairs.job import GeneratePairs
from slackwater.kinds.tracks.job import BuildTracks
from slackwater.kinds.triage.job import Triage
from slackwater.kinds.verification.job import VerifyPairs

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

_EXTRACTORS = {"rootsift": ExtractRootSift, "sift": ExtractSift, "orb": ExtractOrbBatch}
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


def stages(
    entries: Entries,
    quality: Quality,
    features: Features,
    matcher: Matcher,
    intrinsics: Intrinsics | None,
) -> list[Stage]:
    """What follows the task named campaign, which gave these entries."""
    usual = _EXTRACTORS[features]()
    side, count = _EFFORT[quality]
    extract = type(usual)(
        max_side=round(usual.max_side * side), max_features=round(usual.max_features * count)
    )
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
            MapScene(intrinsics=intrinsics),
            after=["photos", "features"],
            each=["verified", "tracks"],
        ),
    ]


def keys_of(stages: Sequence[Stage], sources: Mapping[str, object]) -> dict[str, str]:
    """Each stage's key. `sources` has, by name, all that matters of the tasks that precede them."""
    known = {name: digest_of(source) for name, source in sources.items()}
    for stage in stages:
        inputs = [known[name] for name in (*stage.after, *stage.each)]
        known[stage.name] = key_of(stage, inputs)
    return {stage.name: known[stage.name] for stage in stages}


def key_of(stage: Stage, inputs: object) -> str:
    kind = KIND_OF_JOB[type(stage.job)]
    identity = kind.name, kind.version, stage.job.revision, stage.job, inputs
    return f"{KEY_PREFIX}{stage.name}/{digest_of(identity)}"


async def submit(
    runtime: Runtime, stages: Sequence[Stage], keys: Mapping[str, str], earlier: Mapping[str, Task]
) -> dict[str, Task]:
    """Submits the stages, or finds them again by their keys. Returns them after `earlier`.

    What is unfinished of any other reconstruction is cancelled. Its results stay, for reuse.
    """
    stopped = set()
    for info in await runtime.unfinished():
        if info.key in keys.values():
            stopped.add(info.id)
        elif info.key and info.key.startswith(KEY_PREFIX) and info.state != "cancelled":
            await (await runtime.task(info.id)).cancel()

    tasks = dict(earlier)
    for stage in stages:
        task = tasks[stage.name] = await runtime.submit(
            KIND_OF_JOB[type(stage.job)],
            stage.job,
            after={name: tasks[name] for name in stage.after},
            each={name: tasks[name] for name in stage.each},
            key=keys[stage.name],
        )
        if task.id in stopped:
            await task.retry()
            await task.resume()
    return tasks
