"""What the `features.extract` kinds give for each photo. Their items' keys are photo digests."""

from typing import Literal

import msgspec

from slackwater.storage.assets import Asset

Method = Literal["orb", "sift", "rootsift"]

# These bounds let the matchers keep every product and sum in 16 bits.
MAX_SIFT_VALUE = 127
MAX_SIFT_SQUARED_NORM = 2**15 - 1
# Indices of features are stored in 16 bits.
MAX_FEATURES = 2**15


class Features(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    """One photo's features, coarsest first.

    `arrays` holds, for n features:
      xy           (n, 2) float32, in the photo's full-size pixels, whose first centre is (0.5, 0.5)
      size         (n,) float32, the diameter of the feature in those pixels
      angle        (n,) float32, radians from the x axis towards the y axis
      descriptors  (n, 32) uint8 for ORB; (n, 128) uint8 for SIFT, within the bounds above
    """

    method: Method
    count: int
    width: int
    height: int
    pixel_size: float
    """Full-size pixels per pixel of the image that was searched: the unit of keypoint noise."""
    arrays: Asset
