"""Small upright JPEGs of the photos, with no tags."""

import io
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from PIL import Image

from slackwater.kinds.builtin.photos.results import Photo
from slackwater.kinds.builtin.triage.turning import TURNS_TO_UPRIGHT
from slackwater.photos.outputs.project import Read
from slackwater.photos.report.findings import Shot, Thumbnails

# About 3 KB each, so that a thousand weigh what a few photos do.
SIDE, QUALITY = 128, 65
MAX_THREADS = 4  # each may hold a rejected original, which need not decode at reduced size
MAX_ORIGINAL_PIXELS = 80_000_000  # a little more, and Pillow warns of a bomb


def thumbnails(shots: Sequence[Shot], read: Read, made: Thumbnails) -> list[bytes | None]:
    """For each shot, or None if it cannot be shown."""

    def of(shot: Shot) -> bytes | None:
        if shot.photo is None:
            return None
        return made[shot.photo] if shot.photo in made else thumbnail(shot.photo, read, shot.path)

    with ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1)) as pool:
        return list(pool.map(of, shots))


def thumbnail(photo: Photo, read: Read, path: str = "") -> bytes | None:
    """With Pillow alone. The kinds' decoder changes settings that here are the application's."""
    source: io.BytesIO | str = path
    try:
        if photo.working_copy:
            source = io.BytesIO(read(photo.working_copy.asset))
        elif photo.needs_developing or photo.width * photo.height > MAX_ORIGINAL_PIXELS:
            return None
        with Image.open(source, formats=["JPEG", "PNG", "TIFF", "WEBP"]) as image:
            if image.mode.startswith(("I", "F")):  # deep grey, which Pillow would clip to white
                return None
            image.thumbnail((SIDE, SIDE), reducing_gap=1.0)
            # Pillow turns a TIFF as it loads it.
            turns = 0 if image.format == "TIFF" else TURNS_TO_UPRIGHT[photo.orientation]
            upright = image.convert("RGB").rotate(90 * turns, expand=True)
    except Exception:  # a rejected file may be damaged in any way, and a picture is worth no run
        return None
    upright.info.clear()  # or its comment would be saved
    upright.save(jpeg := io.BytesIO(), "JPEG", quality=QUALITY, optimize=True)
    return jpeg.getvalue()
