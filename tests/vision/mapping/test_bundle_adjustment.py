from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slackwater.vision.cameras.projection import CX, CY, FX, K1, K2
from slackwater.vision.geometry.rotations import rotation_from_vector
from slackwater.vision.mapping import normal_equations
from slackwater.vision.mapping.bundle_adjustment import BundleAdjuster
from slackwater.vision.mapping.initial_cameras import DEFAULT_PROJECTIONS
from slackwater.vision.mapping.intrinsics_priors import prior_deviations, usual_widths
from slackwater.vision.mapping.normal_equations import POINT, RESIDUAL, CameraState, Observations
from slackwater.vision.mapping.triangulation import triangulate
from tests.vision.mapping import synthetic
from tests.vision.mapping.synthetic import OPTIONS

PARAMETERS = np.array([500, 510, 4, -3, -0.08, 0.01, 0.002, -0.001])


def reprojected(unknowns, rotation, projection_index):
    """Returns the Jacobian array at a padded pose step, a camera and a point."""
    step, centre, _, parameters, point = np.split(unknowns, [3, 6, 8, 16])
    rotations = (rotation_from_vector(step) @ rotation)[None]
    state = CameraState(rotations, centre[None], parameters[None], [projection_index])
    observations = Observations([0, 1], [0], np.zeros((1, 2)), [1])
    jacobian, *_ = normal_equations.scratch_arrays(DEFAULT_PROJECTIONS)
    reproject = normal_equations.reprojection(DEFAULT_PROJECTIONS)
    assert reproject(observations, state, 0, point, jacobian) >= 0
    return jacobian


@given(seed=st.integers(0, 999), projection_index=st.integers(0, 1))
def test_jacobians_are_the_numeric_ones_and_unprojection_gives_the_ray(seed, projection_index):
    rng = np.random.default_rng(seed)
    rotation, centre = rotation_from_vector(rng.normal(size=3)), rng.normal(size=3)
    ray = rng.uniform(-1, 1, 2)
    point = centre + 4 * np.append(ray, 1) @ rotation
    at = np.concatenate([np.zeros(3), centre, [0, 0], PARAMETERS, point])
    ahead, behind = (
        np.array(
            [reprojected(at + s, rotation, projection_index)[POINT, :, RESIDUAL] for s in steps]
        )
        for steps in (1e-6 * np.eye(19), -1e-6 * np.eye(19))
    )
    jacobian = reprojected(at, rotation, projection_index)
    assert np.hstack(jacobian)[:, :19] == pytest.approx((ahead - behind).T / 2e-6, abs=1e-4)
    found = DEFAULT_PROJECTIONS[projection_index].unproject(
        PARAMETERS, *jacobian[POINT, :, RESIDUAL]
    )
    assert found == pytest.approx(ray, abs=1e-5)


def disturbed():
    views = synthetic.arc(6, exif_focal=800)
    model, rng = synthetic.empty_model(views, synthetic.cloud(150)), np.random.default_rng(0)
    for index, centre in enumerate(synthetic.centres(views)):
        model.register(index, views[index].pose[:, :3], centre + rng.normal(0, 0.01, 3))
    triangulate(model, OPTIONS.triangulation)
    return views, model


def usual_deviations(model):
    widths = usual_widths(model.cameras, OPTIONS.intrinsics)
    return prior_deviations(model.cameras, OPTIONS.intrinsics, widths)


def adjusted(model, options=OPTIONS.bundle_adjustment, **arguments):
    adjuster = BundleAdjuster(model, model.triangulated_tracks(), options, **arguments)
    adjuster.run(20)
    return adjuster


def test_adjusting_reaches_the_noise_despite_outliers():
    views, model = disturbed()
    model.xy[::25] += 30
    errors = adjusted(model, deviations=usual_deviations(model)).errors
    assert np.median(errors) < 1.3 * synthetic.NOISE_PX
    assert synthetic.errors_deg(model, views).max() < 0.3


def test_only_the_moving_photos_move():
    _, model = disturbed()
    before, moving = model.centres.copy(), np.arange(6) > 3
    adjusted(model, moving=moving)
    assert ((model.centres != before).any(axis=1) == moving).all()


def test_only_the_parameters_that_are_not_fixed_change():
    _, model = disturbed()
    before = model.cameras.parameters.copy()
    model.cameras.is_estimated[:, [FX, CY]] = False
    adjusted(model, deviations=usual_deviations(model))
    assert np.flatnonzero((model.cameras.parameters != before).any(axis=0)).tolist() == [CX, K1, K2]


def test_gps_priors_pull_the_model_to_them():
    views, model = disturbed()
    model.gps_positions[:], model.gps_deviations[:] = 1.1 * synthetic.centres(views) + 1, 0.1
    adjusted(model)
    assert np.abs(model.centres - model.gps_positions).max() < 0.03


def test_the_sparse_solver_agrees_with_the_dense_one():
    (_, dense), (_, sparse) = disturbed(), disturbed()
    deviations = usual_deviations(dense)
    deviations[-6:, [0, 2]] = 0.01  # each photo has a zoom and a shift of its own
    adjusted(dense, deviations=deviations)
    adjusted(sparse, replace(OPTIONS.bundle_adjustment, max_dense_blocks=0), deviations=deviations)
    assert sparse.centres == pytest.approx(dense.centres, abs=1e-6)
    assert sparse.cameras.parameters == pytest.approx(dense.cameras.parameters, abs=1e-5)


def test_the_derivatives_by_the_offsets_are_the_numeric_ones():
    cameras, photo = disturbed()[1].cameras, np.array([2])
    offsets = np.random.default_rng(0).normal(0, 0.1, cameras.offsets.shape)
    for group in cameras.groups[:, 2]:
        steps = np.zeros((8, *offsets.shape))
        steps[:, group] = 1e-6 * np.eye(8)
        changes = [
            cameras.parameters_with(offsets + s) - cameras.parameters_with(offsets - s)
            for s in steps
        ]
        numeric = np.array(changes)[:, 2].T / 2e-6
        assert cameras.offset_jacobians(offsets, photo)[0] == pytest.approx(numeric, abs=1e-4)


def test_threads_change_no_bit():
    results = []
    with ThreadPoolExecutor(3) as threads:
        for executor in (None, threads):
            model = synthetic.true_model(synthetic.arc(4, exif_focal=800), synthetic.cloud(2000))
            model.threads = executor
            adjusted(model, deviations=usual_deviations(model))
            triangulate(model, OPTIONS.triangulation)
            results.append((model.points, model.rotations, model.rays, model.visible_points))
    assert all(map(np.array_equal, *results))
    assert (model.visible_points == model.points_per_photo()).all()
