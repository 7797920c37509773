"""The results of `visual_index.update`, keyed by photo digest."""

import msgspec

from slackwater.storage.assets import Asset


class Indexed(msgspec.Struct, frozen=True, tag=True):
    """One photo's part of the visual index.

    `arrays` holds `codes`, (n, 32) uint8: a 256-bit locality-sensitive hash of the descriptor of
    each of the photo's n largest-scale features.
    """

    arrays: Asset
