"""What users are told of a model's pose uncertainty, by the command and in the report."""

from typing import Literal, NamedTuple

# True errors reach three times the estimate. So below the first limit they stay near half a degree
# at worst, and from the second they can exceed a degree.
MAX_PRECISE_DEG = 0.2
MIN_ROUGH_DEG = 0.4


class Precision(NamedTuple):
    grade: Literal["precise", "fair", "rough", "unknown"]
    figure: str
    """The uncertainty, as it is shown."""
    advice: str = ""
    """What the uncertainty means and what would help. Empty if the model is precise."""


def precision_of(uncertainty_deg: float | None) -> Precision:
    if uncertainty_deg is None:
        return Precision("unknown", "not estimated", "give --remap to estimate its uncertainty")
    figure = f"{uncertainty_deg:.{2 if uncertainty_deg >= 0.01 else 3}f}°"
    if uncertainty_deg < MAX_PRECISE_DEG:
        return Precision("precise", figure)
    grade: Literal["fair", "rough"] = "fair" if uncertainty_deg < MIN_ROUGH_DEG else "rough"
    error = "half a degree" if grade == "fair" else "a degree or more"
    return Precision(
        grade,
        figure,
        f"poses may be off by {error}; add photos from other heights and sides, "
        "close the loop if the path is open, or give --intrinsics with a calibration",
    )
