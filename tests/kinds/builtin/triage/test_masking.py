"""Masks as users save them, from the files on disk to the features."""

import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from slackwater.errors import DataError
from slackwater.kinds.builtin.features.job import ExtractOrb, ExtractRootSift
from slackwater.kinds.builtin.features.results import Features
from slackwater.kinds.builtin.photo import Photo, Skipped
from slackwater.kinds.builtin.pixels import load_mask
from slackwater.vision.images.masks import decode_mask
from tests.kinds.builtin.photo_project import PhotoProject
from tests.vision.images.pictures import exif, save, stored_for, texture

VISIBLE = np.ones((240, 320), bool)
VISIBLE[20:130, 30:170] = False
CLEAN = VISIBLE * np.uint8(255)
BLACK = np.zeros_like(CLEAN)


def with_palette(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(colours)
    return image


def soft():
    noise = np.random.default_rng(0).integers(0, 60, CLEAN.shape, np.uint8)
    return np.where(VISIBLE, 255 - noise, noise)


SAVED_AS = {
    "one bit": ("a.png", Image.fromarray(VISIBLE)),
    "zeros and ones": ("a.png", VISIBLE.astype(np.uint8)),
    "labels": ("a.png", VISIBLE * np.tile(np.uint8([1, 2, 90, 255]), (240, 80))),
    "palette": ("a.png", with_palette(VISIBLE, [0, 0, 0, 128, 0, 0])),
    "palette that starts with white": ("a.png", with_palette(~VISIBLE, [255, 255, 255, 0, 0, 0])),
    "blue": ("a.png", np.dstack([BLACK, BLACK, VISIBLE.astype(np.uint8)])),
    "opaque RGBA": ("a.png", np.dstack([CLEAN, CLEAN, CLEAN, ~BLACK])),
    "16 bits": ("a.png", VISIBLE * np.uint16(65535)),
    "16-bit zeros and ones": ("a.tif", VISIBLE.astype(np.uint16)),
    "floats": ("a.tif", VISIBLE.astype(np.float32)),
    "alpha only": ("a.png", np.dstack([BLACK, CLEAN])),
    "cut-out photo": ("a.png", np.dstack([texture(), CLEAN])),
    "soft": ("a.jpg.png", soft()),
    "JPEG": ("A.JPG", CLEAN),
    "BMP": ("a.bmp", CLEAN),
    "one-bit BMP": ("a.jpg.bmp", Image.fromarray(VISIBLE)),
    "nearly black and white": ("a.png", np.maximum(CLEAN, 3)),
    "half the size": ("a.png", CLEAN[::2, ::2]),
    "thrice the size": ("a.jpg.png", CLEAN.repeat(3, 0).repeat(3, 1)),
    "marked": ("a_mask.png", CLEAN),
}


@pytest.fixture
def project(tmp_path):
    return PhotoProject(tmp_path / "project")


@pytest.fixture
def data(tmp_path):
    return save(tmp_path / "data/images/a.jpg", texture()).parents[1]


def stored_mask(project, photo):
    return decode_mask(project.assets.get(photo.mask.asset))


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_a_mask_means_the_same_however_it_was_saved(project, data, saved_as):
    name, pixels = SAVED_AS[saved_as]
    save(data / "masks" / name, pixels)
    assert list(project.add(data)) == ["images/a.jpg"]
    photo = project.triage().only(Photo)
    assert np.array_equal(stored_mask(project, photo), VISIBLE) and not photo.doubts


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("drawn", ["stored", "tagged", "upright"])
def test_a_mask_follows_the_exif_orientation_or_is_doubted(project, data, orientation, drawn):
    save(data / "images/a.jpg", stored_for(texture(), orientation), exif=exif(orientation))
    pixels = CLEAN if drawn == "upright" else stored_for(CLEAN, orientation)
    save(data / "masks/a.png", pixels, exif=exif(orientation if drawn == "tagged" else None))
    project.add(data)
    photo = project.triage().only(Photo)
    fits_both_ways = orientation < 5 and drawn != "tagged"
    assert ["EXIF" in doubt for doubt in photo.doubts] == [True] * fits_both_ways
    if not (fits_both_ways and drawn == "upright"):
        over_source = VISIBLE if photo.developed else stored_for(VISIBLE, orientation)
        assert np.array_equal(stored_mask(project, photo), over_source)


@pytest.mark.parametrize(
    ("name", "orientation"), [("b.png", 1), ("b.png", 6), ("b.png", 2), ("b.tif", 8), ("b.webp", 1)]
)
def test_alpha_hides_together_with_a_mask_file(project, tmp_path, name, orientation):
    stripe = ~BLACK
    stripe[:, 300:] = 0
    pixels = stored_for(np.dstack([texture(), CLEAN]), orientation)
    save(tmp_path / "in" / name, pixels, exif=exif(orientation))
    save(tmp_path / "in/b.mask.png", stored_for(stripe, orientation), exif=exif(orientation))
    project.add(tmp_path / "in")
    photo = project.triage().only(Photo)
    # These photos are landscapes, so their working copies are upright.
    visible = load_mask(project.assets.get, photo, VISIBLE.shape)
    assert np.array_equal(visible, cv2.erode(CLEAN & stripe, np.ones((5, 5))) > 0)


def test_the_black_around_a_cut_out_is_no_underexposure(project, tmp_path):
    cut_out = np.pad(np.dstack([texture(), ~BLACK])[:96, :96], ((72, 72), (112, 112), (0, 0)))
    path = save(tmp_path / "in/a.png", cut_out)
    project.add(path, masks=False)
    assert "underexposed" in project.triage().only(Photo).doubts
    project.add()
    assert "underexposed" not in project.triage().only(Photo).doubts


@pytest.mark.parametrize("pixels", [~BLACK, VISIBLE + np.uint8(1)], ids=["white", "two labels"])
def test_a_mask_that_hides_nothing_changes_nothing(project, tmp_path, pixels):
    path = save(tmp_path / "in/a.png", np.dstack([texture(), ~BLACK]))
    save(tmp_path / "in/masks/a.png", pixels)
    (entry,) = project.add(path.parent).values()
    photo = project.triage().only(Photo)
    assert (photo.mask, photo.digest) == (None, entry.photo.digest)


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (CLEAN[:, :240], "has 240 x 240 pixels, which is not the shape of the photo's 320 x 240"),
        (BLACK, "hides every pixel"),
        (None, "cannot be read"),
    ],
)
def test_a_photo_with_an_unusable_mask_is_skipped_with_the_cause(project, data, pixels, cause):
    path = save(data / "masks/a.png", CLEAN if pixels is None else pixels)
    if pixels is None:
        path.write_bytes(path.read_bytes()[:80])
    project.add(data)
    assert project.triage().only(Skipped).reason.startswith(f"its mask a.png {cause}")


@pytest.mark.parametrize("job", [ExtractRootSift(), ExtractOrb()])
def test_hidden_pixels_have_no_effect_on_features(project, tmp_path, job):
    for seed in (1, 2):
        pixels = np.where(VISIBLE[..., None], texture(), texture(seed=seed))
        save(tmp_path / f"in/{seed}.png", np.dstack([pixels, CLEAN]))
    project.add(tmp_path / "in")
    found = project.run(job, after={"photos": project.triage()}).results(Features)
    one, other = (project.load(each.arrays)["xy"] for each in found.values())
    assert len(one) > 100 and VISIBLE[tuple(one.astype(int).T[::-1])].all()
    # The working copies are JPEGs, whose rounding differs a little along the mask's outline.
    distances = np.linalg.norm(one[:, None] - other, axis=2).min(axis=1)
    assert np.mean(distances < 0.1) > 0.97


def test_a_mask_is_dropped_with_its_file_but_outlasts_its_folder(project, data, tmp_path):
    def fingerprint_after(*paths, **options):
        project.add(*paths, **options)
        return project.triage().fingerprints.popitem()[1]

    unmasked = fingerprint_after(data / "images")
    mask = save(data / "masks/a.png", CLEAN)
    masked = fingerprint_after()
    mask.unlink()
    assert masked != unmasked == fingerprint_after()
    save(mask, CLEAN)
    assert fingerprint_after(masks=False) == unmasked
    assert fingerprint_after(masks=str(shutil.copytree(mask.parent, tmp_path / "own"))) == masked
    assert fingerprint_after() == masked

    (before,) = project.add().values()
    shutil.rmtree(mask.parent)
    assert [entry.masks for entry in project.add().values()] == [before.masks]
    with pytest.raises(DataError, match="the mask is gone or has changed"):
        project.triage()  # these jobs reuse no result


def test_masks_that_were_taken_for_photos_are_photos_no_longer(project, data):
    save(data / "mattes/a.png", CLEAN)
    assert [entry.role for entry in project.add(data).values()] == ["used", "used"]
    entries = project.add(data, masks=str(data / "mattes"))
    assert [entry.role for entry in entries.values()] == ["used", "passed over"]


def test_a_mask_serves_the_copy_of_its_photo_that_is_used(project, data):
    shutil.copytree(data / "images", data / "backup")
    mask = save(data / "masks/a.png", CLEAN)
    used = project.add(data)["backup/a.jpg"]
    assert (used.role, used.masks.file.path) == ("used", str(mask))
