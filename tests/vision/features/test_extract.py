import numpy as np
import pytest
from scipy.spatial import KDTree

from slackwater.sim.scene import render_photos
from slackwater.vision.features import orb
from slackwater.vision.features.extract import extract
from slackwater.vision.images.decode import Decoded, decode
from tests.vision.images.pictures import blobs, digest, noise, save

METHODS = ["orb", "sift", "rootsift"]
# Full size; reduced by the JPEG decoder alone; and then resampled too. All sizes are odd.
REDUCTIONS = [1, 2, 2.6]


def features(grey, method, count=4096):
    return extract(Decoded(np.ascontiguousarray(grey), 1.0, *grey.shape[::-1]), method, count)


def blob_offsets(folder, method, reduction, sigma, spacing, side):
    """Features on blobs: their offsets from the true centres, positions and sizes, as searched."""
    width, height = (int(length * reduction) | 1 for length in (side, 0.77 * side))
    pixels, centres = blobs(width, height, sigma * reduction, spacing * reduction)
    path = save(folder / "blobs.jpg", pixels, quality=95)
    photo = decode(path, digest(path), side + 1)
    assert photo.scale == pytest.approx(reduction, rel=0.01)
    found = extract(photo, method, 2**15)
    distances, nearest = KDTree(centres).query(found["xy"])
    on_blob = distances < 1.5 * sigma * reduction
    arrays = found["xy"] - centres[nearest], found["xy"], found["size"]
    return (array[on_blob] / photo.scale for array in arrays)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scene")
    truth = render_photos(folder, count=2, size=(641, 479))
    return truth, {
        name: decode(folder / name, digest(folder / name), 641).pixels for name in truth.intrinsics
    }


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize(
    ("method", "sigma"), [("sift", 1.6), ("rootsift", 3), ("sift", 6), ("rootsift", 11)]
)
def test_sift_finds_blobs_where_they_are_in_each_octave(tmp_path, method, sigma, reduction):
    offsets, _, _ = blob_offsets(tmp_path, method, reduction, sigma, max(8 * sigma, 40), 501)
    assert len(offsets) >= 12
    assert np.abs(offsets.mean(axis=0)).max() < 0.04


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_orb_finds_blobs_where_they_are_at_each_level(tmp_path, reduction):
    offsets, _, sizes = blob_offsets(tmp_path, "orb", reduction, 2.0, 19.37, 1201)
    levels = np.unique(sizes)
    assert len(levels) == orb.LEVELS
    for size in levels:
        # A corner is a whole pixel of its level, so the mean over some fifty rows is itself noisy.
        level_pixel = size / orb.PATCH_SIZE
        assert np.abs(offsets[sizes == size].mean(axis=0)).max() < 0.1 * level_pixel
    assert np.abs(offsets.mean(axis=0)).max() < 0.04


def test_orb_positions_mirror_exactly_at_each_level(scene):
    """A bias of any level would count twice here, free of the noise of whole pixels."""
    grey = scene[1]["view_000.jpg"]
    upright, turned = features(grey, "orb"), features(grey[::-1, ::-1], "orb")
    for size in np.unique(upright["size"]):
        back = grey.shape[::-1] - turned["xy"][turned["size"] == size]
        distances, _ = KDTree(back).query(upright["xy"][upright["size"] == size])
        assert np.quantile(distances, 0.8) < 0.001


@pytest.mark.parametrize("method", METHODS)
def test_nearest_descriptors_in_another_view_show_the_same_point(scene, method):
    truth, greys = scene
    one, other = (features(grey, method, 1000) for grey in greys.values())
    a, b = (
        (np.unpackbits(d, axis=1) if method == "orb" else d).astype(np.float32)
        for d in (one["descriptors"], other["descriptors"])
    )
    nearest = (np.square(b).sum(axis=1) - 2 * a @ b.T).argmin(axis=1)
    expected = truth.project("view_001.jpg", truth.points_behind("view_000.jpg", one["xy"]))
    right = np.linalg.norm(other["xy"][nearest] - expected, axis=1) < 2
    assert right.mean() > 0.3


@pytest.mark.parametrize("method", METHODS)
def test_angles_turn_from_x_towards_y(scene, method):
    grey = scene[1]["view_000.jpg"]
    before, after = features(grey, method, 300), features(np.rot90(grey, -1), method, 300)
    x, y = before["xy"].T
    distances, nearest = KDTree(after["xy"]).query(np.column_stack([len(grey) - y, x]))
    turns = (after["angle"][nearest] - before["angle"])[distances < 0.5] % (2 * np.pi)
    assert np.median(turns) == pytest.approx(np.pi / 2, abs=0.02)


@pytest.mark.parametrize("method", ["orb", "sift"])
def test_a_dim_photo_keeps_its_features(scene, method):
    grey = scene[1]["view_000.jpg"]
    bright, dim = (len(features(image, method, 2**15)["xy"]) for image in (grey, grey // 3))
    assert dim == pytest.approx(bright, rel=0.25)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "grey",
    [
        np.full((90, 120), 7, np.uint8),
        *(noise(*size)[..., 0] for size in [(1, 1), (300, 2), (3, 3), (0, 0)]),
    ],
)
def test_blank_and_tiny_images_give_an_empty_set(method, grey):
    shapes = {name: array.shape for name, array in features(grey, method).items()}
    width = 32 if method == "orb" else 128
    assert shapes == {"xy": (0, 2), "size": (0,), "angle": (0,), "descriptors": (0, width)}
