"""A video gives its true pixels, whether it is progressive, interlaced, HLG or PQ.

The two samples hold four frames of `quadrants()` in H.264. From a PNG:

    ffmpeg -loop 1 -i quadrants.png -frames:v 4 -c:v libx264 -pix_fmt yuv420p progressive.mp4
    ffmpeg -loop 1 -i quadrants.png -frames:v 4 -c:v libx264 -pix_fmt yuv420p \\
        -flags +ildct+ilme -top 1 interlaced.mts
"""

from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from slackwater.vision.images import hdr, video
from tests.vision.images.pictures import encode_hdr, quadrants, texture


def first_frame(path):
    with video.opened(str(path)) as clip:
        return next(clip.frames())[1].srgb().astype(float)


def save_h264(path, rgb, pixel_format, options=(), **colour):
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", 25, {"qp": "4", **dict(options)})
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = *rgb.shape[:2], pixel_format
        for name, value in colour.items():
            setattr(codec, name, value)
        frame = av.VideoFrame.from_ndarray(rgb, "rgb24" if rgb.dtype == np.uint8 else "rgb48le")
        matrix = "bt2020" if colour else "itu601"
        frame = frame.reformat(format=pixel_format, dst_colorspace=matrix, dst_color_range="MPEG")
        file.mux([*stream.encode(frame), *stream.encode()])
    return path


@pytest.mark.parametrize("name", ["progressive.mp4", "interlaced.mts"])
def test_every_frame_shows_what_was_filmed(name):
    with video.opened(str(Path(__file__).with_name("samples") / name)) as clip:
        frames = {number: frame.srgb() for number, frame in clip.frames()}
    assert list(frames) == [0, 1, 2, 3] and not clip.lost_frames
    for frame in frames.values():
        assert np.abs(frame.astype(int) - quadrants()).mean() < 8


@pytest.mark.parametrize("is_interlaced", [True, False])
def test_only_an_interlaced_frame_is_reduced_to_the_moment_of_one_field(tmp_path, is_interlaced):
    early = cv2.GaussianBlur(texture()[..., [0, 0, 0]], (0, 0), 1)
    woven = early.copy()
    woven[1::2] = np.roll(early, 12, axis=1)[1::2]
    options = {"flags": "+ildct+ilme"} if is_interlaced else {}
    shown = first_frame(save_h264(tmp_path / "a.mp4", woven, "yuv420p", options))
    assert np.abs(early - woven.astype(float)).mean() > 10
    assert np.abs(shown - (early if is_interlaced else woven)).mean() < 1.5


@pytest.mark.parametrize("transfer", [hdr.HLG, hdr.PQ])
def test_hdr_video_has_the_colours_of_the_scene(tmp_path, transfer):
    scene = (cv2.GaussianBlur(texture(), (0, 0), 2) * 0.85).astype(np.uint8)
    colour = {"color_trc": transfer, "color_primaries": hdr.BT_2020, "colorspace": 9}
    path = save_h264(tmp_path / "a.mp4", encode_hdr(scene, transfer), "yuv444p10le", **colour)
    assert np.abs(first_frame(path) - scene).mean() < 1.5
