"""Comparing two tiny images (32 x 32 grey thumbnails), to tell whether they show one picture.

Tones and quarter turns are ignored: one image is mapped to the other's tones by a curve. Then each
tile's difference is taken as a share of its detail (its variance): 0 for equal tiles, and about 1
for unrelated ones. The typical difference is the median over the more detailed half of the tiles.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

TINY_SIDE = 32
"""A tiny image is this many grey bytes each way, whatever the shape of its photo."""
TILE_SIDE = 4

_Grey = NDArray[np.float64]


class ComparisonOptions(NamedTuple):
    """The thresholds of the comparison."""

    tone_curve_degree: int = 4
    """Enough for exposure, gamma and contrast, with some clipping."""
    min_detail: float = 12.0
    """A tile's standard deviation in grey levels, below which its detail may be noise."""
    min_detailed_tiles: int = 4
    """Images with fewer tiles above `min_detail` show too little to be compared."""
    max_typical_difference: float = 0.003
    """Encoding, resizing and a tone curve stay below this. A shift by 1% of the width does not."""
    max_tile_difference: float = 0.1
    """The worst tile's limit. An object that rotates against a still background exceeds it."""
    max_typical_difference_of_retouched: float = 0.015
    """Retouching stays below this. A second shot from one step to the side does not."""
    max_typical_difference_of_cropped: float = 0.002
    """Strict, since one of the many positions tried may fit by chance.

    Consecutive shots of one scene differ by more than 0.005.
    """
    min_crop_share: float = 0.5
    """A crop that keeps less of either side covers too few tiny pixels to be recognised."""
    crop_blur: float = 1.0
    """The sigma of a Gaussian blur that hides the different sampling of a crop and its original.

    It is in pixels of the original's tiny image.
    """
    crop_step: float = 0.125
    """The spacing of the positions at which a crop is sought, in the same pixels."""


_DEFAULTS = ComparisonOptions()


def is_same_picture(one: bytes, other: bytes, options: ComparisonOptions = _DEFAULTS) -> bool:
    """Whether the images agree in every part."""
    return any(
        typical < options.max_typical_difference and worst < options.max_tile_difference
        for typical, worst in _differences_at_each_turn(one, other, options)
    )


def is_same_view(one: bytes, other: bytes, options: ComparisonOptions = _DEFAULTS) -> bool:
    """Whether the images agree in most parts, as after retouching. Identical ones always do."""
    return one == other or any(
        typical < options.max_typical_difference_of_retouched
        for typical, _ in _differences_at_each_turn(one, other, options)
    )


def is_crop(
    whole: bytes,
    whole_size: tuple[int, int],
    part: bytes,
    part_size: tuple[int, int],
    options: ComparisonOptions = _DEFAULTS,
) -> bool:
    """Whether `part` shows a rectangle cut from `whole`, and not resized.

    The sizes are the photos' (width, height). They fix the scale, so only the position is sought.
    """
    for turns in range(4):
        width, height = part_size[::-1] if turns % 2 else part_size
        shares = height / whole_size[1], width / whole_size[0]
        if options.min_crop_share <= min(shares) and max(shares) <= 1:
            aligned = _align_crop(_pixels(whole), np.rot90(_pixels(part), turns), shares, options)
            differences = _differences(*aligned, options)
            if any(one < options.max_typical_difference_of_cropped for one, _ in differences):
                return True
    return False


class TinyImages:
    """The tiny images of a set of photos, by digest."""

    def __init__(self, images: Mapping[str, bytes]) -> None:
        self._images = list(images.values())
        self._row_of = {digest: row for row, digest in enumerate(images)}
        pixels = np.frombuffer(b"".join(self._images), np.uint8).reshape(len(images), -1)
        self._normalised = pixels.astype(np.float32)
        self._normalised -= self._normalised.mean(axis=1, keepdims=True)
        self._normalised /= np.linalg.norm(self._normalised, axis=1, keepdims=True).clip(min=1)

    def is_distinctive(self, digest: str) -> bool:
        """False if another photo of the set shows the same picture, as on a tripod."""
        row = self._row_of[digest]
        correlations = self._normalised @ self._normalised[row]
        correlations[row] = -np.inf
        nearest = int(correlations.argmax())
        return nearest == row or not is_same_picture(self._images[row], self._images[nearest])


def _pixels(image: bytes) -> _Grey:
    return np.frombuffer(image, np.uint8).reshape(TINY_SIDE, TINY_SIDE).astype(float)


def _differences_at_each_turn(
    one: bytes, other: bytes, options: ComparisonOptions
) -> Iterator[tuple[float, float]]:
    for turns in range(4):
        yield from _differences(np.rot90(_pixels(one), turns), _pixels(other), options)


def _differences(
    one: _Grey, other: _Grey, options: ComparisonOptions
) -> Iterator[tuple[float, float]]:
    """Yields the typical and the worst tile's difference, with each image in the other's tones.

    Yields nothing if the images have too little detail to be compared.
    """
    noise = options.min_detail**2
    # No curve brings back tones that an edit has clipped, so either image may be the source.
    for source, target in (one, other), (other, one):
        mapped = _tiles(_in_tones_of(source, target, options.tone_curve_degree))
        wanted = _tiles(target)
        detail = mapped.var(axis=1) + wanted.var(axis=1)
        if (detail > noise).sum() >= options.min_detailed_tiles:
            shares = (mapped - wanted).var(axis=1) / (detail + noise)
            # Blank tiles agree whatever the view, so they are left out of the median.
            yield float(np.median(shares[detail >= np.median(detail)])), float(shares.max())


def _align_crop(
    whole: _Grey, part: _Grey, shares: tuple[float, float], options: ComparisonOptions
) -> tuple[_Grey, _Grey]:
    """The rectangle of `whole` that correlates best with `part`, and `part`, equally blurred.

    `shares` are the rectangle's height and width, as shares of the whole.
    """
    centres = np.arange(TINY_SIDE, dtype=np.float64) + 0.5
    from_whole, from_part = [], []
    for share in shares:
        spare = TINY_SIDE * (1 - share)
        offsets = np.linspace(0, spare, round(spare / options.crop_step) + 1)
        from_whole.append(_gaussian_weights(offsets[:, None] + share * centres, options.crop_blur))
        from_part.append(_gaussian_weights(centres, options.crop_blur / share))
    blurred = from_part[0] @ part @ from_part[1].T
    centred = blurred - blurred.mean()

    best, best_correlation = blurred, -np.inf
    for rows in from_whole[0] @ whole:
        rectangles = rows @ from_whole[1].swapaxes(1, 2)
        spreads = rectangles.std(axis=(1, 2)).clip(min=1)
        correlations = (rectangles * centred).sum(axis=(1, 2)) / spreads
        if correlations.max() > best_correlation:
            best, best_correlation = rectangles[correlations.argmax()], correlations.max()
    return best, blurred


def _gaussian_weights(positions: _Grey, sigma: float) -> _Grey:
    """(..., TINY_SIDE): the weights that sample a blurred row of pixels at these positions."""
    weights = np.exp(-0.5 * ((positions[..., None] - np.arange(TINY_SIDE) - 0.5) / sigma) ** 2)
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True), np.float64)


def _in_tones_of(source: _Grey, target: _Grey, degree: int) -> _Grey:
    """`source` under the polynomial tone curve that brings it closest to `target`."""
    powers = np.vander(source.ravel() / 255, degree + 1)
    curve, *_ = np.linalg.lstsq(powers, target.ravel())
    return np.asarray(powers @ curve, np.float64).reshape(source.shape)


def _tiles(image: _Grey) -> _Grey:
    """The image as (tiles, pixels of a tile)."""
    across = TINY_SIDE // TILE_SIDE
    tiles = image.reshape(across, TILE_SIDE, across, TILE_SIDE).swapaxes(1, 2)
    return tiles.reshape(across**2, TILE_SIDE**2)
