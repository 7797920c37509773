"""Finds the models in a set of tracks. A model may be partial; one that is wrong is not given."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from slackwater.kinds.mapping.arrays import Mask
from slackwater.kinds.mapping.bundle import Bundle
from slackwater.kinds.mapping.finishing import calibrate, polish, regroup
from slackwater.kinds.mapping.focal import guess_focals
from slackwater.kinds.mapping.growth import close_observations, grow, starts
from slackwater.kinds.mapping.pictures import Pictures
from slackwater.kinds.mapping.resection import MIN_INLIERS
from slackwater.kinds.mapping.view_graph import Pair, agreement, components

MAX_STARTS = 3
# Of the matches between registered photos, in pairs that the model explains.
CONVINCING_SHARE = 0.9
MIN_MODEL_SHARE = 0.7
MIN_PHOTO_SHARE = 0.4
# A start that holds this much of a large scene was no accident, and another would end alike.
NEARLY_ALL = 0.9
MIN_POINTS = 30
MIN_REMNANT_PHOTOS = 3  # two photos that a model has passed over make no model of their own
MIN_MEDIAN_ANGLE_DEG = 1.0


def find_models(
    blank: Bundle, pairs: Sequence[Pair], pictures: Pictures, seed: int
) -> list[Bundle]:
    """Largest first."""
    guess_focals(blank.lenses, pairs)
    blank.refresh_rays()
    models: list[Bundle] = []
    scenes = [(scene, 2) for scene in components(pairs, len(blank.registered))]
    pictures.prefetch(photo for scene, _ in scenes for photo in np.flatnonzero(scene).tolist())
    while scenes:
        scene, least = scenes.pop(0)
        own = _within(pairs, scene)
        model = _best_attempt(blank, own, scene, seed) if scene.sum() >= least else None
        if model is None or model.registered.sum() < least:
            continue
        polish(model, pictures)
        if _vetted(model, own):
            models.append(model)
            rest = components(_within(own, ~model.registered), len(scene))
            scenes += [(remnant, MIN_REMNANT_PHOTOS) for remnant in rest]
    return sorted(models, key=lambda model: -model.registered.sum())


def _within(pairs: Sequence[Pair], photos: Mask) -> list[Pair]:
    return [pair for pair in pairs if photos[pair.first] and photos[pair.second]]


def _best_attempt(blank: Bundle, pairs: Sequence[Pair], scene: Mask, seed: int) -> Bundle | None:
    best, best_score = None, (0, 0.0)
    for model in _attempts(blank, pairs, scene, seed):
        if not _vetted(model, pairs):
            continue
        fitting, total = agreement(model, pairs)
        registered = int(model.registered.sum())
        if (
            registered > NEARLY_ALL * scene.sum()
            and fitting.sum() >= CONVINCING_SHARE * total.sum()
        ):
            return model
        if (score := (registered, close_observations(model))) > best_score:
            best, best_score = model, score
    return best


def _attempts(blank: Bundle, pairs: Sequence[Pair], scene: Mask, seed: int) -> Iterator[Bundle]:
    """With the cameras that EXIF suggests; then with one for each photo, in case they differ."""
    for model in itertools.islice(starts(blank, pairs, scene, seed), MAX_STARTS):
        grow(model, scene, seed)
        yield calibrate(model)

    apart = blank.copy()
    apart.lenses = blank.lenses.regrouped(np.arange(len(scene)))
    apart.lenses.stated[:] = False
    guess_focals(apart.lenses, pairs)
    apart.refresh_rays()
    for model in itertools.islice(starts(apart, pairs, scene, seed), 1):
        grow(model, scene, seed)
        yield regroup(model, blank.lenses.of_photo)


def _vetted(model: Bundle, pairs: Sequence[Pair]) -> bool:
    """Takes out the photos that the data do not support. False if no sound model is left."""
    while True:
        fitting, total = agreement(model, pairs)
        weak = (model.support() < MIN_INLIERS) | (fitting < MIN_PHOTO_SHARE * total)
        if not (weak & model.registered).any():
            break
        model.registered &= ~weak
        model.used &= model.registered[model.photo]
        model.recount()
    return (
        np.count_nonzero(model.length) >= MIN_POINTS
        and fitting.sum() >= MIN_MODEL_SHARE * total.sum()
        and _median_angle_deg(model) >= MIN_MEDIAN_ANGLE_DEG
    )


def _median_angle_deg(model: Bundle) -> float:
    """About the angle that a typical point's rays span."""
    tracks, has_point = model.track[model.used], model.length > 0
    sight = model.points[tracks] - model.centres[model.photo[model.used]]
    sight /= np.linalg.norm(sight, axis=1, keepdims=True)
    total = np.column_stack([np.bincount(tracks, axis, len(has_point)) for axis in sight.T])
    coherence = np.linalg.norm(total[has_point], axis=1) / model.length[has_point]
    return 2 * float(np.degrees(np.arccos(min(1, np.median(coherence)))))
