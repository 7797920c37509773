"""A drone's survey: flat ground seen straight down through a distorting lens, with GPS."""

import math
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image
from PIL.ExifTags import GPS

from slackwater.sim.scene import JPEG_QUALITY, Truth, exif_of
from slackwater.sim.scene import textures as textures
from slackwater.sim.scene.camera import Array, Intrinsics
from slackwater.sim.scene.harbour import Face
from slackwater.sim.scene.rendering import render

LENS = Intrinsics(480, 360, 400.0, k1=-0.12, k2=0.03)
HEIGHT_M = 60.0
# The share of a photo that the next one has too: in its strip, and in the strip beside it.
OVERLAP_AHEAD, OVERLAP_ASIDE = 0.72, 0.65
WOBBLE_DEG = 0.5  # what a gimbal leaves
DRIFT_M = 0.5
GPS_DEVIATIONS_M = (1.0, 1.0, 1.5)
STONE_TEXELS = 14

# Where the world's zero lies, with x east and y north; and the WGS 84 ellipsoid's size there.
LATITUDE_DEG, LONGITUDE_DEG, ALTITUDE_M = 45.0, 7.0, 200.0
METRES_PER_DEGREE_NORTH, METRES_PER_DEGREE_EAST = 111_131.8, 78_846.8


def render_survey(folder: Path, *, count: int, seed: int = 0) -> Truth:
    """Writes `count` JPEGs, flown in strips up and down over about a square of the plane z = 0."""
    ground_rng, rng = np.random.default_rng(seed).spawn(2)
    pixel_m = HEIGHT_M / LENS.focal_px
    step = pixel_m * np.array([LENS.width * (1 - OVERLAP_ASIDE), LENS.height * (1 - OVERLAP_AHEAD)])
    per_strip = math.ceil(math.sqrt(count * step[0] / step[1]))
    strip, place = np.divmod(np.arange(count), per_strip)
    southwards = strip % 2 == 1
    level = step * np.column_stack([strip, np.where(southwards, per_strip - 1 - place, place)])
    centres = np.column_stack([level, np.full(count, HEIGHT_M)]) + rng.normal(
        0, DRIFT_M, (count, 3)
    )
    ground = [_ground(ground_rng, level.max(axis=0), LENS.width * pixel_m, pixel_m)]

    folder.mkdir(parents=True, exist_ok=True)
    poses = {}
    for index, centre in enumerate(centres):
        nadir = np.diag([-1.0, 1, -1] if southwards[index] else [1.0, -1, -1])
        rotation = cv2.Rodrigues(np.radians(rng.normal(0, WOBBLE_DEG, 3)))[0] @ nadir
        name = f"survey_{index:04}.jpg"
        poses[name] = np.column_stack([rotation, -rotation @ centre])
        exif = exif_of(LENS)
        exif[ExifTags.IFD.GPSInfo] = _fix(centre + rng.normal(0, GPS_DEVIATIONS_M))
        image = Image.fromarray(render(ground, LENS, poses[name]))
        image.save(folder / name, quality=JPEG_QUALITY, exif=exif)
    return Truth(dict.fromkeys(poses, LENS), poses, ground)


def bow(points: Array) -> float:
    """The depth of the dome or saddle that fits (n, 3) points, as a share of their lesser width."""
    centred = points - points.mean(axis=0)
    height, x, y = (centred @ np.linalg.eigh(np.cov(centred.T)).eigenvectors).T
    terms = np.column_stack([np.ones_like(x), x, y, x * x, x * y, y * y])
    surface = terms @ np.linalg.lstsq(terms, height)[0]
    return float(np.ptp(surface) / min(np.ptp(x), np.ptp(y)))


def _ground(rng: np.random.Generator, flown_m: Array, margin_m: float, texel_m: float) -> Face:
    east, north = flown_m + 2 * margin_m
    shrink = 1 / (texel_m * textures.TEXELS_PER_METRE)
    stone = STONE_TEXELS / textures.TEXELS_PER_METRE
    stones = textures.stones(rng, (east * shrink, north * shrink), (168, 160, 128), stone)
    texture = np.asarray(cv2.cvtColor(cv2.convertScaleAbs(stones), cv2.COLOR_RGB2RGBA), np.uint8)
    corner = np.array([-margin_m, north - margin_m, 0])
    return Face(corner, np.array([east, 0, 0]), np.array([0, -north, 0]), texture)


def _fix(position: Array) -> dict[int, object]:
    east, north, up = position.tolist()
    return {
        GPS.GPSLatitudeRef: "N",
        GPS.GPSLatitude: _sexagesimal(LATITUDE_DEG + north / METRES_PER_DEGREE_NORTH),
        GPS.GPSLongitudeRef: "E",
        GPS.GPSLongitude: _sexagesimal(LONGITUDE_DEG + east / METRES_PER_DEGREE_EAST),
        GPS.GPSAltitude: round(ALTITUDE_M + up, 2),
    }


def _sexagesimal(degrees: float) -> tuple[float, float, float]:
    minutes, seconds = divmod(3600 * degrees, 60)
    return *divmod(minutes, 60), round(seconds, 4)
