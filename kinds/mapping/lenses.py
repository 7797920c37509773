"""The cameras' intrinsics: a pinhole with two radial terms.

The mapper measures in pixels of the image that was searched for features, from the image's centre.
One threshold then suits photos of every size.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from slackwater.kinds.mapping.arrays import Floats, Indices, Mask

FOCAL, CX, CY, K1, K2 = range(5)
PARAMETERS = 5
UNDISTORTING_STEPS = 8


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

    def copy(self) -> Self:
        return replace(self, values=self.values.copy(), expected_focal=self.expected_focal.copy())

    def regrouped(self, groups: Indices) -> Self:
        """Gives the photos of each group one camera, which starts as that of the group's first."""
        _, first, of_photo = np.unique(groups, return_index=True, return_inverse=True)
        old = self.of_photo[first]
        return type(self)(
            of_photo, self.values[old], self.expected_focal[old], self.stated[old], self.side[old]
        )

    def focal(self, photos: Indices | int) -> Floats:
        return self.values[self.of_photo[photos], FOCAL]

    def rays(self, photos: Indices | int, xy: Floats) -> Floats:
        """Where the rays of (n, 2) pixels meet the plane z = 1."""
        focal, cx, cy, k1, k2 = self.values[self.of_photo[photos]].T
        x, y = (xy[:, 0] - cx) / focal, (xy[:, 1] - cy) / focal
        scale = np.ones(len(xy))
        if np.any(k1) or np.any(k2):
            distorted = x * x + y * y
            for _ in range(UNDISTORTING_STEPS):
                r2 = distorted * scale * scale
                # Newton's method, held back where a strong distortion folds over.
                slope = np.maximum(1 + r2 * (3 * k1 + 5 * k2 * r2), 0.2)
                scale = (scale - (scale * (1 + r2 * (k1 + k2 * r2)) - 1) / slope).clip(0.3, 3)
        return np.column_stack([x * scale, y * scale])
