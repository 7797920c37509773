"""Converting HLG, PQ and wide-gamut pixels to sRGB.

The transfer functions are those of ITU-R BT.2100. Every frame gets the same curve, so that a
surface keeps its colour along a video.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

Light = NDArray[np.float32]
"""Linear light, in which 1 is diffuse white."""

# The code points of ITU-T H.273, which video streams and HEIF files both use.
PQ, HLG = 16, 18
BT_709, BT_2020, DISPLAY_P3 = 1, 9, 12

DIFFUSE_WHITE_NITS = 203  # ITU-R BT.2408
PQ_PEAK_NITS = 10_000
HLG_PEAK_NITS, HLG_SYSTEM_GAMMA = 1_000, 1.2  # of HLG's reference display
# Light up to this share of diffuse white is kept as it is. Highlights share the levels above it.
KNEE = 0.7

_RED_GREEN_BLUE_XY = {
    BT_709: [(0.640, 0.330), (0.300, 0.600), (0.150, 0.060)],
    BT_2020: [(0.708, 0.292), (0.170, 0.797), (0.131, 0.046)],
    DISPLAY_P3: [(0.680, 0.320), (0.265, 0.690), (0.150, 0.060)],
}
_D65_XY = (0.3127, 0.3290)
_LEVELS = 2**16
_ROWS_AT_ONCE = 64  # bounds the memory of the float arrays


class ColourEncoding(NamedTuple):
    transfer: int
    primaries: int

    @property
    def needs_conversion(self) -> bool:
        """Whether the pixels would look dull if they were shown as sRGB."""
        return self.transfer in (PQ, HLG) or self.primaries == BT_2020


def to_srgb(rgb: NDArray[np.uint16], encoding: ColourEncoding) -> NDArray[np.uint8]:
    """Converts (rows, columns, 3) full-range signals. Colours outside sRGB's gamut are clipped."""
    signals = np.linspace(0, 1, _LEVELS)
    linearise = {PQ: _pq_to_display_light, HLG: _hlg_to_scene_light}.get(encoding.transfer)
    light_of_signal = (linearise or _srgb_to_light)(signals).astype(np.float32)
    level_of_light = np.rint(255 * np.interp(signals, _srgb_to_light(signals), signals))
    level_of_light = level_of_light.astype(np.uint8)
    xyz_from_source = _xyz_from_rgb(encoding.primaries)
    srgb_from_source = np.linalg.solve(_xyz_from_rgb(BT_709), xyz_from_source)

    result = np.empty(rgb.shape, np.uint8)
    for start in range(0, len(rgb), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        light = light_of_signal[rgb[rows]]
        if encoding.transfer == HLG:
            luminance = cv2.transform(light, xyz_from_source[1:2])[..., None]
            light *= HLG_PEAK_NITS / DIFFUSE_WHITE_NITS * luminance ** (HLG_SYSTEM_GAMMA - 1)
        light = np.asarray(cv2.transform(light, srgb_from_source), np.float32)
        if linearise:
            light = _compress_highlights(light)
        result[rows] = level_of_light[np.rint(light.clip(0, 1) * (_LEVELS - 1)).astype(np.uint16)]
    return result


def _compress_highlights(light: Light) -> Light:
    """Reinhard's curve above the knee. It scales a pixel's channels alike, which keeps its hue."""
    red, green, blue = np.moveaxis(light, 2, 0)
    brightest = np.maximum(np.maximum(red, green), np.maximum(blue, KNEE))[..., None]
    excess, headroom = brightest - KNEE, 1 - KNEE
    return np.asarray(light * ((KNEE + headroom * excess / (excess + headroom)) / brightest))


def _pq_to_display_light(signal: NDArray[np.float64]) -> NDArray[np.float64]:
    m1, m2 = 2610 / 16384, 2523 / 32
    c1, c2, c3 = 3424 / 4096, 2413 / 128, 2392 / 128
    root = signal ** (1 / m2)
    share_of_peak = (np.maximum(root - c1, 0) / (c2 - c3 * root)) ** (1 / m1)
    return np.asarray(share_of_peak * PQ_PEAK_NITS / DIFFUSE_WHITE_NITS)


def _hlg_to_scene_light(signal: NDArray[np.float64]) -> NDArray[np.float64]:
    a, b, c = 0.17883277, 0.28466892, 0.55991073
    return np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - c) / a) + b) / 12)


def _srgb_to_light(signal: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _xyz_from_rgb(primaries: int) -> NDArray[np.float64]:
    """The (3, 3) matrix of these primaries. HDR that states none that is known has BT.2020's."""
    xy = [*_RED_GREEN_BLUE_XY.get(primaries, _RED_GREEN_BLUE_XY[BT_2020]), _D65_XY]
    *colours, white = ((x / y, 1, (1 - x - y) / y) for x, y in xy)
    return np.asarray(np.transpose(colours) * np.linalg.solve(np.transpose(colours), white))
