"""The mapper's entry point: from feature tracks to one sparse model for each connected scene.

For each connected group of photos, `model_search` grows and calibrates a model, and
`final_refinement` makes it precise. `validation` then removes unsupported photos, or rejects the
whole model. A previous model is the result of an earlier run, which this run extends.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from slackwater.vision.mapping.bundle_adjustment import BundleAdjuster
from slackwater.vision.mapping.final_refinement import refine_model
from slackwater.vision.mapping.georeference import Placement, georeference
from slackwater.vision.mapping.image_cache import ImageCache
from slackwater.vision.mapping.initial_cameras import initial_cameras
from slackwater.vision.mapping.inputs import MapperInput
from slackwater.vision.mapping.model_search import find_best_model
from slackwater.vision.mapping.options import MapperOptions
from slackwater.vision.mapping.pixel_scaling import PixelScaling
from slackwater.vision.mapping.previous_model import (
    PreviousModel,
    best_previous_model,
    restore_refined_keypoints,
)
from slackwater.vision.mapping.reconstruction import Reconstruction
from slackwater.vision.mapping.sparse_model import MappedModel
from slackwater.vision.mapping.strategies import MappingProblem
from slackwater.vision.mapping.validation import is_ambiguous, is_valid, remove_unsupported_photos
from slackwater.vision.mapping.view_graph import connected_components, pairs_among
from slackwater.vision.two_view.focal import guess_focal_lengths
from slackwater.vision.two_view.photo_pair import PhotoPair


class PlacedReconstruction(NamedTuple):
    model: Reconstruction
    placement: Placement


class IncrementalPipeline:
    """Runs the mapper once. `cores` and `cached_images` change its speed, and never its result."""

    def __init__(
        self, given: MapperInput, options: MapperOptions, *, cores: int, cached_images: int
    ) -> None:
        self._given, self._options = given, options
        self._cores, self._cached_images = cores, cached_images
        self._scaling = scaling = PixelScaling(given.photos)
        self.pairs = [scaling.pair_to_mapper(pair) for pair in given.pairs]

        tracks, photo = given.tracks, given.tracks.photo_index.astype(np.intp)
        cameras = initial_cameras(given.photos, given.intrinsics)
        xy = scaling.xy_to_mapper(photo, tracks.xy)
        self.empty = Reconstruction(tracks.starts.astype(np.intp), photo, xy, cameras)
        """All tracks and the initial cameras, with no registered photo."""
        self._previous_models = []
        for mapped in given.previous_models:
            restore_refined_keypoints(self.empty, tracks.feature_index, mapped, scaling)
            self._previous_models.append(PreviousModel.of(mapped, cameras, scaling))

    @property
    def paired_photos(self) -> set[int]:
        """The photos that overlap at least one other."""
        return {photo for pair in self.pairs for photo in pair.photos}

    def run(self) -> Iterator[MappedModel]:
        """Yields each model as it is finished, so that the caller can store it and let it go."""
        for model, placement in self.reconstructions():
            yield self._to_mapped_model(model, placement)

    def reconstructions(self) -> Iterator[PlacedReconstruction]:
        """Yields the same models as `run`, in the mapper's own arrays and pixels."""
        empty, options = self.empty, self._options
        guess_focal_lengths(empty.cameras, self.pairs, options.focal_guess)
        empty.update_rays()
        pixel_sizes, decode = self._scaling.pixel_sizes, self._given.decode
        with ImageCache(empty, pixel_sizes, decode, self._cores, self._cached_images) as images:
            old = {photo for each in self._previous_models for photo in each.photos.tolist()}
            images.prefetch(sorted(self.paired_photos - old))
            yield from self._map_components(images)

    def _map_components(self, images: ImageCache) -> Iterator[PlacedReconstruction]:
        photo_count, options = len(self._given.photos), self._options
        # Each group of photos comes with the least size of a model that is accepted from it.
        waiting = [(photos, 2) for photos in connected_components(self.pairs, photo_count)]
        while waiting:
            photos, min_photos = waiting.pop(0)
            if photos.sum() < min_photos:
                continue
            pairs = pairs_among(self.pairs, photos)
            problem = MappingProblem(
                empty=self.empty,
                photos=photos,
                pairs=pairs,
                previous_models=self._previous_models,
                options=options,
            )
            model = find_best_model(problem)
            if model is None or model.registered_count < min_photos:
                continue
            self._refine(model, pairs, images)
            if not self._is_acceptable(model, pairs, min_photos):
                continue
            yield PlacedReconstruction(model, self._move_to_final_coordinates(model))
            self._adopt_calibration(model)
            # The photos that the model has left out may form further models.
            leftovers = connected_components(pairs_among(pairs, ~model.registered), photo_count)
            waiting += [
                (photos, options.search.min_photos_in_further_model) for photos in leftovers
            ]

    def _refine(
        self, model: Reconstruction, pairs: Sequence[PhotoPair], images: ImageCache
    ) -> None:
        new = model.registered.copy()
        if previous := self._previous_model_of(model):
            new[previous.photos] = False
        refine_model(model, images, self._given.photos, new, self._options)
        remove_unsupported_photos(model, pairs, self._options)

    def _is_acceptable(
        self, model: Reconstruction, pairs: Sequence[PhotoPair], min_photos: int
    ) -> bool:
        return (
            model.registered_count >= min_photos
            and is_valid(model, pairs, self._options.validation)
            and not is_ambiguous(model, self._options)
        )

    def _move_to_final_coordinates(self, model: Reconstruction) -> Placement:
        """Keeps the previous model's coordinate frame, unless GPS places the model only now."""
        previous = self._previous_model_of(model)
        if previous and previous.origin:
            model.transform(previous.previous_from_current(model))
            return Placement(previous.origin)
        placement = georeference(model, self._given.photos, self._options)
        if previous and not placement.origin:
            model.transform(previous.previous_from_current(model))
        return placement

    def _previous_model_of(self, model: Reconstruction) -> PreviousModel | None:
        return best_previous_model(self._previous_models, model.registered, self._options.extension)

    def _adopt_calibration(self, model: Reconstruction) -> None:
        """Copies the cameras that this model has calibrated to `empty`, for the later models.

        A camera that calibration has split into several zoom settings is not copied.
        """
        initial, final = self.empty.cameras, model.cameras
        before, after = initial.of_photo[model.registered], final.of_photo[model.registered]
        has_enough_photos = np.bincount(before) >= self._options.search.min_calibrating_photos
        for camera in np.flatnonzero(has_enough_photos):
            calibrated, *other_zooms = np.unique(after[before == camera])
            if not other_zooms:
                initial.parameters[camera] = final.parameters[calibrated]
                initial.model_index[camera] = final.model_index[calibrated]
                initial.prior_focal[camera] = final.focal[calibrated]
                initial.focal_is_trusted[camera] = True
                self.empty.update_rays()

    def _to_mapped_model(self, model: Reconstruction, placement: Placement) -> MappedModel:
        photos, tracks = np.flatnonzero(model.registered), model.triangulated_tracks()
        measured = BundleAdjuster(model, tracks, self._options.bundle_adjustment)
        rows, photo, lengths = measured.rows, model.photo[measured.rows], model.track_length[tracks]
        errors = measured.errors * self._scaling.pixel_sizes[photo]
        del measured  # freed now, because memory use peaks in the lines below
        point = np.repeat(np.arange(len(tracks), dtype=np.int32), lengths)
        _, first_photos, camera_of_photo = np.unique(
            model.cameras.of_photo[photos], return_index=True, return_inverse=True
        )
        rotations = model.rotations[photos]
        translations = -rotations @ model.centres[photos, :, None]
        return MappedModel(
            photos=photos,
            cameras=[self._scaling.camera_to_full(model.cameras, p) for p in photos[first_photos]],
            reprojection_px=float((np.bincount(point, errors) / lengths).mean()),
            camera_of_photo=camera_of_photo.astype(np.int32),
            camera_from_world=np.concatenate([rotations, translations], axis=2),
            points=model.points[tracks],
            colours=model.colours[tracks],
            point_index=point,
            photo_index=np.searchsorted(photos, photo).astype(np.int32),
            xy=self._scaling.xy_to_full(photo, model.xy[rows]),
            error_px=errors.astype(np.float32),
            feature_index=self._given.tracks.feature_index[rows],
            variance=model.variance[rows],
            origin=placement.origin,
            why_gps_unused=placement.why_gps_unused,
        )
