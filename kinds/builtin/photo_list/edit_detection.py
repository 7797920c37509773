"""Deciding whether a changed file is an edit of the photo that it overwrote, or another shot.

Mistaking another shot for an edit loses a photo, while the opposite mistake only keeps one twice.
So an edit must be shown by the EXIF tags or by the tiny images, which are small grey thumbnails.
The same camera model and capture time are not enough, because the cameras of a rig share both.
"""

import math
from collections import Counter
from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING

from slackwater.kinds.builtin.photo import Photo
from slackwater.kinds.builtin.photo_list.capture_times import reliably_timed

if TYPE_CHECKING:
    from slackwater.vision.images.tiny_comparison import TinyImages


class EditDetector:
    """Compares the photos of the previous list (`remembered`) with those on disk now (`found`).

    A time, id or picture that several photos share is not used to identify any of them.
    """

    def __init__(self, remembered: Collection[Photo], found: Collection[Photo]) -> None:
        self._remembered, self._found = remembered, found

    def is_edit(self, old: Photo, new: Photo) -> bool:
        if new.truncated and not old.truncated:
            return False  # a damaged copy must not replace the intact photo
        same_moment = (
            self._reliably_timed.issuperset((old.digest, new.digest))
            and old.camera == new.camera
            and not _times_differ(old, new)
        )
        if not (old.tiny_image and new.tiny_image):
            return same_moment and self._shares_serial_or_id(old, new)
        if same_moment:
            return self._is_retouched_or_cropped(old, new)
        return self._is_same_picture(old, new)

    def _is_retouched_or_cropped(self, old: Photo, new: Photo) -> bool:
        """The lenient test, for photos whose camera and capture time agree."""
        from slackwater.vision.images.tiny_comparison import is_crop, is_same_view

        if is_same_view(old.tiny_image, new.tiny_image):
            return True
        old_size, new_size = (old.width, old.height), (new.width, new.height)
        if sorted(old_size) == sorted(new_size):
            return False  # a crop would have changed the size
        # Trust the tags first, since `is_crop` cannot detect a tight, rotated or resized crop.
        if self._shares_serial_or_id(old, new):
            return True
        return is_crop(old.tiny_image, old_size, new.tiny_image, new_size)

    def _is_same_picture(self, old: Photo, new: Photo) -> bool:
        """The stricter test, for photos that camera and capture time do not show to be one shot."""
        from slackwater.vision.images.tiny_comparison import is_same_picture

        if old.form == "video":
            return False  # two takes can start with the same view
        # Differing tags mean another shot, unless the tiny images are identical: then the user has
        # only corrected the tags.
        if _tags_differ(old, new) and old.tiny_image != new.tiny_image:
            return False
        alike = is_same_picture(old.tiny_image, new.tiny_image)
        return alike and self._tiny_images.is_distinctive(old.digest)

    def _shares_serial_or_id(self, old: Photo, new: Photo) -> bool:
        """Whether both photos have the same camera serial number, or an id that no other shot has.

        Their `camera` keys must be equal. That key includes the serial number, so only one is
        checked.
        """
        from slackwater.vision.images.exif import has_serial_number

        if has_serial_number(old.camera):
            return True
        same_id = bool(old.unique_id) and old.unique_id == new.unique_id
        return same_id and old.unique_id not in self._repeated_ids

    @cached_property
    def _reliably_timed(self) -> set[str]:
        return reliably_timed(self._remembered) | reliably_timed(self._found)

    @cached_property
    def _repeated_ids(self) -> set[str]:
        """The ids that several shots have. Some phones write one id into every photo."""
        repeated = set()
        for photos in self._remembered, self._found:
            distinct = {photo.digest: (photo.unique_id, photo.form) for photo in photos}
            counts = Counter(distinct.values())
            repeated |= {unique_id for (unique_id, _), count in counts.items() if count > 1}
        return repeated

    @cached_property
    def _tiny_images(self) -> "TinyImages":
        from slackwater.vision.images.tiny_comparison import TinyImages

        return TinyImages({p.digest: p.tiny_image for p in self._remembered if p.tiny_image})


def _tags_differ(old: Photo, new: Photo) -> bool:
    """Whether camera model or time differ. A tag that one photo lacks may have been stripped."""
    models = {old.camera_model, new.camera_model} - {""}
    return len(models) == 2 or _times_differ(old, new)


def _times_differ(old: Photo, new: Photo) -> bool:
    if old.captured_at_s is None or new.captured_at_s is None:
        return False
    earlier, later = sorted((old.captured_at_s, new.captured_at_s))
    return earlier not in (later, math.floor(later))  # an editor may drop the fraction
