"""Drawing flat faces through a camera, each by one homography, and casting rays at them."""

import functools
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from slackwater.sim.scene.camera import Array, Intrinsics, centre_of
from slackwater.sim.scene.harbour import Face
from slackwater.sim.scene.textures import SKY

SAMPLES_PER_SIDE = 2

_OPAQUE = 128
_CORNERS = np.array([[0, 1, 0, 1], [0, 0, 1, 1], [1, 1, 1, 1]])


def render(faces: Sequence[Face], lens: Intrinsics, camera_from_world: Array) -> NDArray[np.uint8]:
    """An anti-aliased (height, width, 3) RGB image."""
    if lens.k1 == lens.k2 == 0:
        return _render_pinhole(faces, lens, camera_from_world)
    pinhole, sources = _undistorted(lens)
    image = _render_pinhole(faces, pinhole, camera_from_world)
    return np.asarray(cv2.remap(image, sources[0], sources[1], cv2.INTER_LINEAR), np.uint8)


def cast_rays(faces: Sequence[Face], origin: Array, directions: Array) -> Array:
    """The first surface along each of (n, 3) directions, as (n, 3) points; NaN for the sky."""
    nearest = np.full(len(directions), np.nan)
    for face in faces:
        if not _faces_towards(face, origin):
            continue
        basis = np.column_stack([face.across, face.down, face.corner - origin])
        s, t, nearness = np.linalg.solve(basis, directions.T)
        hit = np.flatnonzero((s >= 0) & (s < nearness) & (t >= 0) & (t < nearness))
        distance = 1 / nearness[hit]
        rows, columns = face.texture.shape[:2]
        row, column = t[hit] * distance * rows, s[hit] * distance * columns
        solid = face.texture[row.astype(int), column.astype(int), 3] >= _OPAQUE
        nearest[hit[solid]] = np.fmin(nearest[hit], distance)[solid]
    return np.asarray(origin + nearest[:, None] * directions)


def _render_pinhole(
    faces: Sequence[Face], lens: Intrinsics, camera_from_world: Array
) -> NDArray[np.uint8]:
    shape = (lens.height * SAMPLES_PER_SIDE, lens.width * SAMPLES_PER_SIDE)
    canvas = np.tile(np.array([*SKY, 255], np.uint8), shape).reshape(*shape, 4)
    nearness = np.zeros(shape, np.float32)
    # OpenCV has the first centre at (0, 0), in the canvas as in the textures.
    focal = lens.focal_px * SAMPLES_PER_SIDE
    cx, cy = lens.principal_point * SAMPLES_PER_SIDE - 0.5
    canvas_from_world = np.array([[focal, 0, cx], [0, focal, cy], [0, 0, 1]]) @ camera_from_world
    for face in faces:
        if _faces_towards(face, centre_of(camera_from_world)):
            world_from_face = np.array([[*face.across, 0], [*face.down, 0], [*face.corner, 1]]).T
            _draw(face.texture, canvas_from_world @ world_from_face, canvas, nearness)
    image = cv2.resize(canvas, (lens.width, lens.height), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_RGBA2RGB), np.uint8)


def _draw(
    texture: NDArray[np.uint8],
    canvas_from_face: Array,
    canvas: NDArray[np.uint8],
    nearness: NDArray[np.float32],
) -> None:
    """Paints a face where it is nearer than what `nearness`, the inverse depth, has so far."""
    corners = canvas_from_face @ _CORNERS
    start, end = np.zeros(2, int), np.array(nearness.shape[::-1])
    if (corners[2] > 0).all():
        xy = corners[:2] / corners[2]
        start, end = np.clip([xy.min(axis=1), xy.max(axis=1) + 1], start, end).astype(int)
    (left, top), (width, height) = start, end - start
    if width == 0 or height == 0:
        return

    rows, columns = texture.shape[:2]
    texture_from_face = np.array([[columns, 0, -0.5], [0, rows, -0.5], [0, 0, 1]])
    canvas_from_box = np.array([[1, 0, left], [0, 1, top], [0, 0, 1]])
    warp = texture_from_face @ np.linalg.solve(canvas_from_face, canvas_from_box)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    outside = [*texture[-1, 0, :3].tolist(), 0]  # black would leave a dark seam on each edge
    drawn = cv2.warpPerspective(texture, warp, (width, height), flags=flags, borderValue=outside)
    # The warp's last row is the inverse depth, which is negative behind the camera.
    per_x, per_y, at_start = warp[2].astype(np.float32)
    near = per_x * np.arange(width, dtype=np.float32) + at_start
    near = near + per_y * np.arange(height, dtype=np.float32)[:, None]
    box = np.s_[top : top + height, left : left + width]
    shown = (near > nearness[box]) & (cv2.extractChannel(drawn, 3) >= _OPAQUE)
    np.copyto(nearness[box], near, where=shown)
    cv2.copyTo(drawn, shown.view(np.uint8), canvas[box])


@functools.lru_cache(maxsize=1)
def _undistorted(lens: Intrinsics) -> tuple[Intrinsics, NDArray[np.float32]]:
    """A pinhole that sees all that `lens` does, and the (2, height, width) x and y in its image."""
    rows, columns = np.indices((lens.height, lens.width), np.float64) + 0.5
    rays = lens.rays(np.dstack([columns, rows]))
    # Finer than the photo, so that resampling adds little blur.
    focal = 1.5 * lens.focal_px
    width, height = (2 * (int(side * focal) + 2) for side in np.abs(rays).max(axis=(0, 1)))
    pinhole = Intrinsics(width, height, focal)
    return pinhole, np.ascontiguousarray(np.moveaxis(pinhole.pixels(rays) - 0.5, -1, 0), np.float32)


def _faces_towards(face: Face, viewpoint: Array) -> bool:
    return bool(face.normal @ (viewpoint - face.corner) > 0)
