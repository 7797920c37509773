"""Making a photo's tiny image: a grey thumbnail that tells an edited photo from another shot."""

from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from slackwater.vision.images import image_files
from slackwater.vision.images.decode import decode_bytes
from slackwater.vision.images.tiny_comparison import TINY_SIDE

# A full-size decode of up to this many pixels is cheap in time and memory.
MAX_CHEAP_PIXELS = 2**21

# Reducing in one step from this size leaves no aliasing that would depend on the photo's size.
_DECODED_SIDE = 8 * TINY_SIDE


def of_file(path: str, file: BinaryIO, *, at_any_cost: bool = False) -> bytes:
    """The tiny image of a file's pixels before EXIF rotation, or no bytes if decoding fails.

    A large photo that decodes only at full size gets none, unless `at_any_cost` is true.
    """
    try:
        with image_files.opened(path, file) as image:
            is_small = image.width * image.height <= MAX_CHEAP_PIXELS
            if not (at_any_cost or is_small or image_files.decodes_at_reduced_size(image)):
                return b""
        file.seek(0)
        pixels = decode_bytes(path, file.read(), _DECODED_SIDE).pixels
    except image_files.UnusablePhotoError:
        return b""
    return of_pixels(pixels) if pixels.size else b""


def of_pixels(grey: NDArray[np.uint8]) -> bytes:
    image = Image.fromarray(grey)
    return image.resize((TINY_SIDE, TINY_SIDE), Image.Resampling.BICUBIC).tobytes()
