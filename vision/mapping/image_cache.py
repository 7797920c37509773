"""Decodes the photos for keypoint refinement, in the background, and keeps a bounded number."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from slackwater.vision.arrays import Floats
from slackwater.vision.images.decode import Decoded
from slackwater.vision.mapping.reconstruction import Reconstruction


class CachedImage(NamedTuple):
    grey: NDArray[np.uint8]
    scale: float
    """The image's pixels per mapper pixel (a pixel of the image searched for features)."""
    centre: Floats
    """The origin of mapper pixels, in the image's pixels."""

    def pixel_indices(self, xy: Floats) -> Floats:
        """Converts mapper pixels to fractional (column, row) indices into `grey`."""
        return xy * self.scale + self.centre - 0.5


class ImageCache:
    """Keeps the first `capacity` prefetched images. Any other is decoded each time it is needed.

    `pixel_sizes` has each photo's full-size pixels per pixel of the image searched for features.
    """

    def __init__(
        self,
        model: Reconstruction,
        pixel_sizes: Floats,
        decode: Callable[[int], Decoded],
        cores: int,
        capacity: int,
    ) -> None:
        self._model = model
        self._pixel_sizes = pixel_sizes
        self._decode = decode
        self._cores = cores
        self._capacity = capacity
        self._prefetcher = ThreadPoolExecutor(max(1, cores - 1))
        self._kept: dict[int, Future[CachedImage]] = {}
        self.colours = np.zeros((len(model.xy), 3), np.uint8)
        """The colour at each observation whose photo has been decoded."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._prefetcher.shutdown(cancel_futures=True)

    def prefetch(self, photos: Iterable[int]) -> None:
        for photo in photos:
            if photo not in self._kept and len(self._kept) < self._capacity:
                self._kept[photo] = self._prefetcher.submit(self._load, photo)

    def get(self, photo: int) -> CachedImage:
        return self._kept[photo].result() if photo in self._kept else self._load(photo)

    def for_each(self, visit: Callable[[int], None], photos: Iterable[int]) -> None:
        """Calls `visit` for the photos in parallel. A call may write only its own photo's data."""
        with ThreadPoolExecutor(self._cores) as threads:
            list(threads.map(visit, photos))

    def _load(self, photo: int) -> CachedImage:
        decoded = self._decode(photo)
        image = CachedImage(
            np.asarray(cv2.cvtColor(decoded.pixels, cv2.COLOR_RGB2GRAY), np.uint8),
            self._pixel_sizes[photo] / decoded.scale,
            np.array([decoded.width, decoded.height]) / 2 / decoded.scale,
        )
        rows = self._model.observations_of(photo)
        last = np.array(image.grey.shape[::-1]) - 1
        x, y = np.rint(image.pixel_indices(self._model.xy[rows])).clip(0, last).astype(int).T
        self.colours[rows] = decoded.pixels[y, x]
        return image
