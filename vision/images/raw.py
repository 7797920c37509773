"""Reading a RAW file with LibRaw: its pixels, and its camera's tags."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import rawpy
from numpy.typing import NDArray
from PIL.ExifTags import Base as Tag

from slackwater.vision.images import exif, image_files, iso_boxes

_UNKNOWN_FORMAT = (
    "not a RAW file that LibRaw knows, or damaged (copy it again, or export it as JPEG)"
)
_TIFF_HEADERS = {b"II": b"II*\0", b"MM": b"MM\0*"}
# LibRaw's flip has a bit each for mirroring left and right, mirroring up and down, and transposing.
_ORIENTATION_OF_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)
# LibRaw adds tags to a preview that has none. If it knows no time, it writes the Unix epoch, which
# falls in one of these years, depending on the time zone.
_EPOCH_YEARS = ("1969", "1970")
_SRGB_GAMMA = (2.4, 12.92)
# Some sensors end in a few blank rows, so up to this share of the rows may be zeros.
_MAX_BLANK_SHARE = 0.02
# Rows of zeros are real black, not damage, if the rows just above them are darker than this share
# of the picture's maximum.
_MAX_FADED_SHARE_OF_WHITE = 0.002


@contextmanager
def opened(path: str, data: bytes) -> Iterator[rawpy.RawPy]:
    """Opens a RAW file and reads its header. Decoding errors become `UnusablePhotoError`."""
    with rawpy.RawPy() as sensor:
        try:
            # rawpy drops its reference to the buffer once it has unpacked, though previews are
            # still read from it. BytesIO hands over `data` itself, which the caller keeps alive.
            sensor.open_buffer(io.BytesIO(data))
            image_files.check_size(path, sensor.sizes.raw_width, sensor.sizes.raw_height)
            yield sensor
        except rawpy.LibRawUnsufficientMemoryError as error:
            raise MemoryError from error
        except rawpy.LibRawError as error:
            raise image_files.UnusablePhotoError(path, _UNKNOWN_FORMAT) from error


def orientation(sensor: rawpy.RawPy) -> int:
    """The EXIF orientation, from 1 to 8."""
    return _ORIENTATION_OF_FLIP[sensor.sizes.flip & 7]


def demosaic(path: str, sensor: rawpy.RawPy) -> NDArray[np.uint8]:
    """The pixels in the sensor's orientation: (rows, columns, 3) sRGB, or 2D if monochrome."""
    if _ends_in_zeros(sensor.raw_image_visible):
        raise image_files.UnusablePhotoError(path, image_files.ENDS_EARLY)
    pixels = sensor.postprocess(
        # Detail comes mostly from green, which PPG interpolates along edges at far less cost
        # than the default, AHD.
        demosaic_algorithm=rawpy.DemosaicAlgorithm.PPG,
        use_camera_wb=True,
        gamma=_SRGB_GAMMA,
        user_flip=0,
    )
    return np.asarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels, np.uint8)


def read_tags(sensor: rawpy.RawPy, data: bytes) -> exif.Tags:
    """The file's own tags, and those that only its preview has, as with Fujifilm and Panasonic."""
    own = _own_tags(data)
    tags = {**_preview_tags(sensor), **{tag: value for tag, value in own.items() if value != {}}}
    # Nothing edits a RAW file, so when it was written is when it was taken.
    written = exif.text(tags, Tag.DateTime)
    if written and not written.startswith(_EPOCH_YEARS):
        tags.setdefault(Tag.DateTimeOriginal, written)
    return tags


def preview(sensor: rawpy.RawPy) -> bytes:
    """The JPEG preview that the camera embedded, or no bytes if there is none."""
    try:
        data = sensor.extract_thumb().data
    # rawpy raises NotImplementedError for newer formats of preview, such as HEVC and JPEG XL.
    except (rawpy.LibRawError, NotImplementedError):
        return b""
    return data if isinstance(data, bytes) else b""


def _ends_in_zeros(samples: NDArray[np.uint16]) -> bool:
    """Whether the last rows are zeros, as after an interrupted copy.

    A real black background is not mistaken for that, because it is noisy or fades out gradually.
    """
    if samples[-1].any():
        return False
    nonzero_rows = np.flatnonzero(samples.any(axis=tuple(range(1, samples.ndim))))
    if len(nonzero_rows) < 2 or len(samples) - nonzero_rows[-1] <= _MAX_BLANK_SHARE * len(samples):
        return False
    return bool(np.median(samples[nonzero_rows[-2]]) > _MAX_FADED_SHARE_OF_WHITE * samples.max())


def _own_tags(data: bytes) -> exif.Tags:
    # Most RAW files are built like TIFF. Olympus and Panasonic only change the magic number.
    if header := _TIFF_HEADERS.get(data[:2]):
        return exif.parse_tags(header + memoryview(data)[4:])
    # Canon's CR3 has a small TIFF each for the main, the camera's and the GPS tags.
    main, camera, fix = (
        exif.parse_tags(
            iso_boxes.find(io.BytesIO(data), b"moov", b"uuid", kind, max_bytes=len(data))
        )
        for kind in (b"CMT1", b"CMT2", b"CMT4")
    )
    return {**main, **camera, Tag.GPSInfo: {tag: fix[tag] for tag in fix if tag != Tag.GPSInfo}}


def _preview_tags(sensor: rawpy.RawPy) -> exif.Tags:
    try:
        with image_files.opened("preview", io.BytesIO(preview(sensor))) as image:
            return exif.read_tags(image)
    except image_files.UnusablePhotoError:
        return {}
