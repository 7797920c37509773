"""Counts the points that photos have in common."""

import numpy as np

from slackwater.vision.arrays import Indices, group_starts
from slackwater.vision.jit.kernels import kernel
from slackwater.vision.mapping.reconstruction import Reconstruction


class Covisibility:
    def __init__(self, model: Reconstruction) -> None:
        self._rows = np.flatnonzero(model.is_inlier)
        self._starts = group_starts(model.track_length[model.triangulated_tracks()])
        self._photo = model.photo[self._rows]
        self.counts = np.zeros((len(model.registered),) * 2, np.intp)
        """(n, n): the points that each two photos share. The diagonal has each photo's points."""
        _count(self._starts, self._photo, self.counts)

    def isolated_observations(self, min_count: int) -> Indices:
        """Returns the rows whose photo shares fewer points with every other photo of the track."""
        most = np.zeros(len(self._rows), np.intp)
        _find_most_shared(self._starts, self._photo, self.counts, most)
        return self._rows[most < min_count]


@kernel
def _count(starts: Indices, photo: Indices, counts: Indices) -> None:
    for point in range(len(starts) - 1):
        for one in range(starts[point], starts[point + 1]):
            for other in range(starts[point], starts[point + 1]):
                counts[photo[one], photo[other]] += 1


@kernel
def _find_most_shared(starts: Indices, photo: Indices, counts: Indices, most: Indices) -> None:
    for point in range(len(starts) - 1):
        for one in range(starts[point], starts[point + 1]):
            for other in range(starts[point], starts[point + 1]):
                if other != one and counts[photo[one], photo[other]] > most[one]:
                    most[one] = counts[photo[one], photo[other]]
