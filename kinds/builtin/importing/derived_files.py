"""Recognising what other programs derive from photos: masks, copies, and depth maps.

A folder of real photos could have any name. So the name only raises the suspicion, and a few of the
folder's files decide. Pillow is imported only then, and directly, since this also runs in the
application's process and the workers' decoder changes Pillow's global settings.
"""

import functools
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

from slackwater.vision.images.file_types import MASK_SUFFIXES

if TYPE_CHECKING:
    from PIL import Image

PHOTO_FOLDER = "images"
MASK_FOLDER = re.compile(r"masks?(_\d+)?", re.IGNORECASE)
# The end of a mask's stem for OpenMVS, RealityCapture, OpenDroneMap and Metashape.
_MASK_MARK = re.compile(r"[._-]mask$")
# `images_4` holds `images` at a quarter of the size, and gsplat makes `images_4_png` of that.
_SCALED_FOLDER = re.compile(r"(.+?)(?:_([1-9]\d?)(?:_png)?)?")
_MAP_FOLDER = re.compile(
    r"(\w+_)?(depth|normal|disparity|segmentation|semantic)s?(_?maps?)?(_\d+)?", re.IGNORECASE
)

# The majority of this many files decides for a folder, so that one odd file does not.
SAMPLES = 5
# Resizing rounds a side either way.
MAX_ROUNDING_PX = 1
# A file is judged by this many pixels a side.
_JUDGED_SIDE = 128
# A mask of labels has few grey levels, and even a photo of a blank wall has noise.
_MAX_MASK_LEVELS = 8
# The grey levels at either end of the scale that count as black or white in a JPEG or a soft mask.
_FLAT_LEVELS = 16
# A copy is compared with its original at this many pixels a side, where resizing leaves no trace.
_COMPARED_SIDE = 16
# They then differ by less than this share of their contrast, and two views by several times more.
_MAX_COPY_DIFFERENCE = 0.1


def is_derived_folder(folder: Path) -> bool:
    """Whether a folder holds masks, maps or copies of the photos beside it."""
    tests = holds_masks, _holds_maps, _holds_smaller_copies, _holds_undistorted_copies
    return any(test(folder) for test in tests)


def holds_masks(folder: Path) -> bool:
    return bool(MASK_FOLDER.fullmatch(folder.name)) and _is_true_of_most(_is_mask, folder)


def photo_key(file: Path) -> str:
    """The name or the stem, in lower case, of the photo after which a derived file is named."""
    return _MASK_MARK.sub("", file.stem.lower())


def is_marked_as_mask(file: Path) -> bool:
    """Whether a file is named like `a.mask.png`, `a.jpg.mask.png` or `a_mask.png`."""
    return file.suffix.lower() in (".png", ".bmp") and photo_key(file) != file.stem.lower()


def _holds_maps(folder: Path) -> bool:
    return bool(_MAP_FOLDER.fullmatch(folder.name)) and _is_true_of_most(_is_map, folder)


def _holds_smaller_copies(folder: Path) -> bool:
    return _base_and_factor(folder)[1] > 1 and _is_true_of_most(_is_smaller_copy, folder)


def _holds_undistorted_copies(folder: Path) -> bool:
    """Whether COLMAP's undistorter has written the folder, from the photos in one beside it.

    It writes `images` and `stereo` into `dense` or `dense/N`. The reference splatting trainer has
    it write them beside the photos, which are then in `input`.
    """
    if folder.name == "dense":
        originals, workspaces = PHOTO_FOLDER, [folder, folder / "0"]
    elif folder.name == PHOTO_FOLDER:
        originals, workspaces = "input", [folder.parent]
    else:
        return False
    is_undistorted = any(os.path.isfile(each / "stereo/patch-match.cfg") for each in workspaces)  # noqa: PTH113
    return is_undistorted and any(map(_is_image_name, (folder.parent / originals).rglob("*")))


def _is_true_of_most(test: Callable[[Path, Path], bool], folder: Path) -> bool:
    """Whether `test(file, folder)` holds for most of a sample of the folder's images."""
    with suppress(OSError):  # the scan reports what cannot be read
        files = _images_in(folder)
        sample = files[:: max(len(files) // SAMPLES, 1)][:SAMPLES]
        return 2 * sum(test(file, folder) for file in sample) > len(sample)
    return False


def _is_mask(file: Path, folder: Path) -> bool:
    if is_marked_as_mask(file) or _is_image_name(Path(file.stem)):  # COLMAP's `a.jpg.png`
        return True
    with suppress(Exception), _open(file) as image:  # a file may be damaged in any way
        # A photo that is cut out by its alpha serves as the mask of that photo.
        if image.has_transparency_data and _is_named_after_photo(file, folder):
            return True
        return _has_flat_tones(file, file.stat().st_mtime_ns)
    return file.suffix.lower() == ".png"  # a damaged mask, or else a photo such as HEIC


@functools.lru_cache(8 * SAMPLES)
def _has_flat_tones(file: Path, modified_ns: int) -> bool:
    """Whether an image has only a few grey levels, or more black and more white than all between.

    A photo of an object on black or on white has more between the two than it has of the other.
    """
    from PIL import Image

    with _open(file) as image:
        image.draft("L", (_JUDGED_SIDE,) * 2)
        sample = image.resize((_JUDGED_SIDE,) * 2, Image.Resampling.NEAREST)
    if sample.mode.startswith(("I", "F")):  # over 8 bits, which Pillow would clip to white
        sample = sample.convert("F")
        peak = max(cast(float, sample.getextrema()[1]), 1)
        sample = sample.point(lambda value: value * (255 / peak))
    counts = sample.convert("L").histogram()
    black, white = sum(counts[:_FLAT_LEVELS]), sum(counts[-_FLAT_LEVELS:])
    between = sum(counts) - black - white
    return sum(map(bool, counts)) <= _MAX_MASK_LEVELS or between <= min(black, white)


def _is_map(file: Path, folder: Path) -> bool:
    """Whether a file is named after a photo, and is no camera's work itself."""
    from PIL import ExifTags

    with suppress(Exception), _open(file) as image:
        is_colour_jpeg = image.format in ("JPEG", "MPO") and image.mode != "L"
        is_photo = is_colour_jpeg or ExifTags.Base.Model in image.getexif()
        return not is_photo and _is_named_after_photo(file, folder)
    return False


def _is_smaller_copy(file: Path, folder: Path) -> bool:
    """Whether the first folder of the series has the file, at the size that their names say.

    Its name proves that only for `images`: `cam_2` may be a camera with half the size of `cam_1`.
    """
    base, factor = _base_and_factor(folder)
    series = {_base_and_factor(each): each for each in folder.parent.iterdir() if each.is_dir()}
    _, least = min(each for each in series if each[0] == base)
    if least == factor:
        return False
    first, is_conventional = series[base, least], base == PHOTO_FOLDER
    namesake = _namesake(file, folder, first)
    if original := namesake or (is_conventional and _in_same_position(file, folder, first)):
        with suppress(Exception), _open(file) as small, _open(original) as large:
            # Sorted, since a program may have applied the EXIF orientation.
            sides = zip(sorted(small.size), sorted(large.size), strict=True)
            if all(abs(a - b * least / factor) <= MAX_ROUNDING_PX for a, b in sides):
                return bool(namesake and is_conventional) or _look_alike(small, large)
    return False


def _in_same_position(file: Path, folder: Path, other: Path) -> Path | None:
    """The file's counterpart in the order of names. LLFF numbers its copies anew."""
    ours, theirs = _images_in(folder), _images_in(other)
    return theirs[ours.index(file)] if len(ours) == len(theirs) else None


def _look_alike(one: "Image.Image", other: "Image.Image") -> bool:
    """Whether two images show one picture, at any size and quarter turn."""
    from PIL import Image, ImageChops, ImageStat

    def reduced(image: Image.Image) -> Image.Image:
        image.draft("L", (_JUDGED_SIDE,) * 2)
        return image.convert("L").resize((_COMPARED_SIDE,) * 2, Image.Resampling.BICUBIC)

    one, other = reduced(one), reduced(other)
    differences = (ImageChops.difference(one.rotate(90 * turns), other) for turns in range(4))
    least = min(ImageStat.Stat(difference).mean[0] for difference in differences)
    return least < _MAX_COPY_DIFFERENCE * ImageStat.Stat(other).stddev[0]


def _base_and_factor(folder: Path) -> tuple[str, int]:
    """("images", 4) for `images_4`, and ("images", 1) for `images`."""
    found = _SCALED_FOLDER.fullmatch(folder.name.lower())
    return (found[1], int(found[2] or 1)) if found else ("", 1)


def _is_named_after_photo(file: Path, folder: Path) -> bool:
    """Whether a file of `folder` has a namesake in the folder's parent or in one beside it."""
    return any(
        _namesake(file, folder, other)
        for other in (folder.parent, *folder.parent.iterdir())
        if not (MASK_FOLDER.fullmatch(other.name) or _MAP_FOLDER.fullmatch(other.name))
    )


def _namesake(file: Path, folder: Path, other: Path) -> Path | None:
    """The image of the `other` folder after which a file of `folder` is named, if there is one."""
    key = photo_key(file)
    with suppress(OSError):  # it is a file, or has no such subfolder
        for path in sorted((other / file.parent.relative_to(folder)).iterdir()):
            if key in (path.name.lower(), path.stem.lower()) and _is_image(path):
                return path
    return None


def _images_in(folder: Path) -> list[Path]:
    return sorted(filter(_is_image, folder.rglob("[!.]*")))


def _is_image(path: Path) -> bool:
    return _is_image_name(path) and path.is_file()


def _is_image_name(path: Path) -> bool:
    return path.suffix.lower() in MASK_SUFFIXES


def _open(file: Path) -> "Image.Image":
    from PIL import Image

    return Image.open(file, formats=["JPEG", "PNG", "TIFF", "WEBP", "BMP"])
