import cv2
import numpy as np
import pytest

from slackwater.vision.images.keyframes import KeyframeOptions, choose_frames
from tests.vision.images.pictures import texture

WIDE = texture(700, 160)
SPACING_PX = 24
OPTIONS = KeyframeOptions(spacing=SPACING_PX / 240)


def grey(frame):
    return cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)


def chosen(frames):
    return [number for number, _ in choose_frames(enumerate(frames), grey, OPTIONS)]


def pan(offsets):
    return [WIDE[:, x : x + 240].copy() for x in offsets]


def test_frames_are_spaced_by_how_far_the_view_moved_and_not_by_time():
    offsets = np.cumsum([1] * 60 + [0] * 30 + [6] * 40)
    steps = np.diff(offsets[chosen(pan(offsets))])
    assert len(steps) >= 9
    assert steps.min() >= SPACING_PX / 2 and steps.max() <= SPACING_PX * 1.5 + 6


def test_parallax_counts_where_the_view_hardly_shifts():
    near, far = pan(range(20)), pan(range(20, 0, -1))
    frames = [np.vstack([a[:40], b[40:120], a[120:]]) for a, b in zip(far, near, strict=True)]
    assert len(chosen(near)) == 1 and len(chosen(frames)) >= 5


def test_the_sharp_frames_are_chosen():
    frames = pan(range(0, 200, 2))
    frames = [f if n % 3 == 1 else cv2.blur(f, (3, 1)) for n, f in enumerate(frames)]
    assert {number % 3 for number in chosen(frames)} == {1}


def test_a_jolt_gives_no_frame():
    frames = pan(range(0, 120, 4))
    frames[14] = cv2.blur(texture(240, 160, seed=1), (15, 15))
    numbers = chosen(frames)
    assert 14 not in numbers and min(numbers) < 14 < max(numbers)


@pytest.mark.parametrize("repeats", [1, 3])
def test_each_still_of_a_slide_show_is_chosen_once(repeats):
    frames = [texture(240, 160, seed) for seed in range(4) for _ in range(repeats)]
    assert chosen(frames) == list(range(0, len(frames), repeats))


def test_few_frames_of_a_slow_video_are_converted():
    looked_at = []

    def frame(number):
        looked_at.append(number)
        return grey(pan([number // 4])[0])

    assert 3 <= len(list(choose_frames(enumerate(range(300)), frame, OPTIONS))) <= 4
    assert len(looked_at) < 300 * 0.4


def test_a_small_subject_before_a_still_backdrop_sets_the_spacing():
    backdrop, frames = texture(640, 480, seed=1), []
    for x in range(0, 160, 4):
        frames.append(backdrop.copy())
        frames[-1][170:310, 250:390] = WIDE[:140, x : x + 140]
    assert len(chosen(frames)) >= 3
