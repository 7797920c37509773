"""A geometrically verified pair of photos: one edge of the view graph."""

from typing import NamedTuple

from slackwater.vision.arrays import Floats


class PhotoPair(NamedTuple):
    first: int
    second: int
    inliers: int
    """The number of matches that fit `matrix`."""
    is_planar: bool
    """Whether a homography fits the matches: the scene is a plane, or the camera only rotated."""
    sample: Floats
    """(n, 2, 2): the positions of some inlier matches, in the first and in the second photo."""
    matrix: Floats
    """The homography if `is_planar`, or else the fundamental matrix, from first to second."""

    @property
    def photos(self) -> tuple[int, int]:
        return self.first, self.second
