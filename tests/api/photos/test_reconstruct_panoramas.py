"""360° photos of a room, and an ordinary photo among them, from the files to an export."""

import json

import numpy as np
import pycolmap
import pytest

from slackwater.photos.export.writing import export
from slackwater.sim.scene.accuracy import pose_errors_deg
from slackwater.sim.scene.camera import centre_of
from tests.api.photos.damage import reconstruct
from tests.vision.images import room
from tests.vision.images.pictures import exif, save, texture

POSES = room.walk(5)
COLUMNS = 768


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("room")
    spheres = [room.panorama(pose, COLUMNS) for pose in POSES[:4]]
    spheres[1][:150] = 200  # a blank ceiling
    logo = spheres[3][:84][::-1, ::-1]
    for number in range(3):
        spheres[number][-84:] = logo  # over the tripod
        save(folder / f"in/{number}.jpg", spheres[number], quality=92)
    strip, xmp = room.crop(spheres[3], 0, 112, COLUMNS, 160)
    save(folder / "in/3.jpg", strip, xmp=xmp, quality=92)
    lens = exif(FocalLengthIn35mmFilm=14)
    save(folder / "in/4.jpg", room.pinhole(POSES[4], 320, 240, 130), exif=lens, quality=92)
    save(folder / "in/elsewhere.jpg", texture(512, 256, seed=1), xmp=room.gpano())
    return folder / "project", reconstruct(folder / "project", folder / "in")


def test_a_panorama_counts_as_one_photo(made):
    project, summary = made
    assert (summary.photos, summary.registered, summary.models) == (6, 5, [5])
    assert [note.photo for note in summary.skipped] == ["elsewhere.jpg"] and not summary.suspect
    counts = {name: len(views) for name, views in summary.panoramas.items()}
    assert counts == {"0.jpg": 6, "1.jpg": 5, "2.jpg": 6, "3.jpg": 4}
    assert "5 of 6" in (project / "report.html").read_text()


def test_the_logo_is_still_content_although_its_views_show_nothing_else(made):
    assert made[1].still_content == 3


def test_the_poses_are_true_and_the_views_of_a_panorama_share_its_centre(made):
    _, summary = made
    poses = {name: np.array(pose) for name, pose in summary.camera_from_world.items()}
    names = [*(f"developed/{number}-front.jpg" for number in range(4)), "4.jpg"]
    assert pose_errors_deg(poses, dict(zip(names, POSES, strict=True))).max() < 0.5
    for views in summary.panoramas.values():
        assert np.ptp([centre_of(poses[view]) for view in views], axis=0).max() < 1e-9


def test_the_views_keep_their_exact_intrinsics_and_are_exported(made, tmp_path):
    project, summary = made
    for image in pycolmap.Reconstruction(project / "sparse/0").images.values():
        if image.name.startswith("developed/"):
            camera = image.camera
            exact = [COLUMNS / (2 * np.pi), camera.width / 2, camera.height / 2]
            assert camera.params[:3] == pytest.approx(exact) and not camera.params[3:].any()
    export(project, "nerfstudio", tmp_path / "out")
    frames = json.loads((tmp_path / "out/transforms.json").read_text())["frames"]
    assert len(frames) == len(summary.camera_from_world) == 22


def test_forgetting_a_view_forgets_its_panorama_and_keeping_brings_it_back(made):
    project, before = made
    summary = reconstruct(project, forget="developed/2-up.jpg")
    assert (summary.forgotten, summary.registered) == (["2.jpg"], 4)
    assert reconstruct(project, keep="2.jpg").panoramas == before.panoramas
