"""The photos' pixels for the mapper: decoded beside the geometry, and kept within a bound."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from slackwater.kinds.builtin.mapping.results import MAX_KEPT_PICTURES
from slackwater.vision.arrays import Floats
from slackwater.vision.images.decode import Decoded
from slackwater.vision.mapping.reconstruction import Bundle


class Picture(NamedTuple):
    grey: NDArray[np.uint8]
    zoom: float
    """Its pixels for each of the mapper's."""
    middle: Floats
    """Where the mapper's origin is."""

    def pixel_indices(self, xy: Floats) -> Floats:
        return xy * self.zoom + self.middle - 0.5


class Pictures:
    def __init__(
        self, bundle: Bundle, pixel_sizes: Floats, decode: Callable[[int], Decoded], cores: int
    ) -> None:
        self._bundle = bundle
        self._pixel_sizes = pixel_sizes
        self._decode = decode
        self._cores = cores
        self.colours = np.zeros((len(bundle.xy), 3), np.uint8)
        """Of each observation whose photo has been decoded."""
        self._ahead = ThreadPoolExecutor(max(1, cores - 1))
        self._kept: dict[int, Future[Picture]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._ahead.shutdown(cancel_futures=True)

    def prefetch(self, photos: Iterable[int]) -> None:
        for photo in photos:
            if photo not in self._kept and len(self._kept) < MAX_KEPT_PICTURES:
                self._kept[photo] = self._ahead.submit(self._load, photo)

    def get(self, photo: int) -> Picture:
        return self._kept[photo].result() if photo in self._kept else self._load(photo)

    def for_each(self, visit: Callable[[int], None], photos: Iterable[int]) -> None:
        """The visits share the granted cores, so each may write only what is its photo's."""
        with ThreadPoolExecutor(self._cores) as threads:
            list(threads.map(visit, photos))

    def _load(self, photo: int) -> Picture:
        decoded = self._decode(photo)
        picture = Picture(
            np.asarray(cv2.cvtColor(decoded.pixels, cv2.COLOR_RGB2GRAY), np.uint8),
            self._pixel_sizes[photo] / decoded.scale,
            np.array([decoded.width, decoded.height]) / 2 / decoded.scale,
        )
        seen = self._bundle.seen_by(photo)
        last = np.array(picture.grey.shape[::-1]) - 1
        x, y = np.rint(picture.pixel_indices(self._bundle.xy[seen])).clip(0, last).astype(int).T
        self.colours[seen] = decoded.pixels[y, x]
        return picture
