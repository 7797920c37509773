"""Small photos of the rendered scene, for tests of the whole pipeline."""

import functools
import shutil
import tempfile
from pathlib import Path

import pycolmap

from slackwater.sim.scene import render_photos
from slackwater.sim.scene.accuracy import pose_errors_deg

COUNT = 8
SIZE = (480, 360)


@functools.cache
def _rendered():
    folder = tempfile.TemporaryDirectory()
    return folder, render_photos(Path(folder.name), count=COUNT, size=SIZE)


def name(view):
    return f"view_{view:03}.jpg"


def source(view):
    return Path(_rendered()[0].name, name(view))


def put(folder, views):
    """Copies the photos with these view numbers into a folder, and returns the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    for view in views:
        shutil.copy(source(view), folder)
    return folder


def images(project):
    """Reads `sparse/0` with pycolmap. Returns its images by name, and the model."""
    model = pycolmap.Reconstruction(project / "sparse/0")
    model.update_point_3d_errors()
    return {image.name: image for image in model.images.values()}, model


def worst_error_deg(camera_from_world):
    """The largest pose error against the true cameras, given poses by view number."""
    true = _rendered()[1].camera_from_world
    found = {name(view): pose for view, pose in camera_from_world.items()}
    return pose_errors_deg(found, {key: true[key] for key in found}).max()
