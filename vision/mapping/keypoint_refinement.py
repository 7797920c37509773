"""Moves each observation onto the very spot that its track's most central view shows.

A keypoint is found in each photo alone and at a small size, so it wanders with the viewpoint.
"""

import numpy as np

from slackwater.vision.arrays import Floats, Indices, Mask, sums_by
from slackwater.vision.mapping import patches
from slackwater.vision.mapping.pictures import Pictures
from slackwater.vision.mapping.reconstruction import KEYPOINT_VARIANCE, Bundle

MIN_CORRELATION = 0.85
MAX_SHIFT_PX = 1.5
# In the picture's pixels. No patch is better than this, since surfaces are not flat.
FLOOR_VARIANCE = 0.06**2
# Neighbouring pixels share their errors, so a fit's own variance is too hopeful.
OPTIMISM = 4
NEIGHBOURS_PER_PHOTO = 3
MAX_ANCHOR_VARIANCE = 0.9 * KEYPOINT_VARIANCE


def sharpen(bundle: Bundle, pictures: Pictures, new: Mask) -> None:
    """Sets the positions and colours of the tracks that the `new` photos see.

    It also sets all weights, by which a typical observation counts 1.
    """
    chosen = np.zeros(len(bundle.points), np.bool_)
    chosen[bundle.track[bundle.used & new[bundle.photo]]] = True
    active = bundle.used & chosen[bundle.track]
    active &= _with_neighbours(new, bundle.photo[active])[bundle.photo]
    anchors = _anchors(bundle, np.flatnonzero(active), new)
    anchored = anchors >= 0
    active &= new[bundle.photo] | ~anchored[bundle.track]
    bundle.variance[active] = KEYPOINT_VARIANCE
    active[anchors[anchored]] = True
    rows = np.flatnonzero(active)
    reference = np.where(anchored, anchors, _references(bundle, rows))
    side = patches.SIDE + 2
    templates = np.zeros((len(bundle.points), side, side), np.uint8)
    offsets = np.zeros((len(bundle.points), 2))
    zoom = np.ones(len(bundle.registered))
    variance = bundle.variance

    def own(photo: int, *, is_reference: bool) -> Indices:
        seen = bundle.seen_by(photo)
        seen = seen[active[seen]]
        return np.compress((reference[bundle.track[seen]] == seen) == is_reference, seen)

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

    photos = np.flatnonzero(np.bincount(bundle.photo[rows])).tolist()
    pictures.prefetch(photos)
    pictures.for_each(cut, photos)
    pictures.for_each(align, photos)
    # The reference is where the others were moved to, so it is as sure as the surest of them.
    np.minimum.at(variance, reference[bundle.track[rows]], variance[rows])
    bundle.weight = float(np.median(variance[bundle.used])) / variance.astype(np.float64)
    chosen &= ~anchored
    colours = sums_by(bundle.track[rows], pictures.colours[rows], len(chosen))[chosen]
    bundle.colours[chosen] = np.rint(
        colours / np.bincount(bundle.track[rows], None, len(chosen))[chosen, None]
    )
    bundle.sharpened |= chosen
    bundle.refresh_rays()


def _with_neighbours(new: Mask, seen_in: Indices) -> Mask:
    """The new photos, and the old ones that share enough with them to be worth decoding."""
    shared = np.bincount(seen_in, minlength=len(new))
    worth = new.copy()
    worth[np.argsort(-shared * ~new, kind="stable")[: NEIGHBOURS_PER_PHOTO * new.sum()]] = True
    return worth


def _anchors(bundle: Bundle, rows: Indices, new: Mask) -> Indices:
    """For each track, a sharpened observation in an old photo, in the nearest that has one."""
    rows = rows[~new[bundle.photo[rows]] & (bundle.variance[rows] < MAX_ANCHOR_VARIANCE)]
    photos = bundle.photo[rows]
    return _best_of_tracks(bundle, rows, np.bincount(photos)[photos].astype(float))


def _references(bundle: Bundle, rows: Indices) -> Indices:
    """For each track, the observation that is nearest to the mean direction."""
    sight, total = bundle.sights(rows)
    nearness = np.einsum("ij,ij->i", sight, total.take(bundle.track[rows], axis=0))
    return _best_of_tracks(bundle, rows, nearness)


def _best_of_tracks(bundle: Bundle, rows: Indices, scores: Floats) -> Indices:
    """Each track's row with the highest score, or -1 if it has none."""
    tracks, highest = bundle.track[rows], np.full(len(bundle.points), -np.inf)
    np.maximum.at(highest, tracks, scores)
    # The two views of a point are equally central, so rounding must not choose between them.
    top = scores > highest[tracks] - 1e-9
    best = np.full(len(bundle.points), -1)
    np.maximum.at(best, tracks[top], rows[top])
    return best


def _views_map(bundle: Bundle, tracks: Indices, references: Indices, photo: int) -> Floats:
    """(n, 2, 2), from offsets in the references to this photo, for surfaces facing the former."""
    points, to_reference = bundle.points[tracks], bundle.rotations[references]
    depth = ((points - bundle.centres[references]) * to_reference[:, 2]).sum(axis=1)
    sideways = to_reference[:, :2].mT * (depth / bundle.lenses.focal(references))[:, None, None]
    rotation = bundle.rotations[photo]
    seen, moved = (points - bundle.centres[photo]) @ rotation.T, rotation @ sideways
    near = 1 / seen[:, 2, None, None]
    flat = moved[:, :2] - seen[:, :2, None] * near * moved[:, 2:]
    return np.asarray(bundle.lenses.focal(photo) * near * flat)
