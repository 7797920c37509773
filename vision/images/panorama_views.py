"""Cutting an equirectangular panorama into pinhole views.

A whole sphere gives the six faces of a cube. A cropped one gives a ring of views, and one of each
pole that it has. Views do not overlap, since the mapper knows how they are turned to each other.
"""

import math
from collections.abc import Iterator

import cv2
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from slackwater.vision.images.panorama import Panorama, View

FACE_DEG = 90
# Where no view of a pole follows, the ring reaches this far. Beyond it, a pinhole stretches the
# picture too much for features to match.
MAX_RING_LATITUDE_DEG = 55
# `cv2.remap` takes under 32,767 pixels a side. A wider panorama is reduced to this first.
MAX_SIDE = 32_000

_RING_NAMES = (
    ("front",),
    ("left", "right"),
    ("left", "front", "right"),
    ("back", "left", "front", "right"),
)
_SHRINK_STEP = 0.98
_ROWS_AT_ONCE = 256  # bounds the memory of the lookup tables


def cut_views(
    pixels: NDArray[np.uint8], panorama: Panorama
) -> Iterator[tuple[View, NDArray[np.uint8]]]:
    """Yields each view of a (rows, columns) or (rows, columns, channels) image, with its pixels."""
    pixels = _within_max_side(pixels)
    for view in plan_views(panorama, pixels.shape[1]):
        yield view, render_view(pixels, panorama, view)


def plan_views(panorama: Panorama, columns: int) -> list[View]:
    """The views of a panorama of this many columns. At their centres they keep its resolution."""
    focal_px = columns / math.radians(panorama.width_deg)

    def view(name: str, yaw: float, pitch: float, width_deg: float, height_deg: float) -> View:
        sides = (2 * focal_px * math.tan(math.radians(a / 2)) for a in (width_deg, height_deg))
        width, height = (max(round(side), 1) for side in sides)
        return _shrunk_to_fit(View(name, yaw, pitch, width, height, focal_px), panorama)

    is_closed = panorama.width_deg == 360
    has_zenith = is_closed and panorama.top_deg == 90
    has_nadir = is_closed and panorama.bottom_deg == -90
    top = min(panorama.top_deg, FACE_DEG / 2 if has_zenith else MAX_RING_LATITUDE_DEG)
    bottom = max(panorama.bottom_deg, -(FACE_DEG / 2 if has_nadir else MAX_RING_LATITUDE_DEG))
    views = []
    if top > bottom:
        names = _RING_NAMES[math.ceil(panorama.width_deg / FACE_DEG) - 1]
        step = panorama.width_deg / len(names)
        # A closed ring is turned by half a step, so that "front" looks at the panorama's centre.
        first_yaw = -panorama.width_deg / 2 + (0 if is_closed else step / 2)
        for index, name in enumerate(names):
            views.append(
                view(name, first_yaw + index * step, (top + bottom) / 2, step, top - bottom)
            )
    if has_zenith:
        views.append(view("up", 0, 90, FACE_DEG, FACE_DEG))
    if has_nadir:
        views.append(view("down", 0, -90, FACE_DEG, FACE_DEG))
    return views


def render_view(pixels: NDArray[np.uint8], panorama: Panorama, view: View) -> NDArray[np.uint8]:
    """Resamples the view from the panorama's image, which may have any size."""
    pixels = _within_max_side(pixels)
    rows, columns = pixels.shape[:2]
    border = cv2.BORDER_WRAP if panorama.width_deg == 360 else cv2.BORDER_REPLICATE
    bands = []
    for start in range(0, view.height, _ROWS_AT_ONCE):
        ys = np.arange(start, min(start + _ROWS_AT_ONCE, view.height)) + 0.5
        across, down = _in_panorama(panorama, view, np.arange(view.width) + 0.5, ys)
        # Only columns wrap around. This keeps the four rows of the cubic kernel inside the image.
        map_x, map_y = across * columns - 0.5, (down * rows - 0.5).clip(1, rows - 2)
        bands.append(cv2.remap(pixels, map_x, map_y, cv2.INTER_CUBIC, borderMode=border))
    return np.asarray(np.concatenate(bands), np.uint8)


def _within_max_side(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    if (shrink := MAX_SIDE / max(pixels.shape[:2])) >= 1:
        return pixels
    reduced = cv2.resize(pixels, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    return np.asarray(reduced, np.uint8)


def _shrunk_to_fit(view: View, panorama: Panorama) -> View:
    """Narrows a view until its corners are inside a cropped panorama. A tilted one's stick out."""
    while min(view.width, view.height) > 1:
        xs, ys = (np.array([0.5, side / 2, side - 0.5]) for side in (view.width, view.height))
        across, down = _in_panorama(panorama, view, xs, ys)
        fits_across, fits_down = (np.abs(share - 0.5).max() <= 0.5 for share in (across, down))
        if fits_across and fits_down:
            break
        view = replace(
            view,
            width=int(view.width * _SHRINK_STEP),
            height=view.height if fits_down else int(view.height * _SHRINK_STEP),
        )
    return view


def _in_panorama(
    panorama: Panorama, view: View, xs: NDArray[np.floating], ys: NDArray[np.floating]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Where a grid of the view's positions lies, as shares of the panorama's width and height."""
    right = ((xs - view.width / 2) / view.focal_px).astype(np.float32)
    down = ((ys - view.height / 2) / view.focal_px).astype(np.float32)[:, None]
    x, y, z = (a * right + b * down + c for a, b, c in zip(*view.view_from_panorama, strict=True))
    longitude, latitude = np.degrees(np.arctan2(x, z)), np.degrees(np.arctan2(-y, np.hypot(x, z)))
    height_deg = panorama.top_deg - panorama.bottom_deg
    return longitude / panorama.width_deg + 0.5, (panorama.top_deg - latitude) / height_deg
