from pathlib import Path

import cv2
import numpy as np
import pytest

from slackwater.vision.images.quality import judge
from slackwater.vision.images.working_copy import reduce_photo
from tests.vision.images.pictures import texture

PHOTOS = Path(__file__).parents[4] / "shared/photos"
SHARP = np.ascontiguousarray(texture(640, 480)[..., 0])


def blurred(sigma):
    return cv2.GaussianBlur(SHARP, (0, 0), sigma)


def subject_on(background):
    image = np.broadcast_to(background, SHARP.shape).astype(np.uint8)
    image[120:380, 180:460] = SHARP[120:380, 180:460]
    return image


@pytest.mark.parametrize(
    "grey", [SHARP, SHARP // 6, subject_on(0), subject_on(255), subject_on(blurred(12))]
)
def test_a_photo_is_as_good_as_its_best_part_however_dim(grey):
    assert judge(grey) == ("good", ())


@pytest.mark.parametrize(
    ("grey", "verdict", "reason"),
    [
        (blurred(3.5), "suspect", "blurred"),
        (blurred(12), "reject", "blurred"),
        (np.full_like(SHARP, 90), "reject", "almost no texture"),
        (np.random.default_rng(0).integers(0, 4, SHARP.shape, np.uint8), "reject", "underexposed"),
        (np.pad(SHARP[:100, :200], ((0, 380), (0, 440)), constant_values=255), "suspect", "overex"),
        (SHARP[:20], "reject", "too small"),
        (SHARP[:1, :1], "reject", "too small"),
    ],
)
def test_each_fault_has_its_verdict_and_reason(grey, verdict, reason):
    found, reasons = judge(grey)
    assert found == verdict and reason in " ".join(reasons)


@pytest.mark.skipif(not PHOTOS.exists(), reason="needs the sample photos")
@pytest.mark.parametrize("name", ["templeRing", "caliterra", "lund"])
def test_real_usable_photos_are_good(name):
    paths = sorted((PHOTOS / name / "images").iterdir())
    verdicts = {
        judge(reduce_photo(str(path), path.read_bytes(), 1600, 0).grey)[0] for path in paths
    }
    assert verdicts == {"good"}
