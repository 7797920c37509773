"""Making a photo's working copy: a reduced JPEG, from the only full decode of the photo."""

import io
import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from slackwater.vision.images import image_files
from slackwater.vision.images.decode import decode_bytes
from slackwater.vision.images.quality import MEASURED_SIDE

# At this JPEG quality the error is about one grey level, in a tenth of the uncompressed size.
QUALITY = 95
# A photo that is not reduced is small and needs all of its detail, so it gets the best quality.
FULL_SIZE_QUALITY = 100

_START_OF_IMAGE, _START_OF_SCAN = b"\xff\xd8", 0xDA
# The markers of application segments and comments, except Adobe's, which says how colour is coded.
_METADATA = {*range(0xE0, 0xF0), 0xFE} - {0xEE}


class ReducedPhoto(NamedTuple):
    jpeg: bytes
    size: tuple[int, int]
    scale: float
    """Full-size pixels per pixel of the JPEG."""
    grey: NDArray[np.uint8]
    """The pixels for `quality.judge`. Their longest side is at least `MEASURED_SIDE`, if possible.
    """


def reduce_photo(path: str, data: bytes, max_side: int, turns: int) -> ReducedPhoto:
    """Reduces a photo to `max_side`, and applies `turns` anticlockwise quarter turns.

    Raises `UnusablePhotoError` if the bytes cannot be decoded completely.
    """
    with image_files.opened(path, io.BytesIO(data)) as image:
        size, is_jpeg = image.size, image.format == "JPEG"
    if is_jpeg and max(size) <= max_side and not turns:
        # Use the JPEG as it is. Encoding it again would take longer, add bytes and lose detail.
        halvings = min(max(int(math.log2(max(size) / MEASURED_SIDE)), 0), 3)
        grey = decode_bytes(path, data, math.ceil(max(size) / 2**halvings)).pixels
        return ReducedPhoto(_without_metadata(data), size, 1.0, grey)

    photo = decode_bytes(path, data, max_side, colour=True)
    if not photo.pixels.size:
        raise image_files.UnusablePhotoError(path, "too narrow: only a thin strip of pixels")
    bgr = cv2.cvtColor(np.rot90(photo.pixels, turns), cv2.COLOR_RGB2BGR)
    quality = QUALITY if photo.scale > 1 else FULL_SIZE_QUALITY
    _, jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])
    grey = np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), np.uint8)
    return ReducedPhoto(jpeg.tobytes(), (bgr.shape[1], bgr.shape[0]), photo.scale, grey)


def _without_metadata(jpeg: bytes) -> bytes:
    """Drops previews, profiles and tags, which can outweigh the pixels."""
    parts, at = [_START_OF_IMAGE], len(_START_OF_IMAGE)
    # Each segment is 0xFF, its kind, and its length. Anything else is left to the decoder.
    while at + 4 <= len(jpeg) and jpeg[at] == 0xFF and jpeg[at + 1] not in (0xFF, _START_OF_SCAN):
        end = at + 2 + int.from_bytes(jpeg[at + 2 : at + 4])
        if jpeg[at + 1] not in _METADATA:
            parts.append(jpeg[at:end])
        at = end
    return b"".join([*parts, jpeg[at:]])
