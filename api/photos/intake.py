"""Adding one call's photos and choices to those that the project remembers."""

import logging
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

import anyio.to_thread
import msgspec

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.client.task import Task
from slackwater.errors import UsageError
from slackwater.kinds.builtin.campaign.job import RunCampaign, ScanSet
from slackwater.kinds.builtin.campaign.results import Entries
from slackwater.kinds.builtin.photos.file_names import VIDEO_SUFFIXES, without_companions
from slackwater.kinds.builtin.photos.job import ImportImages
from slackwater.kinds.builtin.photos.results import Photo, Skipped
from slackwater.kinds.builtin.photos.scan import PhotoFile, absolute, as_text, is_our_output, scan
from slackwater.photos import pipeline, working_copies
from slackwater.photos.pipeline import Stage
from slackwater.photos.state.keys import digest_of
from slackwater.photos.state.project_state import Memory

Location = str | os.PathLike[str]
Locations = Location | Iterable[Location]
Follow = Callable[[Mapping[str, Task], str], Awaitable[None]]
"""Shows the progress of these stages until the named one is done."""

_log = logging.getLogger("slackwater.photos.intake")


@dataclass(frozen=True)
class Intake:
    photos: Locations = ()
    forget: Locations = ()
    keep: Locations = ()
    scan_set: str | None = None

    def survey(self, remembered: Entries) -> tuple[RunCampaign, list[PhotoFile]]:
        """The campaign to run, and every file that it will see. Refuses a call that cannot work."""
        paths = sorted(without_companions(set(map(absolute, _texts(self.photos)))))
        known = _places(remembered)
        unplugged = [path for path in paths if path in known and not os.path.exists(path)]  # noqa: PTH110
        for path in unplugged:
            _log.warning("%s is not there; going on with the photos that the project knows", path)
            paths.remove(path)
        files = scan(paths, remembered)
        empty = set(paths) - known - _places(file.path for file in files)
        if len(empty) < len(paths):  # a shell's `*` gives the outputs that lie among the photos
            outputs = set(filter(is_our_output, empty))
            paths, empty = [path for path in paths if path not in outputs], empty - outputs
        if empty:
            raise UsageError(
                f"{min(empty)} holds no photos: give a folder of JPEG, PNG, TIFF, WebP, HEIC or "
                "RAW files, or a video"
            )
        if not remembered:
            _check_first(files)
        forget, keep = (tuple(map(as_text, _texts(names))) for names in (self.forget, self.keep))
        base = absolute(os.curdir) if forget or keep else ""
        scan_set = _checked_scan_set(self.scan_set)
        return RunCampaign(
            paths=paths, scan_set=scan_set, forget=forget, keep=keep, base=base
        ), files

    async def run(
        self, runtime: Runtime, memory: Memory | None, follow: Follow
    ) -> tuple[str, dict[str, Task]]:
        """A digest of the call, and its tasks up to the campaign. A repeated call needs none."""
        remembered = memory.entries if memory else {}
        job, files = await anyio.to_thread.run_sync(self.survey, remembered)
        request = digest_of((job, job.revision, files, ImportImages.revision))
        if memory and memory.state.request == request:
            return request, {}

        known = tuple(file.path for file in files if file.path in remembered)
        earlier = {"previous": memory.record} if memory else {}
        stages = [Stage("files", ImportImages(paths=job.paths, known=known), context=files)]
        if memory:
            read = (await pipeline.submit(runtime, stages, earlier))["files"]
            await follow({"files": read}, "files")
            found = await read.result(Photo | Skipped)
            if copies := await working_copies.to_compare(runtime, remembered, found):
                job = msgspec.structs.replace(job, working_copies=copies)
                importing = ImportImages(paths=[], known=tuple(sorted(copies.values())))
                stages.append(Stage("working_copies", importing))
        after = [*(stage.name for stage in stages), *earlier]
        stages.append(Stage("campaign", job, after=after, context=memory and memory.id))
        tasks = await pipeline.submit(runtime, stages, earlier)
        tasks = {name: tasks[name] for name in ("files", "campaign")}
        await follow(tasks, "campaign")
        return request, tasks


def _places(paths: Iterable[str]) -> set[str]:
    """The files, and every folder above them."""
    places = set(paths)
    folders = {PurePath(path).parent for path in places}
    return places | {str(above) for folder in folders for above in (folder, *folder.parents)}


def _check_first(files: Sequence[PhotoFile]) -> None:
    if not files:
        raise UsageError("the project has no photos yet: give a folder of them")
    if len(files) == 1 and not files[0].path.lower().endswith(tuple(VIDEO_SUFFIXES)):
        raise UsageError(
            f"{files[0].path} is only one photo: a model needs two or more that overlap"
        )


def _texts(locations: Locations) -> tuple[str, ...]:
    several = [locations] if isinstance(locations, str | os.PathLike) else locations
    texts = tuple(os.fspath(location) for location in several)
    if "" in texts:  # an unset shell variable, which would stand for the current folder
        raise UsageError("an empty name means no photo: give a name or a path")
    return texts


def _checked_scan_set(name: str | None) -> str | None:
    try:
        checked: str | None = msgspec.convert(name and as_text(name), ScanSet | None)
    except msgspec.ValidationError as error:
        raise UsageError(f"{name!r} cannot name a scan set: choose a plain folder name") from error
    return checked
