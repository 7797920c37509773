"""Whether two tiny images show one picture, but for its tones and quarter turns.

One is mapped to the other's tones by a curve. Then each tile's difference is taken as a share of
its detail: 0 for equal tiles, and about 1 for unrelated ones.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from slackwater.kinds.builtin.photos.results import TINY_SIDE

TILE_SIDE = 4
# Enough for exposure, gamma and contrast, with some clipping.
TONE_CURVE_DEGREE = 4
# In grey levels. Fainter detail may be noise, and a picture needs a few tiles with more.
MIN_DETAIL, MIN_DETAILED_TILES = 12.0, 4
# Encoding, resizing and a tone curve stay below both. A view that shifts by a hundredth of its
# width passes the first, and an object that turns before a still background the second.
MAX_TYPICAL_DIFFERENCE, MAX_TILE_DIFFERENCE = 0.003, 0.1
# Retouching leaves the typical tile below this, and a step to the side does not.
MAX_TYPICAL_DIFFERENCE_OF_RETOUCHED = 0.015

_Grey = NDArray[np.float64]


def is_same_picture(one: bytes, other: bytes) -> bool:
    return any(
        typical < MAX_TYPICAL_DIFFERENCE and worst < MAX_TILE_DIFFERENCE
        for typical, worst in _differences(one, other)
    )


def is_same_view(one: bytes, other: bytes) -> bool:
    """Parts of it may differ. Equal images count even if they show too little to compare."""
    typicals = (typical for typical, _ in _differences(one, other))
    return one == other or any(each < MAX_TYPICAL_DIFFERENCE_OF_RETOUCHED for each in typicals)


class TinyImages:
    """Those of a project's photos, by digest."""

    def __init__(self, images: Mapping[str, bytes]) -> None:
        self._images = list(images.values())
        self._row_of = {digest: row for row, digest in enumerate(images)}
        pixels = np.frombuffer(b"".join(self._images), np.uint8).reshape(len(images), -1)
        self._unit = pixels.astype(np.float32)
        self._unit -= self._unit.mean(axis=1, keepdims=True)
        self._unit /= np.linalg.norm(self._unit, axis=1, keepdims=True).clip(min=1)

    def is_distinctive(self, digest: str) -> bool:
        """False if another of the photos would pass for it, as on a tripod."""
        row = self._row_of[digest]
        correlations = self._unit @ self._unit[row]
        correlations[row] = -np.inf
        nearest = int(correlations.argmax())
        return nearest == row or not is_same_picture(self._images[row], self._images[nearest])


def _differences(one: bytes, other: bytes) -> Iterator[tuple[float, float]]:
    """The typical tile's and the worst one's, for each way to lay one image on the other."""
    first, second = (
        np.frombuffer(image, np.uint8).reshape(TINY_SIDE, TINY_SIDE).astype(float)
        for image in (one, other)
    )
    for turns in range(4):
        turned = np.rot90(first, turns)
        # No curve brings back tones that an edit has clipped, so either image may be the source.
        for source, target in (turned, second), (second, turned):
            mapped, wanted = _tiles(_in_tones_of(source, target)), _tiles(target)
            detail = mapped.var(axis=1) + wanted.var(axis=1)
            if (detail > MIN_DETAIL**2).sum() >= MIN_DETAILED_TILES:
                shares = (mapped - wanted).var(axis=1) / (detail + MIN_DETAIL**2)
                # Blank tiles agree whatever the view.
                yield float(np.median(shares[detail >= np.median(detail)])), float(shares.max())


def _in_tones_of(source: _Grey, target: _Grey) -> _Grey:
    powers = np.vander(source.ravel() / 255, TONE_CURVE_DEGREE + 1)
    curve, *_ = np.linalg.lstsq(powers, target.ravel())
    return np.asarray(powers @ curve, np.float64).reshape(source.shape)


def _tiles(image: _Grey) -> _Grey:
    """(tiles, pixels)."""
    across = TINY_SIDE // TILE_SIDE
    tiles = image.reshape(across, TILE_SIDE, across, TILE_SIDE).swapaxes(1, 2)
    return tiles.reshape(across**2, TILE_SIDE**2)
