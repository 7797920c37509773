"""One photo for each shot: copies of a file, and the RAW or HEIC twin of a JPEG, step back."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Literal, NamedTuple

from msgspec.structs import replace

from slackwater.kinds.builtin.campaign.clocks import reliably_timed
from slackwater.kinds.builtin.campaign.naming import plainest_first
from slackwater.kinds.builtin.campaign.recognition import last_path
from slackwater.kinds.builtin.campaign.results import Entries, Entry, Role
from slackwater.kinds.builtin.photos.results import Photo

# A phone stamps each file of a shot as it writes it.
MAX_TWIN_GAP_S = 2.0
# Its night mode takes longer, and no counter comes round so soon to a name in the same folder.
MAX_GAP_OF_NEIGHBOURS_S = 60.0

# The camera's own JPEG comes first: it costs no developing, and has its lens corrected.
_PREFERENCE = {"plain": 0, "heif": 1, "raw": 2}
# A JPEG that is smaller than a working copy, and has half its twin's side or less, is a preview.
MAX_PREVIEW_SIDE = 1600
# Pixel phones write NAME.RAW-01.COVER.jpg and NAME.RAW-02.ORIGINAL.dng.
_ROLE_IN_STEM = re.compile(r"\.raw-\d\d\..*")

Evidence = Literal["same", "unclear", "different"]


class _Still(NamedTuple):
    path: str
    entry: Entry
    photo: Photo

    @property
    def stem(self) -> str:
        """The file's own, since its name in the project may have been made unique."""
        return _ROLE_IN_STEM.sub("", PurePath(last_path(self.path, self.entry)).stem.casefold())

    def yields_to(self, other: "_Still") -> bool:
        """Whether the other is the better file, should both hold one shot."""
        if self.photo.form == other.photo.form or other._is_preview_of(self):
            return False
        preferred = _PREFERENCE[other.photo.form] < _PREFERENCE[self.photo.form]
        return preferred or self._is_preview_of(other)

    def _is_preview_of(self, other: "_Still") -> bool:
        side, others = (max(still.photo.width, still.photo.height) for still in (self, other))
        return side < MAX_PREVIEW_SIDE and 2 * side <= others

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
    if len({still.photo.form for still in stills}) < 2:
        return entries
    sharing = defaultdict(list)
    for still in stills:
        for clue in still.clues():
            sharing[clue].append(still)

    timed = reliably_timed(still.photo for still in stills)
    twins = {}
    for still in stills:
        if still.entry.kept or still.entry.role != "used":
            continue
        by_evidence = defaultdict(list)
        for clue in still.clues():
            if clue[0] != "stem" and len(sharing[clue]) > 2:
                continue  # a burst, a stopped clock, or a camera that gives every photo one id
            for other in sharing[clue]:
                if still.yields_to(other):
                    evidence = _weigh(still, other, timed, by_id=clue[0] == "id")
                    by_evidence[evidence].append(other)
        if by_evidence["same"]:
            twins[still.path] = replace(still.entry, role="passed over")
        elif by_evidence["unclear"]:
            reason = (
                f"perhaps the same shot as {by_evidence['unclear'][0].entry.name} "
                "(--forget it if so, and --keep it if not)"
            )
            twins[still.path] = replace(still.entry, role="skipped", reason=reason)
    return entries | twins


def _weigh(still: _Still, other: _Still, timed: set[str], *, by_id: bool) -> Evidence:
    """`timed` has the digests of the photos whose times are reliable."""
    one, two = still.photo, other.photo
    # LibRaw leaves the maker out of a model's name, where EXIF may have it.
    shorter, longer = sorted((one.camera_model.casefold(), two.camera_model.casefold()), key=len)
    if shorter not in longer:
        return "different"
    together = PurePath(still.path).parent == PurePath(other.path).parent
    neighbours = together and still.stem == other.stem
    agree = False
    if one.captured_at_s is not None and two.captured_at_s is not None:
        gap_s = abs(one.captured_at_s - two.captured_at_s)
        if gap_s > (MAX_GAP_OF_NEIGHBOURS_S if neighbours else MAX_TWIN_GAP_S):
            return "different"
        agree = bool(shorter)
    ids_differ = bool(one.unique_id and two.unique_id and one.unique_id != two.unique_id)
    # On two cards, an unset clock and a counter that starts again agree by chance.
    linked = together or timed.issuperset((one.digest, two.digest))
    if by_id or (agree and linked and still.stem == other.stem and not ids_differ):
        return "same"
    if still.stem != other.stem:
        return "unclear" if agree and not ids_differ else "different"
    # People sort RAW files into a folder of their own. Other names repeat by chance.
    return "unclear" if together or agree or "raw" in (one.form, two.form) else "different"
