"""Opening a video with the FFmpeg that OpenCV carries."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np
from numpy.typing import NDArray

from slackwater.kinds.photos import formats

_UNKNOWN = "not a video that FFmpeg can read, or damaged (copy it again, or convert it to H.264)"

# Both would print their own words about a file that the summary names anyway.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


@contextmanager
def opened(path: str) -> Iterator[cv2.VideoCapture]:
    """Its frames come upright. Raises `UnusablePhotoError` where the file is no video."""
    capture = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    try:
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        if not capture.isOpened() or min(frame_size(capture)) <= 0:
            raise formats.UnusablePhotoError(path, _UNKNOWN)
        formats.check_size(path, *frame_size(capture))
        yield capture
    finally:
        capture.release()


def frame_size(capture: cv2.VideoCapture) -> tuple[int, int]:
    return int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))


def frames(path: str, capture: cv2.VideoCapture) -> Iterator[NDArray[np.uint8]]:
    """Each frame as (rows, columns, 3) BGR, as far as the file can be decoded."""
    decoded, frame = capture.read()
    if not decoded:
        raise formats.UnusablePhotoError(path, _UNKNOWN)
    while decoded:
        yield np.asarray(frame, np.uint8)
        decoded, frame = capture.read()
