import cv2
import numpy as np
import pytest

from slackwater.vision.mapping import patch_alignment

SPOTS = np.array([(x, y) for x in range(30, 100, 12) for y in range(30, 100, 12)])


def texture(seed):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(128, 128)), None, 1.6)
    return cv2.normalize(noise, None, 20, 235, cv2.NORM_MINMAX, cv2.CV_8U)


def identity_warps(centres):
    return np.concatenate([np.tile(np.eye(2), (len(centres), 1, 1)), centres[:, :, None]], axis=2)


def test_a_patch_is_found_under_another_view_and_exposure():
    first, warp = texture(0), np.array([[1.06, 0.05, -4.3], [-0.04, 0.95, 6.6]])
    second = cv2.convertScaleAbs(
        cv2.warpAffine(first, warp, None, flags=cv2.INTER_CUBIC), None, 0.7, 30
    )
    true = SPOTS @ warp[:, :2].T + warp[:, 2]
    warps = identity_warps(true + np.array([0.8, -0.6]))
    correlation, variance = patch_alignment.align(
        second, patch_alignment.cut_templates(first, SPOTS), warps
    )
    assert np.linalg.norm(warps[:, :, 2] - true, axis=1).mean() < 0.06
    assert correlation.min() > 0.98 and variance.min() > 0


@pytest.mark.parametrize("grey", [1, 7, 90, 255])
def test_rounding_gives_a_blank_surface_no_correlation(grey):
    blank, warps = np.full((128, 128), grey, np.uint8), identity_warps(SPOTS + 0.3)
    assert (
        patch_alignment.align(blank, patch_alignment.cut_templates(texture(0), SPOTS), warps)[0]
        == -1
    ).all()


@pytest.mark.parametrize("other", [texture(1), np.full((128, 128), 90, np.uint8), texture(0)[:20]])
def test_another_surface_a_blank_one_or_the_border_gives_no_match(other):
    correlation, _ = patch_alignment.align(
        other, patch_alignment.cut_templates(texture(0), SPOTS), identity_warps(SPOTS * 1.0)
    )
    assert (correlation > 0.85).mean() < 0.1
