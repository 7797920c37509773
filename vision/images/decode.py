"""Decoding a photo at a reduced size, with the exact scale back to its full-size pixels."""

import io
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, JpegImagePlugin, TiffImagePlugin

from slackwater.vision.images import image_files
from slackwater.vision.images.deep_images import as_8_bit

# A JPEG decodes at 1/2, 1/4 or 1/8 size for much less work. Such a size is accepted even if its
# longest side is only this share of `max_side`, since the next larger one has 4 times the pixels.
MIN_SHARE_OF_MAX_SIDE = 7 / 8

TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""The transposition that shows stored pixels upright, by EXIF orientation."""

_MISSING_JPEG_GREY = 128  # what the decoder fills in where a JPEG's data ends early
# The inverse of each EXIF orientation. Those not listed are their own inverse.
OPPOSITE_ORIENTATION = {6: 8, 8: 6}


@dataclass(frozen=True)
class Decoded:
    """A photo's pixels, possibly reduced."""

    pixels: NDArray[np.uint8]
    """(rows, columns) grey or (rows, columns, 3) RGB, never turned by EXIF. May be read-only."""
    scale: float
    """`full_xy = xy * scale` exactly, on both axes. The first pixel's centre is (0.5, 0.5).

    The scale is not the ratio of the widths, since the last row and column may be partial.
    """
    width: int
    height: int
    """The width and height are those of the full-size photo."""


def decode(path: str | Path, digest: str, max_side: int, *, colour: bool = False) -> Decoded:
    """Decodes a photo, reduced if a side is longer than `max_side`. `digest` is its SHA-256.

    Raises `DataError` if the file has changed or gone, and its subclass `UnusablePhotoError` if
    it cannot be decoded completely. Hashing, decoding and resampling release the GIL.
    """
    return decode_bytes(path, image_files.read_unchanged(path, digest), max_side, colour=colour)


def decode_bytes(path: str | Path, data: bytes, max_side: int, *, colour: bool = False) -> Decoded:
    """Like `decode`, for bytes in memory. `path` only names them in errors."""
    mode = "RGB" if colour else "L"
    photo, jpeg_end = _decode_reduced(path, data, mode, max_side)
    if jpeg_end is not None and (photo.pixels[-1, -1] == _MISSING_JPEG_GREY).all():
        # A JPEG whose end marker comes too early decodes without error, and the rest is grey.
        # To tell that from a photo that is really grey there, insert bytes before the marker: they
        # change the picture only if the decoder was short of data.
        longer = data[:jpeg_end] + b"\x55" * 64 + image_files.END_OF_JPEG
        again, _ = _decode_reduced(path, longer, mode, max_side)
        if not np.array_equal(again.pixels, photo.pixels):
            raise image_files.UnusablePhotoError(path, image_files.ENDS_EARLY)

    shrink = max_side / max(photo.pixels.shape[:2])
    if shrink >= 1:
        return photo
    return replace(photo, pixels=_resample(photo.pixels, shrink), scale=photo.scale / shrink)


def _decode_reduced(
    path: str | Path, data: bytes, mode: str, max_side: int
) -> tuple[Decoded, int | None]:
    """The photo, reduced only by its decoder, and for a JPEG the offset of its last end marker."""
    stream = io.BytesIO(data)
    with image_files.opened(path, stream) as image:
        size, reduction, jpeg_end = image_files.stored_size(image), 1, None
        if isinstance(image, JpegImagePlugin.JpegImageFile):
            # An interrupted copy can end in zeros, which the decoder would take for pixels.
            if (jpeg_end := data.rfind(image_files.END_OF_JPEG, stream.tell())) < 0:
                raise image_files.UnusablePhotoError(path, image_files.ENDS_EARLY)
            reduction = _set_jpeg_reduction(image, mode, max_side)
            image.decodermaxblock = len(data)  # decodes in one call, without the GIL
        elif isinstance(image, TiffImagePlugin.TiffImageFile):
            _fix_16_bit_planes(image)
        return Decoded(_stored_pixels(image, data, mode), float(reduction), *size), jpeg_end


def _set_jpeg_reduction(image: Image.Image, mode: str, max_side: int) -> int:
    """Sets the decoder to the smallest size that is large enough. Returns the reduction factor."""
    width, height = image.size
    wanted = max(int(max(width, height) / (max_side * MIN_SHARE_OF_MAX_SIDE)), 1)
    drafted = image.draft(mode, (max(width // wanted, 1), max(height // wanted, 1)))
    return 1 if drafted is None else round(width / drafted[1][2])


def _fix_16_bit_planes(image: TiffImagePlugin.TiffImageFile) -> None:
    """Older Pillows read uncompressed 16-bit colour planes as 8-bit ones, which gives noise."""
    tags = image.tag_v2
    planar = tags.get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2
    if planar and image.mode.startswith("RGB") and 16 in tags[TiffImagePlugin.BITSPERSAMPLE]:
        depth = ";16B" if tags.prefix == TiffImagePlugin.MM else ";16L"
        image.tile = [
            tile._replace(args=(tile.args[0].partition(";")[0] + depth, *tile.args[1:]))
            if tile.codec_name == "raw" and isinstance(tile.args, tuple)
            else tile
            for tile in image.tile
        ]


def _stored_pixels(image: Image.Image, data: bytes, mode: str) -> NDArray[np.uint8]:
    """The 8-bit pixels as the file stores them, undoing any orientation that Pillow applied."""
    applied = image_files.applied_orientation(image)
    undo = TO_UPRIGHT.get(OPPOSITE_ORIENTATION.get(applied, applied))
    image = as_8_bit(image, data)
    if undo is not None:
        image = image.transpose(undo)
    if image.mode == "LAB":
        image = image.convert("RGB")  # Pillow has no direct way to grey
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _resample(pixels: NDArray[np.uint8], shrink: float) -> NDArray[np.uint8]:
    if min(pixels.shape[:2]) * shrink <= 0.5:
        return np.zeros((0, 0, *pixels.shape[2:]), np.uint8)
    # Given factors and no size, OpenCV keeps the factors exact and rounds the size.
    resized = cv2.resize(pixels, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    return cast(NDArray[np.uint8], resized)
