"""Finds each photo's place in capture order, its session in that order, and its folder."""

from collections.abc import Iterable

from slackwater.kinds.builtin.photo import Photo
from slackwater.vision.geo.capture import Capture
from slackwater.vision.retrieval.capture_order import in_capture_order

MIN_PAUSE_S = 90.0  # landing and changing a battery take longer than this, and a turn far less


def captures_of(photos: Iterable[Photo]) -> dict[str, Capture]:
    """Returns the captures by digest. They hold no name, so renaming alone recomputes nothing."""
    from slackwater.vision.images.exif import camera_body

    by_digest = {photo.digest: photo for photo in photos}
    # Two drones of one make may fly at once, so each body's photos are kept together.
    series: dict[tuple[str, str], list[Photo]] = {}
    for photo in (by_digest[each.digest] for each in in_capture_order(by_digest.values())):
        series.setdefault((photo.scan_set, camera_body(photo.camera)), []).append(photo)

    captures: dict[str, Capture] = {}
    session = 0
    for ordered in series.values():
        for before, photo in zip([None, *ordered], ordered, strict=False):
            session += before is None or _has_pause(before, photo)
            captures[photo.digest] = Capture(len(captures), session)
    return captures


def folder_of(photo: Photo) -> str:
    """Returns a key that is equal for the photos of one folder of one scan set."""
    return f"{photo.scan_set}/{photo.name.rpartition('/')[0]}"


def _has_pause(before: Photo, after: Photo) -> bool:
    if before.captured_at_s is None or after.captured_at_s is None:
        return False
    return after.captured_at_s - before.captured_at_s > MIN_PAUSE_S
