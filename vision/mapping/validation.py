"""Tests whether the matches support a model and each of its photos.

A model explains a pair if the pair's matches fit the epipolar geometry of its poses. Its agreement
is the share of matches that lie in explained pairs.

Only `remove_unsupported_photos` changes the model.
"""

from collections.abc import Sequence

import numpy as np

from slackwater.vision.arrays import Floats, Mask
from slackwater.vision.geometry.rotations import bearing_vectors
from slackwater.vision.mapping.options import MapperOptions, ValidationOptions
from slackwater.vision.mapping.reconstruction import Reconstruction
from slackwater.vision.mapping.view_graph import pairs_among
from slackwater.vision.two_view.photo_pair import PhotoPair


def remove_unsupported_photos(
    model: Reconstruction, pairs: Sequence[PhotoPair], options: MapperOptions
) -> None:
    """Deregisters unsupported photos, and then those that lose their support with them."""
    while (unsupported := unsupported_photos(model, pairs, options)).any():
        model.deregister(unsupported)


def unsupported_photos(
    model: Reconstruction, pairs: Sequence[PhotoPair], options: MapperOptions
) -> Mask:
    """Marks the registered photos that have too few points, or contradict their matches."""
    fitting, total = map(model.rigs.totals, _explained_matches(model, pairs, options.validation))
    # Only a third view of a point tells how far along its baseline a photo stands.
    points = model.rigs.totals(model.points_per_photo(min_track_length=min(3, model.pose_count)))
    too_few_points = points < options.absolute_pose.min_inliers
    contradicted = fitting < options.validation.min_photo_agreement * total
    return model.registered & (too_few_points | contradicted)


def is_valid(model: Reconstruction, pairs: Sequence[PhotoPair], options: ValidationOptions) -> bool:
    """Whether the model has enough points, agreement and parallax to be a result."""
    fitting, total = _explained_matches(model, pairs, options)
    return bool(
        np.count_nonzero(model.track_length) >= options.min_points
        and fitting.sum() >= options.min_model_agreement * total.sum()
        and _median_triangulation_angle_deg(model) >= options.min_median_angle_deg
    )


def is_convincing(
    model: Reconstruction, pairs: Sequence[PhotoPair], options: ValidationOptions
) -> bool:
    """Whether the model explains nearly all matches between its photos."""
    fitting, total = _explained_matches(model, pairs, options)
    return bool(fitting.sum() >= options.convincing_agreement * total.sum())


def _explained_matches(
    model: Reconstruction, pairs: Sequence[PhotoPair], options: ValidationOptions
) -> tuple[Floats, Floats]:
    """Counts each photo's matches with registered photos: those in explained pairs, and all."""
    fitting, total = np.zeros((2, len(model.registered)))
    pairs = pairs_among(pairs, model.registered)
    if not pairs:
        return fitting, total
    photos, count = np.array([pair.photos for pair in pairs]), options.matches_per_pair
    xy = np.array([pair.sample[np.arange(count) * len(pair.sample) // count] for pair in pairs])
    photo_of_xy = np.broadcast_to(photos[:, None], xy.shape[:3]).ravel()
    rays = bearing_vectors(model.cameras.rays(photo_of_xy, xy.reshape(-1, 2)).reshape(xy.shape))
    one, other = (rays[:, :, side] @ model.rotations[photos[:, side]] for side in (0, 1))

    # Sampson errors on the unit sphere, from the normals of the two epipolar planes.
    baseline = (model.centres[photos[:, 1]] - model.centres[photos[:, 0]])[:, None]
    normal, other_normal = np.cross(baseline, one), np.cross(baseline, other)
    slope = np.sqrt((normal**2).sum(axis=2) + (other_normal**2).sum(axis=2)).clip(min=1e-30)
    focal = model.cameras.focal_of(photos).mean(axis=1)[:, None]
    errors = focal * np.abs((normal * other).sum(axis=2)) / slope
    fits = np.median(errors, axis=1) < options.max_epipolar_error_px

    # Two photos from one spot fit any position that they share, so their matches prove nothing.
    parallax = np.median(focal * np.linalg.norm(one - other, axis=2), axis=1)
    has_baseline = parallax > options.max_epipolar_error_px
    inliers = np.where(has_baseline, [pair.inliers for pair in pairs], 0)
    np.add.at(total, photos, inliers[:, None])
    np.add.at(fitting, photos[fits], inliers[fits, None])
    return fitting, total


def _median_triangulation_angle_deg(model: Reconstruction) -> float:
    """Estimates the angle from the length of each point's mean viewing direction."""
    has_point = model.track_length > 0
    _, sums = model.viewing_directions(np.flatnonzero(model.is_inlier))
    mean_length = np.linalg.norm(sums[has_point], axis=1) / model.track_length[has_point]
    return 2 * float(np.degrees(np.arccos(min(1, np.median(mean_length)))))
