"""Turning an image of more than 8 bits a sample into an 8-bit one, where Pillow would spoil it.

Pillow clips deep grey, keeps only the upper byte of deep colour, and ignores HLG and PQ.
"""

import io

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from slackwater.vision.images import hdr, tone_curve


def as_8_bit(image: Image.Image, data: bytes) -> Image.Image:
    """The image itself, or an 8-bit one that is turned like it. `data` is the image's file.

    The image must be newly opened, since loading it forgets how it was stored.
    """
    if image.format == "HEIF" and (encoding := _heif_encoding(image)).needs_conversion:
        return Image.fromarray(hdr.to_srgb(_heif_signals(data), encoding))
    if image.mode.startswith(("I", "F")):
        return Image.fromarray(tone_curve.to_8_bits(np.asarray(image)))
    if _is_deep_colour(image):
        upper_bytes = np.asarray(image)[..., :3]
        if not tone_curve.looks_like_a_photo(upper_bytes):
            return Image.fromarray(tone_curve.to_8_bits(_all_16_bits(data, upper_bytes)))
    return image


def _is_deep_colour(image: Image.Image) -> bool:
    tiles = image.tile if isinstance(image, ImageFile.ImageFile) else []
    return image.mode.startswith("RGB") and any(";16" in str(tile.args) for tile in tiles)


def _all_16_bits(data: bytes, upper_bytes: NDArray[np.uint8]) -> NDArray[np.generic]:
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    deep = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    # OpenCV garbles some layouts of TIFF without an error, such as one plane for each channel.
    if deep is None or not np.array_equal(deep // 256, upper_bytes):
        return upper_bytes.astype(np.uint16) << 8
    return deep


def _heif_encoding(image: Image.Image) -> hdr.ColourEncoding:
    profile = image.info.get("nclx_profile") or {}
    return hdr.ColourEncoding(
        profile.get("transfer_characteristics", 0), profile.get("color_primaries", 0)
    )


def _heif_signals(data: bytes) -> NDArray[np.uint16]:
    import pillow_heif

    samples = np.atleast_3d(pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False))
    rgb = samples[..., :3] if samples.shape[2] >= 3 else samples[..., [0, 0, 0]]
    return np.asarray(rgb * np.uint16(257) if rgb.dtype == np.uint8 else rgb, np.uint16)
