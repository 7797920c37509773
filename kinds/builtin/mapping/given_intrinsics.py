"""Decides which of the user's intrinsics each photo gets, and refuses those that cannot be meant.

A selector names a camera's model in EXIF, a scan set, or a folder within a scan set. The views of
panoramas get no intrinsics, since their cameras are known exactly.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from slackwater.errors import UsageError
from slackwater.kinds.builtin.photo import Photo
from slackwater.kinds.builtin.photo_list.results import DEVELOPED_FOLDER
from slackwater.vision.cameras.intrinsics import Intrinsics

# A principal point further from the centre than this share of a side was probably calibrated for
# another image size.
MAX_OFF_CENTRE = 0.2
# Lenses are centred to within about this share of the longer side. A principal point that is so
# only for the image turned on its side was calibrated on turned images.
USUAL_OFF_CENTRE = 0.03
# The widest fisheye has a focal length of over a tenth of the longer side. Less than this share is
# not in pixels, but in millimetres or in image widths.
MIN_FOCAL_SHARE = 0.05
MAX_LISTED = 12  # the most selectors of one sort that an error lists


def assign(given: Sequence[Intrinsics], photos: Iterable[Photo]) -> dict[str, Intrinsics]:
    """The intrinsics of the photos that get any, by digest. Refuses two selectors for one photo."""
    photos = _selectable(photos)
    for_the_rest = next((each for each in given if not each.selector), None)
    assigned = {}
    for photo in photos:
        selected = [each for each in given if each.selector and _matches(each.selector, photo)]
        if len(selected) > 1:
            raise UsageError(
                f"intrinsics: both @{selected[0].selector} and @{selected[1].selector} match "
                f"{photo.name}, which can have only one lens; {_selectors_of(photos)}"
            )
        if intrinsics := selected[0] if selected else for_the_rest:
            assigned[photo.digest] = intrinsics
    return assigned


def check_selectors_match(given: Sequence[Intrinsics], photos: Iterable[Photo]) -> None:
    photos = _selectable(photos)
    for selector in filter(None, (each.selector for each in given)):
        if not any(_matches(selector, photo) for photo in photos):
            raise UsageError(f"intrinsics: @{selector} matches no photo; {_selectors_of(photos)}")


def check_lengths_fit(given: Sequence[Intrinsics], photos: Sequence[Photo]) -> None:
    """Refuses lengths that were calibrated for other pixels than those of their photos."""
    assigned = assign(given, photos)
    members = defaultdict(list)
    for photo in photos:
        if (intrinsics := assigned.get(photo.digest)) and intrinsics.has_lengths:
            members[intrinsics].append(photo)
    for intrinsics, (first, *others) in members.items():
        subject = f"intrinsics for @{intrinsics.selector}" if intrinsics.selector else "intrinsics"
        for other in others:
            if cause := _why_not_shared(intrinsics, first, other, photos):
                raise UsageError(f"{subject} {cause}")
        if cause := _why_unfit(intrinsics, first):
            raise UsageError(f"{subject} {cause}")


def _why_not_shared(
    intrinsics: Intrinsics, one: Photo, other: Photo, photos: Sequence[Photo]
) -> str | None:
    if (one.width, one.height) == (other.width, other.height):
        return None
    sizes = f"{_size_of(one)} and {_size_of(other)}"
    if (one.width, one.height) != (other.height, other.width):
        return (
            f"fit only one image size, but {sizes} (give the camera model without its lengths, "
            f"or a lens for each size as LENS@SELECTOR; {_selectors_of(_selectable(photos))})"
        )
    if intrinsics.depends_on_orientation:
        return (
            f"fit only one orientation, but {sizes}, and EXIF does not say which way they were "
            "turned (give only f and radial terms, or use the camera's own files)"
        )
    return None


def _why_unfit(intrinsics: Intrinsics, photo: Photo) -> str | None:
    values, width, height = intrinsics.values, photo.width, photo.height
    cx, cy = values.get("cx", width / 2), values.get("cy", height / 2)
    centre = f"put the centre at ({cx:g}, {cy:g}), but {_size_of(photo)}"
    side = max(width, height)
    off_centre = math.dist((cx, cy), (width / 2, height / 2))
    off_turned_centre = math.dist((cy, cx), (width / 2, height / 2))
    if off_turned_centre < USUAL_OFF_CENTRE * side < off_centre / 2:
        return (
            f"{centre} on the sensor (they seem to be for images turned on their side; OpenCV's "
            "imread turns them by EXIF, unless it gets IMREAD_IGNORE_ORIENTATION)"
        )
    if max(abs(cx / width - 0.5), abs(cy / height - 0.5)) > MAX_OFF_CENTRE:
        return f"{centre} (give them in full-size pixels)"
    if (focal := min(values.get("fx", side), values.get("fy", side))) < MIN_FOCAL_SHARE * side:
        return (
            f"have a focal length of {focal:g}, but {_size_of(photo)} "
            "(give it in full-size pixels, not in millimetres)"
        )
    return None


def _size_of(photo: Photo) -> str:
    return f"{photo.name} has {photo.width} x {photo.height} pixels"


def _selectable(photos: Iterable[Photo]) -> list[Photo]:
    return [photo for photo in photos if not (photo.view or photo.panorama)]


def _matches(selector: str, photo: Photo) -> bool:
    folder = "/".join(_folders(photo))
    return selector == photo.camera_model or f"/{selector}/" in f"/{folder}/"


def _folders(photo: Photo) -> list[str]:
    """The photo's scan set, followed by the folders in its original's name."""
    name = photo.name.removeprefix(f"{DEVELOPED_FOLDER}/") if photo.developed else photo.name
    return [photo.scan_set, *name.split("/")[:-1]]


def _selectors_of(photos: Sequence[Photo]) -> str:
    """Words what a selector could name."""
    sorts = {
        "folders": {folder for photo in photos for folder in _folders(photo)},
        "camera models": {photo.camera_model for photo in photos},
    }
    lists = [f"the {sort} {_listed(names - {''})}" for sort, names in sorts.items() if any(names)]
    if not lists:
        return "no photo has a folder or a camera model to name (360° photos take no intrinsics)"
    return f"a selector can name {', or '.join(lists)}"


def _listed(names: set[str]) -> str:
    shown = ", ".join(f'"{name}"' for name in sorted(names)[:MAX_LISTED])
    return shown if len(names) <= MAX_LISTED else f"{shown} and {len(names) - MAX_LISTED:,} more"
