"""Finds the matches that move with their neighbours, which false matches seldom do.

The sizes and angles of a match's two features predict where the matches near it should land
(as in Cavalli et al. 2020). Testing that costs far less than a RANSAC that finds nothing.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class CoherenceOptions(NamedTuple):
    """When a match counts as moving with its neighbours."""

    neighbourhood: float = 0.3
    """The radius within which matches are neighbours, as a share of the matches' extent.

    Farther apart, perspective makes the prediction too poor.
    """
    tolerance: float = 0.6
    """The allowed residual, as a share of the predicted offset. It allows for foreshortening."""
    min_agreeing: int = 2
    """A match needs this many agreeing neighbours. A single one agrees by chance too often."""


def coherent(
    xy: NDArray[Any], size_angle: NDArray[Any], options: CoherenceOptions
) -> NDArray[np.bool_]:
    """Marks the coherent ones among n matches, in O(n²) time and memory.

    xy          (n, 2, 2), each match's position in both photos
    size_angle  (n, 2) complex, `size * exp(1j * angle)` of each match's two features
    """
    first, second = (xy[..., 0] + 1j * xy[..., 1]).astype(np.complex64).T
    similarity = (size_angle[:, 1] / size_angle[:, 0]).astype(np.complex64)
    offset = first - first[:, None]
    distance = np.abs(offset)
    residual = np.abs(second - second[:, None] - similarity[:, None] * offset)
    agrees = residual < options.tolerance * np.abs(similarity)[:, None] * distance
    agrees &= distance < options.neighbourhood * distance.max()
    return np.asarray(np.count_nonzero(agrees & agrees.T, axis=1) >= options.min_agreeing)
