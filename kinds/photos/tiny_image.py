"""A photo's tiny image: a few grey pixels, by which an edit of it is told from another shot.

Import takes it only where that is cheap. Where it is not, there is none, and only tags can tell.
"""

import io
import struct
from typing import TYPE_CHECKING, BinaryIO

from PIL import ExifTags, Image
from PIL.ExifTags import Base as Tag

from slackwater.kinds.photos import formats
from slackwater.kinds.photos.decode import decode_bytes
from slackwater.kinds.photos.results import TINY_SIDE

if TYPE_CHECKING:
    from slackwater.kinds.photos.video import Video

# Only a baseline JPEG decodes at an eighth of its size with no more memory than that takes.
MAX_FULLY_DECODED_PIXELS = 2**21

# Reducing in one step from this size leaves no aliasing that would depend on the photo's.
_DECODED_SIDE = 8 * TINY_SIDE
_EXIF_HEADER = b"Exif\0\0"


def of_file(path: str, file: BinaryIO) -> bytes:
    """In the stored pixels' frame. Empty where it would take a large decode, or that fails."""
    try:
        with formats.opened(path, file) as image:
            size, thumbnail = image.size, _exif_thumbnail(image)
            is_baseline = image.format in ("JPEG", "MPO") and not image.info.get("progressive")
        if thumbnail is not None:
            return _reduced(_without_bars(thumbnail, size))
        if not is_baseline and size[0] * size[1] > MAX_FULLY_DECODED_PIXELS:
            return b""
        file.seek(0)
        pixels = decode_bytes(path, file.read(), _DECODED_SIDE).pixels
    except formats.UnusablePhotoError:
        return b""
    return _reduced(Image.fromarray(pixels)) if pixels.size else b""


def of_first_frame(clip: "Video") -> bytes:
    try:
        _, bgr = next(clip.frames())
        return _reduced(Image.fromarray(bgr()[..., 1]))  # green stands for grey
    except formats.UnusablePhotoError:
        return b""


def _reduced(image: Image.Image) -> bytes:
    return image.convert("L").resize((TINY_SIDE, TINY_SIDE), Image.Resampling.BICUBIC).tobytes()


def _exif_thumbnail(image: Image.Image) -> Image.Image | None:
    """Cameras write one, of about 160 by 120 pixels. A damaged one counts as none."""
    if image.format not in ("JPEG", "MPO"):
        return None
    tiff = image.info.get("exif", b"").removeprefix(_EXIF_HEADER)
    try:
        tags = image.getexif().get_ifd(ExifTags.IFD.IFD1)
        jpeg = tiff[tags[Tag.JpegIFOffset] :][: tags[Tag.JpegIFByteCount]]
        thumbnail = Image.open(io.BytesIO(jpeg), formats=["JPEG"])
        if thumbnail.width * thumbnail.height > MAX_FULLY_DECODED_PIXELS:
            return None
        return thumbnail.convert("L")
    except (*formats.DAMAGE, struct.error, Image.DecompressionBombError):
        return None


def _without_bars(thumbnail: Image.Image, size: tuple[int, int]) -> Image.Image:
    """A thumbnail of another shape than its photo is filled up with black."""
    scale = min(thumbnail.width / size[0], thumbnail.height / size[1])
    width, height = (max(round(side * scale), 1) for side in size)
    left, top = (thumbnail.width - width) // 2, (thumbnail.height - height) // 2
    return thumbnail.crop((left, top, left + width, top + height))
