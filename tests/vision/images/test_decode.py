from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from slackwater.errors import DataError
from slackwater.kinds.builtin.importing.header import read_photo
from slackwater.vision.images.decode import decode
from slackwater.vision.images.image_files import UnusablePhotoError
from tests.vision.images.pictures import blobs, digest, exif, noise, quadrants, save

SUFFIXES = ["jpg", "png", "tif", "webp", "heic"]
SAMPLES = Path(__file__).parents[4] / "shared/photos/samples"


def decoded(path, max_side=1000, **options):
    return decode(path, digest(path), max_side, **options)


def difference(one, other):
    assert one.shape == other.shape
    return np.abs(one.astype(float) - other).mean()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_stored_pixels_are_never_turned(tmp_path, suffix, orientation):
    path = save(tmp_path / f"a.{suffix}", quadrants(), exif=exif(orientation))
    header, photo = read_photo(str(path), "a"), decoded(path, colour=True)
    assert (header.width, header.height, header.orientation) == (96, 64, orientation)
    assert (photo.width, photo.height, photo.scale) == (96, 64, 1)
    assert difference(photo.pixels, quadrants()) < 6


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [
        ("png", "RGBA"),
        ("png", "LA"),
        ("png", "P"),
        ("png", "L"),
        ("jpg", "L"),
        ("jpg", "CMYK"),
        ("tif", "LAB"),
    ],
)
def test_every_mode_gives_grey_and_colour(tmp_path, suffix, mode):
    image = Image.fromarray(quadrants())
    stored = image.quantize() if mode == "P" else image.convert(mode)
    path = save(tmp_path / f"a.{suffix}", stored)
    assert difference(decoded(path).pixels, np.asarray(image.convert("L"))) < 3
    assert difference(decoded(path, colour=True).pixels, np.asarray(stored.convert("RGB"))) < 3


@pytest.mark.parametrize(("suffix", "bits"), [("png", 16), ("png", 12), ("tif", 16)])
def test_deep_grey_is_scaled_and_not_clipped(tmp_path, suffix, bits):
    grey = noise()[..., 0]
    path = save(tmp_path / f"a.{suffix}", grey.astype(np.uint16) << bits - 8)
    assert np.array_equal(decoded(path).pixels, grey)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("byteorder", ["<", ">"])
def test_deep_colour_stored_by_channel_is_read_right(tmp_path, byteorder, compression):
    planes = noise().transpose(2, 0, 1).astype(np.uint16) << 8
    layout = {"photometric": "rgb", "planarconfig": "separate", "byteorder": byteorder}
    tifffile.imwrite(tmp_path / "a.tif", planes, compression=compression, **layout)
    assert np.array_equal(decoded(tmp_path / "a.tif", colour=True).pixels, noise())


def test_an_mpo_gives_its_first_picture(tmp_path):
    others = {"save_all": True, "append_images": [Image.fromarray(noise(32, 32))]}
    path = save(tmp_path / "a.JPG", quadrants(), format="MPO", **others)
    photo = decoded(path, 48, colour=True)
    assert photo.scale == 2
    assert difference(photo.pixels, quadrants(48, 32)) < 6


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("max_side", [2000, 900, 602, 601, 600, 333, 301, 160, 150])
def test_the_scale_is_exact_for_odd_sizes(tmp_path, suffix, max_side):
    pixels, centres = blobs(1201, 907, sigma=14, spacing=190)
    photo = decoded(save(tmp_path / f"a.{suffix}", pixels, quality=98), max_side)
    assert min(1201, 7 / 8 * max_side) <= max(photo.pixels.shape) <= max_side
    xy = np.dstack(np.indices(photo.pixels.shape)[::-1]) + 0.5
    for centre in centres[[0, -1]] / photo.scale:
        weights = photo.pixels * (np.abs(xy - centre).max(axis=2) < 70 / photo.scale)
        assert np.tensordot(weights, xy) / weights.sum() == pytest.approx(centre, abs=0.02)


@pytest.mark.parametrize("share", [0.3, 0.98])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_truncated_file_is_never_half_read(tmp_path, suffix, share):
    path = save(tmp_path / f"a.{suffix}", noise(128, 96))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(UnusablePhotoError, match="again"):
        decoded(path)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_that_ends_in_zeros_is_refused_despite_its_thumbnail(tmp_path, progressive):
    path = save(tmp_path / "a.jpg", noise(), comment=b"\xff\xd9", progressive=progressive)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2].ljust(4 * len(data), b"\0"))
    with pytest.raises(UnusablePhotoError, match="ends early"):
        decoded(path)


@pytest.mark.parametrize("colour", [False, True])
def test_a_jpeg_closed_too_early_is_told_from_one_that_is_grey_below(tmp_path, colour):
    pixels = noise()
    pixels[160:] = 128
    path = save(tmp_path / "a.jpg", pixels)
    assert (decoded(path, 160, colour=colour).pixels[-1] == 128).all()
    path.write_bytes(path.read_bytes()[:9000] + b"\xff\xd9")
    with pytest.raises(UnusablePhotoError, match="ends early"):
        decoded(path, 160, colour=colour)


def test_a_changed_or_missing_photo_is_an_error_and_not_merely_unusable(tmp_path):
    path = save(tmp_path / "a.jpg", noise())
    imported = digest(path)
    save(path, noise(seed=1))
    with pytest.raises(DataError, match=r"a\.jpg: the photo has changed") as changed:
        decode(path, imported, 100)
    path.unlink()
    with pytest.raises(DataError, match=r"a\.jpg: the photo is gone") as gone:
        decode(path, imported, 100)
    assert changed.type is gone.type is DataError


@pytest.mark.skipif(not SAMPLES.exists(), reason="needs the sample photos")
def test_a_phones_portrait_heic_keeps_the_sensors_orientation():
    header = read_photo(str(SAMPLES / "heic/images/arrow.heic"), "arrow.heic")
    assert (header.width, header.height, header.orientation) == (4032, 3024, 6)
    assert header.focal_px == pytest.approx(3262, abs=1)
