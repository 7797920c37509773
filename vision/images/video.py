"""Reading a video with FFmpeg, through PyAV."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer
from av.video.frame import PictureType

from slackwater.vision.images import image_files, iso_boxes
from slackwater.vision.images.video_frame import Frame

# Reading goes on after damage to the file's structure, but at most this many times.
MAX_READ_ERRORS = 10_000

_UNKNOWN_FORMAT = (
    "not a video that FFmpeg can read, or damaged (copy it again, or convert it to H.264)"
)
_SECONDS_FROM_1904_TO_1970 = 2_082_844_800


class Video:
    """An open video."""

    def __init__(self, path: str, container: InputContainer) -> None:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise image_files.UnusablePhotoError(path, _UNKNOWN_FORMAT)
        image_files.check_size(path, stream.codec_context.width, stream.codec_context.height)
        stream.codec_context.thread_count = 1
        self._path, self._container, self._stream = path, container, stream
        self._pixel_aspect = float(stream.sample_aspect_ratio or 1)
        self.lost_frames = False
        """Whether `frames` has had to skip any damaged frame so far."""

    def frames(self) -> Iterator[tuple[int, Frame]]:
        """Yields each intact frame and its number. Raises `UnusablePhotoError` if there is none."""
        last_decoded, is_intact = -1, True
        for number, frame in enumerate(self._decode()):
            if frame is None:
                continue
            if 0 <= last_decoded < number - 1:
                self.lost_frames, is_intact = True, False
            # Up to the next intra frame, the decoder only guesses what the lost frames showed.
            is_intact = is_intact or frame.pict_type == PictureType.I
            last_decoded = number
            if is_intact:
                yield number, Frame(self._path, frame, self._pixel_aspect)
        if last_decoded < 0:
            raise image_files.UnusablePhotoError(self._path, _UNKNOWN_FORMAT)

    def samples(self, count: int) -> Iterator[Frame]:
        """Yields up to `count` intra frames, which are spread evenly over the video."""
        start, duration = self._container.start_time or 0, self._container.duration or 0
        for index in range(count):
            with suppress(av.FFmpegError, image_files.UnusablePhotoError):
                self._container.seek(start + duration * index // count)
                yield next(self.frames())[1]

    def _decode(self) -> Iterator[av.VideoFrame | None]:
        """Yields each frame, and None for one that is damaged."""
        for _ in range(MAX_READ_ERRORS):
            try:
                for packet in self._container.demux(self._stream):
                    try:
                        yield from self._stream.decode(packet)
                    except av.FFmpegError:
                        yield None
                return
            except av.FFmpegError:
                yield None


@contextmanager
def opened(path: str) -> Iterator[Video]:
    """Opens a video. Raises `UnusablePhotoError` if FFmpeg cannot read or convert it."""
    try:
        # A file may be a playlist in disguise, which must not make FFmpeg use the network.
        with av.open(Path(path), "r", options={"protocol_whitelist": "file"}) as container:
            yield Video(path, container)
    except MemoryError:
        raise  # PyAV's own is an FFmpegError too
    except av.FFmpegError as error:
        raise image_files.UnusablePhotoError(path, _UNKNOWN_FORMAT) from error


def recorded_at_s(file: BinaryIO) -> float | None:
    """When an MP4 or MOV file was made, in seconds since 1970. None if it does not say."""
    header = iso_boxes.find(file, b"moov", b"mvhd", max_bytes=12)
    since_1904 = int.from_bytes(header[4:12] if header.startswith(b"\1") else header[4:8])
    return float(since_1904 - _SECONDS_FROM_1904_TO_1970) if since_1904 else None


def ends_early(file: BinaryIO) -> bool:
    """Whether an MP4 or MOV file ends before its frames do. False for other formats."""
    size = file.seek(0, os.SEEK_END)
    return any(box.kind == b"mdat" and box.end > size for box in iso_boxes.top_level(file))
