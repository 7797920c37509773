"""Small upright JPEGs of the photos, with no tags."""

import io
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from PIL import Image

from slackwater.kinds.triage.turning import TURNS_TO_UPRIGHT
from slackwater.outputs.findings import Shot
from slackwater.storage.assets import Asset
from slackwater.storage.errors import DataError

# About 3 KB each, so that a thousand weigh what a few photos do.
SIDE, QUALITY = 128, 65
MAX_THREADS = 4  # each may hold a rejected original, which need not decode at reduced size


def thumbnails(shots: Sequence[Shot], read: Callable[[Asset], memoryview]) -> list[bytes | None]:
    """None for a shot that cannot be shown."""
    with ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1)) as pool:
        return list(pool.map(lambda shot: _thumbnail(shot, read), shots))


def _thumbnail(shot: Shot, read: Callable[[Asset], memoryview]) -> bytes | None:
    photo = shot.photo
    if photo is None or (photo.needs_developing and not photo.working_copy):
        return None
    image: Image.Image
    try:
        if photo.working_copy:
            image = Image.open(io.BytesIO(read(photo.working_copy.asset)), formats=["JPEG"])
        else:
            from slackwater.kinds.photos.decode import decode  # and OpenCV, which few runs need

            image = Image.fromarray(decode(shot.path, photo.digest, SIDE, colour=True).pixels)
    except DataError:
        return None
    if 0 in image.size:
        return None
    image.thumbnail((SIDE, SIDE), reducing_gap=1.0)
    upright = image.convert("RGB").rotate(90 * TURNS_TO_UPRIGHT[photo.orientation], expand=True)
    upright.save(jpeg := io.BytesIO(), "JPEG", quality=QUALITY, optimize=True)
    return jpeg.getvalue()
