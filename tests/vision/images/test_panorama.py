import struct

import cv2
import msgspec
import numpy as np
import pytest

from slackwater.kinds.builtin.importing.header import read_photo
from slackwater.vision.images.image_files import UnusablePhotoError
from slackwater.vision.images.panorama import Panorama
from slackwater.vision.images.panorama_views import cut_views
from tests.vision.images import room
from tests.vision.images.pictures import box, save, save_video, texture

POSE = room.walk(1)[0]
SPHERE = room.panorama(POSE, 720)  # half a degree to a pixel


def panorama_of(path):
    return read_photo(str(path), path.name).panorama


def with_spherical_metadata(path, projection, *more):
    """Adds boxes of Spherical Video V2 to the sample description. `moov` must be the last box."""
    header = box(b"prhd", bytes(16))
    added = b"".join(more) + box(b"sv3d", box(b"svhd", bytes(5)), box(b"proj", header, projection))
    data = bytearray(path.read_bytes())
    at = data.rindex(b"moov")
    for kind in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"mp4v"):
        at = data.index(kind, at)
        size = int.from_bytes(data[at - 4 : at])
        data[at - 4 : at] = (size + len(added)).to_bytes(4)
    data[at - 4 + size : at - 4 + size] = added
    path.write_bytes(data)
    return path


@pytest.mark.parametrize(
    ("area", "names"),
    [
        ((0, 0, 720, 360), "back left front right up down"),
        ((0, 120, 720, 240), "back left front right down"),
        ((0, 130, 720, 90), "back left front right"),
        ((140, 90, 440, 120), "left front right"),
        ((280, 200, 160, 100), "front"),
    ],
)
def test_each_view_is_what_a_pinhole_camera_would_see(tmp_path, area, names):
    pixels, xmp = room.crop(SPHERE, *area)
    views = list(cut_views(pixels, panorama_of(save(tmp_path / "a.jpg", pixels, xmp=xmp))))
    assert [view.name for view, _ in views] == names.split()
    for view, shown in views:
        pose = np.array(view.view_from_panorama) @ POSE
        expected = room.pinhole(pose, view.width, view.height, view.focal_px)
        errors = np.abs(cv2.blur(shown, (5, 5)) - cv2.blur(expected, (5, 5)).astype(float))
        assert max(errors.mean(), errors[[0, -1]].mean(), errors[:, [0, -1]].mean()) < 3
    assert sum(view.width * view.height for view, _ in views) > 0.6 * area[2] * area[3]


def test_tags_outlast_resizing_but_not_cropping(tmp_path):
    pixels, xmp = room.crop(SPHERE, 0, 120, 480, 120)
    resized = panorama_of(save(tmp_path / "a.jpg", pixels[::2, ::2], xmp=xmp))
    assert msgspec.structs.astuple(resized) == pytest.approx((240, 30, -30))
    assert panorama_of(save(tmp_path / "b.jpg", pixels[:, :200], xmp=xmp)) is None


@pytest.mark.parametrize("width", ["0", "nan", "inf", "-720", "wide", "100", "1e9"])
def test_impossible_tags_are_ignored(tmp_path, width):
    xmp = room.gpano(FullPanoWidthPixels=width)
    assert panorama_of(save(tmp_path / "a.jpg", texture(), xmp=xmp)) is None


@pytest.mark.parametrize("look", ["plain", "dim and noisy", "blank sky and nadir", "blank seam"])
def test_a_sphere_without_tags_is_known_by_its_pixels(tmp_path, look):
    pixels = SPHERE.copy()
    if look == "dim and noisy":
        pixels = pixels / 3 + np.random.default_rng(0).normal(10, 1.5, pixels.shape)
    elif look == "blank sky and nadir":
        pixels[:160], pixels[-40:] = (120, 170, 230), 0
    elif look == "blank seam":
        pixels[:, :20] = pixels[:, -20:] = 128
    assert panorama_of(save(tmp_path / "a.jpg", pixels.astype(np.uint8), quality=85)) == Panorama()


@pytest.mark.parametrize(
    "look", ["plain", "letterboxed", "on a table", "vignetted", "mirrored", "horizon"]
)
def test_an_ordinary_photo_of_that_shape_is_no_panorama(tmp_path, look):
    pixels = texture(720, 360)
    if look == "letterboxed":
        pixels[:30] = pixels[-30:] = 0
    elif look == "on a table":
        pixels[:200], pixels[200:] = 240, 130
        pixels[40:320, 100:620] = texture(520, 280)
    elif look == "vignetted":
        y, x = np.indices((360, 720, 1))[:2]
        pixels[:] = 240 - np.hypot(x - 359.5, y - 179.5) / 3
        pixels[80:280, 200:520] = texture(320, 200)
    elif look == "mirrored":
        pixels[:, 360:] = pixels[:, :360][:, ::-1]
    elif look == "horizon":
        pixels[:] = pixels[:, :1]
    assert panorama_of(save(tmp_path / "a.jpg", pixels)) is None


def test_a_video_without_metadata_is_known_by_its_pixels_even_if_it_fades_in(tmp_path):
    frames = [SPHERE * 0] * 3 + [SPHERE] * 20
    assert panorama_of(save_video(tmp_path / "a.mp4", frames)) == Panorama()
    assert panorama_of(save_video(tmp_path / "b.mp4", [texture(720, 360)])) is None


@pytest.mark.parametrize(
    ("top", "left", "expected"), [(0, 0, Panorama()), (2**30, 2**31, Panorama(180, 45, -90))]
)
def test_a_videos_metadata_says_which_part_of_the_sphere_it_shows(tmp_path, top, left, expected):
    projection = box(b"equi", struct.pack(">5I", 0, top, 0, left, 0))
    path = with_spherical_metadata(save_video(tmp_path / "a.mp4", [texture()]), projection)
    assert panorama_of(path) == expected


def test_a_stereo_video_gives_one_eye_and_a_cube_map_is_refused(tmp_path):
    stereo, cube = (save_video(tmp_path / name, [texture()]) for name in ("a.mp4", "b.mp4"))
    with_spherical_metadata(stereo, box(b"equi", bytes(20)), box(b"st3d", bytes(4), b"\1"))
    assert read_photo(str(stereo), "a").height == 120
    with pytest.raises(UnusablePhotoError, match="export it as equirectangular"):
        panorama_of(with_spherical_metadata(cube, box(b"cbmp", bytes(12))))
