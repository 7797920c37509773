"""What geometric verification demands of a pair. This module loads no NumPy."""

from typing import NamedTuple

# A touch on the tripod, vibration or a lens's stabiliser shifts all still content by up to this.
MAX_SHAKE_PX = 8.0


class PairThresholds(NamedTuple):
    max_error: float
    """The largest Sampson distance of an inlier, in pixels of the images searched for features."""
    min_inliers: int
    min_inlier_share: float

    def inliers_needed(self, match_count: int) -> int:
        return max(self.min_inliers, round(self.min_inlier_share * match_count))


DEFAULTS = PairThresholds(max_error=1.5, min_inliers=15, min_inlier_share=0.25)
