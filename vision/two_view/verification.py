"""The geometry of two uncalibrated views, from matches of which some are false."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from slackwater.vision.two_view.coherence import coherent
from slackwater.vision.two_view.ransac import usac

Floats = NDArray[np.float64]

# Models are estimated from this many matches at most, and then judge them all.
MAX_PROBES = 256
# A homography that explains this share of the inliers leaves too few to fix an epipole.
FLAT_SHARE = 0.85
# A transfer error holds both photos' noise in two directions; an epipolar error, in one.
TRANSFER_SLACK = 1.5
# One more than a fundamental matrix can always fit.
MIN_PROBES = 8


@dataclass(frozen=True)
class Geometry:
    inliers: NDArray[np.intp]
    flat: bool
    matrix: Floats
    """From the first photo to the second: a homography if `flat`, else a fundamental matrix."""


def verify(
    xy: NDArray[Any],
    frames: NDArray[Any],
    *,
    pixel_sizes: Floats,
    max_error: float,
    min_inliers: int,
    seed: int,
) -> Geometry | None:
    """The geometry that at least `min_inliers` of n matches fit, if there is one.

    xy           (n, 2, 2), each match's position in both photos
    frames       (n, 2) complex, each feature's size and angle
    pixel_sizes  (2,), each photo's unit for `max_error`
    """
    probes = evenly(len(xy), MAX_PROBES)
    # Half of the true matches may be too isolated to look coherent.
    needed = max(MIN_PROBES, min_inliers * len(probes) // len(xy) // 2)
    probes = probes[coherent(xy[probes], frames[probes])]
    if len(probes) < needed:
        return None

    first, second = (xy / pixel_sizes[:, None]).transpose(1, 0, 2)
    settings = usac(max_error=max_error, min_share=needed / len(probes), sample_size=7, seed=seed)
    fundamental = _fundamental(first[probes], second[probes], settings)
    fits = np.zeros(len(xy), bool)
    if fundamental is not None:
        fits = epipolar_errors(fundamental, first, second) < max_error
    if fits[probes].sum() >= needed:
        probes = probes[fits[probes]]

    max_transfer = TRANSFER_SLACK * max_error
    settings = usac(max_error=max_transfer, min_share=FLAT_SHARE, sample_size=4, seed=seed)
    homography, _ = cv2.findHomography(first[probes], second[probes], settings)
    on_plane = np.zeros(len(xy), bool)
    if homography is not None:
        on_plane = _transfer_errors(homography, first, second) < max_transfer

    flat = bool(on_plane.sum() >= FLAT_SHARE * fits.sum())
    if flat:
        # A plane leaves the epipole free to collect false matches, so those off it need neighbours.
        fits = on_plane | (fits & _coherent_with_others(xy, frames, fits & ~on_plane))
    inliers = np.flatnonzero(fits)
    # SIFT finds one spot at several angles, and such repeats are no further evidence.
    if len(np.unique(first[inliers, 0] + 1j * first[inliers, 1])) < min(min_inliers, 2 * needed):
        return None
    if len(inliers) < min_inliers:
        return None
    from_first, from_second = (np.diag([1 / size, 1 / size, 1]) for size in pixel_sizes)
    if flat:
        return Geometry(inliers, flat, np.linalg.inv(from_second) @ homography @ from_first)
    return Geometry(inliers, flat, from_second @ fundamental @ from_first)


def evenly(count: int, limit: int) -> NDArray[np.intp]:
    """At most `limit` of the indices below `count`, evenly spaced."""
    taken = min(count, limit)
    return np.arange(taken) * count // taken


def epipolar_errors(fundamental: NDArray[Any], first: Floats, second: Floats) -> Floats:
    """Sampson's distances of matches, (n, 2) in each photo."""
    in_second = first @ fundamental[:, :2].T + fundamental[:, 2]
    in_first = second @ fundamental[:2, :2] + fundamental[2, :2]
    algebraic = second[:, 0] * in_second[:, 0] + second[:, 1] * in_second[:, 1] + in_second[:, 2]
    slope = in_second[:, 0] ** 2 + in_second[:, 1] ** 2 + in_first[:, 0] ** 2 + in_first[:, 1] ** 2
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.abs(algebraic) / np.sqrt(slope))


def _fundamental(first: Floats, second: Floats, settings: cv2.UsacParams) -> NDArray[Any] | None:
    try:
        return cv2.findFundamentalMat(first, second, settings)[0]
    except cv2.error as error:
        # On some degenerate samples, USAC asserts that it has a model where it should give none.
        if "model.empty()" not in str(error):
            raise
        return None


def _transfer_errors(homography: NDArray[Any], first: Floats, second: Floats) -> Floats:
    moved = cv2.perspectiveTransform(first[None], homography)[0]
    return np.asarray(np.hypot(*(moved - second).T))


def _coherent_with_others(
    xy: NDArray[Any], frames: NDArray[Any], doubtful: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    tested = np.flatnonzero(doubtful)[:MAX_PROBES]
    passed = np.zeros(len(xy), bool)
    if len(tested):
        passed[tested] = coherent(xy[tested], frames[tested])
    return passed
