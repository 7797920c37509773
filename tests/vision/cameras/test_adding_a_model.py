"""A model that is defined in one file and listed in one line works from option to output."""

import numpy as np
import pycolmap
import pytest

from slackwater.kinds.builtin.mapping.results import SPARSE_MODEL_ARRAYS
from slackwater.photos.formats.colmap import encode_colmap, encode_colmap_text
from slackwater.photos.outputs.model import LoadedModel
from slackwater.vision.cameras import models
from slackwater.vision.cameras.intrinsics import Intrinsics
from slackwater.vision.mapping.undistorted_model import undistort_model
from tests.vision.cameras.rational import FULL_OPENCV
from tests.vision.mapping import synthetic

TRUTH = (790.0, 815.0, 386.0, 286.0, -0.1, 0.0, 0.004, -0.003, 0.0, 0.05, 0.0, 0.0)
KNOWN = "FULL_OPENCV:k2=0,k3=0,k4=0.05,k5=0,k6=0"


class ViewThroughColmap(synthetic.View):
    def project(self, points):
        camera = pycolmap.Camera(model="FULL_OPENCV", width=768, height=576, params=TRUTH)
        xy = camera.img_from_cam(points @ self.pose[:, :3].T + self.pose[:, 3]) - synthetic.SIZE / 2
        return xy, super().project(points)[1] & (np.abs(xy) < synthetic.SIZE / 2).all(axis=1)


@pytest.fixture(autouse=True)
def listed(monkeypatch):
    monkeypatch.setattr(models, "MODELS", [*models.MODELS, FULL_OPENCV])


def mapped(option):
    views = [ViewThroughColmap(view.pose) for view in synthetic.arc(10, step_deg=15, wobble=1.5)]
    tracks, pairs = synthetic.observe(views, synthetic.cloud(1500, (5, 5, 3)))
    (model,) = synthetic.pipeline(views, tracks, pairs, Intrinsics.parse(option)).run()
    assert len(model.photos) == len(views) and model.reprojection_px < 1.3 * synthetic.NOISE_PX
    return model


def test_the_mapper_finds_the_parameters_and_keeps_the_held_ones():
    (camera,) = mapped(KNOWN).cameras
    assert camera.model == "FULL_OPENCV" and camera.parameters[8:] == TRUTH[8:]
    assert camera.parameters[:4] == pytest.approx(TRUTH[:4], abs=3)
    assert camera.parameters[4] == pytest.approx(TRUTH[4], abs=0.005)
    assert camera.parameters[5:8] == pytest.approx(TRUTH[5:8], abs=0.001)


def test_given_parameters_come_back_unchanged():
    (camera,) = mapped("FULL_OPENCV:" + ",".join(map(str, TRUTH))).cameras
    assert camera.parameters == TRUTH


@pytest.mark.parametrize("encode", [encode_colmap, encode_colmap_text])
@pytest.mark.parametrize("written_as", ["FULL_OPENCV", "PINHOLE"])
def test_colmap_reads_the_written_model_and_finds_the_same_errors(tmp_path, encode, written_as):
    model = mapped(KNOWN)
    if written_as == "PINHOLE":
        model = undistort_model(model, [0, 1] * 5, 9999)
    arrays = {name: getattr(model, name) for name in SPARSE_MODEL_ARRAYS}
    names = [f"{photo}.jpg" for photo in model.photos]
    loaded = LoadedModel(names=names, cameras=model.cameras, reprojection_px=0, **arrays)
    for name, data in encode(loaded).items():
        (tmp_path / name).write_bytes(data)

    read = pycolmap.Reconstruction(tmp_path)
    stated = read.compute_mean_reprojection_error()
    read.update_point_3d_errors()
    assert read.cameras[1].model.name == written_as
    assert read.compute_mean_reprojection_error() == pytest.approx(stated) and stated < 0.35
