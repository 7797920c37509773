"""Grows a reconstruction one photo at a time: register, triangulate, adjust."""

import numpy as np

from slackwater.vision.arrays import Indices, Mask
from slackwater.vision.mapping.absolute_pose import estimate_absolute_pose
from slackwater.vision.mapping.bundle_adjustment import BundleAdjuster
from slackwater.vision.mapping.options import IntrinsicsPriors, MapperOptions
from slackwater.vision.mapping.reconstruction import Reconstruction
from slackwater.vision.mapping.track_selection import select_tracks
from slackwater.vision.mapping.triangulation import triangulate


class IncrementalMapper:
    """Adds the `eligible` photos to a reconstruction, which it changes in place."""

    def __init__(self, model: Reconstruction, eligible: Mask, options: MapperOptions) -> None:
        self._model, self._eligible, self._options = model, eligible, options
        self._visible_at_failure = np.zeros(len(eligible))
        """How many points each photo saw when it last failed to register, or 0."""

    def register_images(self, max_photos: int | None = None) -> None:
        """Registers photos until no more can be, or until the model has `max_photos`."""
        model, options = self._model, self._options.incremental
        size_when_adjusted = model.registered_count
        unadjusted: list[int] = []
        while model.registered_count != max_photos:
            photo = self.register_next_image()
            if photo is None:
                # A global adjustment may help the remaining photos, unless one has just run.
                all_registered = model.registered[self._eligible].all()
                if all_registered or model.registered_count == size_when_adjusted:
                    return
            else:
                unadjusted.append(photo)
            size = model.registered_count
            if photo is None or size >= options.global_adjustment_growth * size_when_adjusted:
                self._adjust_all()
                size_when_adjusted, unadjusted = size, []
            elif len(unadjusted) >= options.photos_per_local_adjustment:
                adjust_local_bundle(model, np.array(unadjusted), self._options)
                unadjusted = []

    def register_next_image(self) -> int | None:
        """Registers the photo that sees most points and has a pose. Returns it, or else None."""
        model, options = self._model, self._options
        while (photo := self._find_next_image()) is not None:
            pose = estimate_absolute_pose(model, photo, options.absolute_pose, options.seed)
            if pose is None:
                self._visible_at_failure[photo] = model.visible_points[photo]
                continue
            if pose.zoom != 1:
                model.cameras.scale_focal(model.cameras.of_photo[photo], pose.zoom)
                model.update_rays()
            model.register(photo, pose.rotation, pose.centre)
            triangulate(model, options.triangulation, model.tracks_of(photo))
            return photo
        return None

    def _find_next_image(self) -> int | None:
        visible, retry_growth = self._model.visible_points, self._options.incremental.retry_growth
        candidates = self._eligible & registrable_photos(self._model, self._options)
        candidates &= visible > retry_growth * self._visible_at_failure
        if not candidates.any():
            return None
        return int(np.argmax(np.where(candidates, visible, 0)))

    def _adjust_all(self) -> None:
        size, options = self._model.registered_count, self._options.incremental
        is_early, is_large = size <= options.early_photos, size >= options.large_model_photos
        priors = options.large_model_priors if is_large else options.small_model_priors
        iterations = options.early_iterations if is_early else options.global_iterations
        adjust_global_bundle(self._model, priors, iterations, self._options)
        self._visible_at_failure[:] = 0


def registrable_photos(model: Reconstruction, options: MapperOptions) -> Mask:
    """Marks the unregistered photos that see enough points for a pose."""
    return ~model.registered & (model.visible_points >= options.absolute_pose.min_inliers)


def adjust_global_bundle(
    model: Reconstruction, priors: IntrinsicsPriors | None, iterations: int, options: MapperOptions
) -> None:
    """Adjusts all poses, and the intrinsics if `priors` are given. Then retriangulates."""
    tracks = select_tracks(model, options.tracks)
    BundleAdjuster(model, tracks, options.bundle_adjustment, priors).run(iterations)
    triangulate(model, options.triangulation)


def adjust_local_bundle(model: Reconstruction, photos: Indices, options: MapperOptions) -> None:
    """Adjusts only these photos' poses, and retriangulates the tracks that they see."""
    moving = np.isin(np.arange(len(model.registered)), photos)
    tracks = select_tracks(model, options.tracks, photos)
    adjuster = BundleAdjuster(model, tracks, options.bundle_adjustment, moving=moving)
    adjuster.run(options.incremental.local_iterations)
    seen = np.unique(np.concatenate([model.tracks_of(photo) for photo in photos]))
    triangulate(model, options.triangulation, seen)
