"""Reading what DJI's drones state in XMP: their position, its accuracy, the gimbal and the lens."""

import math
from contextlib import suppress
from typing import NamedTuple

from slackwater.vision.images import xmp

NAMESPACE = "http://www.dji.com/drone-dji/1.0/"
# `RtkFlag` is 0 without a solution, 16 for a single point, 32 to 49 if floating and 50 if fixed.
_MIN_RTK_SOLUTION_FLAG = 16


class DjiMetadata(NamedTuple):
    """Each number is NaN unless the photo states it."""

    latitude_deg: float
    longitude_deg: float
    altitude_m: float
    relative_altitude_m: float
    horizontal_deviation_m: float
    vertical_deviation_m: float
    gimbal_pitch_deg: float
    focal_px: float
    size: tuple[float, float]
    """The width and height of the image to whose pixels `focal_px` refers."""


def read_dji(packet: object) -> DjiMetadata:
    stated = xmp.properties(packet, NAMESPACE)

    def number(*spellings: str) -> float:
        for name in filter(stated.__contains__, spellings):
            with suppress(ValueError):
                if math.isfinite(value := float(stated[name])):
                    return value
        return math.nan

    def rtk_deviation(name: str) -> float:
        is_solved = number("RtkFlag") >= _MIN_RTK_SOLUTION_FLAG and number(name) > 0
        return number(name) if is_solved else math.nan

    pitch = number("GimbalPitchDegree")
    # Some drones, such as the Mini 2, write zero for all angles wherever the gimbal points.
    knows_gimbal = pitch != 0 or abs(number("GimbalYawDegree")) > 0
    return DjiMetadata(
        latitude_deg=number("GpsLatitude", "Latitude"),
        longitude_deg=number("GpsLongitude", "GpsLongtitude", "Longitude", "Longtitude"),
        altitude_m=number("AbsoluteAltitude"),
        relative_altitude_m=number("RelativeAltitude"),
        horizontal_deviation_m=max(rtk_deviation("RtkStdLon"), rtk_deviation("RtkStdLat")),
        vertical_deviation_m=rtk_deviation("RtkStdHgt"),
        gimbal_pitch_deg=pitch if knows_gimbal else math.nan,
        focal_px=number("CalibratedFocalLength"),
        # The stated optical centre is the designed one, in the middle of the image.
        size=(2 * number("CalibratedOpticalCenterX"), 2 * number("CalibratedOpticalCenterY")),
    )
