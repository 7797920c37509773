"""One photo for each shot: copies of a file, and the RAW or HEIC twin of a JPEG, step back."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import PurePath, PurePosixPath
from typing import Literal, NamedTuple

from msgspec.structs import replace

from slackwater.kinds.campaign.naming import plainest_first
from slackwater.kinds.campaign.results import Entries, Entry, Role
from slackwater.kinds.photos.results import Photo

# A phone stamps each file of a shot as it writes it.
MAX_TWIN_GAP_S = 2.0

# The camera's own JPEG comes first: it costs no developing, and has its lens corrected.
_PREFERENCE = {"plain": 0, "heif": 1, "raw": 2}

Evidence = Literal["same", "unclear", "different"]


class _Still(NamedTuple):
    path: str
    entry: Entry
    photo: Photo

    @property
    def stem(self) -> str:
        return PurePosixPath(self.entry.name).stem.casefold()

    def clues(self) -> Iterator[tuple[str, object]]:
        """A file that shares none of these cannot be its twin."""
        yield "stem", self.stem
        if self.photo.unique_id:
            yield "id", self.photo.unique_id
        if self.photo.captured_at_s is not None:
            yield "second", int(self.photo.captured_at_s)


def without_copies(entries: Entries, before: Mapping[str, Role]) -> Entries:
    """Of equal files, the one that was used stays. A copy once passed over stays unreported.

    So forgetting a copy forgets only that file, and forgetting the original forgets the photo.
    """

    def precedence(path: str) -> tuple[bool, bool, tuple[int, str]]:
        role = before.get(path)
        return role != "used", role != "forgotten", plainest_first(entries[path])

    originals: dict[str, Entry] = {}
    copies = {}
    for path in sorted(entries, key=precedence):
        entry = entries[path]
        if entry.photo is None:
            continue
        original = originals.setdefault(entry.photo.digest, entry)
        if original is entry or entry.role == "forgotten":
            continue
        if before.get(path) == "passed over" or original.role == "forgotten":
            copies[path] = replace(entry, role="passed over")
        else:
            copies[path] = replace(entry, role="skipped", reason=f"a copy of {original.name}")
    return entries | copies


def without_twins(entries: Entries) -> Entries:
    """Passes over each file whose shot a preferred file holds, and skips it where that is unclear.

    A forgotten file still holds its shot, or forgetting a JPEG would only bring in its RAW.
    """
    stills = [
        _Still(path, entry, entry.photo)
        for path, entry in entries.items()
        if entry.photo and entry.photo.form != "video" and entry.role in ("used", "forgotten")
    ]
    sharing = defaultdict(list)
    for still in stills:
        for clue in still.clues():
            sharing[clue].append(still)

    twins = {}
    for still in stills:
        rank = _PREFERENCE[still.photo.form]
        if not rank or still.entry.kept or still.entry.role != "used":
            continue
        by_evidence = defaultdict(list)
        for clue in still.clues():
            if clue[0] != "stem" and len(sharing[clue]) > 2:
                continue  # a burst, a stopped clock, or a camera that gives every photo one id
            for other in sharing[clue]:
                if _PREFERENCE[other.photo.form] < rank:
                    by_evidence[_weigh(still, other, by_id=clue[0] == "id")].append(other)
        if by_evidence["same"]:
            twins[still.path] = replace(still.entry, role="passed over")
        elif by_evidence["unclear"]:
            reason = (
                f"perhaps the same shot as {by_evidence['unclear'][0].entry.name} "
                "(--forget it if so, and --keep it if not)"
            )
            twins[still.path] = replace(still.entry, role="skipped", reason=reason)
    return entries | twins


def _weigh(still: _Still, other: _Still, *, by_id: bool) -> Evidence:
    one, two = still.photo, other.photo
    # LibRaw leaves the maker out of a model's name, where EXIF may have it.
    shorter, longer = sorted((one.camera_model.casefold(), two.camera_model.casefold()), key=len)
    if shorter not in longer:
        return "different"
    agree = False
    if one.captured_at_s is not None and two.captured_at_s is not None:
        if abs(one.captured_at_s - two.captured_at_s) > MAX_TWIN_GAP_S:
            return "different"
        agree = bool(shorter)
    ids_differ = bool(one.unique_id and two.unique_id and one.unique_id != two.unique_id)
    if by_id or (agree and still.stem == other.stem and not ids_differ):
        return "same"
    if still.stem != other.stem:
        return "unclear" if agree and not ids_differ else "different"
    # People sort RAW files into a folder of their own. Other names repeat by chance.
    together = PurePath(still.path).parent == PurePath(other.path).parent
    return "unclear" if together or agree or one.form == "raw" else "different"
