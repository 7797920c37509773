"""Places all photos at once: rotation averaging, global positioning, and bundle adjustment.

Unlike incremental mapping it depends on no first pair and no order, and false pairs are outvoted by
the loops of the view graph. It is less precise, so it only starts a model.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from slackwater.vision.arrays import Floats, Indices, Mask, group_rows
from slackwater.vision.geometry.global_positioning import position_cameras
from slackwater.vision.geometry.rotation_averaging import average_rotations
from slackwater.vision.geometry.rotations import bearing_vectors
from slackwater.vision.mapping.covisibility import Covisibility
from slackwater.vision.mapping.incremental import adjust_global_bundle
from slackwater.vision.mapping.options import AbsolutePoseOptions, MapperOptions
from slackwater.vision.mapping.reconstruction import Reconstruction
from slackwater.vision.mapping.rigs import Rigs
from slackwater.vision.mapping.track_selection import select_tracks
from slackwater.vision.mapping.triangulation import triangulate
from slackwater.vision.mapping.view_graph import connected_components, pairs_among
from slackwater.vision.two_view.photo_pair import PhotoPair
from slackwater.vision.two_view.relative_pose import estimate_relative_poses

_MIN_PHOTOS = 3  # two photos are an initial pair


def global_model(
    empty: Reconstruction, pairs: Sequence[PhotoPair], options: MapperOptions
) -> Reconstruction | None:
    """Returns a model of the largest group of photos whose pairs' rotations agree, if any."""
    photos, rotations = _agreeing_rotations(empty, pairs, options)
    if len(photos) < _MIN_PHOTOS:
        return None
    model = empty.copy()
    model.rotations[photos] = rotations
    try:
        photos, centres = _centres(model, photos, options)
    except np.linalg.LinAlgError:  # the tracks do not connect the photos
        return None
    model.centres[photos] = centres
    model.deregister(~np.isin(np.arange(len(model.registered)), photos))
    for factor in options.global_start.tolerance_factors:
        max_error_px = factor * options.triangulation.max_error_px
        loss_scale_px = factor * options.bundle_adjustment.loss_scale_px
        tolerant = replace(
            options,
            triangulation=replace(options.triangulation, max_error_px=max_error_px),
            bundle_adjustment=options.bundle_adjustment.with_loss_scale(loss_scale_px),
        )
        triangulate(model, tolerant.triangulation)
        adjust_global_bundle(model, options.calibration.iterations, tolerant)
    model.deregister(~_rigid_part(model, options.absolute_pose))
    return model


def _agreeing_rotations(
    empty: Reconstruction, pairs: Sequence[PhotoPair], options: MapperOptions
) -> tuple[Indices, Floats]:
    """Returns the photos that pairs with agreeing rotations connect, and their rotations."""
    limits, singly = options.global_start, Rigs.none(len(empty.registered))
    poses = {
        p.photos: estimate_relative_poses(p, empty.cameras, options.relative_pose) for p in pairs
    }
    pairs = [pair for pair in pairs if poses[pair.photos]]
    if not pairs:
        return np.empty(0, np.intp), np.empty((0, 3, 3))
    pairs = pairs_among(pairs, connected_components(pairs, singly)[0])
    photos, edges = np.unique([pair.photos for pair in pairs], return_inverse=True)
    rotations, residuals_deg = average_rotations(
        edges,
        np.array([poses[pair.photos][0].rotation for pair in pairs]),
        np.sqrt([pair.inliers for pair in pairs]),
        limits.rotation_averaging,
    )
    agreeing = list(compress(pairs, residuals_deg < limits.max_residual_deg))
    largest = connected_components(agreeing, singly)[0][photos]
    return photos[largest], rotations[largest]


def _centres(
    model: Reconstruction, photos: Indices, options: MapperOptions
) -> tuple[Indices, Floats]:
    """Returns those of the photos that have tracks, and their centres. Registers all of them."""
    # Tracks are selected by their inliers, and before any pose is known, all observations count.
    model.registered[photos] = model.is_inlier[:] = True
    model.deregister(~model.registered)
    rows = group_rows(model.track_starts, select_tracks(model, options.tracks))
    rows = rows[model.is_inlier[rows]]
    photos, camera = np.unique(model.photo[rows], return_inverse=True)
    if len(photos) < _MIN_PHOTOS:
        raise np.linalg.LinAlgError
    point = np.unique(model.track[rows], return_inverse=True)[1]
    directions = bearing_vectors(model.rays[rows])[:, None] @ model.rotations[model.photo[rows]]
    return photos, position_cameras(
        camera, point, directions[:, 0], options.global_start.positioning
    )


def _rigid_part(model: Reconstruction, options: AbsolutePoseOptions) -> Mask:
    """Marks the photos that could be registered one by one, from the two that share most points.

    Groups of photos that are joined by less can move or scale against each other.
    """
    shared = np.triu(Covisibility(model).counts, 1)
    rigid = np.zeros(len(shared), np.bool_)
    rigid[list(np.unravel_index(shared.argmax(), shared.shape))] = True
    while True:
        views = np.bincount(
            model.track[model.is_inlier & rigid[model.photo]], minlength=len(model.points)
        )
        on_known_point = views[model.track] >= 2
        seen = np.bincount(model.photo[on_known_point], minlength=len(rigid))
        fitting = np.bincount(model.photo[on_known_point & model.is_inlier], minlength=len(rigid))
        added = ~rigid & (
            fitting >= np.maximum(options.min_inliers, options.min_inlier_share * seen)
        )
        if not added.any():
            return rigid
        rigid |= added
