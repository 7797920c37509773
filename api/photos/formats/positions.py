"""Encodes as CSV where the cameras stood on the Earth, and how far from their GPS fixes."""

import csv
import io
import math
import re
from collections.abc import Sequence

import numpy as np

from slackwater.kinds.builtin.mapping.results import Origin
from slackwater.photos.outputs.model import LoadedModel
from slackwater.vision.geo.geodesy import enu_from_geodetic, geodetic_from_enu
from slackwater.vision.geo.gps_fix import GpsFix

_COLUMNS = (
    *("name", "latitude_deg", "longitude_deg", "altitude_m"),
    *("residual_east_m", "residual_north_m", "residual_up_m"),
)
_DECIMALS = 9, 9, 3, 3, 3, 3  # a millimetre or better
# Matches where a spreadsheet would take a photo's name for a formula. A `'` is put there, which
# marks the cell as text. Some spreadsheets also start a new cell after `;` or a tab.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[=+\-@])")


def encode_positions(model: LoadedModel, origin: Origin, gps: Sequence[GpsFix | None]) -> bytes:
    """Returns a row for each photo. A residual is position minus fix. Unknown cells are empty."""
    enu_origin = np.array([origin.latitude_deg, origin.longitude_deg, origin.altitude_m or 0.0])
    centres = model.centres()
    geodetic = geodetic_from_enu(centres, enu_origin)
    fixes = np.full_like(geodetic, np.nan)
    for photo, fix in enumerate(gps):
        if fix:
            fixes[photo] = fix.latitude_deg, fix.longitude_deg, fix.altitude_m  # None becomes NaN
    residuals = centres - enu_from_geodetic(np.where(np.isnan(fixes), geodetic, fixes), enu_origin)
    residuals[np.isnan(fixes)] = np.nan
    if origin.altitude_m is None:
        geodetic[:, 2] = residuals[:, 2] = np.nan

    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(_COLUMNS)
    rows = np.hstack([geodetic, residuals]).tolist()
    for name, row in sorted(zip(model.names, rows, strict=True)):
        table.writerow([_FORMULA.sub("'", name), *map(_cell, row, _DECIMALS)])
    return text.getvalue().encode()


def _cell(value: float, decimals: int) -> str:
    return "" if math.isnan(value) else f"{value:.{decimals}f}"
