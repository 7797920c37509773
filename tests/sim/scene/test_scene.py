import cv2
import numpy as np
import pycolmap
import pytest
from PIL import Image

from slackwater.errors import UsageError
from slackwater.kinds.builtin.importing.header import read_photo
from slackwater.sim.scene import render_photos
from slackwater.sim.scene.camera import SceneCamera, centre_of, looking_at
from slackwater.sim.scene.harbour import Face
from slackwater.sim.scene.rendering import render

SIZE = (320, 240)
FIRST, SECOND = "view_000.jpg", "view_001.jpg"
CENTRES = np.dstack(np.indices(SIZE[::-1])[::-1]).reshape(-1, 2) + 0.5


def small(folder, **options):
    return render_photos(folder, count=2, size=SIZE, **options)


def thickness(points):
    points = points[np.isfinite(points[:, 0])]
    return np.sqrt(abs(np.linalg.eigvalsh(np.cov(points.T))[0]))


def test_the_seed_fixes_the_bytes(tmp_path):
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        small(tmp_path / name, seed=seed)
    a, b, c = ((tmp_path / name / SECOND).read_bytes() for name in "abc")
    assert a == b != c


def test_the_lens_is_colmaps_radial_model():
    lens = SceneCamera(*SIZE, 300, -0.2, 0.05)
    camera = pycolmap.Camera(
        model="RADIAL", width=320, height=240, params=[300, 160, 120, -0.2, 0.05]
    )
    xy = CENTRES[::997]
    assert lens.rays(xy) == pytest.approx(camera.cam_from_img(xy), abs=1e-8)
    assert lens.pixels(lens.rays(xy)) == pytest.approx(xy, abs=1e-9)


@pytest.mark.parametrize("distortion", [(0, 0), (-0.2, 0.05)])
def test_a_spot_is_drawn_where_the_camera_projects_it(distortion):
    spot_m = np.array([1.13, 0.71, 0])
    rows, columns = np.indices((800, 800)) + 0.5
    squared = (columns / 100 - 4 - spot_m[0]) ** 2 + (4 - rows / 100 - spot_m[1]) ** 2
    texture = np.full((800, 800, 4), 255, np.uint8)
    texture[..., 0] = np.rint(255 * np.exp(-squared / 0.001))
    face = Face(np.array([-4.0, 4, 0]), np.array([8.0, 0, 0]), np.array([0, -8.0, 0]), texture)
    lens = SceneCamera(321, 241, 300, *distortion)
    pose = looking_at(np.array([0.2, -1, 4.5]), np.zeros(3), roll=0.3)

    red = render([face], lens, pose)[..., 0].astype(float)
    centroid = np.tensordot(red, np.dstack(np.indices(red.shape)[::-1]) + 0.5) / red.sum()
    in_camera = pose @ [*spot_m, 1]
    assert centroid == pytest.approx(lens.pixels(in_camera[:2] / in_camera[2]), abs=0.02)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"distortion": (-0.15, 0.02), "focal_px": [300, 380]},
        {"flat": True},
        {"pure_rotation": True},
    ],
)
def test_the_point_behind_a_pixel_looks_the_same_in_the_next_photo(tmp_path, options):
    truth = small(tmp_path, **options)
    first, second = (
        np.array(Image.open(tmp_path / n).convert("L"), np.float32) for n in (FIRST, SECOND)
    )
    points = truth.points_behind(FIRST, CENTRES)
    there = np.nan_to_num(truth.project(SECOND, points), nan=-9).reshape(240, 320, 2) - 0.5

    def difference(shift):
        warped = cv2.remap(second, (there + shift).astype(np.float32), None, cv2.INTER_LINEAR)
        return np.median(np.abs(warped - first)[((there > 1) & (there < (318, 238))).all(axis=2)])

    assert difference(0) < min(
        4, *(difference(s) for s in [(0.3, 0), (-0.3, 0), (0, 0.3), (0, -0.3)])
    )
    assert (thickness(points) < 1e-6) == ("flat" in options)
    baseline = np.linalg.norm(np.subtract(*map(centre_of, truth.camera_from_world.values())))
    assert (baseline < 1e-9) == ("pure_rotation" in options)


def test_exif_states_each_focal_length_or_nothing(tmp_path):
    small(tmp_path / "with", focal_px=[300, 400])
    small(tmp_path / "without", exif=False)
    wide, long = (read_photo(str(tmp_path / "with" / name), name) for name in (FIRST, SECOND))
    assert (wide.focal_px, long.focal_px) == pytest.approx((300, 400), rel=0.005)
    assert wide.camera != long.camera
    bare = read_photo(str(tmp_path / "without" / FIRST), FIRST)
    assert (bare.focal_px, bare.camera) == (None, "")


def test_a_wrong_number_of_focal_lengths_is_refused(tmp_path):
    with pytest.raises(UsageError, match="3 focal lengths for 2 photos"):
        small(tmp_path, focal_px=[1, 2, 3])
