"""Reading a mask from a mask file or from a photo's alpha, however it was saved.

A mask is a (rows, columns) array that is true where the photo is visible.
"""

import io
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from slackwater.vision.arrays import Mask
from slackwater.vision.images import image_files
from slackwater.vision.images.decode import OPPOSITE_ORIENTATION, TO_UPRIGHT

# A mask with at most this many values holds labels. One with more is soft, or is noisy.
MAX_LABELS = 32
# Of two values, one below this share of the other is a black that an editor has lifted. Closer
# values, such as 1 and 2, may be the labels of two visible things.
MAX_BLACK_SHARE = 1 / 4
# A mask may differ this much from its photo's aspect ratio: resizing rounds, and programs crop a
# RAW file's margins differently.
MAX_ASPECT_ERROR = 0.01


class MaskImage(NamedTuple):
    visible: Mask
    """The mask's pixels as its file stores them."""
    orientation: int
    """The EXIF orientation of the mask's own file."""


def read_mask(path: str, data: bytes) -> MaskImage:
    """Reads a mask file: its alpha if that varies, and otherwise its colours, where black hides.

    Raises `UnusablePhotoError`, which names `path`, if the bytes cannot be decoded completely.
    """
    with image_files.opened(path, io.BytesIO(data), "BMP") as image:
        applied = image_files.applied_orientation(image)
        stated = image_files.valid_orientation(image.getexif().get(ExifTags.Base.Orientation))
        visible = _opaque(image)
        if visible.all() or not visible.any():
            visible = _binarised(_brightness(image), is_lossy=image.format == "JPEG")
    return MaskImage(to_stored(visible, applied), max(stated, applied))


def read_alpha(path: str, data: bytes) -> Mask:
    """Where a photo's stored pixels are opaque. Raises `UnusablePhotoError` like `read_mask`."""
    with image_files.opened(path, io.BytesIO(data)) as image:
        applied = image_files.applied_orientation(image)
        return to_stored(_opaque(image), applied)


def upright_readings(mask: MaskImage, size: tuple[int, int], orientation: int) -> list[Mask]:
    """The distinct ways in which a mask fits a photo, each upright and resized to fit.

    `size` is the upright photo's width and height, and `orientation` its EXIF orientation. COLMAP
    lays a mask over the photo's stored pixels, and that reading comes first. But a mask that was
    drawn in an editor lies over the upright photo. Usually only one of the two has the right shape.
    """
    orientations = (orientation, 1) if mask.orientation == 1 else (mask.orientation,)
    readings = [to_upright(mask.visible, each) for each in dict.fromkeys(orientations)]
    fitting = [_resized(each, size) for each in readings if _has_shape_of(each, size)]
    return fitting[:1] if len(fitting) == 2 and np.array_equal(fitting[0], fitting[1]) else fitting


def to_upright(stored: Mask, orientation: int) -> Mask:
    """Applies an EXIF orientation."""
    if orientation == 1:
        return stored
    return np.asarray(Image.fromarray(stored.view(np.uint8)).transpose(TO_UPRIGHT[orientation])) > 0


def to_stored(upright: Mask, orientation: int) -> Mask:
    """Undoes an EXIF orientation."""
    return to_upright(upright, OPPOSITE_ORIENTATION.get(orientation, orientation))


def _opaque(image: Image.Image) -> Mask:
    if not image.has_transparency_data:
        image.load()  # a TIFF takes its upright size only now
        return np.ones((image.height, image.width), np.bool_)
    with_alpha = image if "A" in image.getbands() else image.convert("RGBA")
    return _binarised(np.asarray(with_alpha.getchannel("A")), is_lossy=False)


def _brightness(image: Image.Image) -> NDArray[np.generic]:
    if image.mode == "L" or image.mode.startswith(("I", "F")):
        return np.asarray(image)
    # Grey would round a colour such as (0, 0, 1) to black.
    red, green, blue = map(np.asarray, image.convert("RGB").split())
    return np.asarray(np.maximum(np.maximum(red, green), blue))


def _binarised(values: NDArray[np.generic], *, is_lossy: bool) -> Mask:
    """Only zero hides among labels, as in COLMAP. Other masks hide what is under half the peak."""
    if values.dtype == np.uint8:
        levels = np.flatnonzero(Image.fromarray(values).histogram())
    else:
        levels = np.unique(np.nan_to_num(values))
    is_soft = is_lossy or len(levels) > MAX_LABELS
    is_black_and_white = len(levels) == 2 and levels[0] < MAX_BLACK_SHARE * levels[1]
    has_peak = (is_soft or is_black_and_white) and levels[-1]
    return np.asarray(np.greater(values, (levels[-1] - 1e-6) / 2 if has_peak else 0))


def _has_shape_of(mask: Mask, size: tuple[int, int]) -> bool:
    (rows, columns), (width, height) = mask.shape, size
    rounding = 1 / rows + 1 / columns
    return bool(abs(columns * height / (rows * width) - 1) <= max(MAX_ASPECT_ERROR, rounding))


def _resized(mask: Mask, size: tuple[int, int]) -> Mask:
    if mask.shape[::-1] == size:
        return mask
    interpolation = cv2.INTER_AREA if mask.shape[1] > size[0] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(mask * np.uint8(255), size, interpolation=interpolation) >= 128)
