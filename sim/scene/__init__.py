"""Renders photos of a synthetic harbour, with ground truth for the cameras and the geometry."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from slackwater.errors import UsageError
from slackwater.sim.scene.camera import Array, SceneCamera, looking_at
from slackwater.sim.scene.exif import exif_of
from slackwater.sim.scene.ground_truth import GroundTruth
from slackwater.sim.scene.harbour import Face, harbour, pavement
from slackwater.sim.scene.rendering import render

JPEG_QUALITY = 92
# The angle between neighbouring photos: wide enough to triangulate, narrow enough to match.
STEP_DEG = 8.0
PAN_STEP_DEG = 3.0  # replaces `STEP_DEG` when the camera only pans (`pure_rotation`)
DISTANCE_M = 17.0  # from the cameras to the scene's centre
# The focal length at which the textures have about one texel for each pixel.
_SHARP_FOCAL_PX = 960


def render_photos(
    folder: Path,
    *,
    count: int = 10,
    size: tuple[int, int] = (960, 720),
    seed: int = 0,
    focal_px: float | Sequence[float] | None = None,
    distortion: tuple[float, float] = (0.0, 0.0),
    exif: bool = True,
    flat: bool = False,
    pure_rotation: bool = False,
) -> GroundTruth:
    """Writes `count` JPEGs, taken along an arc, into `folder`, and returns their ground truth.

    The same arguments give the same bytes.

    - `size` is the width and height in pixels.
    - `seed` varies the textures, the windows and the camera path. The houses stay the same.
    - `focal_px` is one focal length, or one for each photo. The default is 1.05 times the longest
      side.
    - `distortion` is the radial coefficients k1 and k2.
    - `exif=False` leaves out all camera metadata.
    - `flat=True` renders a single plane instead of the harbour.
    - `pure_rotation=True` pans the camera from one position.
    """
    focals = np.atleast_1d(1.05 * max(size) if focal_px is None else focal_px)
    if len(focals) not in (1, count):
        raise UsageError(f"{len(focals)} focal lengths for {count} photos: give one, or one each")
    scene_rng, path_rng = np.random.default_rng(seed).spawn(2)
    faces = pavement(scene_rng) if flat else harbour(scene_rng)
    names = [f"view_{index:03}.jpg" for index in range(count)]
    cameras = [SceneCamera(*size, float(f), *distortion) for f in np.broadcast_to(focals, count)]
    poses = _poses_along_arc(
        path_rng, count, elevation_deg=55 if flat else 27, pure_rotation=pure_rotation
    )

    folder.mkdir(parents=True, exist_ok=True)
    scaled_faces = [_downscale_texture(face, focals.max() / _SHARP_FOCAL_PX) for face in faces]
    for name, camera, pose in zip(names, cameras, poses, strict=True):
        image = Image.fromarray(render(scaled_faces, camera, pose))
        image.save(folder / name, quality=JPEG_QUALITY, exif=exif_of(camera) if exif else b"")
    return GroundTruth(
        dict(zip(names, cameras, strict=True)), dict(zip(names, poses, strict=True)), faces
    )


def _poses_along_arc(
    rng: np.random.Generator, count: int, *, elevation_deg: float, pure_rotation: bool
) -> list[Array]:
    poses = []
    for offset in np.arange(count) - (count - 1) / 2:
        # Jitter the viewing direction. If all optical axes met in one point, the focal length
        # could not be estimated.
        look_at = np.array([0, 0.3, 1.4]) + rng.uniform(-0.6, 0.6, 3)
        azimuth = math.radians(offset * min(STEP_DEG, 360 / count))
        elevation = math.radians(elevation_deg + rng.uniform(-4, 4))
        centre = DISTANCE_M * rng.uniform(0.94, 1.06) * _direction(azimuth, elevation)
        if pure_rotation:
            centre = DISTANCE_M * _direction(0, math.radians(elevation_deg))
            look_at[0] += DISTANCE_M * math.radians(offset * PAN_STEP_DEG)
        poses.append(looking_at(centre, look_at, roll=rng.uniform(-0.03, 0.03)))
    return poses


def _direction(azimuth: float, elevation: float) -> Array:
    horizontal = math.cos(elevation)
    return np.array(
        [horizontal * math.sin(azimuth), -horizontal * math.cos(azimuth), math.sin(elevation)]
    )


def _downscale_texture(face: Face, scale: float) -> Face:
    """Shrinks a face's texture by `scale`, because a fine texture would alias in a small photo."""
    if scale >= 1:
        return face
    size = [math.ceil(side * scale) for side in face.texture.shape[1::-1]]
    texture = cv2.resize(face.texture, size, interpolation=cv2.INTER_AREA)
    return replace(face, texture=np.asarray(texture, np.uint8))
