"""The tasks that turn photos into a model, and how they depend on each other."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from slackwater.actors.handle import Task
from slackwater.actors.runtime import Runtime
from slackwater.choices import Features, Matcher, Quality
from slackwater.kinds.builtin import KIND_OF_JOB
from slackwater.kinds.contract import Job
from slackwater.kinds.encoding import encode
from slackwater.kinds.features.job import ExtractOrbBatch, ExtractRootSift, ExtractSift
from slackwater.kinds.mapping.job import MapScene
from slackwater.kinds.matching.job import MatchPairs
from slackwater.kinds.pairs.job import GeneratePairs
from slackwater.kinds.photos.job import ImportImages
from slackwater.kinds.photos.scan import PhotoFile
from slackwater.kinds.tracks.job import BuildTracks
from slackwater.kinds.verification.job import VerifyPairs

KEY_PREFIX = "reconstruct/"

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
    paths: Sequence[str], quality: Quality, features: Features, matcher: Matcher
) -> list[Stage]:
    usual = _EXTRACTORS[features]()
    side, count = _EFFORT[quality]
    extract = type(usual)(
        max_side=round(usual.max_side * side), max_features=round(usual.max_features * count)
    )
    return [
        Stage("photos", ImportImages(paths=list(paths))),
        Stage("features", extract, after=["photos"]),
        Stage("pairs", GeneratePairs(), after=["photos", "features"]),
        Stage("matches", MatchPairs(device=matcher), after=["pairs"], each=["features"]),
        Stage("verified", VerifyPairs(), each=["matches", "features"]),
        Stage("tracks", BuildTracks(), after=["features"], each=["verified"]),
        Stage("model", MapScene(), after=["photos", "features"], each=["verified", "tracks"]),
    ]


async def submit(
    runtime: Runtime, stages: Sequence[Stage], files: Sequence[PhotoFile]
) -> Mapping[str, Task]:
    """Submits the stages, or finds them again if the same files and options were submitted before.

    What is unfinished of any other reconstruction is cancelled. Its results stay, for reuse.
    """
    keys = _keys(stages, files)
    stopped = set()
    for info in await runtime.unfinished():
        if info.key in keys.values():
            stopped.add(info.id)
        elif info.key and info.key.startswith(KEY_PREFIX) and info.state != "cancelled":
            await (await runtime.task(info.id)).cancel()

    tasks: dict[str, Task] = {}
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


def _keys(stages: Sequence[Stage], files: Sequence[PhotoFile]) -> dict[str, str]:
    keys: dict[str, str] = {}
    for stage in stages:
        kind = KIND_OF_JOB[type(stage.job)]
        inputs = [keys[name] for name in (*stage.after, *stage.each)] or files
        identity = encode((kind.name, kind.version, stage.job.revision, stage.job, inputs))
        keys[stage.name] = f"{KEY_PREFIX}{stage.name}/{hashlib.sha256(identity).hexdigest()[:32]}"
    return keys
