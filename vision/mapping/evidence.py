"""Chooses the widths of the priors on the intrinsics by their evidence (MacKay 1992).

The evidence of some widths is the probability of the observations under them, with the offsets
integrated out. It rewards a better fit, and penalises freedom that the fit does not use. Bundle
adjustment's linearisation makes it Gaussian, so that one linearisation serves for all widths.

`cameras.camera_arrays` describes the levels and their offsets.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from slackwater.vision.arrays import Floats
from slackwater.vision.cameras.camera_arrays import ASPECT, CAMERA, LEVELS, PHOTO, ZOOM
from slackwater.vision.cameras.projection import K1, K2, PRINCIPAL_POINT
from slackwater.vision.mapping.bundle_adjustment import BundleAdjuster
from slackwater.vision.mapping.intrinsics_priors import prior_deviations, usual_widths
from slackwater.vision.mapping.options import (
    BundleAdjustmentOptions,
    MapperOptions,
    TrackSelectionOptions,
)
from slackwater.vision.mapping.reconstruction import Reconstruction
from slackwater.vision.mapping.track_selection import select_tracks
from slackwater.vision.mapping.viewpoints import viewpoints

# The entries of an offset that share a width.
_TRAITS: list[int | slice] = [ZOOM, ASPECT, PRINCIPAL_POINT, K1, K2, slice(K2 + 1, None)]


class LensEvidence:
    """What a model's observations say about the offsets. Constructing it changes nothing."""

    def __init__(
        self,
        model: Reconstruction,
        selection: TrackSelectionOptions,
        adjustment: BundleAdjustmentOptions,
        options: MapperOptions,
    ) -> None:
        self._whole = model
        self._model = model = _worst_neighbourhood(model, options)
        self._priors, self._options = options.intrinsics, options.evidence
        self._usual = usual_widths(model.cameras, self._priors)
        self._camera_count = len(np.unique(model.cameras.of_photo[model.registered]))
        unbounded = np.where(model.cameras.may_vary(), np.inf, 0)
        adjuster = BundleAdjuster(model, select_tracks(model, selection), adjustment, unbounded)
        likelihood = adjuster.intrinsics_likelihood()
        self._redundancy = max(likelihood.redundancy, 1)
        variance = likelihood.cost / self._redundancy + self._options.min_noise_px**2
        self._information = likelihood.information / variance
        self._moments = likelihood.moments / variance

        # Each free entry's deviation is its width, or at least what it has with a width of 0.
        group, entry = np.nonzero(likelihood.is_free)
        self._width_of_entry = model.cameras.level_of_groups()[group], entry
        self._least_deviations, with_unit_widths = (
            prior_deviations(model.cameras, self._priors, np.full_like(self._usual, width))[
                group, entry
            ]
            for width in (0, 1)
        )
        self._follows_width = with_unit_widths > self._least_deviations
        self._gains: dict[tuple[bytes, bytes], _Gain] = {}

    def best_widths(self) -> Floats:
        """Returns the (levels, P) widths that the observations support.

        Widths are chosen one at a time, from the coarsest level to the finest, so that a difference
        between two folders is not taken for one between all their photos.
        """
        options, usual = self._options, self._usual
        overdispersion = self.overdispersion(np.maximum(usual, self._model.cameras.widths))
        default = usual.copy()
        default[CAMERA, ZOOM] *= math.sqrt(self._independent_share(overdispersion))
        widths, tried = usual.copy(), np.geomspace(*options.search)
        for _ in range(options.max_sweeps):
            was_wide = widths > default
            for level, trait in itertools.product(LEVELS, _TRAITS):
                gain = self._gain(widths, level, trait)
                gains = gain.at(tried) - gain.at(default[level, trait].max())
                widths[level, trait] = tried[gains.argmax()]
                if not self._is_needed(widths, level, trait, gains.max(), len(gain.moments)):
                    widths[level, trait] = default[level, trait]
            if ((widths > default) == was_wide).all():
                break
        if self._model is not self._whole:
            # The photos that need a wide prior fit well once they have it, and so may not be among
            # those that were examined.
            cameras = self._whole.cameras
            spreads = cameras.spreads(np.flatnonzero(self._whole.registered))
            is_in_use = (cameras.widths > usual) & (spreads > options.in_use_deviations * usual)
            widths = np.maximum(widths, spreads * is_in_use)
        return widths

    def overdispersion(self, widths: Floats) -> float:
        """Returns by what factor the errors move the estimates more than independent ones would.

        Errors within one photo are correlated, by a rolling shutter for example. Offsets of single
        photos then gain more than chance allows, and the score test measures by how much. The
        lowest score counts, since offsets that really exist raise the others too.
        """
        held = [trait for trait in _TRAITS if not widths[PHOTO, trait].any()]
        gains = [self._gain(widths, PHOTO, trait) for trait in held]
        scores = [gain.mean_squared_score() for gain in gains if gain.precisions.any()]
        return max(1.0, float(min(scores, default=1)))

    def _independent_share(self, overdispersion: float) -> float:
        """Returns the share of a camera's residuals in the whole model that count against EXIF."""
        per_camera = self._redundancy / self._camera_count
        examined_share = self._model.registered_count / self._whole.registered_count
        residuals = per_camera / examined_share / overdispersion
        return float(min(1, self._options.independent_residuals / residuals))

    def _is_needed(
        self, widths: Floats, level: int, trait: int | slice, gain: float, offset_count: int
    ) -> bool:
        """Whether widening one trait's prior, as in `widths`, gains more than errors would."""
        options = self._options
        if gain > options.min_gain + options.large_gain_share * self._redundancy / 2:
            return True
        # Systematic errors would push a shared lens far along whatever the views hardly show. But
        # among several cameras, one may be a crop.
        may_be_crop = trait == PRINCIPAL_POINT and self._camera_count > 1
        if self._usual[level, trait].any() and not may_be_crop:
            return False
        by_chance = options.min_gain if level == CAMERA else options.min_gain_within_camera
        by_chance += options.min_gain_per_offset * offset_count
        # An offset that really exists explains the misfit, and leaves little overdispersion. One
        # that only imitates another error leaves some, which therefore counts twice.
        return gain > by_chance and gain > by_chance * self.overdispersion(widths) ** 2

    def _gain(self, widths: Floats, level: int, trait: int | slice) -> "_Gain":
        """Returns the gain by one trait's width, given the others. Sweeps often ask again."""
        without = widths.copy()
        without[CAMERA, trait] = 1  # so that finer offsets gain only by differing from each other
        unit = without.copy()
        without[level, trait], unit[level, trait] = 0, 1
        key = without.tobytes(), unit.tobytes()
        if key not in self._gains:
            others = self._deviations(without)
            self._gains[key] = self._marginalise(others, self._deviations(unit) - others)
        return self._gains[key]

    def _marginalise(self, others: Floats, per_width: Floats) -> "_Gain":
        """Integrates the other offsets out, and diagonalises the likelihood of the varied ones."""
        own, rest = per_width > 0, others > 0
        if not own.any():
            return _Gain(np.empty(0), np.empty(0))
        of_rest = self._information[rest]
        posterior, coupling = of_rest[:, rest] + np.diag(others[rest] ** -2.0), of_rest[:, own]
        following = np.linalg.solve(posterior, coupling).T
        information = self._information[own][:, own] - following @ coupling
        moments = (self._moments[own] - following @ self._moments[rest]) * per_width[own]
        precisions, axes = np.linalg.eigh(information * np.outer(per_width[own], per_width[own]))
        return _Gain(precisions.clip(min=0), moments @ axes)

    def _deviations(self, widths: Floats) -> Floats:
        return np.maximum(
            widths[self._width_of_entry] * self._follows_width, self._least_deviations
        )


class _Gain(NamedTuple):
    """The log evidence as a function of one width, less that with a width of 0."""

    precisions: Floats
    moments: Floats
    """The likelihood of the offsets, along its principal axes."""

    def at(self, widths: Floats | float) -> Floats:
        variances = np.square(widths)[..., None]
        shrinkage = 1 + variances * self.precisions
        fit = variances * self.moments**2 / shrinkage
        return np.asarray((fit - np.log(shrinkage)).sum(axis=-1) / 2)

    def mean_squared_score(self) -> float:
        """Is about 1 if the offsets are truly 0 and the errors independent."""
        return float(self.moments @ self.moments / self.precisions.sum())


def _worst_neighbourhood(model: Reconstruction, options: MapperOptions) -> Reconstruction:
    """Cuts a model down to its worst-fitting photo and those that share most with it.

    Takes one photo or rig from each viewpoint. Returns `model` itself if that takes every photo.
    """
    count, viewpoint = options.evidence.max_photos, viewpoints(model)
    if len(np.unique(viewpoint[model.registered])) == model.pose_count <= count:
        return model
    tracks = select_tracks(model, options.tracks)
    measured = BundleAdjuster(model, tracks, options.bundle_adjustment)
    photo, track = model.photo[measured.rows], model.track[measured.rows]
    mean_errors = np.bincount(photo, measured.errors) / np.bincount(photo).clip(min=1)
    chosen, seen = model.rigs.whole(int(mean_errors.argmax())), np.zeros(len(model.points), bool)
    for _ in range(count - 1):
        seen[track[chosen[photo]]] = True
        shared = np.bincount(photo[seen[track]], minlength=len(chosen))
        shared[np.isin(viewpoint, viewpoint[chosen])] = 0
        if not shared.any():
            break
        chosen |= model.rigs.whole(int(shared.argmax()))
    part = model.copy()
    part.deregister(~chosen)
    return part if part.track_length.any() else model
