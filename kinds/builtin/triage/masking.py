"""Giving a triaged photo its mask, from its mask file and its alpha."""

import hashlib
from pathlib import PurePath

import numpy as np
from msgspec.structs import replace

from slackwater.errors import DataError
from slackwater.kinds.builtin.photo import MaskSources, Photo, Skipped, StoredMask
from slackwater.kinds.builtin.pixels import load_pixels
from slackwater.kinds.contract import Work
from slackwater.vision.arrays import Mask
from slackwater.vision.images import image_files, mask_files
from slackwater.vision.images.image_files import UnusablePhotoError
from slackwater.vision.images.masks import encode_mask
from slackwater.vision.images.panorama_views import render_view
from slackwater.vision.images.quality import MEASURED_SIDE, judge

_EITHER_WAY = (
    "its mask fits both its stored pixels and the picture that EXIF's orientation makes of them, "
    "and is laid over the stored pixels (turn the mask like those, if it was drawn upright)"
)


def with_mask(
    work: Work,
    photo: Photo,
    sources: MaskSources,
    earlier: Photo | Skipped | None,
    panorama_size: tuple[int, int] | None,
) -> Photo | Skipped:
    """Stores the photo's mask. Without a usable mask the photo is skipped, never used unmasked.

    The mask of the `earlier` result stands in if its files are gone. If the photo is a view, its
    mask is cut from one that lies over a panorama of `panorama_size`.
    """
    try:
        if panorama_size:
            visible, doubts = _mask_of_view(work.key, photo, sources, panorama_size)
        else:
            visible, doubts = _mask_of_photo(work.key, photo, sources)
    except UnusablePhotoError as error:
        return Skipped(error.reason, photo.name)
    except DataError:
        if not (isinstance(earlier, Photo) and earlier.mask_digests == photo.mask_digests):
            raise
        png = bytes(work.read(earlier.mask.asset)) if earlier.mask else None
        return _storing(work, photo, png)
    photo = _storing(work, photo, None if visible.all() else encode_mask(visible))
    return replace(photo, doubts=_doubts_about_visible_part(work, photo) + doubts)


def _doubts_about_visible_part(work: Work, photo: Photo) -> tuple[str, ...]:
    """Drops the doubts that hidden pixels have caused, such as the black around a cut-out."""
    if not (photo.mask and photo.doubts):
        return photo.doubts
    _, faults = judge(load_pixels(work, work.key, photo, 2 * MEASURED_SIDE).pixels)
    return tuple(doubt for doubt in photo.doubts if doubt in faults)


def _storing(work: Work, photo: Photo, png: bytes | None) -> Photo:
    if png is None:
        return photo
    mask = StoredMask(work.save_file(png), photo.digest)
    # With another mask it is another photo, whose features and matches have nothing in common.
    digest = hashlib.sha256(f"{photo.digest} {mask.asset.digest}".encode()).hexdigest()
    return replace(photo, digest=digest, mask=mask)


def _mask_of_photo(path: str, photo: Photo, sources: MaskSources) -> tuple[Mask, tuple[str, ...]]:
    """The mask over the photo's source image, and any doubts about it."""
    assert photo.working_copy, "triage gives every photo a working copy"
    # The EXIF orientation of the source image. A developed JPEG is upright.
    orientation = 1 if photo.developed else sources.orientation
    is_turned = (photo.working_copy.turns % 2 == 1) != (orientation >= 5)
    size = (photo.height, photo.width) if is_turned else (photo.width, photo.height)
    upright, doubts = _combined_mask(path, photo, sources, size)
    return mask_files.to_stored(upright, orientation), doubts


def _mask_of_view(
    key: str, photo: Photo, sources: MaskSources, panorama_size: tuple[int, int]
) -> tuple[Mask, tuple[str, ...]]:
    assert photo.panorama and photo.view, "only a view has the size of a panorama"
    path = key.removesuffix(f"/{photo.view.name}")
    whole, doubts = _combined_mask(path, photo, sources, panorama_size)
    visible = render_view(whole * np.uint8(255), photo.panorama, photo.view) >= 128
    if not visible.any():
        raise UnusablePhotoError(path, "its mask hides all of it")
    return visible, doubts


def _combined_mask(
    path: str, photo: Photo, sources: MaskSources, size: tuple[int, int]
) -> tuple[Mask, tuple[str, ...]]:
    """The upright mask of this width and height, and any doubts about it."""
    upright = np.ones(size[::-1], np.bool_)
    doubts: tuple[str, ...] = ()
    if sources.alpha:
        data = image_files.read_unchanged(path, sources.alpha)
        upright &= mask_files.to_upright(mask_files.read_alpha(path, data), sources.orientation)
        if not upright.any():
            raise UnusablePhotoError(path, "it is all transparent (--no-masks ignores alpha)")
    if sources.file:
        # Programs show and decode a HEIC, RAW or video file only upright.
        stated = sources.orientation if photo.form == "plain" else 1
        first, *others = _read_file(sources.file.path, sources.file.digest, size, stated)
        upright &= first
        if not upright.any():
            raise _unusable(sources.file.path, "hides every pixel (make white what is to be used)")
        doubts = (_EITHER_WAY,) if others else ()
    return upright, doubts


def _read_file(path: str, digest: str, size: tuple[int, int], orientation: int) -> list[Mask]:
    """The one or two upright masks that a mask file may mean."""
    try:
        data = image_files.read_unchanged(path, digest)
    except DataError as error:
        raise DataError(
            f"{path}: the mask is gone or has changed, but is still needed "
            "(put it back, or give --masks with its new folder, or --no-masks)"
        ) from error
    try:
        mask = mask_files.read_mask(path, data)
    except UnusablePhotoError as error:
        raise _unusable(path, f"cannot be read: {error.reason}") from error
    if readings := mask_files.upright_readings(mask, size, orientation):
        return readings
    rows, columns = mask.visible.shape
    raise _unusable(
        path,
        f"has {columns} x {rows} pixels, which is not the shape of the photo's "
        f"{size[0]} x {size[1]} (save it without cropping, padding or turning it)",
    )


def _unusable(path: str, problem: str) -> UnusablePhotoError:
    return UnusablePhotoError(path, f"its mask {PurePath(path).name} {problem}")
