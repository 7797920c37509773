"""The job that updates the photo list. It has one item for each file that the project knows.

The same job also runs records: tasks that only store values, such as the project's options (see
`api/photos/state/records.py`). They share this kind so that they need no kind of their own, which
would use up one of the registry's limited places.
"""

from collections.abc import Iterable
from itertools import count, takewhile
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from slackwater.kinds.builtin.importing.mask_search import MaskChoice
from slackwater.kinds.builtin.photo import Photo, Skipped
from slackwater.kinds.builtin.photo_list import duplicates, keep_and_forget, naming
from slackwater.kinds.builtin.photo_list.given_paths import GivenPaths
from slackwater.kinds.builtin.photo_list.masks import with_masks
from slackwater.kinds.builtin.photo_list.recognition import recognise
from slackwater.kinds.builtin.photo_list.results import Entries, Entry, Role
from slackwater.kinds.contract import MIB, Estimate, Inputs, Item, Job, Work

NameOrPath = Annotated[str, msgspec.Meta(min_length=1)]
# A scan set's name may become a folder's name, so it must be valid as one.
ScanSet = Annotated[str, msgspec.Meta(pattern=r"^[^./\\:\x00-\x1f][^/\\:\x00-\x1f]*\Z")]


class Record(msgspec.Struct, frozen=True):
    """The parameters of a record: a task that stores values which the project must not lose.

    The task returns these values unchanged as its results. If those are damaged, running it again
    restores them from the parameters.
    """

    name: str
    """A unique name, which is part of the fingerprint of each of the record's items.

    Without it, records with equal values would reuse one stored result, and damage to that result
    would affect them all.
    """
    results: dict[str, Any]
    """The values to store, by item key."""

    def items(self, inputs: Inputs) -> Iterable[Item]:
        """Yields one item for each result of the record.

        Parameters are limited in size, so a large record is split over several tasks. The earlier
        parts are the dependencies "0", "1" and so on, and their results come first.
        """
        parts = takewhile(inputs.__contains__, map(str, count()))
        for results in (*(inputs.results(part, Any) for part in parts), self.results):
            yield from (Item(key, value) for key, value in results.items())


class UpdatePhotoList(Job):
    """Updates the project's list of photos from the files that are there now.

    Dependencies, all in `after=`:
      files           the `import.images` task
      previous        the previous photo list, if there is one
      working_copies  an `import.images` task of the old photos' working copies, if a file has
                      changed. They show whether that file is an edit of the photo it overwrote.

    The plan computes every entry, and `run` only returns it. The plan is stored once, so a task
    that resumes after a crash cannot decide differently.
    """

    paths: list[str]
    """The absolute paths that the user gave, as they were passed to the dependency `files`."""
    scan_set: ScanSet | None = None
    """The scan set of the new photos. By default each folder is a set with the folder's name."""
    forget: tuple[NameOrPath, ...] = ()
    keep: tuple[NameOrPath, ...] = ()
    """`forget` and `keep` take names or paths. Both choices last through later updates."""
    base: str = ""
    """The folder at which relative paths in `forget` and `keep` start."""
    masks: MaskChoice = None
    """The absolute path of the masks. By default they are looked for around the photos."""
    working_copies: dict[str, str] = {}
    """Maps a photo's digest to the key of its working copy in the dependency `working_copies`."""
    record: Record | msgspec.UnsetType = msgspec.UNSET
    """If this is given, the task is a record: it stores these values, and updates no photo list."""

    revision = 4

    def plan(self, inputs: Inputs) -> Iterable[Item]:
        if self.record:
            return self.record.items(inputs)
        previous = inputs.results("previous", Entry) if "previous" in inputs else {}
        found: dict[str, Photo | Skipped] = inputs.results("files", Photo | Skipped)
        entries = self._update(self._with_tiny_images(previous, inputs), found)
        entries = {path: _without_tiny_image(entry) for path, entry in entries.items()}
        return [
            Item(path, entries[path]) for path in sorted(entries, key=lambda p: entries[p].name)
        ]

    def estimate(self) -> Estimate:
        return Estimate(memory_bytes=16 * MIB, max_batch=4096)

    def identity(self, item: Item) -> object:
        return (self.record.name, item.key, item.value) if self.record else item.value

    def run(self, work: Work) -> object:
        return work.value(Any)

    def _with_tiny_images(self, previous: Entries, inputs: Inputs) -> Entries:
        """Adds the working copies' tiny images (grey thumbnails), by which edits are recognised."""
        if not self.working_copies:
            return previous
        copies: dict[str, Photo | Skipped] = inputs.results("working_copies", Photo | Skipped)
        entries = dict(previous)
        for path, entry in previous.items():
            if entry.photo is None:
                continue
            copy = copies.get(self.working_copies.get(entry.photo.digest, ""))
            if isinstance(copy, Photo):
                photo = replace(entry.photo, tiny_image=copy.tiny_image)
                entries[path] = replace(entry, photo=photo)
        return entries

    def _update(self, previous: Entries, found: dict[str, Photo | Skipped]) -> Entries:
        given = GivenPaths(self.paths, found)
        origins, absent = recognition = recognise(previous, found, given)
        before = {path: previous[origin] for path, origin in origins.items() if origin is not None}
        labels = naming.assign_labels(previous, recognition, given, self.scan_set)
        present = {path: _entry(found[path], labels[path], before.get(path)) for path in origins}

        entries = naming.name_images(absent | keep_and_forget.unforget(present, given.files))
        entries = keep_and_forget.keep(entries, self.keep, self.base, present)
        entries = keep_and_forget.forget(entries, self.forget, self.base)

        # Each file's role in the previous list, with one special case. If the user copies
        # card/a.jpg to disk/ and gives only disk/, the copy takes over the entry, and card/a.jpg
        # has none. The role "passed over" leaves it out silently, instead of reporting a duplicate.
        roles: dict[str, Role] = {path: "passed over" for path in present if path not in given}
        roles |= {path: entry.role for path, entry in (before | absent).items()}
        entries = duplicates.without_twins(duplicates.without_copies(entries, roles))
        return with_masks(entries, self.masks, present)


def _without_tiny_image(entry: Entry) -> Entry:
    """Drops the tiny image, which a later update can make again from the working copy.

    A photo that needs developing keeps it, since its working copy is made from a different image.
    """
    if entry.photo is None or entry.photo.needs_developing:
        return entry
    return replace(entry, photo=replace(entry.photo, tiny_image=b""))


def _entry(found: Photo | Skipped, label: naming.PhotoLabel, before: Entry | None) -> Entry:
    """The entry of a file as it is now, with the user's choices from its earlier entry."""
    entry = Entry(name=label.name, scan_set=label.scan_set, photo=None)
    if isinstance(found, Photo):
        entry = replace(entry, photo=found)
    else:
        entry = replace(entry, role="skipped", reason=found.reason)
    if before is None:
        return entry
    keeps_image_name = before.name == entry.name and entry.photo and entry.photo.needs_developing
    same_content = entry.photo and before.photo and entry.photo.digest == before.photo.digest
    return replace(
        entry,
        role="forgotten" if before.role == "forgotten" else entry.role,
        kept=before.kept,
        masks=before.masks if entry.photo else None,
        image_name=before.image_name if keeps_image_name else "",
        forgotten_frames=before.forgotten_frames if same_content else (),
    )
