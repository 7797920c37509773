"""How far the photos' poses could be from those that were found, and still fit as well."""

import numpy as np

from slackwater.vision.arrays import Floats, Indices
from slackwater.vision.cameras.lenses import FOCAL, Lenses
from slackwater.vision.geometry.rotations import cross_matrix
from slackwater.vision.mapping.bundle_adjustment import Adjustment, Freedom
from slackwater.vision.mapping.calibration import FREE, MIN_PHOTOS_FOR_CENTRE
from slackwater.vision.mapping.reconstruction import Bundle
from slackwater.vision.mapping.selection import FINAL_TRACKS_PER_PHOTO, strongest_tracks

# A covariance knows only of noise. True errors are several times as large, since those of the
# lens's model and of the patches do not average out.
MAX_DEVIATION_DEG = 0.5
MAX_DEVIATION_OF_MIXED_DEG = 1.0  # it includes the lenses
# The fewer the photos, the more of those errors a focal length that is not stated takes up.
MAX_DEVIATION_OF_FEW_DEG = {2: 0.35, 3: 0.35, 4: 0.5}
OVERRULED_RATIO = 1.5  # a stated focal length that has moved so far is as good as unstated
MAX_LOOSE_SHARE = 0.25  # of a photo's pairs
SHORT_BASELINE = 0.1  # of the longest; photos from one spot have no direction, and need none
MAX_PHOTOS = 40  # a longer chain of good links drifts that much, and is not wrong for it


def drop_uncertain(model: Bundle, scale_px: float) -> bool:
    """Takes out the photos whose pose against many others is loose. False if there are none.

    Such a photo hangs on a few matches, or on a focal length that the views hide. `scale_px` is
    that of the robust loss at the present noise.
    """
    photos = np.flatnonzero(model.support())
    if not 2 <= len(photos) <= MAX_PHOTOS:
        return False
    tracks = strongest_tracks(model, FINAL_TRACKS_PER_PHOTO)
    freedom, limit = _standard(model.lenses, photos)
    covariance = Adjustment(model, tracks, scale_px, freedom).pose_covariance()
    deviations = pair_deviations_deg(model.rotations[photos], model.centres[photos], covariance)

    kept = np.arange(len(photos))
    while len(kept) > 1:
        among = deviations[np.ix_(kept, kept)]
        if (among >= limit).sum(axis=1).max() <= MAX_LOOSE_SHARE * len(kept):
            break
        kept = np.delete(kept, np.argmax(among.sum(axis=1)))
    if len(kept) == len(photos):
        return False
    model.drop(np.delete(photos, kept))
    return True


def _standard(lenses: Lenses, photos: Indices) -> tuple[Freedom, float]:
    """What of the lenses counts as unknown, and the deviation that is then allowed."""
    own = np.unique(lenses.of_photo[photos])
    change = np.abs(np.log(lenses.values[own, FOCAL] / lenses.expected_focal[own]))
    unknown = np.count_nonzero(~lenses.stated[own] | (change > np.log(OVERRULED_RATIO)))
    if unknown and len(photos) in MAX_DEVIATION_OF_FEW_DEG:
        return FREE, MAX_DEVIATION_OF_FEW_DEG[len(photos)]
    # A lens that many photos share counts as known, or its bow would condemn all flat ground.
    if len(photos) >= MIN_PHOTOS_FOR_CENTRE * unknown:
        return Freedom(), MAX_DEVIATION_DEG
    return FREE, MAX_DEVIATION_OF_MIXED_DEG


def pair_deviations_deg(rotations: Floats, centres: Floats, covariance: Floats) -> Floats:
    """(n, n): of each pair's relative rotation or of its baseline's direction, whichever is larger.

    `covariance` is (n, 6, n, 6), of each photo's turn in its own frame and of its centre.
    """
    first, second = np.triu_indices(len(centres), 1)
    both = np.column_stack([first, second])
    joint = covariance[both[:, :, None], :, both[:, None, :]].swapaxes(2, 3).reshape(-1, 12, 12)

    baseline = centres[first] - centres[second]
    length = np.linalg.norm(baseline, axis=1)[:, None, None]
    across = cross_matrix(baseline) / length.clip(min=1e-30)
    to_world, zero = rotations.mT, np.zeros_like(across)
    aside = across @ across
    turn = np.concatenate([-to_world[first], zero, to_world[second], zero], axis=2)
    shift = np.concatenate([zero, aside, length * across @ to_world[second], -aside], axis=2)
    direction = shift / length.clip(min=SHORT_BASELINE * length.max())
    variance = np.maximum(*(((each @ joint) * each).sum(axis=(1, 2)) for each in (turn, direction)))

    deviations = np.zeros((len(centres), len(centres)))
    deviations[first, second] = deviations[second, first] = np.degrees(np.sqrt(variance.clip(0)))
    return deviations
