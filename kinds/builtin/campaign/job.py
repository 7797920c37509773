"""The `acquisition_campaign.run` kind: one entry for each file that the project knows."""

from collections.abc import Iterable
from itertools import count, takewhile
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from slackwater.kinds.builtin.campaign import captures, choices, naming
from slackwater.kinds.builtin.campaign.inputs import Given
from slackwater.kinds.builtin.campaign.recognition import recognise
from slackwater.kinds.builtin.campaign.results import Entries, Entry, Role
from slackwater.kinds.builtin.photos.results import Photo, Skipped
from slackwater.kinds.contract import MIB, Estimate, Inputs, Item, Job, Work

Name = Annotated[str, msgspec.Meta(min_length=1)]
# It may become a folder's name.
ScanSet = Annotated[str, msgspec.Meta(pattern=r"^[^./\\:\x00-\x1f][^/\\:\x00-\x1f]*\Z")]


class Record(msgspec.Struct, frozen=True):
    """What a project must remember, as the results that a task is to give."""

    name: str
    """Keeps its results apart from equal ones, so that one damaged row cannot spoil both."""
    results: dict[str, Any]

    def items(self, inputs: Inputs) -> Iterable[Item]:
        """Those of the dependencies "0", "1" and so on come first: parameters hold only so much."""
        parts = takewhile(inputs.__contains__, map(str, count()))
        for results in (*(inputs.results(part, Any) for part in parts), self.results):
            yield from (Item(key, value) for key, value in results.items())


class RunCampaign(Job):
    """Wire it with `after=` files (`import.images`) and previous (the last campaign), if any.

    A changed file is compared with its old photo's working copy. Those come as working_copies
    (`import.images` of their files), so that no new photo has to be decoded for that.

    Everything is decided in the plan, which is stored once, so a crash cannot group a shot twice.
    """

    paths: list[str]
    """The absolute paths that `files` was given."""
    scan_set: ScanSet | None = None
    """Of the new photos. By default each folder is a set of its own name."""
    forget: tuple[Name, ...] = ()
    keep: tuple[Name, ...] = ()
    """Names or paths. Later campaigns remember both."""
    base: str = ""
    """The folder from which those paths are relative."""
    working_copies: dict[str, str] = {}
    """By photo digest, the key of its working copy in the dependency `working_copies`."""
    record: Record | msgspec.UnsetType = msgspec.UNSET
    """With one, the task only gives that back."""

    revision = 2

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
        if not self.working_copies:
            return previous
        copies: dict[str, Photo | Skipped] = inputs.results("working_copies", Photo | Skipped)
        entries = dict(previous)
        for path, entry in previous.items():
            copy = entry.photo and copies.get(self.working_copies.get(entry.photo.digest, ""))
            if entry.photo and isinstance(copy, Photo):
                photo = replace(entry.photo, tiny_image=copy.tiny_image)
                entries[path] = replace(entry, photo=photo)
        return entries

    def _update(self, previous: Entries, found: dict[str, Photo | Skipped]) -> Entries:
        given = Given(self.paths, found)
        origins, absent = recognised = recognise(previous, found, given)
        before = {path: previous[origin] for path, origin in origins.items() if origin is not None}
        labels = naming.label(previous, recognised, given, self.scan_set)
        present = {path: _entry(found[path], labels[path], before.get(path)) for path in origins}

        entries = naming.name_images(absent | choices.recall(present, given.files))
        entries = choices.keep(entries, self.keep, self.base, present)
        entries = choices.forget(entries, self.forget, self.base)

        # A new file that was not given is one whose photo has moved on to a copy.
        roles: dict[str, Role] = {path: "passed over" for path in present if path not in given}
        roles |= {path: entry.role for path, entry in (before | absent).items()}
        return captures.without_twins(captures.without_copies(entries, roles))


def _without_tiny_image(entry: Entry) -> Entry:
    """An entry keeps only a tiny image that no working copy can give again."""
    if entry.photo is None or entry.photo.needs_developing:
        return entry
    return replace(entry, photo=replace(entry.photo, tiny_image=b""))


def _entry(found: Photo | Skipped, label: naming.Label, before: Entry | None) -> Entry:
    """A file as it is now, with what the user decided of it."""
    entry = Entry(name=label.name, scan_set=label.scan_set, photo=None)
    if isinstance(found, Photo):
        entry = replace(entry, photo=found)
    else:
        entry = replace(entry, role="skipped", reason=found.reason)
    if before is None:
        return entry
    same_image = before.name == entry.name and entry.photo and entry.photo.needs_developing
    same_content = entry.photo and before.photo and entry.photo.digest == before.photo.digest
    return replace(
        entry,
        role="forgotten" if before.role == "forgotten" else entry.role,
        kept=before.kept,
        image_name=before.image_name if same_image else "",
        forgotten_frames=before.forgotten_frames if same_content else (),
    )
