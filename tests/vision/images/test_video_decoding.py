"""The installed OpenCV gives a video's true pixels. Some releases fail, or give wrong frames.

Both samples hold four frames of `quadrants()` in H.264, which OpenCV cannot write. From a PNG:

    ffmpeg -loop 1 -i quadrants.png -frames:v 4 -c:v libx264 -pix_fmt yuv420p progressive.mp4
    ffmpeg -loop 1 -i quadrants.png -frames:v 4 -c:v libx264 -pix_fmt yuv420p \\
        -flags +ildct+ilme -top 1 interlaced.mts
"""

from pathlib import Path

import numpy as np
import pytest

from slackwater.vision.images import video
from tests.vision.images.pictures import quadrants


@pytest.mark.parametrize("name", ["progressive.mp4", "interlaced.mts"])
def test_every_frame_shows_what_was_filmed(name):
    with video.opened(str(Path(__file__).with_name("samples") / name)) as clip:
        frames = {number: clip.with_square_pixels(bgr()) for number, bgr in clip.frames()}
    assert list(frames) == [0, 1, 2, 3] and not clip.lost_frames
    for frame in frames.values():
        assert np.abs(frame[..., ::-1].astype(int) - quadrants()).mean() < 8
