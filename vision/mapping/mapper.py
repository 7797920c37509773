"""Finds the models in a set of tracks. One that fails its checks is cut back, or not given."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slackwater.kinds.builtin.mapping.results import Origin
from slackwater.kinds.builtin.photos.results import Photo
from slackwater.vision.arrays import Mask
from slackwater.vision.cameras.lenses import FOCAL, Lenses
from slackwater.vision.geo.georeference import place
from slackwater.vision.mapping.calibration import calibrate, fit_in, regroup
from slackwater.vision.mapping.finishing import polish
from slackwater.vision.mapping.incremental import close_observations, grow, starts
from slackwater.vision.mapping.pictures import Pictures
from slackwater.vision.mapping.predecessor import Predecessor, closest
from slackwater.vision.mapping.reconstruction import Bundle
from slackwater.vision.mapping.resection import MIN_INLIERS
from slackwater.vision.mapping.validation import has_rival, is_convincing, is_sound
from slackwater.vision.mapping.view_graph import Pair, components
from slackwater.vision.two_view.focal import doubted_lenses, guess_focals, other_guesses

MAX_STARTS = 3
# A start that holds this much of a large scene was no accident, and another would end alike.
NEARLY_ALL = 0.9
DOUBT_HANDICAP = 1.25  # freer lenses always fit somewhat more, also where they are wrong
MIN_CHECKING_PHOTOS = 4  # fewer cannot check each other
MAX_FRAGILE_PHOTOS = 20
MIN_CALIBRATING_PHOTOS = 5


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
            if (found := self._finished(model, own)) and model.registered.sum() >= least:
                yield found
                self._learn_lenses(model)
                rest = components(_within(own, ~model.registered), len(scene))
                scenes += [(remnant, MIN_CHECKING_PHOTOS) for remnant in rest]

    def _finished(self, model: Bundle, pairs: Sequence[Pair]) -> Found | None:
        new = model.registered.copy()
        if predecessor := closest(self.predecessors, model.registered):
            new[predecessor.photos] = False
        polish(model, self.pictures, self.photos, new)
        if not is_sound(model, pairs) or has_rival(model):
            return None
        if predecessor := closest(self.predecessors, model.registered):
            model.move(predecessor.frame_from(model))
            return Found(model, predecessor.origin)
        return Found(model, place(model, self.photos))

    def _best_attempt(self, pairs: Sequence[Pair], scene: Mask) -> Bundle | None:
        best, best_merit = None, 0.0
        for attempts in self._attempts(pairs, scene), self._doubting_attempts(pairs, scene):
            for model in attempts:
                if not is_sound(model, pairs):
                    continue
                convincing, doubts = is_convincing(model, pairs), self._doubts(model)
                if doubts and not convincing:
                    continue
                nearly_all = model.registered.sum() > NEARLY_ALL * scene.sum()
                if nearly_all and convincing and not self._may_hide_a_fault(model):
                    return model
                if (merit := close_observations(model) / DOUBT_HANDICAP**doubts) > best_merit:
                    best, best_merit = model, merit
            if best and self._proves_the_lenses(best, pairs):
                break
        return best

    def _doubts(self, model: Bundle) -> int:
        """One if it has more lenses than EXIF and sizes suggest, and one if it overrules EXIF."""
        found, expected = (each.lenses.of_photo[model.registered] for each in (model, self.blank))
        doubted = self.blank.lenses.stated[expected] & ~model.lenses.stated[found]
        return (len(set(found)) > len(set(expected))) + bool(doubted.any())

    def _proves_the_lenses(self, model: Bundle, pairs: Sequence[Pair]) -> bool:
        """If so, what freer lenses would add to it are false matches that they can make fit."""
        enough = model.registered.sum() >= MIN_CHECKING_PHOTOS
        return bool(enough) and not self._doubts(model) and is_convincing(model, pairs)

    def _may_hide_a_fault(self, model: Bundle) -> bool:
        """A zoom of its own can make a misplaced photo fit, so another start gets its chance."""
        fragile = model.registered.sum() <= MAX_FRAGILE_PHOTOS and not self.predecessors
        return bool(fragile and self._doubts(model))

    def _attempts(self, pairs: Sequence[Pair], scene: Mask) -> Iterator[Bundle]:
        """From the stored model, then afresh."""
        if predecessor := closest(self.predecessors, scene):
            model = predecessor.resume(self.blank, scene)
            old = model.registered.copy()
            grow(model, scene, self.seed)
            settled = model.registered[scene].all() and fit_in(model, scene & ~old)
            yield model if settled else self._completed(model, scene)
        reached = np.zeros_like(scene)
        for start in itertools.islice(starts(self.blank, pairs, scene, self.seed), MAX_STARTS):
            yield (model := self._completed(start, scene))
            if (model.registered == reached).all() and is_convincing(model, pairs):
                break
            reached = model.registered
        for model in self._starts_with(other_guesses(self.blank.lenses, scene), pairs, scene):
            yield self._completed(model, scene)

    def _doubting_attempts(self, pairs: Sequence[Pair], scene: Mask) -> Iterator[Bundle]:
        doubted = doubted_lenses(self.blank.lenses, pairs, scene)
        for model in self._starts_with(doubted, pairs, scene):
            grow(model, scene, self.seed)
            yield regroup(model, self.blank.lenses.of_photo)

    def _starts_with(
        self, choices: Iterator[Lenses], pairs: Sequence[Pair], scene: Mask
    ) -> Iterator[Bundle]:
        for lenses in choices:
            blank = self.blank.copy()
            blank.lenses = lenses
            blank.refresh_rays()
            yield from itertools.islice(starts(blank, pairs, scene, self.seed), 1)

    def _completed(self, model: Bundle, scene: Mask) -> Bundle:
        grow(model, scene, self.seed)
        model = calibrate(model)
        if not (scene & ~model.registered & (model.visible >= MIN_INLIERS)).any():
            return model
        # Those that remain may have been waiting for the calibration, or have another zoom.
        before = model.registered.sum()
        grow(model, scene, self.seed)
        if model.registered.sum() > before:
            model = calibrate(model)
        before, lenses = model.registered.sum(), model.lenses
        settled = model.registered | lenses.stated[lenses.of_photo]
        model.lenses = lenses.regrouped(np.where(settled, lenses.of_photo, ~np.arange(len(scene))))
        grow(model, scene & ~settled, self.seed)
        if model.registered.sum() > before:
            model = regroup(calibrate(model), self.blank.lenses.of_photo)
        return model

    def _learn_lenses(self, model: Bundle) -> None:
        """A camera that one model has calibrated counts as stated for the smaller ones."""
        lenses, photos = self.blank.lenses, np.flatnonzero(model.registered)
        groups, found = lenses.of_photo[photos], model.lenses.of_photo[photos]
        for group in np.flatnonzero(np.bincount(groups) >= MIN_CALIBRATING_PHOTOS):
            camera, *others = np.unique(found[groups == group])
            if not others:
                lenses.values[group] = model.lenses.values[camera]
                lenses.expected_focal[group] = model.lenses.values[camera, FOCAL]
                lenses.fisheye[group], lenses.stated[group] = model.lenses.fisheye[camera], True
                self.blank.refresh_rays()


def _within(pairs: Sequence[Pair], photos: Mask) -> list[Pair]:
    return [pair for pair in pairs if photos[pair.first] and photos[pair.second]]
