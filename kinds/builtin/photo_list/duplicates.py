"""Using only one file of each shot.

A copy has the same bytes as another file. A twin holds the same shot in another format, such as the
RAW or HEIC file that a camera writes beside a JPEG. A file that is not used gets one of two roles:
"skipped" is reported to the user with a reason, and "passed over" is left out silently.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Literal, NamedTuple

from msgspec.structs import replace

from slackwater.kinds.builtin.photo import Photo
from slackwater.kinds.builtin.photo_list.capture_times import reliably_timed
from slackwater.kinds.builtin.photo_list.naming import original_first
from slackwater.kinds.builtin.photo_list.recognition import last_path
from slackwater.kinds.builtin.photo_list.results import Entries, Entry, Role

# The capture times of twins may differ this much, since a phone stamps each file as it writes it.
MAX_TWIN_DELAY_S = 2.0
# The wider limit for files with the same stem in the same folder. A phone's night mode can write
# them many seconds apart, and no camera uses a file name again within a minute.
MAX_SAME_NAME_DELAY_S = 60.0

# Lower is better. "plain" is normally the camera's own JPEG, which needs no developing and is
# already corrected for lens distortion.
_FORMAT_RANK = {"plain": 0, "heif": 1, "raw": 2}
# A file is a mere preview if its longest side is under this, the default size of a working copy,
# and at most half that of its twin.
MAX_PREVIEW_SIDE = 1600
# Pixel phones name twins NAME.RAW-01.COVER.jpg and NAME.RAW-02.ORIGINAL.dng. This pattern matches
# what follows NAME in a lower-case stem.
_PIXEL_PHONE_SUFFIX = re.compile(r"\.raw-\d\d\..*")

SameShot = Literal["same", "unclear", "different"]


class _Still(NamedTuple):
    """A photo that is not a video."""

    path: str
    entry: Entry
    photo: Photo

    @property
    def stem(self) -> str:
        """The stem of the file name on disk, since `entry.name` may have had a number added."""
        stem = PurePath(last_path(self.path, self.entry)).stem.casefold()
        return _PIXEL_PHONE_SUFFIX.sub("", stem)

    @property
    def longest_side(self) -> int:
        return max(self.photo.width, self.photo.height)

    def is_preview_of(self, other: "_Still") -> bool:
        return self.longest_side < MAX_PREVIEW_SIDE and 2 * self.longest_side <= other.longest_side

    def lookup_keys(self) -> Iterator[tuple[str, object]]:
        """Yields the file's stem, EXIF unique id and whole second of capture.

        Two files are compared only if they share one of these. So files with different stems and no
        common id are two shots unless they were taken in the same second of the clock.
        """
        yield "stem", self.stem
        if self.photo.unique_id:
            yield "id", self.photo.unique_id
        if self.photo.captured_at_s is not None:
            yield "second", int(self.photo.captured_at_s)


class _Twin(NamedTuple):
    """A file that holds, or may hold, the same shot as another."""

    still: _Still
    is_certain: bool


def without_copies(entries: Entries, before: Mapping[str, Role]) -> Entries:
    """Uses only one of the files with equal bytes. `before` has their roles in the last update.

    The original is the file that was used before, or else the one that was forgotten. Its copies
    are "skipped", but a copy that was already "passed over" keeps that role. If the user forgets a
    copy, the original is still used; if the user forgets the original, no copy takes its place.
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
    """Marks a file "passed over" if it has a better twin, or "skipped" if that twin is uncertain.

    Forgotten files count as twins too. Otherwise, forgetting a JPEG would bring in its RAW file.
    """
    stills = [
        _Still(path, entry, entry.photo)
        for path, entry in entries.items()
        if entry.photo and entry.photo.form != "video" and entry.role in ("used", "forgotten")
    ]
    if len({still.photo.form for still in stills}) < 2:
        return entries
    twins_of = _find_twins(stills)
    ranks = {still.path: _rank(still, twins_of[still.path]) for still in stills}

    unused = {}
    for path, entry, _ in stills:
        if entry.kept or entry.role != "used":
            continue
        better = [twin for twin in twins_of[path] if ranks[twin.still.path] < ranks[path]]
        if any(twin.is_certain for twin in better):
            unused[path] = replace(entry, role="passed over")
        elif better:
            reason = (
                f"perhaps the same shot as {better[0].still.entry.name} "
                "(--forget it if so, and --keep it if not)"
            )
            unused[path] = replace(entry, role="skipped", reason=reason)
    return entries | unused


def _rank(still: _Still, twins: Sequence[_Twin]) -> tuple[int, ...]:
    """A sort key, best first: full-size files by format, and then previews, largest first.

    Comparing files pair by pair could form a cycle, in which every file of a shot loses to another.
    With one rank for each file, the best one always remains.
    """
    format_rank = _FORMAT_RANK[still.photo.form]
    if any(still.is_preview_of(twin.still) for twin in twins):
        return 1, -still.longest_side, format_rank
    return 0, format_rank


def _find_twins(stills: Sequence[_Still]) -> dict[str, list[_Twin]]:
    """The certain and the possible twins of each file, by its path."""
    stills_by_key = defaultdict(list)
    for still in stills:
        for key in still.lookup_keys():
            stills_by_key[key].append(still)

    timed = reliably_timed(still.photo for still in stills)
    twins_of: dict[str, list[_Twin]] = {still.path: [] for still in stills}
    for still in stills:
        for field, value in still.lookup_keys():
            sharing = stills_by_key[field, value]
            if field != "stem" and len(sharing) > 2:
                continue  # a burst, a stopped clock, or a camera that gives every photo one id
            for other in sharing:
                if other.photo.form == still.photo.form:
                    continue
                answer = _compare_shots(still, other, timed, by_id=field == "id")
                if answer != "different":
                    twins_of[still.path].append(_Twin(other, is_certain=answer == "same"))
    return twins_of


def _compare_shots(still: _Still, other: _Still, timed: set[str], *, by_id: bool) -> SameShot:
    """Decides whether two files hold one shot.

    `timed` has the digests of the photos whose times are reliable. `by_id` says that these two
    files, and no others, share a unique id.
    """
    one, two = still.photo, other.photo
    # One name only has to contain the other: LibRaw gives "R5" where EXIF may give "Canon R5".
    shorter, longer = sorted((one.camera_model.casefold(), two.camera_model.casefold()), key=len)
    if shorter not in longer:
        return "different"
    same_folder = PurePath(still.path).parent == PurePath(other.path).parent
    same_stem = still.stem == other.stem
    same_camera_and_time = False
    if one.captured_at_s is not None and two.captured_at_s is not None:
        max_delay_s = MAX_SAME_NAME_DELAY_S if same_folder and same_stem else MAX_TWIN_DELAY_S
        if abs(one.captured_at_s - two.captured_at_s) > max_delay_s:
            return "different"
        same_camera_and_time = shorter != ""  # both files must name their camera
    if by_id:
        return "same"

    ids_differ = bool(one.unique_id and two.unique_id and one.unique_id != two.unique_id)
    if not same_stem:
        return "unclear" if same_camera_and_time and not ids_differ else "different"
    # File numbers and an unset clock can both start again on each memory card. So files in
    # different folders can agree in stem and time by chance, unless their times are reliable.
    can_trust_times = same_folder or timed.issuperset((one.digest, two.digest))
    if same_camera_and_time and can_trust_times and not ids_differ:
        return "same"
    # An equal stem alone means little across folders, except for RAW files, which people often
    # move to a folder of their own.
    has_raw = "raw" in (one.form, two.form)
    return "unclear" if same_folder or same_camera_and_time or has_raw else "different"
