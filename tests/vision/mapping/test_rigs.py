from dataclasses import replace

import numpy as np
import pytest

from slackwater.vision.geometry.rotations import rotation_from_vector
from slackwater.vision.images.panorama import Panorama
from slackwater.vision.images.panorama_views import plan_views
from slackwater.vision.mapping.bundle_adjustment import BundleAdjuster
from slackwater.vision.mapping.initial_cameras import initial_cameras
from slackwater.vision.mapping.inputs import PhotoMetadata, RigMembership
from slackwater.vision.mapping.reconstruction import Reconstruction
from slackwater.vision.mapping.rigs import Rigs
from slackwater.vision.mapping.triangulation import triangulate
from tests.vision.images import room
from tests.vision.mapping.synthetic import OPTIONS

VIEWS, RIG_POSES = plan_views(Panorama(), 2000), room.walk(3)
POSES = np.array([np.array(v.view_from_panorama) @ pose for pose in RIG_POSES for v in VIEWS])
CENTRES = -(POSES[:, :, :3].mT @ POSES[:, :, 3:])[..., 0]


def disturbed():
    """Three panoramas inside a ring of points, of which their views up and down see none."""
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 200)
    points = np.column_stack([5 * np.cos(angles), 6 * np.sin(angles), rng.uniform(-1, 1, 200)])
    seen = np.einsum("nij,pnj->pni", POSES[:, :, :3], points[:, None] - CENTRES)
    track, photo = np.nonzero(seen[..., 2] > np.abs(seen[..., :2]).max(axis=2))
    xy = VIEWS[0].focal_px * seen[track, photo, :2] / seen[track, photo, 2:]
    photos = [
        PhotoMetadata(
            width=view.width,
            height=view.height,
            focal_px=view.focal_px,
            rig=RigMembership(key, view.view_from_panorama),
        )
        for key in "abc"
        for view in VIEWS
    ]
    cameras = initial_cameras(photos, OPTIONS.intrinsics)
    model = Reconstruction(np.searchsorted(track, range(201)), photo, xy, cameras, Rigs.of(photos))
    for view in (0, 8, 16):
        rotation = rotation_from_vector(rng.normal(0, 0.001, 3)) @ POSES[view, :, :3]
        model.register(view, rotation, CENTRES[view] + rng.normal(0, 0.005, 3))
    triangulate(model, OPTIONS.triangulation)
    return model


def test_the_photos_of_a_rig_are_registered_and_deregistered_together():
    model = disturbed()
    assert (model.registered_count, model.pose_count) == (18, 3)
    assert model.rotations == pytest.approx(POSES[:, :, :3], abs=0.01)
    model.deregister(np.array([7]))
    assert model.registered.tolist() == [True] * 6 + [False] * 6 + [True] * 6


@pytest.mark.parametrize("max_dense_blocks", [100, 0])
def test_adjustment_moves_a_rig_as_one_body_with_its_views_that_see_nothing(max_dense_blocks):
    model = disturbed()
    options = replace(OPTIONS.bundle_adjustment, max_dense_blocks=max_dense_blocks)
    adjuster = BundleAdjuster(model, model.triangulated_tracks(), options)
    assert adjuster.errors.max() > 0.5
    adjuster.run(10)
    assert adjuster.errors.max() < 0.01
    assert not np.ptp(model.centres.reshape(3, 6, 3), axis=1).any()
    true = POSES[:, :, :3] @ POSES[0, :, :3].T
    assert model.rotations @ model.rotations[0].T == pytest.approx(true, abs=1e-5)
