"""A photo's tiny image: a few grey pixels, by which an edit of it is told from another shot.

A large photo that decodes only at full size has none, and then only its tags can tell.
"""

from typing import TYPE_CHECKING, BinaryIO

from PIL import Image

from slackwater.kinds.builtin.photos.results import TINY_SIDE
from slackwater.vision.images import formats
from slackwater.vision.images.decode import decode_bytes

if TYPE_CHECKING:
    from slackwater.vision.images.video import Video

# Only a baseline JPEG decodes at an eighth of its size with no more memory than that takes.
MAX_FULLY_DECODED_PIXELS = 2**21

# Reducing in one step from this size leaves no aliasing that would depend on the photo's.
_DECODED_SIDE = 8 * TINY_SIDE


def of_file(path: str, file: BinaryIO) -> bytes:
    """In the stored pixels' frame. Empty where it would take a large decode, or that fails."""
    try:
        with formats.opened(path, file) as image:
            size = image.size
            is_baseline = image.format in ("JPEG", "MPO") and not image.info.get("progressive")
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
