"""Finds the matches that move with their neighbours, which false matches seldom do.

The sizes and angles of a match's two features predict where the matches near it should land
(as in Cavalli et al. 2020). Testing that costs far less than a RANSAC that finds nothing.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# As a share of the matches' extent. Further off, perspective defeats a similarity.
NEIGHBOURHOOD = 0.3
# As a share of the predicted offset. It allows for the foreshortening that descriptors survive.
TOLERANCE = 0.6
# One neighbour agrees by chance too often.
MIN_AGREEING = 2


def coherent(xy: NDArray[Any], frames: NDArray[Any]) -> NDArray[np.bool_]:
    """Marks the coherent ones among n matches, at a cost of n squared.

    xy      (n, 2, 2), each match's position in both photos
    frames  (n, 2) complex, each feature's size and angle
    """
    first, second = (xy[..., 0] + 1j * xy[..., 1]).astype(np.complex64).T
    similarity = (frames[:, 1] / frames[:, 0]).astype(np.complex64)
    offset = first - first[:, None]
    distance = np.abs(offset)
    miss = np.abs(second - second[:, None] - similarity[:, None] * offset)
    agrees = miss < TOLERANCE * np.abs(similarity)[:, None] * distance
    agrees &= distance < NEIGHBOURHOOD * distance.max()
    return np.asarray(np.count_nonzero(agrees & agrees.T, axis=1) >= MIN_AGREEING)
