"""A position as a GPS receiver reports it."""

import msgspec
from msgspec import UNSET, UnsetType

DEVIATIONS_PER_ACCURACY = 2  # a stated accuracy is taken for a bound on 95% of the errors


class GpsFix(msgspec.Struct, frozen=True):
    """Fields that few photos state are `UNSET` otherwise, which keeps them out of fingerprints."""

    latitude_deg: float
    longitude_deg: float
    altitude_m: float | None = None
    """The height above sea level, or above the ellipsoid: photos seldom say which."""
    accuracy_m: float | None = None
    """The horizontal accuracy, if the receiver states it."""
    vertical_accuracy_m: float | UnsetType = UNSET
    relative_altitude_m: float | UnsetType = UNSET
    """A drone's height above its take-off point, by its barometer."""
    is_void: bool | UnsetType = UNSET
    """The receiver marks the fix as interrupted. It may be stale, but some mark every fix so."""
