import numpy as np
import pytest

from slackwater.kinds.builtin.photo import Photo, Skipped
from slackwater.vision.images.masks import decode_mask
from tests.kinds.builtin.photo_project import PhotoProject
from tests.vision.images import room
from tests.vision.images.pictures import exif, save, save_video

SPHERE = room.panorama(room.walk(1)[0], 512)
DIRECTIONS = ["back", "left", "front", "right", "up", "down"]


@pytest.fixture
def project(tmp_path):
    return PhotoProject(tmp_path / "project")


def test_a_panorama_gives_a_rig_of_views_with_exact_focal_lengths(project, tmp_path):
    project.add(save(tmp_path / "a.jpg", SPHERE, exif=exif(FocalLengthIn35mmFilm=12)))
    views = project.triage().results(Photo).values()
    assert [view.name for view in views] == [f"developed/a-{each}.jpg" for each in DIRECTIONS]
    assert len({(view.rig, view.camera) for view in views}) == 1
    for view in views:
        assert view.rig and view.focal_px == pytest.approx(512 / (2 * np.pi))


def test_each_frame_of_a_video_is_a_rig_of_its_own(project, tmp_path):
    frames = [np.roll(SPHERE, 6 * number, axis=1) for number in range(12)]
    project.add(save_video(tmp_path / "a.mp4", frames))
    views = list(project.triage().results(Photo).values())
    assert views[0].name.startswith("developed/a-00000") and views[0].name.endswith("-back.jpg")
    assert len(views) == 6 * len({view.rig for view in views}) >= 12


def test_a_mask_lies_over_the_whole_panorama(project, tmp_path):
    alpha = np.full(SPHERE.shape[:2], 255, np.uint8)
    alpha[170:] = 0  # below 30° under the horizon
    project.add(save(tmp_path / "a.png", np.dstack([SPHERE, alpha]), xmp=room.gpano()))
    *_, right, up, down = project.triage().results(Photo | Skipped).values()
    assert isinstance(down, Skipped) and up.mask is None
    visible = decode_mask(project.assets.get(right.mask.asset))
    edge = right.height / 2 + right.focal_px * np.tan(np.radians(170 / 256 * 180 - 90))
    assert visible[:, right.width // 2].sum() == pytest.approx(edge, abs=1)
