"""Reading a video with the FFmpeg that is bundled with OpenCV."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

import cv2
import numpy as np
from numpy.typing import NDArray

from slackwater.vision.images import image_files, iso_boxes

Pixels = NDArray[np.uint8]
"""(rows, columns, 3) BGR."""

# OpenCV reports a damaged frame just as it does the end of the file. So reading ends only after
# this many failed reads in a row. At the true end of the file, those take almost no time.
MAX_LOST_FRAMES = 10_000

_UNKNOWN_FORMAT = (
    "not a video that FFmpeg can read, or damaged (copy it again, or convert it to H.264)"
)
_INTRA_FRAME = ord("I")
_SECONDS_FROM_1904_TO_1970 = 2_082_844_800

# FFmpeg and OpenCV would print their own messages about a damaged file, which we report anyway.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


class Video:
    """An open video, which is read once from its start."""

    def __init__(self, path: str, capture: cv2.VideoCapture) -> None:
        self._path, self._capture = path, capture
        self.size = (
            int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)),
            int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)),
        )
        self.lost_frames = False
        """Whether `frames` has had to skip any damaged frame so far."""

    def frames(self) -> Iterator[tuple[int, Callable[[], Pixels]]]:
        """Yields each intact frame's number, and a function that gives the frame upright.

        The function is valid until the next frame is taken. Converting a frame's colours can cost
        ten times as much as decoding it, as with a phone's HDR, so that is done only on request.
        """
        number, last_decoded, is_intact = 0, -1, True
        while number - last_decoded <= MAX_LOST_FRAMES:
            if self._capture.grab():
                if 0 <= last_decoded < number - 1:
                    self.lost_frames, is_intact = True, False
                # Up to the next intra frame, the decoder only guesses what the lost frames showed.
                is_intact = is_intact or self._capture.get(cv2.CAP_PROP_FRAME_TYPE) == _INTRA_FRAME
                last_decoded = number
                if is_intact:
                    yield number, self._convert
            number += 1
        if last_decoded < 0:
            raise image_files.UnusablePhotoError(self._path, _UNKNOWN_FORMAT)

    def with_square_pixels(self, frame: Pixels) -> Pixels:
        """Stretches a frame whose pixels are not square, which no camera model can explain.

        Camcorders store a wide view in fewer columns.
        """
        get = self._capture.get
        wide, tall = get(cv2.CAP_PROP_SAR_NUM), get(cv2.CAP_PROP_SAR_DEN)
        if wide == tall or not 0 < tall / 4 <= wide <= tall * 4:
            return frame
        if get(cv2.CAP_PROP_ORIENTATION_META) % 180 == 90:
            wide, tall = tall, wide
        fx, fy = max(wide / tall, 1), max(tall / wide, 1)
        stretched = cv2.resize(frame, None, fx=fx, fy=fy, interpolation=cv2.INTER_CUBIC)
        return np.asarray(stretched, np.uint8)

    def _convert(self) -> Pixels:
        converted, frame = self._capture.retrieve()
        if not converted:
            raise image_files.UnusablePhotoError(self._path, _UNKNOWN_FORMAT)
        return np.asarray(frame, np.uint8)


@contextmanager
def opened(path: str) -> Iterator[Video]:
    """Opens a video. Raises `UnusablePhotoError` if FFmpeg cannot read the file."""
    capture = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    try:
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        video = Video(path, capture)
        if not capture.isOpened() or min(video.size) <= 0:
            raise image_files.UnusablePhotoError(path, _UNKNOWN_FORMAT)
        image_files.check_size(path, *video.size)
        yield video
    finally:
        capture.release()


def recorded_at_s(file: BinaryIO) -> float | None:
    """When an MP4 or MOV file was made, in seconds since 1970. None if it does not say."""
    header = iso_boxes.find(file, b"moov", b"mvhd", max_bytes=12)
    since_1904 = int.from_bytes(header[4:12] if header.startswith(b"\1") else header[4:8])
    return float(since_1904 - _SECONDS_FROM_1904_TO_1970) if since_1904 else None


def ends_early(file: BinaryIO) -> bool:
    """Whether an MP4 or MOV file ends before its frames do. False for other formats."""
    size = file.seek(0, os.SEEK_END)
    return any(box.kind == b"mdat" and box.end > size for box in iso_boxes.top_level(file))
