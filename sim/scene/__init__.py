"""Photos of a rendered harbour, with the true cameras and the true point behind each pixel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import ExifTags, Image

from slackwater.errors import UsageError
from slackwater.sim.scene.camera import Array, Intrinsics, centre_of, looking_at
from slackwater.sim.scene.harbour import Face, harbour, pavement
from slackwater.sim.scene.rendering import cast_rays, render

JPEG_QUALITY = 92
# Between neighbouring photos: enough for depth, and little enough for any descriptor.
STEP_DEG = 8.0
PAN_STEP_DEG = 3.0
DISTANCE_M = 17.0
# The focal length at which the textures have about one texel for each pixel.
_SHARP_FOCAL_PX = 960
_SENSOR_MM = 36


@dataclass(frozen=True)
class Truth:
    """What made the photos, by file name. The world is in metres, with z up."""

    intrinsics: dict[str, Intrinsics]
    camera_from_world: dict[str, Array]
    """(3, 4), with x right, y down and z forward."""
    _faces: Sequence[Face] = field(repr=False)

    def points_behind(self, name: str, xy: ArrayLike) -> Array:
        """The (n, 3) points that a photo shows at (n, 2) pixel positions; NaN for the sky."""
        pose = self.camera_from_world[name]
        rays = self.intrinsics[name].rays(np.asarray(xy, np.float64))
        directions = np.column_stack([rays, np.ones(len(rays))]) @ pose[:, :3]
        return cast_rays(self._faces, centre_of(pose), directions)

    def project(self, name: str, points: ArrayLike) -> Array:
        """The (n, 2) pixel positions of (n, 3) points in a photo, hidden or not."""
        pose = self.camera_from_world[name]
        in_camera = np.asarray(points, np.float64) @ pose[:, :3].T + pose[:, 3]
        return self.intrinsics[name].pixels(in_camera[:, :2] / in_camera[:, 2:])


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
) -> Truth:
    """Writes `count` JPEGs, taken along an arc. The same arguments give the same bytes.

    `size` is width and height. `focal_px` is one value or one for each photo; by default a little
    over the longest side. `distortion` is k1 and k2. Without `exif` the files say nothing of their
    camera. A `flat` scene is one plane. With `pure_rotation` the camera pans from one spot.
    Another seed gives the same houses with other textures and windows.
    """
    focals = np.atleast_1d(1.05 * max(size) if focal_px is None else focal_px)
    if len(focals) not in (1, count):
        raise UsageError(f"{len(focals)} focal lengths for {count} photos: give one, or one each")
    scene_rng, path_rng = np.random.default_rng(seed).spawn(2)
    faces = pavement(scene_rng) if flat else harbour(scene_rng)
    names = [f"view_{index:03}.jpg" for index in range(count)]
    lenses = [Intrinsics(*size, float(f), *distortion) for f in np.broadcast_to(focals, count)]
    poses = _poses(path_rng, count, elevation_deg=55 if flat else 27, pure_rotation=pure_rotation)

    folder.mkdir(parents=True, exist_ok=True)
    drawn = [_coarser(face, focals.max() / _SHARP_FOCAL_PX) for face in faces]
    for name, lens, pose in zip(names, lenses, poses, strict=True):
        image = Image.fromarray(render(drawn, lens, pose))
        image.save(folder / name, quality=JPEG_QUALITY, exif=exif_of(lens) if exif else b"")
    return Truth(dict(zip(names, lenses, strict=True)), dict(zip(names, poses, strict=True)), faces)


def _poses(
    rng: np.random.Generator, count: int, *, elevation_deg: float, pure_rotation: bool
) -> list[Array]:
    poses = []
    for place in np.arange(count) - (count - 1) / 2:
        # A hand-held camera's wobble. Axes that all met in one point would hide the focal length.
        target = np.array([0, 0.3, 1.4]) + rng.uniform(-0.6, 0.6, 3)
        azimuth = math.radians(place * min(STEP_DEG, 360 / count))
        elevation = math.radians(elevation_deg + rng.uniform(-4, 4))
        centre = DISTANCE_M * rng.uniform(0.94, 1.06) * _direction(azimuth, elevation)
        if pure_rotation:
            centre = DISTANCE_M * _direction(0, math.radians(elevation_deg))
            target[0] += DISTANCE_M * math.radians(place * PAN_STEP_DEG)
        poses.append(looking_at(centre, target, roll=rng.uniform(-0.03, 0.03)))
    return poses


def _direction(azimuth: float, elevation: float) -> Array:
    level = math.cos(elevation)
    return np.array([level * math.sin(azimuth), -level * math.cos(azimuth), math.sin(elevation)])


def _coarser(face: Face, share: float) -> Face:
    """Small photos need small textures, or they would alias."""
    if share >= 1:
        return face
    size = [math.ceil(side * share) for side in face.texture.shape[1::-1]]
    texture = cv2.resize(face.texture, size, interpolation=cv2.INTER_AREA)
    return replace(face, texture=np.asarray(texture, np.uint8))


def exif_of(lens: Intrinsics) -> Image.Exif:
    pixels_per_mm = max(lens.width, lens.height) / _SENSOR_MM
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "Slackwater"
    exif[ExifTags.Base.Model] = "Rendered"
    exif[ExifTags.IFD.Exif] = {
        ExifTags.Base.FocalLength: round(lens.focal_px / pixels_per_mm, 1),
        ExifTags.Base.FocalPlaneXResolution: pixels_per_mm * 25.4,
        ExifTags.Base.ExifImageWidth: lens.width,
        ExifTags.Base.ExifImageHeight: lens.height,
    }
    return exif
