"""Whether a changed file is an edit of the photo that it has overwritten, or another shot.

A wrong yes loses a photo, and a wrong no only keeps one twice. So a yes needs evidence.
"""

import math
from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING

from slackwater.kinds.builtin.campaign.clocks import reliably_timed
from slackwater.kinds.builtin.photos.results import Photo

if TYPE_CHECKING:
    from slackwater.vision.images.likeness import TinyImages


class Edits:
    """What several photos have in common identifies none, so this is given them all."""

    def __init__(self, remembered: Collection[Photo], found: Collection[Photo]) -> None:
        self._remembered, self._found = remembered, found

    def is_edit(self, old: Photo, new: Photo) -> bool:
        from slackwater.vision.images.likeness import is_same_picture, is_same_view  # NumPy

        if new.truncated and not old.truncated:
            return False
        tags_agree = (
            self._reliably_timed.issuperset((old.digest, new.digest))
            and old.camera == new.camera
            and not _times_differ(old, new)
        )
        if not (old.tiny_image and new.tiny_image):
            return tags_agree
        if tags_agree:
            # The cameras of a rig fire at once, and at one size. Another size is a crop.
            cropped = sorted((old.width, old.height)) != sorted((new.width, new.height))
            return cropped or is_same_view(old.tiny_image, new.tiny_image)
        if old.form == "video":
            return False  # two takes can start alike
        # Where not one pixel has changed, it is the tags that were corrected.
        if _tags_differ(old, new) and old.tiny_image != new.tiny_image:
            return False
        alike = is_same_picture(old.tiny_image, new.tiny_image)
        return alike and self._tiny_images.is_distinctive(old.digest)

    @cached_property
    def _reliably_timed(self) -> set[str]:
        return reliably_timed(self._remembered) | reliably_timed(self._found)

    @cached_property
    def _tiny_images(self) -> "TinyImages":
        from slackwater.vision.images.likeness import TinyImages

        return TinyImages({p.digest: p.tiny_image for p in self._remembered if p.tiny_image})


def _tags_differ(old: Photo, new: Photo) -> bool:
    """A tag that only one has says nothing, since editors drop them."""
    models = {old.camera_model, new.camera_model} - {""}
    return len(models) == 2 or _times_differ(old, new)


def _times_differ(old: Photo, new: Photo) -> bool:
    if old.captured_at_s is None or new.captured_at_s is None:
        return False
    earlier, later = sorted((old.captured_at_s, new.captured_at_s))
    return earlier not in (later, math.floor(later))  # an editor may drop the fraction
