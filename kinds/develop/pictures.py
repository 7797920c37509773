"""The upright, full-size pictures in a file, with its camera's tags."""

import hashlib
import io
from collections.abc import Iterator
from typing import NamedTuple

import cv2
from PIL import Image

from slackwater.kinds.photos import exif, formats
from slackwater.kinds.photos.decode import decode_bytes
from slackwater.kinds.photos.results import Photo

_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SRGB_GAMMA = (2.4, 12.92)


class Picture(NamedTuple):
    image: Image.Image
    tags: exif.Tags
    frame: int | None = None


def pictures_of(path: str, photo: Photo, frame_spacing: float) -> Iterator[Picture]:
    """Raises `UnusablePhotoError` where the file cannot be decoded whole."""
    if photo.form == "video":
        yield from _frames(path, photo.digest, frame_spacing)
        return
    data = formats.read_unchanged(path, photo.digest)
    image, tags, _ = _demosaiced(path, data) if photo.form == "raw" else _decoded(path, data, photo)
    turn = _TO_UPRIGHT.get(photo.orientation)
    yield Picture(image if turn is None else image.transpose(turn), tags)


def _decoded(path: str, data: bytes, photo: Photo) -> Picture:
    pixels = decode_bytes(path, data, max(photo.width, photo.height), colour=True).pixels
    image = Image.fromarray(pixels)
    with formats.opened(path, io.BytesIO(data)) as original:
        if original.mode.startswith("RGB"):
            image.info["icc_profile"] = original.info.get("icc_profile")
        return Picture(image, exif.read_tags(original))


def _demosaiced(path: str, data: bytes) -> Picture:
    import rawpy

    from slackwater.kinds.photos import raw

    with raw.opened(path, data) as sensor:
        pixels = sensor.postprocess(
            # Detail comes mostly from green, which this follows along edges at far less cost
            # than the default, AHD.
            demosaic_algorithm=rawpy.DemosaicAlgorithm.PPG,
            use_camera_wb=True,
            gamma=_SRGB_GAMMA,
            user_flip=0,
        )
        return Picture(Image.fromarray(pixels).convert("RGB"), raw.read_tags(sensor, data))


def _frames(path: str, digest: str, spacing: float) -> Iterator[Picture]:
    from slackwater.kinds.develop.frames import choose_frames
    from slackwater.kinds.photos import video

    with formats.reading(path) as file:
        formats.check_unchanged(path, hashlib.file_digest(file, "sha256").hexdigest(), digest)
    number = None
    with video.opened(path) as capture:
        for number, bgr in choose_frames(video.frames(path, capture), spacing):
            yield Picture(Image.fromarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)), {}, number)
    if number is None:
        raise formats.UnusablePhotoError(path, "no frame of it shows any detail")
