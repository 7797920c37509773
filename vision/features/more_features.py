"""More features for a photo that is hard to match: finer ones, and those of simulated views.

A descriptor survives about 30° of change in the direction of view. Squeezing the image imitates a
look from further aside, as in ASIFT (Morel and Yu 2009), and so bridges a wider baseline.

The photo's first features keep their indices, so that earlier matches and models stay valid.
"""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from slackwater.vision.arrays import Indices
from slackwater.vision.features.extract import extract
from slackwater.vision.features.methods import MAX_FEATURES, Method
from slackwater.vision.images.masks import MaskedImage, without_bleed

FeatureArrays = Mapping[str, NDArray[Any]]
"""The arrays that `extract` gives."""

FINE_FEATURES = 8192
# The squeeze of a plane that is seen 56° from its normal. At this tilt, four directions suffice.
TILT = 1.8
TILT_DIRECTIONS_DEG = 0, 45, 90, 135
FEATURES_PER_VIEW = 2048
# Two features at one spot are the same blob if their sizes differ by less than this factor.
SAME_SIZE_FACTOR = 1.5
_NONE = -1


def add_features(
    first: FeatureArrays, pixel_size: float, fine: MaskedImage, coarse: MaskedImage, method: Method
) -> dict[str, NDArray[Any]]:
    """The features `first`, followed by those of the grey image `fine` and of views of `coarse`.

    A new feature within `pixel_size` of an earlier one takes its position. The track builder then
    sees one observation, and chains the matches that different views have found for it.
    """
    finer = extract(fine, method, FINE_FEATURES)
    features = _joined(first, _without_repeats(finer, first, pixel_size), pixel_size)
    # A thin strip may have no pixel left at the coarse size.
    for direction_deg in TILT_DIRECTIONS_DEG if coarse.pixels.size else ():
        features = _joined(features, _of_tilted_view(coarse, direction_deg, method), pixel_size)
    return {name: values[:MAX_FEATURES] for name, values in features.items()}


def _of_tilted_view(photo: MaskedImage, direction_deg: float, method: Method) -> FeatureArrays:
    """The features of the photo squeezed along one direction, in its own full-size pixels."""
    along = np.array([np.cos(np.radians(direction_deg)), np.sin(np.radians(direction_deg))])
    # A symmetric matrix rotates nothing on average, so the features' angles need no correction.
    squeeze = np.eye(2) - (1 - 1 / TILT) * np.outer(along, along)
    rows, columns = photo.pixels.shape
    corners = np.array([[0, 0], [columns, 0], [0, rows], [columns, rows]]) @ squeeze
    offset, size = -corners.min(axis=0), np.ceil(np.ptp(corners, axis=0)).astype(int).tolist()
    # OpenCV puts the first pixel's centre at (0, 0).
    matrix = np.column_stack([squeeze, offset + squeeze @ [0.5, 0.5] - 0.5])
    pixels = cv2.warpAffine(
        photo.pixels, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    # The mask also hides the view's corners, which lie outside the photo.
    visible = np.ones((rows, columns), bool) if photo.visible is None else photo.visible
    visible = without_bleed(cv2.warpAffine(visible * np.uint8(255), matrix, size))
    view = MaskedImage(np.asarray(pixels, np.uint8), 1.0, size[0], size[1], visible)

    found = extract(view, method, FEATURES_PER_VIEW)
    xy = (found["xy"] - offset) @ np.linalg.inv(squeeze) * photo.scale
    sizes = found["size"] * TILT**0.5 * photo.scale
    return found | {"xy": xy.astype(np.float32), "size": sizes.astype(np.float32)}


def _without_repeats(new: FeatureArrays, old: FeatureArrays, radius: float) -> FeatureArrays:
    """Drops the blobs that `old` has already. Two equal descriptors would fail the ratio test."""
    nearest = _nearest_within(new["xy"], old["xy"], radius)
    is_repeat = nearest != _NONE
    size_ratios = new["size"][is_repeat] / old["size"][nearest[is_repeat]]
    is_repeat[is_repeat] = np.abs(np.log(size_ratios)) < np.log(SAME_SIZE_FACTOR)
    return {name: values[~is_repeat] for name, values in new.items()}


def _joined(old: FeatureArrays, new: FeatureArrays, radius: float) -> FeatureArrays:
    """Appends features, and moves each onto the nearest old one within the radius."""
    joined = {name: np.concatenate([values, new[name]]) for name, values in old.items()}
    nearest = _nearest_within(new["xy"], old["xy"], radius)
    near = np.flatnonzero(nearest != _NONE)
    joined["xy"][len(old["xy"]) + near] = old["xy"][nearest[near]]
    return joined


def _nearest_within(queries: NDArray[Any], targets: NDArray[Any], radius: float) -> Indices:
    """For each of (n, 2) positions, the index of the nearest target within the radius, or _NONE.

    Of the targets in one cell of a grid with this spacing, only the first is considered.
    """
    nearest, least = np.full(len(queries), _NONE), np.full(len(queries), radius)
    if not len(targets):
        return nearest
    query_cells, target_cells = (np.floor(xy / radius) @ [1, 1j] for xy in (queries, targets))
    cells, first_in_cell = np.unique(target_cells, return_index=True)
    for step in (dx + 1j * dy for dx in (-1, 0, 1) for dy in (-1, 0, 1)):
        # Where the cell is empty this finds some other target, whose distance then decides.
        target = first_in_cell[np.searchsorted(cells, query_cells + step) % len(cells)]
        distance = np.hypot(*(queries - targets[target]).T)
        is_nearer = distance < least
        nearest[is_nearer], least[is_nearer] = target[is_nearer], distance[is_nearer]
    return nearest
