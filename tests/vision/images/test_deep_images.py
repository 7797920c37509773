import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile

from slackwater.vision.images import hdr
from slackwater.vision.images.decode import decode_bytes
from tests.vision.images.pictures import encode_hdr, texture

COLOUR = texture()
GREY = COLOUR[..., 0]


def decoded(path, pixels=None, **layout):
    if path.suffix == ".png":
        cv2.imwrite(path, pixels[..., ::-1] if pixels.ndim == 3 else pixels)
    elif path.suffix == ".tif":
        tifffile.imwrite(path, pixels, **layout)
    colour = pixels is None or pixels.ndim == 3
    return decode_bytes(path, path.read_bytes(), 1000, colour=colour).pixels.astype(float)


def check_shows(shown, scene, min_contrast=0.9):
    assert np.corrcoef(shown.ravel(), scene.ravel())[0, 1] > 0.99
    assert shown.std() > min_contrast * scene.std()


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("scene", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize(("offset", "gain"), [(29000, 4), (2000, 4), (0, 4), (0, 16), (0, 64)])
def test_a_narrow_range_fills_the_grey_scale(tmp_path, suffix, scene, offset, gain):
    counts = offset + gain * scene.astype(np.uint16)
    check_shows(decoded(tmp_path / f"a.{suffix}", counts), scene)


@pytest.mark.parametrize(
    "values",
    [GREY / 20 - 5, GREY / 50 + 290, GREY / 1e6, GREY.astype(np.int16) * 3 - 400],
    ids=["celsius", "kelvin", "radiance", "signed"],
)
def test_measurements_of_any_unit_fill_the_grey_scale(tmp_path, values):
    stored = values.astype(np.float32) if values.dtype == float else values
    check_shows(decoded(tmp_path / "a.tif", stored), GREY, min_contrast=0.5)


@pytest.mark.parametrize(("dtype", "dead"), [(np.uint16, 0), (np.float32, np.nan)])
def test_hot_and_dead_pixels_neither_show_nor_take_the_contrast(tmp_path, dtype, dead):
    counts = (7000 + 4.0 * GREY).astype(dtype)
    counts[::10, ::10], counts[:, 105] = 65535, dead
    check_shows(decoded(tmp_path / "a.tif", counts), GREY)


@pytest.mark.parametrize("outlier", [0, 16000, 65535])
def test_a_fire_or_a_border_without_data_leaves_the_scene_its_contrast(tmp_path, outlier):
    counts = 7000 + 4 * GREY.astype(np.uint16)
    counts[:40] = outlier
    check_shows(decoded(tmp_path / "a.tif", counts)[41:], GREY[41:])


@pytest.mark.parametrize("scene", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("look", ["plain", "dim", "hazy", "on black"])
def test_an_ordinary_16_bit_photo_keeps_its_look(tmp_path, scene, look):
    photo = {"dim": scene // 3, "hazy": 120 + scene // 3}.get(look, scene.copy())
    if look == "on black":
        photo[20:] = 2
    assert np.array_equal(decoded(tmp_path / "a.png", photo.astype(np.uint16) * 257), photo)


def test_a_turned_or_planar_tiff_of_12_bit_colour_is_not_garbled(tmp_path):
    counts = COLOUR.astype(np.uint16) * 16
    turned = decoded(tmp_path / "a.tif", counts, extratags=[(274, "H", 1, 6)])
    assert np.array_equal(turned, COLOUR)
    layout = {"photometric": "rgb", "planarconfig": "separate"}
    check_shows(decoded(tmp_path / "b.tif", counts.transpose(2, 0, 1), **layout), COLOUR)


@pytest.mark.parametrize("value", [0, 1000, np.nan])
def test_a_blank_image_stays_blank(tmp_path, value):
    assert np.ptp(decoded(tmp_path / "a.tif", np.full((8, 8), value, np.float32))) == 0


@pytest.mark.parametrize("transfer", [hdr.HLG, hdr.PQ])
def test_an_hdr_heif_has_the_colours_of_the_scene(tmp_path, transfer):
    scene = (cv2.GaussianBlur(texture(96, 64), (0, 0), 2) * 0.85).astype(np.uint8)
    heif = pillow_heif.from_bytes("RGB;16", (96, 64), encode_hdr(scene, transfer).tobytes())
    colour = {"transfer_characteristics": transfer, "color_primaries": 9, "matrix_coefficients": 9}
    heif.save(tmp_path / "a.heic", quality=-1, chroma=444, **colour)
    assert np.abs(decoded(tmp_path / "a.heic") - scene).mean() < 1.5


@pytest.mark.parametrize(("transfer", "diffuse_white"), [(hdr.HLG, 0.75), (hdr.PQ, 0.58)])
def test_diffuse_white_is_nearly_white_and_highlights_are_not_clipped(transfer, diffuse_white):
    signals = np.array([0, diffuse_white, diffuse_white + 0.08, 1])
    greys = np.tile(65535 * signals[:, None], (1, 1, 3)).astype(np.uint16)
    black, white, highlight, peak = hdr.to_srgb(greys, hdr.ColourEncoding(transfer, 9))[0, :, 1]
    assert black == 0 and 230 < white < highlight < peak
