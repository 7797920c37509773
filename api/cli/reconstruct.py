"""`slackwater reconstruct`"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import anyio
import msgspec

from slackwater.actors.terms.config import Config
from slackwater.actors.terms.tasks import TaskError, TaskInfo
from slackwater.cli.progress import Step, progress
from slackwater.cli.terminal import note, say, say_json
from slackwater.errors import SlackwaterError
from slackwater.opening import open_runtime
from slackwater.photos.choices import Matcher
from slackwater.photos.intake import Intake
from slackwater.photos.options import OptionChanges
from slackwater.photos.outputs.layout import POINTS_NAME, REPORT_NAME, has_model, model_folder
from slackwater.photos.pipeline import TITLES
from slackwater.photos.reconstruction import NoModelError, Summary, reconstruct
from slackwater.storage import database


@dataclass(frozen=True)
class Request:
    intake: Intake
    project: Path
    config: Config = field(default_factory=Config)
    changes: OptionChanges = field(default_factory=OptionChanges)
    matcher: Matcher = "auto"
    remap: bool = False
    wait: bool = False


def run_reconstruct(request: Request, as_json: bool) -> Summary:
    # A mistyped call should leave no project behind.
    request.changes.checked()
    if not os.path.exists(request.project / database.FILE_NAME):  # noqa: PTH110 (never raises)
        request.intake.survey({})
    try:
        return anyio.run(_reconstruct, request)
    except NoModelError as error:
        show_summary(error.summary, request.project, as_json)
        raise
    except TaskError as error:
        if (failure := error.task.failure) is None:
            raise
        for line in failure.traceback.splitlines():
            note(line)
        raise SlackwaterError(failure.message) from error
    except KeyboardInterrupt:
        note("Interrupted. Finished work is kept: run the same command to go on.")
        raise


async def _reconstruct(request: Request) -> Summary:
    async with open_runtime(request.project, config=request.config, wait=request.wait) as runtime:
        with progress() as show:
            return await reconstruct(
                runtime,
                request.intake.photos,
                forget=request.intake.forget,
                keep=request.intake.keep,
                scan_set=request.intake.scan_set,
                quality=request.changes.quality,
                features=request.changes.features,
                matcher=request.matcher,
                intrinsics=request.changes.intrinsics,
                reset_options=request.changes.reset,
                remap=request.remap,
                on_progress=lambda stages: show(_steps(stages)),
            )


def _steps(stages: Mapping[str, TaskInfo]) -> Iterator[Step]:
    for name, title in TITLES.items():
        if stage := stages.get(name):
            yield Step(title, stage.items_done, stage.item_count, stage.state == "running")


def show_summary(summary: Summary, project: Path, as_json: bool, **more: float) -> None:
    if as_json:
        fields = msgspec.structs.asdict(summary)
        del fields["camera_from_world"]
        say_json(fields | more)
        return
    for left_out in summary.skipped:
        say(f"{left_out.photo}: {left_out.reason}; skipped")
    for doubt in summary.suspect:
        say(f"{doubt.photo}: suspect: {doubt.reason} (--forget it to leave it out)")
    if summary.forgotten:
        first, *others = summary.forgotten
        which = f"{first} and {len(others):,} more" if others else first
        say(f"Forgotten: {which} (give a photo as a file to bring it back)")
    report = project / REPORT_NAME
    if not summary.models:
        if report.exists() and not has_model(project):
            say(f"Report: {report}")
        return
    say(
        f"Registered {summary.registered} of {summary.photos} photos: {summary.points:,} points, "
        f"mean reprojection error {summary.reprojection_px:.2f} px"
    )
    for index, photos in enumerate(summary.models):
        say(f"Model:  {model_folder(project, index)} ({photos} photos)")
    if origin := summary.origin:
        place = f"{origin.latitude_deg:.6f}, {origin.longitude_deg:.6f}"
        say(f"Frame:  metres east, north and up from {place}")
    if flags := summary.options.as_flags():
        say(f"Options: {flags} (remembered until --reset-options)")
    say(f"Points: {project / POINTS_NAME}")
    say(f"Report: {report}")
