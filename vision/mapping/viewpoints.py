"""Groups the photos that were taken from one spot, such as a tripod's frames.

They see the same points with the same errors, so they are no independent evidence.
"""

import numpy as np

from slackwater.vision.arrays import Indices
from slackwater.vision.mapping.reconstruction import Reconstruction

SAME_SPOT_SHARE = 0.005  # of the distance to the points; the parallax is then under 0.3°
_SAMPLED_POINTS = 50  # enough for a median distance


def viewpoints(model: Reconstruction) -> Indices:
    """Returns each photo's viewpoint, as the index of a photo there, or -1 if it has none."""
    viewpoint = np.full(len(model.registered), -1)
    for photo in np.flatnonzero(model.registered).tolist():
        rows = model.observations_of(photo)
        rows = rows[model.is_inlier[rows]][:_SAMPLED_POINTS]
        if viewpoint[photo] < 0 and len(rows):
            centre = model.centres[photo]
            distance = np.median(np.linalg.norm(model.points[model.track[rows]] - centre, axis=1))
            is_near = np.linalg.norm(model.centres - centre, axis=1) <= SAME_SPOT_SHARE * distance
            viewpoint[is_near & model.registered & (viewpoint < 0)] = photo
    return viewpoint


def count_viewpoints(model: Reconstruction) -> int:
    return int(np.count_nonzero(viewpoints(model) == np.arange(len(model.registered))))
