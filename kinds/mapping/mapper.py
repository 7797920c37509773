"""Finds the models in a set of tracks. A model may be partial; one that is wrong is not given."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slackwater.kinds.mapping.arrays import Mask
from slackwater.kinds.mapping.bundle import Bundle
from slackwater.kinds.mapping.finishing import calibrate, polish, regroup
from slackwater.kinds.mapping.focal import guess_focals
from slackwater.kinds.mapping.growth import close_observations, grow, starts
from slackwater.kinds.mapping.pictures import Pictures
from slackwater.kinds.mapping.placing import place
from slackwater.kinds.mapping.predecessor import Predecessor, closest
from slackwater.kinds.mapping.resection import MIN_INLIERS
from slackwater.kinds.mapping.results import Origin
from slackwater.kinds.mapping.view_graph import Pair, agreement, components
from slackwater.kinds.photos.results import Photo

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


class Found(NamedTuple):
    bundle: Bundle
    origin: Origin | None


@dataclass(frozen=True)
class Mapper:
    blank: Bundle
    photos: Sequence[Photo]
    pictures: Pictures
    predecessors: Sequence[Predecessor]
    seed: int

    def models(self, pairs: Sequence[Pair]) -> Iterator[Found]:
        guess_focals(self.blank.lenses, pairs)
        self.blank.refresh_rays()
        scenes = [(scene, 2) for scene in components(pairs, len(self.photos))]
        old = {photo for each in self.predecessors for photo in each.photos.tolist()}
        self.pictures.prefetch(sorted({photo for pair in pairs for photo in pair[:2]} - old))
        while scenes:
            scene, least = scenes.pop(0)
            own = _within(pairs, scene)
            model = self._best_attempt(own, scene) if scene.sum() >= least else None
            if model is None or model.registered.sum() < least:
                continue
            if found := self._finished(model, own):
                yield found
                rest = components(_within(own, ~model.registered), len(scene))
                scenes += [(remnant, MIN_REMNANT_PHOTOS) for remnant in rest]

    def _finished(self, model: Bundle, pairs: Sequence[Pair]) -> Found | None:
        new = model.registered.copy()
        if predecessor := closest(self.predecessors, model.registered):
            new[predecessor.photos] = False
        polish(model, self.pictures, self.photos, new)
        if not _vetted(model, pairs):
            return None
        if predecessor := closest(self.predecessors, model.registered):
            model.move(predecessor.frame_from(model))
            return Found(model, predecessor.origin)
        return Found(model, place(model, self.photos))

    def _best_attempt(self, pairs: Sequence[Pair], scene: Mask) -> Bundle | None:
        best, best_score = None, (0, 0.0)
        for model in self._attempts(pairs, scene):
            if not _vetted(model, pairs):
                continue
            fitting, total = agreement(model, pairs)
            registered = int(model.registered.sum())
            nearly_all = registered > NEARLY_ALL * scene.sum()
            if nearly_all and fitting.sum() >= CONVINCING_SHARE * total.sum():
                return model
            if (score := (registered, close_observations(model))) > best_score:
                best, best_score = model, score
        return best

    def _attempts(self, pairs: Sequence[Pair], scene: Mask) -> Iterator[Bundle]:
        """From the stored model; with the cameras that EXIF suggests; then with other lenses."""
        blank = self.blank
        if predecessor := closest(self.predecessors, scene):
            yield self._completed(predecessor.resume(blank, scene), scene)
        for model in itertools.islice(starts(blank, pairs, scene, self.seed), MAX_STARTS):
            yield self._completed(model, scene)
        if blank.lenses.values_given:
            return

        apart = blank.copy()
        apart.lenses = blank.lenses.regrouped(np.arange(len(scene)))
        apart.lenses.stated[:] = False
        guess_focals(apart.lenses, pairs)
        apart.refresh_rays()
        for model in itertools.islice(starts(apart, pairs, scene, self.seed), 1):
            grow(model, scene, self.seed)
            yield regroup(model, blank.lenses.of_photo)

    def _completed(self, model: Bundle, scene: Mask) -> Bundle:
        grow(model, scene, self.seed)
        model = calibrate(model)
        if not (scene & ~model.registered & (model.visible >= MIN_INLIERS)).any():
            return model
        # Those that remain may have been waiting for the calibration, or have another zoom.
        before = model.registered.copy()
        grow(model, scene, self.seed)
        own = np.where(model.registered, model.lenses.of_photo, len(scene) + np.arange(len(scene)))
        model.lenses = model.lenses.regrouped(own)
        model.lenses.stated[model.lenses.of_photo[~model.registered]] = False
        grow(model, scene, self.seed)
        return model if (model.registered == before).all() else calibrate(model)


def _within(pairs: Sequence[Pair], photos: Mask) -> list[Pair]:
    return [pair for pair in pairs if photos[pair.first] and photos[pair.second]]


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
    return bool(
        np.count_nonzero(model.length) >= MIN_POINTS
        and fitting.sum() >= MIN_MODEL_SHARE * total.sum()
        and _median_angle_deg(model) >= MIN_MEDIAN_ANGLE_DEG
    )


def _median_angle_deg(model: Bundle) -> float:
    """About the angle that a typical point's rays span."""
    has_point, (_, total) = model.length > 0, model.sights(np.flatnonzero(model.used))
    coherence = np.linalg.norm(total[has_point], axis=1) / model.length[has_point]
    return 2 * float(np.degrees(np.arccos(min(1, np.median(coherence)))))
