"""Grows a reconstruction one photo at a time: register, triangulate, adjust."""

import numpy as np

from slackwater.vision.arrays import Floats, Indices, Mask
from slackwater.vision.cameras.camera_arrays import ZOOM
from slackwater.vision.mapping.absolute_pose import estimate_absolute_pose
from slackwater.vision.mapping.bundle_adjustment import BundleAdjuster
from slackwater.vision.mapping.intrinsics_priors import prior_deviations
from slackwater.vision.mapping.options import MapperOptions
from slackwater.vision.mapping.reconstruction import Reconstruction
from slackwater.vision.mapping.track_selection import select_tracks
from slackwater.vision.mapping.triangulation import triangulate


class IncrementalMapper:
    """Adds the `eligible` photos to a reconstruction, which it changes in place.

    With `any_zoom`, other focal lengths are tried for every photo that fits poorly, and not only
    for one whose focal length is expected to differ from the registered photos'.
    """

    def __init__(
        self,
        model: Reconstruction,
        eligible: Mask,
        options: MapperOptions,
        *,
        any_zoom: bool = False,
    ) -> None:
        self._model, self._eligible, self._options = model, eligible, options
        self._any_zoom = any_zoom
        self._visible_at_failure = np.zeros(len(eligible))
        """How many points each photo saw when it last failed to register, or 0."""

    def register_images(self, max_photos: int | None = None) -> None:
        """Registers photos until no more can be, or until the model has `max_photos`."""
        model, options = self._model, self._options.incremental
        size_when_adjusted = model.pose_count
        unadjusted: list[int] = []
        while model.pose_count != max_photos:
            photo = self.register_next_image()
            if photo is None:
                # A global adjustment may help the remaining photos, unless one has just run.
                all_registered = model.registered[self._eligible].all()
                if all_registered or model.pose_count == size_when_adjusted:
                    return
            else:
                unadjusted.append(photo)
            size = model.pose_count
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
            own_deviations = self._own_deviations(photo)
            may_zoom = self._any_zoom or bool(own_deviations[:, ZOOM].any())
            pose = estimate_absolute_pose(
                model, photo, options.absolute_pose, options.seed, may_zoom=may_zoom
            )
            if pose is None:
                self._visible_at_failure[photo] = model.visible_points[photo]
                continue
            if pose.zoom != 1:
                model.cameras.zoom(photo, pose.zoom, model.registered)
                model.update_rays()
            model.register(photo, pose.rotation, pose.centre)
            for each in np.flatnonzero(model.rigs.whole(photo)).tolist():
                triangulate(model, options.triangulation, model.tracks_of(each))
            if pose.zoom != 1 or own_deviations.any():
                # Intrinsics that no other photo has are only guesses so far. The second round
                # includes the observations that those guesses rejected.
                for _ in range(2):
                    adjust_local_bundle(
                        model, np.array([photo]), options, self._own_deviations(photo)
                    )
            return photo
        return None

    def _own_deviations(self, photo: int) -> Floats:
        """Returns the priors' deviations, for the groups whose only registered photo this is."""
        cameras, others = self._model.cameras, self._model.registered.copy()
        others[photo] = False
        is_own = np.zeros(len(cameras.offsets), np.bool_)
        is_own[cameras.groups[:, photo]] = True
        is_own[cameras.groups[:, others]] = False
        return prior_deviations(cameras, self._options.intrinsics) * is_own[:, None]

    def _find_next_image(self) -> int | None:
        visible, retry_growth = self._model.visible_points, self._options.incremental.retry_growth
        candidates = self._eligible & registrable_photos(self._model, self._options)
        candidates &= visible > retry_growth * self._visible_at_failure
        if not candidates.any():
            return None
        return int(np.argmax(np.where(candidates, visible, 0)))

    def _adjust_all(self) -> None:
        size, options = self._model.pose_count, self._options.incremental
        is_early = size <= options.early_photos
        iterations = options.early_iterations if is_early else options.global_iterations
        adjust_global_bundle(self._model, iterations, self._options)
        self._visible_at_failure[:] = 0


def registrable_photos(model: Reconstruction, options: MapperOptions) -> Mask:
    """Marks the unregistered photos that see enough points for a pose."""
    return ~model.registered & (model.visible_points >= options.absolute_pose.min_inliers)


def adjust_global_bundle(
    model: Reconstruction, iterations: int, options: MapperOptions, *, intrinsics: bool = True
) -> None:
    """Adjusts all poses, and the intrinsics unless told not to. Then retriangulates."""
    tracks = select_tracks(model, options.tracks)
    deviations = prior_deviations(model.cameras, options.intrinsics) if intrinsics else None
    BundleAdjuster(model, tracks, options.bundle_adjustment, deviations).run(iterations)
    triangulate(model, options.triangulation)


def adjust_local_bundle(
    model: Reconstruction, photos: Indices, options: MapperOptions, deviations: Floats | None = None
) -> None:
    """Adjusts only these photos' poses, and the offsets that have `deviations`. Retriangulates."""
    moving = model.rigs.whole(photos)
    photos = np.flatnonzero(moving)
    tracks = select_tracks(model, options.tracks, photos)
    adjuster = BundleAdjuster(model, tracks, options.bundle_adjustment, deviations, moving)
    adjuster.run(options.incremental.local_iterations)
    seen = np.unique(np.concatenate([model.tracks_of(photo) for photo in photos.tolist()]))
    triangulate(model, options.triangulation, seen)
