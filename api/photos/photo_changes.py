"""Merging the photos that a call adds, forgets or keeps with those that the project knows."""

import logging
import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Self

import anyio.to_thread
import msgspec

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.client.task import Task
from slackwater.errors import UsageError
from slackwater.kinds.builtin.importing.file_names import without_companions
from slackwater.kinds.builtin.importing.job import ImportImages
from slackwater.kinds.builtin.importing.mask_search import MaskChoice
from slackwater.kinds.builtin.importing.scan import (
    PhotoFile,
    absolute,
    as_text,
    is_our_output,
    scan,
)
from slackwater.kinds.builtin.photo import Photo, Skipped
from slackwater.kinds.builtin.photo_list.job import ScanSet, UpdatePhotoList
from slackwater.kinds.builtin.photo_list.results import Entries
from slackwater.photos import mask_choice, working_copies
from slackwater.photos.pipeline import FILES, PHOTO_LIST, Stage
from slackwater.photos.stage_tasks import StageTasks, cancel_stages
from slackwater.photos.state.keys import digest_of
from slackwater.photos.state.project_state import LoadedState
from slackwater.vision.images.file_types import VIDEO_SUFFIXES

Location = str | os.PathLike[str]
Locations = Location | Iterable[Location]

_WORKING_COPIES = "working_copies"  # the stage that reads working copies, to recognise edits

_log = logging.getLogger("slackwater.photos.reconstruction")


@dataclass(frozen=True)
class PhotoChanges:
    """The photo arguments of one call, as `reconstruct` describes them."""

    photos: tuple[str, ...] = ()
    forget: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    scan_set: str | None = None

    @classmethod
    def of(
        cls,
        photos: Locations = (),
        forget: Locations = (),
        keep: Locations = (),
        scan_set: str | None = None,
    ) -> Self:
        """Reads each argument once, since it may be an iterator."""
        return cls(_as_strings(photos), _as_strings(forget), _as_strings(keep), scan_set)

    def scan(
        self, known: Entries, masks: MaskChoice = None, *, has_new_masks: bool = True
    ) -> tuple[UpdatePhotoList, list[PhotoFile]]:
        """Returns the job that applies these changes to the photo list, and every file it will see.

        `known` is the current photo list, and `has_new_masks` says that `masks` is not the option
        that the project remembers. Raises `UsageError` for a call that cannot work. This lists
        folders, but reads hardly any photo.
        """
        paths, files = _scan_inputs(self.photos, known, _excluded(masks))
        if masks and has_new_masks:
            mask_choice.check_new_choice(masks, paths, {*known, *(file.path for file in files)})
        if not known:
            _check_first_photos(files)
        forget, keep = (tuple(map(as_text, names)) for names in (self.forget, self.keep))
        base = absolute(os.curdir) if forget or keep else ""
        scan_set = _checked_scan_set(self.scan_set)
        job = UpdatePhotoList(
            paths=paths, scan_set=scan_set, forget=forget, keep=keep, base=base, masks=masks
        )
        return job, files


async def update_photo_list(
    runtime: Runtime,
    tasks: StageTasks,
    changes: PhotoChanges,
    masks: MaskChoice,
    before: LoadedState | None,
) -> str | None:
    """Reads the call's files, and leaves the new photo list as the results of `tasks[PHOTO_LIST]`.

    Returns a digest of the call. If the call repeats the last one, runs nothing and returns None.
    `before` is None in a new project.
    """
    known = before.entries if before else {}
    has_new_masks = before is None or masks != before.state.options.masks

    def scan_call() -> tuple[UpdatePhotoList, list[PhotoFile], list[PhotoFile]]:
        job, files = changes.scan(known, masks, has_new_masks=has_new_masks)
        return job, files, mask_choice.mask_files(masks, [file.path for file in files], known)

    job, files, mask_files = await anyio.to_thread.run_sync(scan_call)
    call_digest = digest_of((job, job.revision, files, mask_files, ImportImages.revision))
    if before and before.state.request == call_digest:
        return None

    known_files = tuple(file.path for file in files if file.path in known)
    import_files = ImportImages(paths=job.paths, known=known_files, excluded=_excluded(masks))
    # With the files in its key, the task is a new one whenever a file has changed.
    await tasks.submit(Stage(FILES, import_files), key_salt=files)
    await cancel_stages(runtime, sparing=tasks.values())
    if before is None:
        await tasks.submit(Stage(PHOTO_LIST, job, after=[FILES]), key_salt=call_digest)
    else:
        await _submit_list_update(runtime, tasks, job, before, call_digest)
    await tasks.wait_for([PHOTO_LIST])
    return call_digest


async def _submit_list_update(
    runtime: Runtime, tasks: StageTasks, job: UpdatePhotoList, before: LoadedState, call_digest: str
) -> None:
    """Submits the task that updates an existing photo list.

    If a file was overwritten, the task also gets the working copies. It compares the new file with
    them, to tell whether that is an edit of the old photo or a different shot.
    """
    await tasks.wait_for([FILES])
    found = await tasks[FILES].result(Photo | Skipped)
    also_after: dict[str, Task] = {}
    if copies := await working_copies.to_compare(runtime, before.entries, found):
        job = msgspec.structs.replace(job, working_copies=copies)
        import_copies = ImportImages(paths=[], known=tuple(sorted(copies.values())))
        without_progress = StageTasks(runtime, on_progress=None)
        await without_progress.submit(Stage(_WORKING_COPIES, import_copies))
        also_after.update(without_progress)
    also_after["previous"] = before.entries_record
    stage = Stage(PHOTO_LIST, job, after=[FILES])
    await tasks.submit(stage, also_after=also_after, key_salt=(before.id, call_digest))


def _excluded(masks: MaskChoice) -> tuple[str, ...]:
    return (masks,) if masks else ()


def _scan_inputs(
    photos: Sequence[str], known: Entries, excluded: Collection[str]
) -> tuple[list[str], list[PhotoFile]]:
    """Returns the given paths that are to be read, and their files plus the known files."""
    given = set(map(absolute, photos))
    paths = sorted(without_companions(given.difference(excluded) or given))  # a `*` may name both
    known_paths = _with_parent_folders(known)
    absent = [path for path in paths if path in known_paths and not os.path.exists(path)]  # noqa: PTH110
    for path in absent:
        _log.warning("%s is not there; going on with the photos that the project knows", path)
        paths.remove(path)
    files = scan(paths, known, set(excluded) - set(paths))
    empty = set(paths) - known_paths - _with_parent_folders(file.path for file in files)
    # A shell's `*` may also match Slackwater's own outputs. Drop those, if another path has photos.
    if len(empty) < len(paths):
        outputs = set(filter(is_our_output, empty))
        paths, empty = [path for path in paths if path not in outputs], empty - outputs
    if empty:
        raise UsageError(
            f"{min(empty)} holds no photos: give a folder of JPEG, PNG, TIFF, WebP, HEIC or "
            "RAW files, or a video"
        )
    return paths, files


def _with_parent_folders(files: Iterable[str]) -> set[str]:
    paths = set(files)
    folders = {PurePath(path).parent for path in paths}
    return paths | {str(above) for folder in folders for above in (folder, *folder.parents)}


def _check_first_photos(files: Sequence[PhotoFile]) -> None:
    if not files:
        raise UsageError("the project has no photos yet: give a folder of them")
    if len(files) == 1 and not files[0].path.lower().endswith(tuple(VIDEO_SUFFIXES)):
        raise UsageError(
            f"{files[0].path} is only one photo: a model needs two or more that overlap"
        )


def _as_strings(locations: Locations) -> tuple[str, ...]:
    several = [locations] if isinstance(locations, str | os.PathLike) else locations
    texts = tuple(os.fspath(location) for location in several)
    if "" in texts:  # an unset shell variable, which would stand for the current folder
        raise UsageError("an empty name means no photo: give a name or a path")
    return texts


def _checked_scan_set(name: str | None) -> str | None:
    if name is None:
        return None
    try:
        checked: str = msgspec.convert(as_text(name), ScanSet)
    except msgspec.ValidationError as error:
        raise UsageError(f"{name!r} cannot name a scan set: choose a plain folder name") from error
    return checked
