import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from slackwater.kinds.builtin.features.job import ExtractOrb, ExtractRootSift
from slackwater.kinds.builtin.features.results import Features
from slackwater.kinds.builtin.photo import Photo, Skipped
from slackwater.vision.images.decode import decode
from tests.kinds.builtin.photo_project import PhotoProject
from tests.vision.images.pictures import blobs, digest, exif, save, stored_for, texture


@pytest.fixture
def project(tmp_path):
    return PhotoProject(tmp_path / "project")


def working_pixels(project, photo):
    with Image.open(project.assets.folder / photo.working_copy.asset.digest) as image:
        return np.asarray(image.convert("RGB"))


def test_a_rejected_photo_is_reported_and_the_user_can_keep_it(project, tmp_path):
    for name, sigma in (("good", 0.3), ("soft", 2), ("smeared", 7)):
        save(tmp_path / f"in/{name}.png", cv2.GaussianBlur(texture(), (0, 0), sigma))
    project.add(tmp_path / "in")
    good, smeared, soft = project.triage().results(Photo | Skipped).values()
    assert (good.doubts, soft.doubts, good.scan_set) == ((), ("blurred",), "in")
    assert smeared == Skipped("blurred (--keep it to try it anyway)", "smeared.png")
    project.add(keep=["smeared.png"])
    assert [bool(p.doubts) for p in project.triage().results(Photo).values()] == [False, True, True]


@pytest.mark.parametrize("max_side", [1600, 100])
def test_a_truncated_photo_is_reported_even_if_kept(project, tmp_path, max_side):
    path = save(tmp_path / "a.jpg", texture())
    path.write_bytes(path.read_bytes()[:5000])
    project.add(path, keep=["a.jpg"])
    assert "ends early" in project.triage(max_side=max_side).only(Skipped).reason


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_small_jpeg_keeps_its_pixels_exactly_and_none_of_its_tags(project, tmp_path, mode):
    image = Image.fromarray(texture()).convert(mode)
    path = save(tmp_path / "a.jpg", image, exif=exif(make="Acme"), progressive=True)
    project.add(path)
    photo = project.triage().only(Photo)
    original = decode(path, digest(path), 320, colour=True).pixels
    assert np.array_equal(working_pixels(project, photo), original)
    assert b"Acme" not in bytes(project.assets.get(photo.working_copy.asset))


def test_features_come_from_the_working_copy_and_lie_in_the_full_size(project, tmp_path):
    pixels, centres = blobs(1501, 1103, sigma=16, spacing=170)
    project.add(save(tmp_path / "in/a.jpg", pixels, quality=95).parent, keep=["a.jpg"])
    photos = project.triage(max_side=640)
    shutil.rmtree(tmp_path / "in")
    features = project.run(ExtractRootSift(max_side=300), after={"photos": photos}).only(Features)
    offsets = project.load(features.arrays)["xy"][:, None] - centres
    on_blob = offsets[np.linalg.norm(offsets, axis=2) < 8]
    assert (features.width, features.height) == (1501, 1103) and len(on_blob) >= len(centres)
    assert np.abs(on_blob.mean(axis=0)).max() < 0.05 * features.pixel_size


def test_features_are_reused_only_for_the_same_working_copy(project, tmp_path):
    project.add(save(tmp_path / "a.jpg", texture()))
    small, large, larger = (
        project.run(ExtractOrb(), after={"photos": project.triage(max_side=side)}).fingerprints
        for side in (160, 320, 640)
    )
    assert small != large == larger


@pytest.mark.parametrize("orientation", range(1, 9))
def test_pixels_that_a_program_turned_go_back_to_one_orientation(project, tmp_path, orientation):
    stored = stored_for(texture(), orientation)
    project.add(save(tmp_path / "a.png", stored, exif=exif(orientation)))
    photo = project.triage().only(Photo)
    assert (photo.width, photo.height, photo.orientation) == (320, 240, 1)
    assert np.abs(working_pixels(project, photo) - texture().astype(float)).mean() < 12


def test_half_a_turn_is_undone_if_a_program_turned_another_photo_of_that_camera(project, tmp_path):
    for orientation in (3, 6):
        stored = stored_for(texture(), orientation)
        save(tmp_path / f"in/{orientation}.png", stored, exif=exif(orientation, make="Acme"))
    project.add(tmp_path / "in")
    half, quarter = project.triage().results(Photo).values()
    assert half.working_copy.asset == quarter.working_copy.asset


@pytest.mark.parametrize("suffix", ["jpg", "heic"])
@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_working_copies_have_the_sensors_orientation_however_the_camera_was_held(
    project, tmp_path, orientation, suffix
):
    project.add(save(tmp_path / f"a.{suffix}", texture(), exif=exif(orientation, make="Acme")))
    photo = project.triage().only(Photo)
    assert (photo.width, photo.height, photo.orientation) == (320, 240, orientation)
    assert np.abs(working_pixels(project, photo) - texture().astype(float)).mean() < 15
