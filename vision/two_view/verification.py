"""Geometric verification: fitting a fundamental matrix or a homography to a pair's matches."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from slackwater.vision.arrays import Floats
from slackwater.vision.two_view.coherence import CoherenceOptions, coherent
from slackwater.vision.two_view.degenerate import matrix_or_none
from slackwater.vision.two_view.ransac import usac_settings


class VerificationOptions(NamedTuple):
    """The thresholds of geometric verification."""

    max_error: float
    """The largest Sampson distance of an inlier, in pixels of the images searched for features."""
    min_inliers: int
    max_subset: int = 256
    """Models are estimated from at most this many matches, and then tested on all of them."""
    min_subset: int = 8
    """The fewest coherent matches for RANSAC: one more than a fundamental matrix always fits."""
    flat_share: float = 0.85
    """A pair is flat if a homography fits this share of the fundamental matrix's inliers.

    The remaining inliers are then too few to determine the epipole.
    """
    transfer_error_factor: float = 1.5
    """Scales `max_error` for a homography, whose error has two dimensions instead of one."""
    coherence: CoherenceOptions = CoherenceOptions()
    """The test before RANSAC, for coherent matches: those that move with their neighbours."""


@dataclass(frozen=True)
class TwoViewGeometry:
    inliers: NDArray[np.intp]
    """Indices into the matches."""
    flat: bool
    """One homography explains nearly all inliers: the scene is a plane, or the camera rotated."""
    matrix: Floats
    """Maps the first photo to the second: a homography if `flat`, else a fundamental matrix."""


def verify(
    xy: NDArray[Any],
    size_angle: NDArray[Any],
    pixel_sizes: Floats,
    options: VerificationOptions,
    seed: int,
) -> TwoViewGeometry | None:
    """The geometry that at least `options.min_inliers` of n matches fit, if there is one.

    xy           (n, 2, 2), each match's position in both photos
    size_angle   (n, 2) complex, `size * exp(1j * angle)` of each match's two features
    pixel_sizes  (2,), each photo's pixels per pixel of the image that was searched for features
    """
    max_error, min_inliers = options.max_error, options.min_inliers
    subset = evenly_spaced(len(xy), options.max_subset)
    # Scale `min_inliers` to the subset, and halve it: half of the true matches may be too isolated
    # to look coherent.
    needed = max(options.min_subset, min_inliers * len(subset) // len(xy) // 2)
    subset = subset[coherent(xy[subset], size_angle[subset], options.coherence)]
    if len(subset) < needed:
        return None

    first, second = (xy / pixel_sizes[:, None]).transpose(1, 0, 2)
    settings = usac_settings(
        max_error=max_error, min_share=needed / len(subset), sample_size=7, seed=seed
    )
    fundamental = matrix_or_none(cv2.findFundamentalMat, first[subset], second[subset], settings)
    fits = np.zeros(len(xy), bool)
    if fundamental is not None:
        fits = epipolar_errors(fundamental, first, second) < max_error
    if fits[subset].sum() >= needed:
        subset = subset[fits[subset]]

    max_transfer = options.transfer_error_factor * max_error
    settings = usac_settings(
        max_error=max_transfer, min_share=options.flat_share, sample_size=4, seed=seed
    )
    homography = matrix_or_none(cv2.findHomography, first[subset], second[subset], settings)
    on_plane = np.zeros(len(xy), bool)
    if homography is not None:
        on_plane = transfer_errors(homography, first, second) < max_transfer

    flat = bool(on_plane.sum() >= options.flat_share * fits.sum())
    if flat:
        # On a plane the epipole is free, and can fit false matches. So the matches off the plane
        # count only if they are coherent with each other.
        fits = on_plane | (fits & _coherent_among(fits & ~on_plane, xy, size_angle, options))
    matrix, inliers = homography if flat else fundamental, np.flatnonzero(fits)
    # Features at one position, which differ only in size or angle, count only once here.
    spots = np.sort(xy[:, 0].take(inliers, axis=0).astype(np.float32).view(np.uint64), axis=None)
    distinct_spots = 1 + np.count_nonzero(np.diff(spots))
    are_enough = distinct_spots >= min(min_inliers, 2 * needed) and len(inliers) >= min_inliers
    if matrix is None or not are_enough:
        return None
    from_first, from_second = (np.diag([1 / size, 1 / size, 1]) for size in pixel_sizes)
    if flat:
        return TwoViewGeometry(inliers, flat, np.linalg.inv(from_second) @ matrix @ from_first)
    return TwoViewGeometry(inliers, flat, from_second @ matrix @ from_first)


def evenly_spaced(count: int, limit: int) -> NDArray[np.intp]:
    """At most `limit` of the indices below `count`, evenly spaced."""
    taken = min(count, limit)
    return np.arange(taken) * count // taken


def epipolar_errors(fundamental: NDArray[Any], first: Floats, second: Floats) -> Floats:
    """The Sampson distances of n matches, whose positions are (n, 2) in each photo."""
    in_second = first @ fundamental[:, :2].T + fundamental[:, 2]
    in_first = second @ fundamental[:2, :2] + fundamental[2, :2]
    algebraic = second[:, 0] * in_second[:, 0] + second[:, 1] * in_second[:, 1] + in_second[:, 2]
    slope = in_second[:, 0] ** 2 + in_second[:, 1] ** 2 + in_first[:, 0] ** 2 + in_first[:, 1] ** 2
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.abs(algebraic) / np.sqrt(slope))


def transfer_errors(homography: NDArray[Any], first: Floats, second: Floats) -> Floats:
    """The distances in the second photo by which a homography misses n matches."""
    moved = cv2.perspectiveTransform(first[None], homography)[0]
    return np.asarray(np.hypot(*(moved - second).T))


def _coherent_among(
    chosen: NDArray[np.bool_],
    xy: NDArray[Any],
    size_angle: NDArray[Any],
    options: VerificationOptions,
) -> NDArray[np.bool_]:
    """Marks the chosen matches that are coherent with other chosen ones."""
    tested = np.flatnonzero(chosen)[: options.max_subset]
    passed = np.zeros(len(xy), bool)
    if len(tested):
        passed[tested] = coherent(xy[tested], size_angle[tested], options.coherence)
    return passed
