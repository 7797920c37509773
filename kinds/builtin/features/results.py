"""The results of the `features.extract` kinds, keyed by photo digest."""

import msgspec

from slackwater.storage.assets import Asset
from slackwater.vision.features.methods import Method


class Features(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    """One photo's features."""

    method: Method
    count: int
    width: int
    height: int
    """The width and height are those of the full-size photo."""
    pixel_size: float
    """Full-size pixels per pixel of the reduced image in which the features were detected."""
    arrays: Asset
    """Holds `xy`, `size`, `angle` and `descriptors`, as `vision.features.extract` gives them."""
