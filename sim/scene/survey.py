"""Renders a drone survey: nadir photos of flat ground through a distorting lens, with GPS."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image
from PIL.ExifTags import GPS

from slackwater.sim.scene import JPEG_QUALITY, textures
from slackwater.sim.scene.camera import Array, SceneCamera
from slackwater.sim.scene.exif import exif_of
from slackwater.sim.scene.ground_truth import GroundTruth
from slackwater.sim.scene.harbour import Face
from slackwater.sim.scene.rendering import render

LENS = SceneCamera(480, 360, 400.0, k1=-0.12, k2=0.03)
DECENTRED_LENS = replace(LENS, p1=0.002, p2=-0.0015)  # moves the corners by about two pixels
HEIGHT_M = 60.0
# The share of a photo that overlaps the next one in its strip, and the one in the next strip.
FORWARD_OVERLAP, SIDE_OVERLAP = 0.72, 0.65
ATTITUDE_NOISE_DEG = 0.5  # what remains after a gimbal's stabilisation
POSITION_NOISE_M = 0.5
GPS_DEVIATIONS_M = (1.0, 1.0, 1.5)  # standard deviations east, north and up
STONE_TEXELS = 14  # the size of a stone in the ground's texture
FIRST_TAKE_OFF = datetime(2024, 6, 1, 10, tzinfo=UTC)
PHOTO_INTERVAL = timedelta(seconds=3)

# The world's origin, with x east and y north, and the WGS 84 ellipsoid's scale there.
LATITUDE_DEG, LONGITUDE_DEG, ALTITUDE_M = 45.0, 7.0, 200.0
METRES_PER_DEGREE_NORTH, METRES_PER_DEGREE_EAST = 111_131.8, 78_846.8


@dataclass(frozen=True, kw_only=True)
class Flight:
    """One take-off's part of a survey."""

    height_m: float = HEIGHT_M
    """The true height above the ground."""
    altitude_offset_m: float = 0.0
    """The error that all its stated altitudes share, as from a barometer's zero."""
    start_s: float | None = None
    """The time of its first photo after `FIRST_TAKE_OFF`. If None, its photos state no time."""


TWO_FLIGHTS = (Flight(start_s=0), Flight(altitude_offset_m=30, start_s=7200))


def render_survey(
    folder: Path,
    *,
    count: int,
    seed: int = 0,
    lens: SceneCamera = LENS,
    flights: Sequence[Flight] = (Flight(),),
) -> GroundTruth:
    """Writes `count` JPEGs from a lawnmower path over roughly square ground at z = 0.

    The flights follow each other along the path, and each takes an equal share of the photos.
    """
    ground_rng, rng = np.random.default_rng(seed).spawn(2)
    ground_m_per_pixel = HEIGHT_M / lens.focal_px
    step = ground_m_per_pixel * np.array(
        [lens.width * (1 - SIDE_OVERLAP), lens.height * (1 - FORWARD_OVERLAP)]
    )
    per_strip = math.ceil(math.sqrt(count * step[0] / step[1]))
    strip, index_in_strip = np.divmod(np.arange(count), per_strip)
    southwards = strip % 2 == 1
    waypoints = step * np.column_stack(
        [strip, np.where(southwards, per_strip - 1 - index_in_strip, index_in_strip)]
    )
    shares = np.array_split(np.arange(count), len(flights))
    shots = [
        (flight, _capture_time(flight, index))
        for flight, share in zip(flights, shares, strict=True)
        for index in range(len(share))
    ]
    heights = [flight.height_m for flight, _ in shots]
    centres = np.column_stack([waypoints, heights]) + rng.normal(0, POSITION_NOISE_M, (count, 3))
    margin_m = lens.width * (max(heights) / lens.focal_px)
    ground = [_ground(ground_rng, waypoints.max(axis=0), margin_m, ground_m_per_pixel)]

    folder.mkdir(parents=True, exist_ok=True)
    poses = {}
    for index, (centre, (flight, captured_at)) in enumerate(zip(centres, shots, strict=True)):
        # Look straight down, with the top of the photo in the direction of flight.
        nadir = np.diag([-1.0, 1, -1] if southwards[index] else [1.0, -1, -1])
        rotation = cv2.Rodrigues(np.radians(rng.normal(0, ATTITUDE_NOISE_DEG, 3)))[0] @ nadir
        name = f"survey_{index:04}.jpg"
        poses[name] = np.column_stack([rotation, -rotation @ centre])
        exif = exif_of(lens, captured_at)
        gps_error = rng.normal([0, 0, flight.altitude_offset_m], GPS_DEVIATIONS_M)
        exif[ExifTags.IFD.GPSInfo] = gps_tags(centre + gps_error)
        image = Image.fromarray(render(ground, lens, poses[name]))
        image.save(folder / name, quality=JPEG_QUALITY, exif=exif)
    return GroundTruth(dict.fromkeys(poses, lens), poses, ground)


def bow(points: Array) -> float:
    """Measures the bow, or doming, of (n, 3) points that should lie in a plane.

    Returns the depth of the best-fitting dome or saddle, as a share of the points' shorter extent.
    """
    centred = points - points.mean(axis=0)
    height, x, y = (centred @ _principal_axes(points)).T
    terms = np.column_stack([np.ones_like(x), x, y, x * x, x * y, y * y])
    surface = terms @ np.linalg.lstsq(terms, height)[0]
    return float(np.ptp(surface) / min(np.ptp(x), np.ptp(y)))


def tilt_deg(points: Array) -> float:
    """Measures the angle between the horizontal and the plane that fits (n, 3) points best."""
    east, north, up = _principal_axes(points)[:, 0]
    return math.degrees(math.atan2(math.hypot(east, north), abs(up)))


def flying_height(centres: Array, points: Array) -> float:
    """Measures the mean distance of (m, 3) cameras from the plane that fits (n, 3) points best."""
    return abs(float((centres.mean(axis=0) - points.mean(axis=0)) @ _principal_axes(points)[:, 0]))


def _principal_axes(points: Array) -> Array:
    """Returns the axes as columns. The first has the least variance, so it is a plane's normal."""
    return np.asarray(np.linalg.eigh(np.cov(points.T)).eigenvectors)


def _capture_time(flight: Flight, photo: int) -> datetime | None:
    if flight.start_s is None:
        return None
    return FIRST_TAKE_OFF + timedelta(seconds=flight.start_s) + photo * PHOTO_INTERVAL


def _ground(rng: np.random.Generator, extent_m: Array, margin_m: float, texel_m: float) -> Face:
    """Builds the ground under a flight of `extent_m` (east, north), with a margin all round."""
    east, north = extent_m + 2 * margin_m
    # `textures.stones` has a fixed resolution, so scale the size to get texels of `texel_m`.
    size_scale = 1 / (texel_m * textures.TEXELS_PER_METRE)
    stone = STONE_TEXELS / textures.TEXELS_PER_METRE
    stones = textures.stones(rng, (east * size_scale, north * size_scale), (168, 160, 128), stone)
    texture = np.asarray(cv2.cvtColor(cv2.convertScaleAbs(stones), cv2.COLOR_RGB2RGBA), np.uint8)
    corner = np.array([-margin_m, north - margin_m, 0])
    return Face(corner, np.array([east, 0, 0]), np.array([0, -north, 0]), texture)


def gps_tags(position: Array) -> dict[int, object]:
    """Returns the EXIF GPS tags of a position in the world."""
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
