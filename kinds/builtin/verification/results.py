"""The results of `geometric_verifier.run`, keyed by the two photos' digests (see `pair_key`)."""

import msgspec

from slackwater.storage.assets import Asset
from slackwater.vision.two_view.pair_thresholds import DEFAULTS, PairThresholds

# Enough matches to estimate a relative pose to a fraction of a degree, and few enough that the
# mapper can hold the samples of all pairs in memory.
SAMPLE_SIZE = 128


class Verified(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    """Two photos whose matches fit one rigid scene. The test uses no intrinsics.

    The track builder, which sees all pairs, may revise this verdict: see `Tracks.revised`.

    `arrays` holds, in the same pixels as the features:
      indices   (count, 2) uint16, the matches that fit
      sample    (at most SAMPLE_SIZE, 2, 2) float32, the positions of some of them in both photos
      matrix    (3, 3) float64, from the first photo to the second: a homography if `flat`, and
                a fundamental matrix if not
      outliers  (n, 2) uint16, all other matches
      still     (still_count, 2) uint16, the matches that keep their place in the frame
    """

    count: int
    flat: bool
    """One homography explains nearly all inliers: the scene is a plane, or the camera rotated.

    Only a focal length tells those two apart, and in neither case is the fundamental matrix unique.
    """
    arrays: Asset
    still_count: int = 0
    unmoved: bool = False
    """No motion leaves the still matches behind, so they were verified together with the rest."""
    thresholds: PairThresholds = DEFAULTS
    """The verifier's parameters, for verifying the pair again."""


class Rejected(msgspec.Struct, frozen=True, tag=True):
    """Two photos that show no common scene."""
