import io
import shutil
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image
from PIL.ExifTags import Base as Tag

from slackwater.kinds.builtin.develop.job import Develop
from slackwater.kinds.builtin.develop.results import Developed
from slackwater.kinds.builtin.importing.header import read_photo
from slackwater.kinds.builtin.photo import Photo, Skipped
from slackwater.vision.images import exif as tags
from slackwater.vision.images.developed_jpeg import encode_jpeg
from tests.kinds.builtin.photo_project import PhotoProject
from tests.vision.images.pictures import (
    exif,
    quadrants,
    save,
    save_dng,
    save_video,
    stored_for,
    texture,
)

RAW_SAMPLES = Path(__file__).parents[5] / "shared/photos/samples/raw/images"


@pytest.fixture
def project(tmp_path):
    return PhotoProject(tmp_path / "project")


def developed_file(project, path):
    project.add(path)
    (image,) = project.develop().only(Developed).images
    return project.assets.folder / image.jpeg.digest


@pytest.mark.parametrize(
    ("suffix", "orientation"),
    [
        *((suffix, turn) for suffix in ("jpg", "tif") for turn in (2, 4, 5, 7)),
        *((suffix, turn) for suffix in ("heic", "dng") for turn in range(1, 9)),
    ],
)
def test_the_developed_image_is_upright_and_has_no_orientation_tag(
    project, tmp_path, suffix, orientation
):
    path, stored = tmp_path / f"a.{suffix}", stored_for(quadrants(), orientation)
    if suffix == "dng":
        save_dng(path, stored, orientation=orientation)
    else:
        save(path, stored, exif=exif(orientation))
    with Image.open(developed_file(project, path)) as image:
        assert (image.format, image.getexif().get(Tag.Orientation)) == ("JPEG", None)
        assert np.abs(np.asarray(image, float) - quadrants()).mean() < 20


def test_what_other_tools_can_read_is_left_alone(project, tmp_path):
    for orientation in (1, 3, 6, 8):
        save(tmp_path / f"in/{orientation}.jpg", quadrants(), exif=exif(orientation))
    project.add(tmp_path / "in")
    assert not project.develop().stored


def test_the_image_keeps_its_camera_time_and_place(project, tmp_path):
    fix = {1: "N", 2: (10.0, 30.0, 0.0), 3: "E", 4: (5.0, 0.0, 0.0)}
    camera = {"FocalLengthIn35mmFilm": 28, "DateTimeOriginal": "2020:01:01 12:00:00"}
    path = save(tmp_path / "a.heic", quadrants(), exif=exif(6, "Acme", "R5", fix, **camera))
    before, after = (read_photo(str(file), "a") for file in (path, developed_file(project, path)))
    for field in ("camera", "focal_px", "captured_at_s", "gps"):
        assert getattr(after, field) == getattr(before, field) is not None


def test_a_damaged_tag_is_dropped_and_the_others_are_written():
    damaged = {Tag.Make: "Acme", Tag.Model: "x" * 70_000, Tag.LensModel: 2**70, Tag.FNumber: 2.0}
    with Image.open(io.BytesIO(encode_jpeg(Image.fromarray(quadrants()), damaged))) as image:
        kept = tags.read_tags(image)
    assert damaged.keys() & kept.keys() == {Tag.Make, Tag.FNumber}


def test_a_raw_gives_the_same_bytes_in_any_batch_and_place(project, tmp_path):
    for seed in (0, 1):
        save_dng(tmp_path / f"in/{seed}.dng", texture(seed=seed))
    project.add(tmp_path / "in")
    first = project.develop()
    project.add((tmp_path / "in").rename(tmp_path / "moved"))
    assert project.develop().fingerprints == first.fingerprints
    assert project.develop(Develop()).results(Developed) == first.results(Developed)


def test_a_truncated_raw_is_reported_and_never_half_read(project, tmp_path):
    path = save_dng(tmp_path / "a.dng", texture())
    path.write_bytes(path.read_bytes()[:100_000])
    project.add(path)
    skipped = project.triage().only(Skipped)
    assert skipped.name == "a.dng" and "copy it again" in skipped.reason


def test_a_raw_that_ends_in_zeros_is_told_from_one_that_fades_to_black(project, tmp_path):
    path = save_dng(tmp_path / "in/a.dng", texture())
    path.write_bytes(path.read_bytes()[:100_000].ljust(path.stat().st_size, b"\0"))
    fading = np.linspace(1, -0.5, 240).clip(min=0)[:, None, None]
    save_dng(tmp_path / "in/b.dng", texture() * fading)
    project.add(tmp_path / "in")
    cut, dark = project.triage().results(Photo | Skipped).values()
    assert "ends early" in cut.reason and isinstance(dark, Photo)


def test_a_monochrome_sensor_gives_a_grey_image(project, tmp_path):
    path, grey = tmp_path / "a.dng", quadrants()[..., 1]
    tags = [(271, "s", 0, "Acme"), (272, "s", 0, "M"), (50706, "B", 4, (1, 4, 0, 0))]
    tifffile.imwrite(path, grey.astype(np.uint16) * 257, metadata=None, extratags=tags)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["PhotometricInterpretation"].overwrite(34892)  # LinearRaw
    with Image.open(developed_file(project, path)) as image:
        assert np.corrcoef(np.ravel(image), grey.ravel())[0, 1] > 0.95


def test_a_video_gives_frames_of_one_camera_and_each_can_be_forgotten(project, tmp_path):
    wide = texture(420, 240)
    path = save_video(tmp_path / "vidéo 1.MP4", [wide[:, x : x + 320] for x in range(0, 100, 4)])
    project.add(path)
    first, *others = project.triage().results(Photo).values()
    assert len(others) >= 3 and first.name.startswith("developed/vidéo 1-00000")
    assert {photo.camera for photo in others} == {first.camera} != {""}
    project.add(forget=[first.name])
    assert list(project.triage().results(Photo).values()) == others


def test_a_damaged_video_is_reported_and_gives_the_frames_on_both_sides(project, tmp_path):
    wide = texture(480, 240)
    path = save_video(tmp_path / "a.mov", [wide[:, x : x + 320] for x in range(0, 160, 8)], "jpeg")
    data = bytearray(path.read_bytes())
    data[len(data) // 3 : len(data) // 2] = bytes(len(data) // 2 - len(data) // 3)
    path.write_bytes(data)
    project.add(path)
    damage, first, *_, last = project.triage().results(Photo | Skipped).values()
    assert damage.name == "a.mov" and "damaged" in damage.reason
    assert first.name < "developed/a-000005" and last.name > "developed/a-000015"


@pytest.mark.parametrize(("turned", "size"), [(False, (480, 240)), (True, (240, 480))])
def test_frames_are_upright_and_have_square_pixels(project, tmp_path, turned, size):
    path = save_video(tmp_path / "a.mov", [texture()], "jpeg")
    data = bytearray(path.read_bytes())
    track = data.rindex(b"tkhd")
    data[track + 80 : track + 84] = (480 << 16).to_bytes(4)  # the width at which it is shown
    if turned:
        data[track + 44 : track + 64] = struct.pack(">5i", 0, 1 << 16, 0, -1 << 16, 0)
    path.write_bytes(data)
    with Image.open(developed_file(project, path)) as image:
        assert image.size == size
        stored = np.rot90(image, turned)
    assert np.abs(cv2.resize(stored, (320, 240)) - texture().astype(float)).mean() < 20


def test_a_blank_video_is_reported(project, tmp_path):
    project.add(save_video(tmp_path / "a.mp4", [np.zeros((48, 64, 3), np.uint8)] * 3))
    assert "no frame" in project.develop().only(Skipped).reason


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.skipif(not RAW_SAMPLES.exists(), reason="needs the sample photos")
def test_a_raw_that_is_not_built_like_tiff_gets_its_camera_from_its_preview(project, tmp_path):
    path = Path(shutil.copy(RAW_SAMPLES / "CRW_0117.CRW", tmp_path))
    photo = read_photo(str(developed_file(project, path)), "a")
    assert (photo.width, photo.height, photo.camera_model) == (2312, 1720, "PowerShot S40")
    assert photo.captured_at_s and "7.094 mm" in photo.camera
