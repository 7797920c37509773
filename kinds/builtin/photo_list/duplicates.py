"""Keeping one photo of each shot, by setting copies and twins aside.

A copy has the same bytes as another file. A twin holds the same shot in another format, such as the
RAW or HEIC file that a camera writes beside a JPEG.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Literal, NamedTuple

from msgspec.structs import replace

from slackwater.kinds.builtin.photo import Photo
from slackwater.kinds.builtin.photo_list.capture_times import reliably_timed
from slackwater.kinds.builtin.photo_list.naming import original_first
from slackwater.kinds.builtin.photo_list.recognition import last_path
from slackwater.kinds.builtin.photo_list.results import Entries, Entry, Role

# The capture times of twins may differ this much, since a phone stamps each file as it writes it.
MAX_TWIN_GAP_S = 2.0
# The limit for files with one stem in one folder. A phone's night mode takes longer, and no file
# counter wraps around so soon.
MAX_NAMESAKE_GAP_S = 60.0

# Lower is better. The camera's own JPEG comes first: it needs no developing, and is
# corrected for its lens.
_PREFERENCE = {"plain": 0, "heif": 1, "raw": 2}
# A JPEG that is smaller than a working copy, and has half its twin's side or less, is a preview.
MAX_PREVIEW_SIDE = 1600
# Pixel phones write NAME.RAW-01.COVER.jpg and NAME.RAW-02.ORIGINAL.dng.
_ROLE_IN_STEM = re.compile(r"\.raw-\d\d\..*")

SameShot = Literal["same", "unclear", "different"]


class _Still(NamedTuple):
    """A photo that is not a video."""

    path: str
    entry: Entry
    photo: Photo

    @property
    def stem(self) -> str:
        """The stem of the file's own name. Its name in the project may have been made unique."""
        return _ROLE_IN_STEM.sub("", PurePath(last_path(self.path, self.entry)).stem.casefold())

    def is_worse_than(self, other: "_Still") -> bool:
        """Whether the other is the better file, should both hold one shot."""
        if self.photo.form == other.photo.form or other._is_preview_of(self):
            return False
        preferred = _PREFERENCE[other.photo.form] < _PREFERENCE[self.photo.form]
        return preferred or self._is_preview_of(other)

    def _is_preview_of(self, other: "_Still") -> bool:
        side, other_side = (max(still.photo.width, still.photo.height) for still in (self, other))
        return side < MAX_PREVIEW_SIDE and 2 * side <= other_side

    def twin_keys(self) -> Iterator[tuple[str, object]]:
        """Yields keys, at least one of which any twin of this file shares."""
        yield "stem", self.stem
        if self.photo.unique_id:
            yield "id", self.photo.unique_id
        if self.photo.captured_at_s is not None:
            yield "second", int(self.photo.captured_at_s)


def without_copies(entries: Entries, before: Mapping[str, Role]) -> Entries:
    """Sets aside all but one of the files with equal bytes. `before` has their earlier roles.

    The file that was in use stays so, and a copy that was passed over stays unreported. Forgetting
    a copy forgets only that file, and forgetting the original forgets the photo.
    """

    def precedence(path: str) -> tuple[bool, bool, tuple[int, str]]:
        role = before.get(path)
        return role != "used", role != "forgotten", original_first(entries[path])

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
    """Passes over each twin of a better file. A possible twin is skipped, so the user is told.

    A forgotten file still holds its shot, or forgetting a JPEG would only bring in its RAW.
    """
    stills = [
        _Still(path, entry, entry.photo)
        for path, entry in entries.items()
        if entry.photo and entry.photo.form != "video" and entry.role in ("used", "forgotten")
    ]
    if len({still.photo.form for still in stills}) < 2:
        return entries
    stills_by_key = defaultdict(list)
    for still in stills:
        for key in still.twin_keys():
            stills_by_key[key].append(still)

    timed = reliably_timed(still.photo for still in stills)
    twins = {}
    for still in stills:
        if still.entry.kept or still.entry.role != "used":
            continue
        by_answer = defaultdict(list)
        for field, value in still.twin_keys():
            sharing = stills_by_key[field, value]
            if field != "stem" and len(sharing) > 2:
                continue  # a burst, a stopped clock, or a camera that gives every photo one id
            for other in sharing:
                if still.is_worse_than(other):
                    answer = _compare_shots(still, other, timed, by_id=field == "id")
                    by_answer[answer].append(other)
        if by_answer["same"]:
            twins[still.path] = replace(still.entry, role="passed over")
        elif by_answer["unclear"]:
            reason = (
                f"perhaps the same shot as {by_answer['unclear'][0].entry.name} "
                "(--forget it if so, and --keep it if not)"
            )
            twins[still.path] = replace(still.entry, role="skipped", reason=reason)
    return entries | twins


def _compare_shots(still: _Still, other: _Still, timed: set[str], *, by_id: bool) -> SameShot:
    """Decides whether two files hold one shot.

    `timed` has the digests of the photos whose times are reliable. `by_id` says that only these
    two files share a unique id.
    """
    one, two = still.photo, other.photo
    # LibRaw leaves the maker out of a model's name, where EXIF may have it.
    shorter, longer = sorted((one.camera_model.casefold(), two.camera_model.casefold()), key=len)
    if shorter not in longer:
        return "different"
    same_folder = PurePath(still.path).parent == PurePath(other.path).parent
    same_folder_and_stem = same_folder and still.stem == other.stem
    tags_agree = False
    if one.captured_at_s is not None and two.captured_at_s is not None:
        gap_s = abs(one.captured_at_s - two.captured_at_s)
        if gap_s > (MAX_NAMESAKE_GAP_S if same_folder_and_stem else MAX_TWIN_GAP_S):
            return "different"
        tags_agree = bool(shorter)
    ids_differ = bool(one.unique_id and two.unique_id and one.unique_id != two.unique_id)
    # On two cards, an unset clock and a counter that starts again agree by chance.
    time_is_evidence = same_folder or timed.issuperset((one.digest, two.digest))
    if by_id or (tags_agree and time_is_evidence and still.stem == other.stem and not ids_differ):
        return "same"
    if still.stem != other.stem:
        return "unclear" if tags_agree and not ids_differ else "different"
    # People sort RAW files into a folder of their own. Other names repeat across folders by chance.
    return "unclear" if same_folder or tags_agree or "raw" in (one.form, two.form) else "different"
