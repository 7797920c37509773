"""The cameras' intrinsics: a pinhole or an equidistant fisheye, with two radial terms.

The mapper measures in pixels of the image that was searched for features, from the image's centre.
One threshold then suits photos of every size.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from slackwater.vision.arrays import Floats, Indices, Mask
from slackwater.vision.jit.kernels import kernel

FOCAL, CX, CY, K1, K2 = range(5)
PARAMETERS = 5
UNDISTORTING_STEPS = 8
CONVERGED = 1e-7
MAX_ANGLE = math.radians(89)  # from the axis; beyond, a ray misses the plane z = 1


@dataclass
class Lenses:
    of_photo: Indices
    values: Floats
    """(cameras, 5): focal length, principal point and radial terms."""
    expected_focal: Floats
    stated: Mask
    """Whether the expected focal length is from EXIF, and not a guess from the photos."""
    side: Floats
    """The longer side of the image."""
    fisheye: Mask
    values_given: bool = False
    projection_given: bool = False

    def copy(self) -> Self:
        return self.regrouped(self.of_photo)

    def regrouped(self, groups: Indices) -> Self:
        """Gives the photos of each group one camera, which starts as that of the group's first."""
        _, first, of_photo = np.unique(groups, return_index=True, return_inverse=True)
        old = self.of_photo[first]
        return replace(
            self,
            of_photo=of_photo,
            values=self.values[old],
            expected_focal=self.expected_focal[old],
            stated=self.stated[old],
            side=self.side[old],
            fisheye=self.fisheye[old],
        )

    def focal(self, photos: Indices | int) -> Floats:
        return np.asarray(self.values[self.of_photo[photos], FOCAL])

    def rays(self, photos: Indices | int, xy: Floats) -> Floats:
        """Where the rays of (n, 2) pixels meet the plane z = 1."""
        rays = np.array(xy, np.float64, order="C")
        _undistort(np.full(len(xy), self.of_photo[photos]), self.values, self.fisheye, rays)
        return rays


@kernel
def _undistort(cameras: Indices, values: Floats, fisheye: Mask, xy: Floats) -> None:
    for row in range(len(xy)):
        camera = cameras[row]
        x = (xy[row, 0] - values[camera, CX]) / values[camera, FOCAL]
        y = (xy[row, 1] - values[camera, CY]) / values[camera, FOCAL]
        k1, k2 = values[camera, K1], values[camera, K2]
        distorted, scale = x * x + y * y, 1.0
        for _ in range(UNDISTORTING_STEPS):
            r2 = distorted * scale * scale
            excess = scale * (1 + r2 * (k1 + k2 * r2)) - 1
            if abs(excess) < CONVERGED:
                break
            # Newton's method, held back where a strong distortion folds over.
            slope = 1 + r2 * (3 * k1 + 5 * k2 * r2)
            scale -= excess / (slope if slope > 0.2 else 0.2)
            scale = 0.3 if scale < 0.3 else 3.0 if scale > 3 else scale
        if fisheye[camera] and distorted > 0:
            angle = scale * math.sqrt(distorted)
            scale *= math.tan(angle if angle < MAX_ANGLE else MAX_ANGLE) / angle
        xy[row, 0], xy[row, 1] = x * scale, y * scale
