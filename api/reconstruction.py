"""Photos in, model out: runs the pipeline, writes its files, and accounts for every photo."""

import importlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import get_args

import anyio
import anyio.to_thread
import msgspec

from slackwater import pipeline
from slackwater.actors.handle import Task
from slackwater.actors.runtime import Runtime
from slackwater.actors.terms.tasks import TaskInfo
from slackwater.choices import Features, Matcher, Quality
from slackwater.kinds.builtin import KIND_OF_JOB
from slackwater.kinds.features.results import Features as PhotoFeatures
from slackwater.kinds.mapping.results import Reconstruction
from slackwater.kinds.photos.results import Photo, Skipped
from slackwater.kinds.photos.scan import PhotoFile, scan
from slackwater.storage.errors import DataError, UsageError

PROGRESS_PERIOD_S = 0.2

Location = str | os.PathLike[str]
OnProgress = Callable[[Mapping[str, TaskInfo]], None]


class LeftOut(msgspec.Struct, frozen=True):
    photo: str
    reason: str


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    photos: int
    """Files that were found. Each is either registered or skipped."""
    registered: int
    points: int
    reprojection_px: float | None
    models: list[int]
    """How many photos each model has. The first is in `sparse/0`."""
    digest: str | None
    """Of the model files."""
    computed: dict[str, int]
    """Items computed by this call, by kind."""
    skipped: list[LeftOut]
    camera_from_world: dict[str, list[list[float]]]
    """The 3x4 pose of each photo in the first model, by name."""


class NoModelError(DataError):
    """The photos support no model. Whatever model the project had is left as it was."""

    def __init__(self, message: str, summary: Summary) -> None:
        super().__init__(message)
        self.summary = summary


def find_photos(photos: Location | Iterable[Location]) -> tuple[list[str], list[PhotoFile]]:
    """The inputs as absolute paths, and the files in them. Refuses too few for a model."""
    given = [photos] if isinstance(photos, str | os.PathLike) else photos
    paths = sorted({os.path.abspath(path) for path in given})  # noqa: PTH100
    files = scan(paths)
    if len(files) < 2:
        found = f"only one photo ({files[0].name})" if files else "no photos"
        raise UsageError(
            f"{', '.join(paths) or 'the input'} holds {found}: a model needs two or more "
            "JPEG, PNG, TIFF, WebP or HEIC files that overlap"
        )
    return paths, files


async def reconstruct(
    runtime: Runtime,
    photos: Location | Iterable[Location],
    *,
    quality: Quality = "normal",
    features: Features = "rootsift",
    matcher: Matcher = "auto",
    on_progress: OnProgress | None = None,
) -> Summary:
    """Builds a sparse model of folders or files of photos, in the runtime's project.

    Calling it again resumes, and computes only what a changed photo or option affects.
    `on_progress` gets each stage's task a few times a second.
    """
    for choice, allowed in ((quality, Quality), (features, Features), (matcher, Matcher)):
        if choice not in get_args(allowed):
            raise UsageError(f"{choice!r} is not one of {', '.join(get_args(allowed))}")
    before = Counter((await runtime.statistics()).queue.computed)
    paths, files = await anyio.to_thread.run_sync(find_photos, photos)
    stages = pipeline.stages(paths, quality, features, matcher)
    tasks = await pipeline.submit(runtime, stages, files)
    # NumPy loads while the workers work, and not on the event loop.
    outputs = await anyio.to_thread.run_sync(importlib.import_module, "slackwater.outputs.project")
    await _follow(tasks, on_progress)

    (result,) = (await tasks["model"].result(Reconstruction)).values()
    names, skipped = _account(
        files,
        await tasks["photos"].result(Photo | Skipped),
        await tasks["features"].result(PhotoFeatures | Skipped),
        result,
    )
    digest, poses = None, {}
    if result.models:
        largest = result.models[0]
        arrays = await anyio.to_thread.run_sync(runtime.load, largest.arrays)
        poses = dict(zip(largest.photos, arrays["camera_from_world"].tolist(), strict=True))
        digest = await anyio.to_thread.run_sync(
            outputs.write_outputs, runtime.project, result, names, skipped, runtime.load
        )

    computed = Counter((await runtime.statistics()).queue.computed) - before
    kinds = [KIND_OF_JOB[type(stage.job)].name for stage in stages]
    points = sum(model.point_count for model in result.models)
    error_px = sum(model.reprojection_px * model.point_count for model in result.models)
    summary = Summary(
        photos=len(files),
        registered=sum(len(model.photos) for model in result.models),
        points=points,
        reprojection_px=round(error_px / points, 4) if points else None,
        models=[len(model.photos) for model in result.models],
        digest=digest,
        computed={kind: computed[kind] for kind in kinds},
        skipped=[LeftOut(*entry) for entry in sorted(skipped.items())],
        camera_from_world={names[photo]: pose for photo, pose in poses.items()},
    )
    if not result.models:
        raise NoModelError(_why_no_model(len(result.left_out), runtime.project), summary)
    return summary


async def _follow(tasks: Mapping[str, Task], on_progress: OnProgress | None) -> None:
    """Waits for the last stage, which is blocked, and says why, if any other stops."""
    if on_progress is None:
        return await tasks["model"].wait()
    infos: dict[str, TaskInfo] = {}
    while "model" not in infos or infos["model"].state != "done":
        with anyio.move_on_after(PROGRESS_PERIOD_S):
            await tasks["model"].wait()
        for name, task in tasks.items():
            if name not in infos or infos[name].state != "done":
                infos[name] = await task.info()
        on_progress(dict(infos))
    return None


def _account(
    files: Iterable[PhotoFile],
    imported: Mapping[str, Photo | Skipped],
    extracted: Mapping[str, PhotoFeatures | Skipped],
    result: Reconstruction,
) -> tuple[dict[str, str], dict[str, str]]:
    """The name of each distinct photo by its digest, and by name why a file is in no model."""
    names: dict[str, str] = {}
    skipped: dict[str, str] = {}
    for file in files:
        photo = imported.get(file.path, Skipped("it vanished while it was being imported"))
        if isinstance(photo, Skipped):
            skipped[file.name] = photo.reason
        elif isinstance(features := extracted[photo.digest], Skipped):
            skipped[file.name] = features.reason
        elif names.setdefault(photo.digest, photo.name) != photo.name:
            skipped[file.name] = f"a copy of {names[photo.digest]}"
        elif photo.digest in result.left_out:
            skipped[file.name] = result.left_out[photo.digest]
    # A photo that appeared after the listing is in the model too.
    late = {photo.digest: photo.name for photo in imported.values() if isinstance(photo, Photo)}
    return late | names, skipped


def _why_no_model(usable: int, project: Path) -> str:
    if usable < 2:
        cause = f"{'only one' if usable else 'no'} photo is usable, and a model needs two or more"
    else:
        cause = (
            "no two photos overlap enough from different positions; take each photo a step to "
            "the side of the last, sharing about two thirds of its view"
        )
    kept = "; the earlier model is left as it was" if (project / "sparse" / "0").exists() else ""
    return f"no model: {cause}{kept}"
