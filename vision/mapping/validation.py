"""Whether the data support a model, each of its photos, and no other model as well."""

from collections.abc import Sequence

import numpy as np

from slackwater.vision.cameras.lenses import FOCAL
from slackwater.vision.mapping.bundle_adjustment import Adjustment
from slackwater.vision.mapping.calibration import FREE, freedom_of
from slackwater.vision.mapping.incremental import ITERATIONS, TRACKS_PER_PHOTO
from slackwater.vision.mapping.reconstruction import Bundle
from slackwater.vision.mapping.resection import MIN_INLIERS
from slackwater.vision.mapping.selection import strongest_tracks
from slackwater.vision.mapping.view_graph import Pair, agreement

# Of the matches between registered photos, in pairs that the model explains.
CONVINCING_SHARE = 0.9
CONVINCING_SHARE_OF_MIXED = 0.97  # a lens for each photo can make a wrong shape fit most pairs
MIN_MODEL_SHARE = 0.7
MIN_PHOTO_SHARE = 0.4
MIN_POINTS = 30
MIN_MEDIAN_ANGLE_DEG = 1.0

MAX_AMBIGUOUS_PHOTOS = 3  # more of them seldom stand so that they hide the focal length
RIVAL_ZOOM = 1.5
RIVAL_COST = 1.2
RIVAL_TURN_DEG = 0.5
RIVAL_STEPS = 3  # poses follow a focal length only if it changes gently
RIVAL_SCALE_PX = 4.0


def is_sound(model: Bundle, pairs: Sequence[Pair]) -> bool:
    """Takes out the photos that the data do not support. False if no sound model is left."""
    while True:
        fitting, total = agreement(model, pairs)
        # Only a third view of a point tells how far along its baseline a photo stands.
        views = min(3, int(model.registered.sum()))
        weak = (model.support(views) < MIN_INLIERS) | (fitting < MIN_PHOTO_SHARE * total)
        if not (weak & model.registered).any():
            break
        model.drop(weak)
    return bool(
        np.count_nonzero(model.length) >= MIN_POINTS
        and fitting.sum() >= MIN_MODEL_SHARE * total.sum()
        and _median_angle_deg(model) >= MIN_MEDIAN_ANGLE_DEG
    )


def is_convincing(model: Bundle, pairs: Sequence[Pair]) -> bool:
    fitting, total = agreement(model, pairs)
    share = CONVINCING_SHARE if freedom_of(model) == FREE else CONVINCING_SHARE_OF_MIXED
    return bool(fitting.sum() >= share * total.sum())


def has_rival(model: Bundle) -> bool:
    """Whether other poses fit about as well, with another focal length where none is stated.

    That is so for two cameras whose axes meet at equal distances, as on a turntable.
    """
    photos, guessed = np.flatnonzero(model.registered), ~model.lenses.stated
    if len(photos) > MAX_AMBIGUOUS_PHOTOS or not guessed[model.lenses.of_photo[photos]].any():
        return False
    tracks = strongest_tracks(model, TRACKS_PER_PHOTO)
    costs, turns = [], []
    for zoom in (1, RIVAL_ZOOM, 1 / RIVAL_ZOOM):
        rival = model.copy()
        for _ in range(RIVAL_STEPS):
            rival.lenses.values[guessed, FOCAL] *= zoom ** (1 / RIVAL_STEPS)
            adjustment = Adjustment(rival, tracks, RIVAL_SCALE_PX)
            adjustment.refine_points(2)
            adjustment.run(ITERATIONS)
        costs.append(adjustment.cost)
        turns.append(rival.rotations[photos[1:]] @ rival.rotations[photos[0]].T)
    cosines = ((np.array(turns) * turns[0]).sum(axis=(2, 3)).min(axis=1) - 1) / 2
    differs = cosines < np.cos(np.radians(RIVAL_TURN_DEG))
    return bool((differs & (np.array(costs) < RIVAL_COST * costs[0])).any())


def _median_angle_deg(model: Bundle) -> float:
    """About the angle that a typical point's rays span."""
    has_point, (_, total) = model.length > 0, model.sights(np.flatnonzero(model.used))
    coherence = np.linalg.norm(total[has_point], axis=1) / model.length[has_point]
    return 2 * float(np.degrees(np.arccos(min(1, np.median(coherence)))))
