"""Moves each observation onto the very spot that its track's most central view shows.

A keypoint is found in each photo alone and at a small size, so it wanders with the viewpoint.
"""

import numpy as np

from slackwater.kinds.mapping import patches
from slackwater.kinds.mapping.arrays import Floats, Indices, rank_within
from slackwater.kinds.mapping.bundle import Bundle
from slackwater.kinds.mapping.pictures import Pictures

MIN_CORRELATION = 0.85
MAX_SHIFT_PX = 1.5
KEYPOINT_VARIANCE = 0.35**2  # of an observation that stays where it was found
# In the picture's pixels. No patch is better than this, since surfaces are not flat.
FLOOR_VARIANCE = 0.06**2
# Neighbouring pixels share their errors, so a fit's own variance is too hopeful.
OPTIMISM = 4


def sharpen(bundle: Bundle, pictures: Pictures) -> None:
    """Sets positions, and weights by which a typical observation counts 1."""
    rows = np.flatnonzero(bundle.used)
    reference = _references(bundle, rows)
    side = patches.SIDE + 2
    templates = np.zeros((len(bundle.points), side, side), np.uint8)
    offsets = np.zeros((len(bundle.points), 2))
    zoom = np.ones(len(bundle.registered))
    variance = np.full(len(bundle.xy), KEYPOINT_VARIANCE)

    def own(photo: int, *, is_reference: bool) -> Indices:
        seen = bundle.seen_by(photo)
        return seen[bundle.used[seen] & ((reference[bundle.track[seen]] == seen) == is_reference)]

    def cut(photo: int) -> None:
        picture, seen = pictures.get(photo), own(photo, is_reference=True)
        exact = picture.pixel_indices(bundle.xy[seen])
        nearest = np.rint(exact).astype(np.intp)
        templates[bundle.track[seen]] = patches.cut(picture.grey, nearest)
        offsets[bundle.track[seen]], zoom[photo] = exact - nearest, picture.zoom

    def align(photo: int) -> None:
        picture, seen = pictures.get(photo), own(photo, is_reference=False)
        tracks = bundle.track[seen]
        others = bundle.photo[reference[tracks]]
        linear = (
            _views_map(bundle, tracks, others, photo) * (zoom[photo] / zoom[others])[:, None, None]
        )
        start, offset = picture.pixel_indices(bundle.xy[seen]), offsets[tracks, :, None]
        warps = np.concatenate([linear, start[:, :, None] - linear @ offset], axis=2)
        correlation, spread = patches.align(picture.grey, templates[tracks], warps)

        shift = ((warps[:, :, :2] @ offset)[:, :, 0] + warps[:, :, 2] - start) / picture.zoom
        area = np.abs(linear[:, 0, 0] * linear[:, 1, 1] - linear[:, 0, 1] * linear[:, 1, 0])
        spread = (OPTIMISM * spread * area + FLOOR_VARIANCE) / picture.zoom**2
        good = (correlation > MIN_CORRELATION) & (np.hypot(*shift.T) < MAX_SHIFT_PX)
        good &= spread < KEYPOINT_VARIANCE
        bundle.xy[seen[good]] += shift[good]
        variance[seen[good]] = spread[good]

    photos = np.flatnonzero(bundle.registered).tolist()
    pictures.for_each(cut, photos)
    pictures.for_each(align, photos)
    # The reference is where the others were moved to, so it is as sure as the surest of them.
    np.minimum.at(variance, reference[bundle.track[rows]], variance[rows])
    bundle.weight = np.median(variance[rows]) / variance
    bundle.refresh_rays()


def _references(bundle: Bundle, rows: Indices) -> Indices:
    """For each track with a point, the observation that is nearest to the mean direction."""
    tracks = bundle.track[rows]
    sight = bundle.points[tracks] - bundle.centres[bundle.photo[rows]]
    sight /= np.linalg.norm(sight, axis=1, keepdims=True)
    mean = np.column_stack([np.bincount(tracks, axis, len(bundle.points)) for axis in sight.T])
    central = rank_within(tracks, -(sight * mean[tracks]).sum(axis=1)) == 0
    reference = np.full(len(bundle.points), -1)
    reference[tracks[central]] = rows[central]
    return reference


def _views_map(bundle: Bundle, tracks: Indices, references: Indices, photo: int) -> Floats:
    """(n, 2, 2), from offsets in the references to this photo, for surfaces that face the former."""
    points, to_reference = bundle.points[tracks], bundle.rotations[references]
    depth = ((points - bundle.centres[references]) * to_reference[:, 2]).sum(axis=1)
    sideways = to_reference[:, :2].mT * (depth / bundle.lenses.focal(references))[:, None, None]
    rotation = bundle.rotations[photo]
    seen, moved = (points - bundle.centres[photo]) @ rotation.T, rotation @ sideways
    near = 1 / seen[:, 2, None, None]
    flat = moved[:, :2] - seen[:, :2, None] * near * moved[:, 2:]
    return np.asarray(bundle.lenses.focal(photo) * near * flat)
