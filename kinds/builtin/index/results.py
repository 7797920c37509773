"""The results of `visual_index.update`, keyed by photo digest."""

import msgspec

from slackwater.storage.assets import Asset


class Indexed(msgspec.Struct, frozen=True, tag=True):
    """One photo's part of the visual index.

    `arrays` holds, for the photo's n largest-scale features:
      codes  (n, 32) uint8, a 256-bit locality-sensitive hash of each descriptor
      xy     (n, 2) float32, in pixels of the image that was searched for features
    """

    arrays: Asset
