"""The properties that every camera model must have. A newly listed model is tested here at once."""

import numpy as np
import pycolmap
import pytest

from slackwater.vision.cameras import models
from slackwater.vision.cameras.camera import Camera
from slackwater.vision.cameras.compiled import unproject_pixels
from slackwater.vision.cameras.undistortion import clamped_rays, remap_tables, undistorted_camera
from tests.vision.cameras.rational import FULL_OPENCV

ALL_MODELS = {model.name: model for model in [FULL_OPENCV, *models.MODELS]}


@pytest.fixture(params=ALL_MODELS)
def samples(request, monkeypatch):
    """Returns seeded cameras of one model, each with some rays. The first ray is on the axis."""
    model, rng = ALL_MODELS[request.param], np.random.default_rng(0)
    monkeypatch.setattr(models, "MODELS", [model, *models.MODELS])
    drawn = []
    for _ in range(25):
        focal = rng.uniform(400, 700) * rng.uniform(0.95, 1.05, model.parameter_names.index("cx"))
        names = model.parameter_names[len(focal) + 2 :]
        distortion = [rng.uniform(-1, 1) * (0.1 if name == "k1" else 0.01) for name in names]
        parameters = [*focal, *rng.normal((320, 240), 10), *distortion]
        rays = np.vstack([(0, 0), rng.uniform(-0.7, 0.7, (8, 2))])
        drawn.append((Camera(model.name, 640, 480, tuple(map(float, parameters))), rays))
    return drawn


def pixels(camera, rays):
    parameters = camera.projection_parameters
    jacobian = np.empty((2, len(parameters)))
    return np.array([camera.projection.project(parameters, *r, jacobian)[:2] for r in rays])


def in_colmap(name, parameters):
    return pycolmap.Camera(model=name, width=640, height=480, params=parameters)


def homogeneous(rays):
    return np.column_stack([rays, np.ones(len(rays))])


def test_the_jacobian_is_the_numeric_one(samples):
    for camera, rays in samples:
        parameters = camera.projection_parameters
        project, size = camera.projection.project, len(parameters)
        for ray in rays:
            at, by_parameters = np.array([*parameters, *ray]), np.full((2, size), np.nan)
            ahead, behind = (
                np.array(
                    [project(p[:size], *p[size:], by_parameters.copy())[:2] for p in at + step]
                )
                for step in (1e-6 * np.eye(size + 2), -1e-6 * np.eye(size + 2))
            )
            by_ray = np.reshape(project(parameters, *ray, by_parameters)[2:], (2, 2))
            numeric = (ahead - behind).T / 2e-6
            assert np.hstack([by_parameters, by_ray]) == pytest.approx(numeric, abs=1e-4)


def test_compiled_unprojection_inverts_projection(samples):
    for camera, rays in samples:
        parameters = np.array([camera.projection_parameters])
        one_camera = (camera.projection,), np.zeros(1, np.intp), parameters
        found = unproject_pixels(*one_camera, np.zeros(len(rays), np.intp), pixels(camera, rays))
        assert found == pytest.approx(rays, abs=1e-6)


@pytest.mark.parametrize("turns", [1, 2, 3, 4])
def test_a_turned_camera_sees_turned_rays_at_turned_pixels(samples, turns):
    clockwise = np.linalg.matrix_power([[0, -1], [1, 0]], turns)
    for camera, rays in samples:
        expected = pixels(camera, rays) @ clockwise.T + (480, 7)
        assert pixels(camera.turned(turns, (480, 7)), rays @ clockwise.T) == pytest.approx(expected)


def test_name_id_parameters_and_projection_are_colmaps(samples):
    for camera, rays in samples:
        model, theirs = camera.camera_model, in_colmap(camera.model, camera.parameters)
        assert theirs.model.value == model.colmap_id
        assert theirs.params_info == ", ".join(model.parameter_names)
        assert pixels(camera, rays) == pytest.approx(theirs.img_from_cam(homogeneous(rays)))


def test_a_special_case_is_the_model_with_its_last_parameters_zero(samples):
    for camera, rays in samples:
        for name, names in camera.camera_model.special_cases.items():
            given = camera.parameters[: len(names)]
            padded = given + (0.0,) * (len(camera.parameters) - len(given))
            theirs, ours = in_colmap(name, given), Camera(camera.model, 640, 480, padded)
            assert theirs.params_info == ", ".join(names)
            assert pixels(ours, rays) == pytest.approx(theirs.img_from_cam(homogeneous(rays)))


def test_undistortion_agrees_with_projection(samples):
    for camera, rays in samples:
        assert clamped_rays(camera, pixels(camera, rays)) == pytest.approx(rays, abs=1e-5)
        pinhole = undistorted_camera(camera, 0, 12)
        centres = np.indices((pinhole.height, pinhole.width)).reshape(2, -1)[::-1].T + 0.5
        expected = pixels(camera, (centres - pinhole.principal_point) / pinhole.focal_lengths)
        tables = np.dstack(remap_tables(camera, 1, 0, pinhole)).reshape(-1, 2)
        assert tables + 0.5 == pytest.approx(expected, abs=1e-3)
