"""From an image file's bytes to what a pinhole sees, by the cheapest way that is sharp."""

import functools
import math
import threading

import cv2
import numpy as np
from cv2.typing import MatLike

from slackwater.kinds.builtin.mapping.results import Camera
from slackwater.vision.cameras.undistortion import maps_of
from slackwater.vision.images.decode import MIN_SHARE_OF_MAX_SIDE, decode_bytes

# Of the input, at the peak: two maps and a BGRA image, on a grid of up to twice as many pixels.
BYTES_PER_PIXEL = 2 * (8 + 4)
# `cv2.remap` takes under 32,767 pixels a side, and the finer grid may be √2 of the original.
MAX_FAST_SIDE = 23_000

_JPEG_START = b"\xff\xd8"
_REDUCING = {
    1: cv2.IMREAD_COLOR,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    8: cv2.IMREAD_REDUCED_COLOR_8,
}


class Resampler:
    """Threads may share one. It keeps two cameras' maps, so give it photos camera by camera.

    `scale` is the camera's pixels for each of the file's, and `turns` are as in `pinhole`. The
    results are BGR or BGRA.
    """

    def __init__(self) -> None:
        self._maps = functools.lru_cache(2)(maps_of)
        self._building_maps = threading.Lock()

    def original(
        self, name: str, data: bytes, camera: Camera, turns: int, pinhole: Camera
    ) -> MatLike:
        """Bilinear, which is several times as fast as bicubic, wherever it blurs next to nothing.

        That is so on a camera's own pixels, which have little detail near their pitch, and on a
        grid that is halved afterwards.
        """
        if not data.startswith(_JPEG_START) or max(camera.width, camera.height) > MAX_FAST_SIDE:
            return self.bicubic(name, data, camera, 1, turns, pinhole)
        shrink = camera.parameters[0] / pinhole.parameters[0]
        fineness = 1 if shrink < math.sqrt(2) else 2
        reduction = min(_REDUCING, key=lambda each: abs(math.log(each * fineness / shrink)))
        # OpenCV checks less than our decoder does, but triage has had these very bytes.
        flags = _REDUCING[reduction] | cv2.IMREAD_IGNORE_ORIENTATION
        if (pixels := cv2.imdecode(np.frombuffer(data, np.uint8), flags)) is None:
            return self.bicubic(name, data, camera, 1, turns, pinhole)
        pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2BGRA)  # OpenCV is fastest with four channels
        fine = _enlarged(pinhole, fineness)
        pixels = self._remap(pixels, camera, reduction, turns, fine, cv2.INTER_LINEAR)
        if fineness == 1:
            return pixels
        return cv2.resize(pixels, (pinhole.width, pinhole.height), interpolation=cv2.INTER_AREA)

    def bicubic(
        self, name: str, data: bytes, camera: Camera, scale: float, turns: int, pinhole: Camera
    ) -> MatLike:
        side = max(camera.width, camera.height) * pinhole.parameters[0] / camera.parameters[0]
        decoded = decode_bytes(name, data, math.ceil(side / MIN_SHARE_OF_MAX_SIDE), colour=True)
        pixels = cv2.cvtColor(decoded.pixels, cv2.COLOR_RGB2BGR)
        return self._remap(pixels, camera, scale * decoded.scale, turns, pinhole, cv2.INTER_CUBIC)

    def _remap(
        self, pixels: MatLike, camera: Camera, scale: float, turns: int, pinhole: Camera, how: int
    ) -> MatLike:
        with self._building_maps:
            maps = self._maps(camera, scale, turns, pinhole)
        return cv2.remap(pixels, *maps, how, borderMode=cv2.BORDER_REPLICATE)


def _enlarged(pinhole: Camera, factor: int) -> Camera:
    parameters = tuple(factor * value for value in pinhole.parameters)
    return Camera(pinhole.model, factor * pinhole.width, factor * pinhole.height, parameters)
