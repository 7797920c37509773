"""Finds camera centres and points from the directions between them alone (Pan et al. 2024).

The cost of an observation is a robust function of `direction - scale * (point - centre)`, with a
free scale. It is bounded, so false matches do little harm, and it needs no first guess. Scales and
positions are solved for in turn (Zhuang, Cheong and Lee 2018).
"""

from dataclasses import dataclass

import numpy as np

from slackwater.vision.arrays import Floats, Indices, group_sums


@dataclass(frozen=True, kw_only=True)
class GlobalPositioningOptions:
    iterations: int = 150
    loss_scales: tuple[float, float] = (0.5, 0.02)
    """The Cauchy loss's scale, the sine of an angle, shrinks from the first to the second."""
    min_scale_share: float = 0.01
    """A point behind its camera gets this share of the median scale, so that it still pulls."""


def position_cameras(
    camera: Indices, point: Indices, directions: Floats, options: GlobalPositioningOptions
) -> Floats:
    """Returns the (n, 3) centres, up to a shift and a scale.

    Each observation has a camera and a point, which are numbered from 0, and the (3,) unit vector
    from the one to the other. The observations must connect all cameras.
    """
    # Imported here, since SciPy is slow to load and few sets come this far.
    from scipy.sparse import csr_array

    camera_count, point_count = camera.max() + 1, point.max() + 1
    centres, scales, robust = np.zeros((camera_count, 3)), np.ones(len(point)), np.ones(len(point))
    for loss_scale in np.geomspace(*options.loss_scales, options.iterations):
        # With the scales held, the three axes share one weighted Laplacian. Eliminate the points.
        weights, pulls = robust * scales**2, (robust * scales)[:, None] * directions
        links = csr_array((weights, (camera, point)), (camera_count, point_count))
        of_points, on_points = np.bincount(point, weights), group_sums(point, pulls, point_count)
        shares = csr_array((weights / of_points[point], (camera, point)), links.shape)
        laplacian = np.diag(np.bincount(camera, weights)) - (shares @ links.T).toarray()
        right_side = shares @ on_points - group_sums(camera, pulls, camera_count)
        centres[1:] = np.linalg.solve(laplacian[1:, 1:], right_side[1:])  # camera 0 stays
        points = (on_points + links.T @ centres) / of_points[:, None]

        offsets = points[point] - centres[camera]
        scales = (offsets * directions).sum(axis=1) / np.square(offsets).sum(axis=1).clip(min=1e-30)
        scales = scales.clip(min=options.min_scale_share * np.median(np.abs(scales)))
        squared_errors = np.square(directions - scales[:, None] * offsets).sum(axis=1)
        robust = 1 / (1 + squared_errors / loss_scale**2)
    return centres
