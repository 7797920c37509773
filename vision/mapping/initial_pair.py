"""Chooses the pairs of photos from which a reconstruction starts, and builds their models."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slackwater.vision.arrays import Mask
from slackwater.vision.cameras.camera_arrays import Cameras
from slackwater.vision.mapping.bundle_adjustment import soft_inlier_count
from slackwater.vision.mapping.incremental import IncrementalMapper, adjust_global_bundle
from slackwater.vision.mapping.options import MapperOptions
from slackwater.vision.mapping.reconstruction import Reconstruction
from slackwater.vision.mapping.triangulation import triangulate
from slackwater.vision.two_view.photo_pair import PhotoPair
from slackwater.vision.two_view.relative_pose import RelativePose, estimate_relative_poses


class _ScoredPair(NamedTuple):
    score: float
    pair: PhotoPair
    poses: list[RelativePose]


def initial_models(
    empty: Reconstruction, pairs: Sequence[PhotoPair], eligible: Mask, options: MapperOptions
) -> Iterator[Reconstruction]:
    """Yields small models to grow, the most promising first. No two initial pairs share a photo.

    `empty` has the tracks and cameras but no registered photo. `pairs` join `eligible` photos.
    """
    taken: set[int] = set()
    for _, pair, poses in _ranked_pairs(pairs, empty.cameras, options):
        if not taken.isdisjoint(pair.photos):
            continue
        taken.update(pair.photos)
        models = [_two_view_model(empty, pair, pose, options) for pose in poses]
        if len(models) == 1:
            yield models[0]
            continue
        # A planar pair has two possible poses. A few more photos show which one is real.
        for model in models:
            mapper = IncrementalMapper(model, eligible, options)
            mapper.register_images(options.initial_pair.deciding_photos)
        yield max(models, key=lambda model: _score_with_narrow_tracks(model, options))


def _ranked_pairs(
    pairs: Sequence[PhotoPair], cameras: Cameras, options: MapperOptions
) -> Iterator[_ScoredPair]:
    """Yields pairs roughly by falling score. Scoring is slow, so it is done only as needed."""
    limits = options.initial_pair
    sufficient_per_inlier = limits.sufficient_score_share * limits.sufficient_angle_deg
    scored: list[_ScoredPair] = []
    usable_count = 0
    for pair in sorted(pairs, key=lambda pair: -pair.inliers):
        # Yield the pairs that this one, and all with fewer inliers, could not beat by much.
        while scored and scored[-1].score >= sufficient_per_inlier * pair.inliers:
            yield scored.pop()
        poses = estimate_relative_poses(pair, cameras, options.relative_pose)
        angles = [pose.angle_deg for pose in poses]
        if poses and max(angles) >= limits.min_angle_deg:
            # Take the smaller angle of two poses. A small step forward also fits a homography, and
            # the false one of its two poses has the wider angle.
            angle = min(*angles, limits.sufficient_angle_deg)
            share_in_front = poses[0].points_in_front / len(pair.sample)
            scored.append(_ScoredPair(pair.inliers * share_in_front * angle, pair, poses))
            scored.sort(key=lambda each: each.score)
            # Only usable pairs count, since pairs from one spot have the most inliers of all.
            usable_count += 1
            if usable_count == limits.max_scored_pairs:
                break
    yield from reversed(scored)


def _two_view_model(
    empty: Reconstruction, pair: PhotoPair, pose: RelativePose, options: MapperOptions
) -> Reconstruction:
    model = empty.copy()
    model.register(pair.first, np.eye(3), np.zeros(3))
    model.register(pair.second, pose.rotation, pose.centre)
    triangulate(model, options.triangulation, model.tracks_of(pair.first))
    adjust_global_bundle(model, options.incremental.global_iterations, options, intrinsics=False)
    return model


def _score_with_narrow_tracks(model: Reconstruction, options: MapperOptions) -> float:
    """Scores a model, including the tracks whose triangulation angle is below the usual limit.

    With that limit, a planar pair's false pose would keep more points, since its angles are wider.
    """
    model = model.copy()
    triangulate(model, replace(options.triangulation, min_angle_deg=0))
    return soft_inlier_count(model, options.bundle_adjustment)
