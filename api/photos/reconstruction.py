"""Photos in, model out: runs the pipeline, writes its files, and sums up."""

import importlib
import logging
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio
import anyio.to_thread
import msgspec

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.client.task import Task
from slackwater.actors.queue.actor import QueueStatistics
from slackwater.actors.terms.tasks import TaskError, TaskInfo
from slackwater.errors import DataError, UsageError
from slackwater.kinds.builtin.campaign.job import RunCampaign
from slackwater.kinds.builtin.catalogue import KIND_OF_JOB
from slackwater.kinds.builtin.features.results import Features as PhotoFeatures
from slackwater.kinds.builtin.mapping.job import ExtendScene
from slackwater.kinds.builtin.mapping.results import Origin, Reconstruction
from slackwater.kinds.builtin.photos.job import ImportImages
from slackwater.kinds.builtin.photos.results import Photo, Skipped
from slackwater.kinds.contract import Job
from slackwater.photos import lineage, pipeline
from slackwater.photos.accounting import account
from slackwater.photos.choices import Features, Matcher, Quality
from slackwater.photos.intake import Intake, Locations
from slackwater.photos.options import OptionChanges, Options, check_choice
from slackwater.photos.outputs.layout import has_model
from slackwater.photos.report.updating import Run, prepare_report, update_report
from slackwater.photos.state import project_state
from slackwater.photos.state.migration import migrate

PROGRESS_PERIOD_S = 0.2

OnProgress = Callable[[Mapping[str, TaskInfo]], None]

_log = logging.getLogger("slackwater.photos.reconstruction")


class Remark(msgspec.Struct, frozen=True):
    photo: str
    reason: str


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    photos: int
    """In the project, from this call and earlier ones. Each is either registered or skipped."""
    registered: int
    points: int
    reprojection_px: float | None
    models: list[int]
    """How many photos each model has. The first is in `sparse/0`."""
    digest: str | None
    """Of the model files."""
    origin: Origin | None
    """Of the first model, if GPS has placed it: it is then in metres, east-north-up."""
    computed: dict[str, int]
    """Items computed by this call, by kind."""
    seconds: dict[str, float]
    """That workers spent on them, by kind."""
    skipped: list[Remark]
    suspect: list[Remark]
    """Photos that triage doubts. They are used all the same."""
    forgotten: list[str]
    scan_sets: dict[str, int]
    """How many usable photos each has."""
    options: Options
    """Those of this model, which the project remembers."""
    camera_from_world: dict[str, list[list[float]]]
    """The 3x4 pose of each photo in the first model, by name."""


class NoModelError(DataError):
    """The photos support no model. Whatever model the project had is left as it was."""

    def __init__(self, message: str, summary: Summary) -> None:
        super().__init__(message)
        self.summary = summary


@dataclass(frozen=True)
class _Call:
    intake: Intake
    changes: OptionChanges
    matcher: Matcher
    remap: bool
    on_progress: OnProgress | None


async def reconstruct(
    runtime: Runtime,
    photos: Locations = (),
    *,
    forget: Locations = (),
    keep: Locations = (),
    scan_set: str | None = None,
    quality: Quality | None = None,
    features: Features | None = None,
    matcher: Matcher = "auto",
    intrinsics: str | None = None,
    reset_options: bool = False,
    remap: bool = False,
    on_progress: OnProgress | None = None,
) -> Summary:
    """Adds folders or files of photos to the runtime's project, and builds a model of all it has.

    Calling it again resumes, and computes only what a changed photo or option affects. `forget`
    removes photos, and `keep` uses them whatever triage says; both take names or paths, and last.
    `scan_set` names the new photos' set. `on_progress` gets each stage's task a few times a second.
    `intrinsics` is a COLMAP camera model such as `RADIAL_FISHEYE`, or `SIMPLE_PINHOLE:f,cx,cy`.
    That, `quality` and `features` last too; `reset_options` first goes back to their defaults.
    `remap` maps all photos afresh, where the stored model would be kept or extended.
    """
    changes = OptionChanges(quality, features, intrinsics, reset_options).checked()
    check_choice(matcher, Matcher)
    call = _Call(Intake(photos, forget, keep, scan_set), changes, matcher, remap, on_progress)
    before = (await runtime.statistics()).queue
    try:
        return await _reconstruct(runtime, call, before)
    except TaskError:
        if not await pipeline.has_unrunnable(runtime):
            raise
    # A damaged plan shows only when its task starts. The next submission replaces that task.
    return await _reconstruct(runtime, call, before)


async def _reconstruct(runtime: Runtime, call: _Call, before: QueueStatistics) -> Summary:
    known = await project_state.recall(runtime) or await migrate(runtime, remap=call.remap)
    remembered = known.state.options if known else Options()
    options = call.changes.applied_to(remembered)
    if options != call.changes.applied_to(Options()):
        _log.info("Going on with the project's options: %s", options.as_flags())

    started = (await runtime.statistics()).queue
    follow = partial(_follow, on_progress=call.on_progress)
    request, tasks = await call.intake.run(runtime, known, follow)
    taken_in = (await runtime.statistics()).queue
    if known and not tasks:
        known = await project_state.with_options(runtime, known, options)
    else:
        replaces = known.id if known else 0
        known = await project_state.remember(runtime, tasks["campaign"], request, options, replaces)

    entries = known.entries
    stages = pipeline.stages(entries, options, call.matcher)
    earlier = tasks | {"campaign": known.record}
    try:
        tasks = await lineage.submit(runtime, stages, entries, earlier, remap=call.remap)
        # A stored model is done before the tasks that precede it.
        await follow(tasks, "tracks")
        is_mapping = (await tasks["model"].info()).state != "done"
        thumbnails = await prepare_report(runtime, tasks["photos"]) if is_mapping else {}
        await follow(tasks, "model")
    except UsageError:
        # Options that do not fit the photos must not refuse every later call too.
        await project_state.with_options(runtime, known, remembered)
        raise
    await lineage.record(runtime, tasks["model"])

    (result,) = (await tasks["model"].result(Reconstruction)).values()
    usable, skipped, suspect, forgotten, _ = accounted = account(
        entries,
        await tasks["photos"].result(Photo | Skipped),
        await tasks["features"].result(PhotoFeatures | Skipped),
        result.left_out,
    )
    digest, poses = None, {}
    if result.models:
        # NumPy must not load on the event loop.
        outputs = await anyio.to_thread.run_sync(
            importlib.import_module, "slackwater.photos.outputs.project"
        )
        digest, poses = await anyio.to_thread.run_sync(
            outputs.write_outputs, runtime.project, result.models, usable, runtime.read
        )
    run = Run(tasks, entries, accounted, result.models, digest, before, thumbnails)
    await update_report(runtime, run)

    after = (await runtime.statistics()).queue
    computed = Counter(after.computed) - Counter(before.computed)
    # Records are of the campaign's kind, but compute nothing.
    campaign = KIND_OF_JOB[RunCampaign].name
    computed[campaign] = taken_in.computed.get(campaign, 0) - started.computed.get(campaign, 0)
    jobs: list[type[Job]] = [
        ImportImages,
        RunCampaign,
        *(type(stage.job) for stage in stages),
        ExtendScene,
    ]
    sizes = [len(model.photos) for model in result.models]
    points = sum(model.point_count for model in result.models)
    error_px = sum(model.reprojection_px * model.point_count for model in result.models)
    summary = Summary(
        photos=sum(sizes) + len(skipped),
        registered=sum(sizes),
        points=points,
        reprojection_px=round(error_px / points, 4) if points else None,
        models=sizes,
        digest=digest,
        origin=result.models[0].origin if result.models else None,
        computed={KIND_OF_JOB[job].name: computed[KIND_OF_JOB[job].name] for job in jobs},
        seconds={
            kind: round(after.seconds[kind] - before.seconds.get(kind, 0), 3) for kind in +computed
        },
        skipped=[Remark(*entry) for entry in sorted(skipped.items())],
        suspect=[Remark(*entry) for entry in sorted(suspect.items())],
        forgotten=forgotten,
        scan_sets=dict(Counter(photo.scan_set for photo in usable.values())),
        options=options,
        camera_from_world=poses,
    )
    if not result.models:
        raise NoModelError(_why_no_model(len(usable), forgotten, runtime.project), summary)
    return summary


async def _follow(tasks: Mapping[str, Task], last: str, on_progress: OnProgress | None) -> None:
    """Waits for the last stage, which is blocked, and says why, if any other stops."""
    infos: dict[str, TaskInfo] = {}
    try:
        if on_progress is None:
            return await tasks[last].wait()
        while last not in infos or infos[last].state != "done":
            with anyio.move_on_after(PROGRESS_PERIOD_S):
                await tasks[last].wait()
            for name, task in tasks.items():
                if name not in infos or infos[name].state != "done":
                    infos[name] = await task.info()
            on_progress(dict(infos))
    except TaskError as error:
        if (failure := error.task.failure) and failure.fault == "usage":
            raise UsageError(failure.message) from error
        raise


def _why_no_model(usable: int, forgotten: list[str], project: Path) -> str:
    if usable < 2:
        back = ", or give a forgotten one again as a file" if forgotten else ""
        cause = (
            f"{'only one' if usable else 'no'} photo is usable, and a model needs two or more "
            f"(add photos{back})"
        )
    else:
        cause = (
            "no two photos overlap enough from different positions; take each photo a step to "
            "the side of the last, sharing about two thirds of its view"
        )
    kept = "; the earlier model is left as it was" if has_model(project) else ""
    return f"no model: {cause}{kept}"
