"""The strategies that build candidate models of one connected group of photos.

Each is a generator, so it does only as much work as `model_search` asks for. `STRATEGIES` are tried
in order. `FALLBACK_STRATEGIES` distrust the cameras that EXIF suggests, and come after those.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from slackwater.vision.arrays import Indices, Mask
from slackwater.vision.cameras.camera_arrays import PHOTO, ZOOM, Cameras
from slackwater.vision.cameras.projection import FX
from slackwater.vision.mapping.bundle_adjustment import BundleAdjuster
from slackwater.vision.mapping.calibration import calibrate
from slackwater.vision.mapping.global_start import global_model
from slackwater.vision.mapping.incremental import (
    IncrementalMapper,
    adjust_local_bundle,
    registrable_photos,
)
from slackwater.vision.mapping.initial_pair import initial_models
from slackwater.vision.mapping.options import MapperOptions
from slackwater.vision.mapping.previous_model import (
    PreviousModel,
    best_previous_model,
    has_few_new_photos,
)
from slackwater.vision.mapping.reconstruction import Reconstruction
from slackwater.vision.mapping.track_selection import select_tracks
from slackwater.vision.mapping.validation import is_convincing, remove_unsupported_photos
from slackwater.vision.two_view.focal import guess_focal_lengths
from slackwater.vision.two_view.photo_pair import PhotoPair


@dataclass(frozen=True, kw_only=True)
class MappingProblem:
    empty: Reconstruction
    """All tracks and the initial cameras, with no registered photo. Strategies copy it."""
    photos: Mask
    """The connected group of photos to map."""
    pairs: Sequence[PhotoPair]
    """The verified pairs among those photos."""
    previous_models: Sequence[PreviousModel]
    options: MapperOptions


Strategy = Callable[[MappingProblem], Iterator[Reconstruction]]


def extend_previous_model(problem: MappingProblem) -> Iterator[Reconstruction]:
    """Adds the new photos to an earlier run's model.

    The cameras are calibrated again, unless the new photos are few and have small errors.
    """
    options = problem.options
    previous = best_previous_model(problem.previous_models, problem.photos, options.extension)
    if previous is None:
        return
    model = previous.restore(problem.empty, problem.photos, options.triangulation)
    new = problem.photos & ~model.registered
    IncrementalMapper(model, problem.photos, options).register_images()
    if model.registered[problem.photos].all() and has_few_new_photos(model, new, options.extension):
        if new.any():
            adjust_local_bundle(model, np.flatnonzero(new), options)
        if _photos_fit_their_cameras(model, np.flatnonzero(new), options):
            yield model
            return
    yield _grow_and_calibrate(model, problem)


def start_from_best_pairs(problem: MappingProblem) -> Iterator[Reconstruction]:
    """Grows a model from each of the best initial pairs.

    Stops early when a model has the same photos as the one before, and explains nearly all matches.
    """
    options = problem.options
    starts = initial_models(problem.empty, problem.pairs, problem.photos, options)
    last_registered = np.zeros_like(problem.photos)
    for start in itertools.islice(starts, options.search.max_initial_pairs):
        model = _grow_and_calibrate(start, problem)
        yield model  # the caller removes the model's unsupported photos before resuming
        is_repeat = (model.registered == last_registered).all()
        if is_repeat and is_convincing(model, problem.pairs, options.validation):
            return
        last_registered = model.registered


def start_from_rotation_averaging(problem: MappingProblem) -> Iterator[Reconstruction]:
    """Places all photos at once, in case one false registration has misled the others."""
    photo_count = problem.photos.sum()
    has_rigs = problem.empty.rigs.count(problem.photos) < photo_count  # these are placed whole
    if has_rigs or photo_count > problem.options.global_start.max_photos:
        return
    if start := global_model(problem.empty, problem.pairs, problem.options):
        remove_unsupported_photos(start, problem.pairs, problem.options)
        yield _grow_and_calibrate(start, problem)


def try_other_focal_lengths(problem: MappingProblem) -> Iterator[Reconstruction]:
    """Starts again from a few standard values in place of the guessed focal lengths.

    The guess can be far off: the pairs of a turntable, for example, fit any focal length.
    """
    cameras, options = problem.empty.cameras, problem.options.search
    guessed = ~cameras.focal_is_trusted
    used = cameras.of_photo[problem.photos & guessed[cameras.of_photo]]
    if not len(used):
        return
    for ratio in options.other_focal_ratios:
        factor = np.median(cameras.nominal[used, FX] / cameras.longer_side[used]) / ratio
        if max(factor, 1 / factor) > options.recoverable_focal_factor:
            other = copy(cameras)
            other.set_nominal_focal(guessed, ratio * cameras.longer_side[guessed])
            if start := _start_with(other, problem):
                yield _grow_and_calibrate(start, problem)


def ignore_exif_focal_lengths(problem: MappingProblem) -> Iterator[Reconstruction]:
    """Guesses every focal length from the matches, in case EXIF is wrong."""
    cameras = problem.empty.cameras
    if cameras.focal_is_trusted[cameras.of_photo[problem.photos]].any():
        cameras = copy(cameras)
        cameras.focal_is_trusted = ~cameras.is_estimated[:, ZOOM]
        yield from _map_with_guessed_focals(cameras, problem)


def give_each_photo_a_zoom(problem: MappingProblem) -> Iterator[Reconstruction]:
    """Assumes that each photo has a zoom of its own, and guesses those that EXIF does not give."""
    cameras = problem.empty.cameras
    guessed = ~cameras.focal_is_trusted[cameras.of_photo]
    if guessed[problem.photos].any():
        cameras = copy(cameras)
        cameras.widths[PHOTO, ZOOM] = problem.options.intrinsics.guessed_zoom
        yield from _map_with_guessed_focals(cameras, problem)


STRATEGIES: list[Strategy] = [
    extend_previous_model,
    start_from_best_pairs,
    try_other_focal_lengths,
    start_from_rotation_averaging,
]
FALLBACK_STRATEGIES: list[Strategy] = [ignore_exif_focal_lengths, give_each_photo_a_zoom]


def _map_with_guessed_focals(cameras: Cameras, problem: MappingProblem) -> Iterator[Reconstruction]:
    options = problem.options
    guess_focal_lengths(cameras, problem.pairs, options.focal_guess)
    if model := _start_with(cameras, problem):
        yield _grow_and_calibrate(model, problem)


def _start_with(cameras: Cameras, problem: MappingProblem) -> Reconstruction | None:
    """Returns the model of the best initial pair under other cameras, if any pair will do."""
    empty = problem.empty.copy()
    empty.cameras = cameras
    empty.update_rays()
    return next(initial_models(empty, problem.pairs, problem.photos, problem.options), None)


def _grow_and_calibrate(model: Reconstruction, problem: MappingProblem) -> Reconstruction:
    options = problem.options
    IncrementalMapper(model, problem.photos, options).register_images()
    model = calibrate(model, options)
    # The remaining photos may have needed the calibration, or may have a zoom of their own.
    while (problem.photos & registrable_photos(model, options)).any():
        size = model.registered_count
        IncrementalMapper(model, problem.photos, options, any_zoom=True).register_images()
        if model.registered_count == size:
            break
        model = calibrate(model, options)
    return model


def _photos_fit_their_cameras(
    model: Reconstruction, photos: Indices, options: MapperOptions
) -> bool:
    if not len(photos):
        return True
    tracks = select_tracks(model, options.tracks, photos)
    measured = BundleAdjuster(model, tracks, options.bundle_adjustment)
    errors = [measured.errors[model.photo[measured.rows] == photo] for photo in photos]
    limit = options.extension.max_median_error_px
    return all(len(each) > 0 and np.median(each) < limit for each in errors)
