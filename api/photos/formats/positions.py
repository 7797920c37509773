"""Where the cameras stood on the Earth, and how far from their GPS fixes, as CSV."""

import csv
import io
import math
import re
from collections.abc import Sequence

import numpy as np

from slackwater.kinds.builtin.mapping.results import Origin
from slackwater.photos.outputs.model import LoadedModel
from slackwater.vision.geo.fix import GpsFix
from slackwater.vision.geo.geodesy import east_north_up, fixes_at

_COLUMNS = (
    *("name", "latitude_deg", "longitude_deg", "altitude_m"),
    *("residual_east_m", "residual_north_m", "residual_up_m"),
)
_DECIMALS = 9, 9, 3, 3, 3, 3  # a millimetre or better
# Where a spreadsheet would see a formula start. Some split cells at semicolons and tabs too.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[=+\-@])")


def encode_positions(model: LoadedModel, origin: Origin, gps: Sequence[GpsFix | None]) -> bytes:
    """A residual is the model's position less the fix. What is unknown stays empty."""
    zero = np.array([origin.latitude_deg, origin.longitude_deg, origin.altitude_m or 0.0])
    centres = model.centres()
    places = fixes_at(centres, zero)
    fixes = np.array(
        [(f.latitude_deg, f.longitude_deg, f.altitude_m) if f else (None,) * 3 for f in gps], float
    )
    residuals = centres - east_north_up(np.where(np.isnan(fixes), places, fixes), zero)
    residuals[np.isnan(fixes)] = np.nan
    if origin.altitude_m is None:
        places[:, 2] = residuals[:, 2] = np.nan

    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(_COLUMNS)
    for name, row in sorted(zip(model.names, np.hstack([places, residuals]).tolist(), strict=True)):
        cells = ("" if math.isnan(v) else f"{v:.{d}f}" for v, d in zip(row, _DECIMALS, strict=True))
        table.writerow([_FORMULA.sub("'", name), *cells])
    return text.getvalue().encode()
