"""A position as a GPS receiver reports it."""

import msgspec


class GpsFix(msgspec.Struct, frozen=True):
    latitude_deg: float
    longitude_deg: float
    altitude_m: float | None = None
    """The height above sea level."""
    accuracy_m: float | None = None
    """The horizontal accuracy, if the receiver states it."""
