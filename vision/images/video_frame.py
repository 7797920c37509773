"""Turning a decoded video frame into an upright, progressive sRGB picture."""

import struct
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import av
import av.filter
import cv2
import numpy as np
from av.sidedata.sidedata import Type as SideData
from numpy.typing import NDArray

from slackwater.vision.images import hdr, image_files, panorama_tags
from slackwater.vision.images.panorama import Panorama

Pixels = NDArray[np.uint8]

# A file that states a pixel's shape beyond this ratio of its sides is wrong.
MAX_PIXEL_ASPECT = 4

# Values of FFmpeg's AVSphericalProjection and AVStereo3DType.
_EQUIRECTANGULAR, _CUBEMAP, _EQUIRECTANGULAR_TILE, _HALF_EQUIRECTANGULAR = range(4)
_SIDE_BY_SIDE, _TOP_BOTTOM = 1, 2
# AVSphericalMapping: the projection, three angles, and the left, top, right and bottom crops.
_SPHERICAL_MAPPING = struct.Struct("=i12x4I")


@dataclass(frozen=True)
class Frame:
    """A decoded frame. Converting it can cost more than decoding it, and is done on request."""

    path: str
    decoded: av.VideoFrame
    pixel_aspect: float
    """A stored pixel's width over its height. Camcorders store a wide view in fewer columns."""

    def grey(self) -> Pixels:
        """A quick (rows, columns) picture, without tone mapping or square pixels."""
        rgb = self._upright(self._progressive("rgb24"))
        return np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8)

    def srgb(self) -> Pixels:
        """The finished (rows, columns, 3) picture, with square pixels."""
        encoding = hdr.ColourEncoding(self.decoded.color_trc, self.decoded.color_primaries)
        if encoding.needs_conversion:
            rgb = hdr.to_srgb(self._progressive("rgb48le"), encoding)
        else:
            rgb = self._progressive("rgb24")
        aspect = self.pixel_aspect
        if aspect != 1 and 1 / MAX_PIXEL_ASPECT <= aspect <= MAX_PIXEL_ASPECT:
            fx, fy = max(aspect, 1), max(1 / aspect, 1)
            rgb = np.asarray(cv2.resize(rgb, None, fx=fx, fy=fy, interpolation=cv2.INTER_CUBIC))
        return self._upright(rgb)

    def stated_panorama(self) -> Panorama | None:
        """The panorama that the file's spherical metadata describes, if it has any."""
        if (mapping := self.decoded.side_data.get(SideData.SPHERICAL)) is None:
            return None
        projection, *crops = _SPHERICAL_MAPPING.unpack_from(bytes(mapping))
        if projection == _CUBEMAP:
            reason = "a 360° video as a cube map (export it as equirectangular)"
            raise image_files.UnusablePhotoError(self.path, reason)
        if projection == _EQUIRECTANGULAR_TILE:
            left, top, right, bottom = (crop / 2**32 for crop in crops)
            return panorama_tags.cropped(1 - left - right, top, 1 - bottom)
        return {_EQUIRECTANGULAR: Panorama(), _HALF_EQUIRECTANGULAR: Panorama(180)}.get(projection)

    def _progressive(self, pixel_format: str) -> NDArray[Any]:
        """The pixels. An interlaced frame's are interpolated from its top field alone.

        Filters that mix the two fields would mix two poses of the camera.
        """
        frame = self.decoded
        if not frame.interlaced_frame:
            return frame.to_ndarray(format=pixel_format, threads=1)
        graph = av.filter.Graph()
        graph.threads = 1
        source = graph.add_buffer(template=frame, time_base=Fraction(1))
        graph.link_nodes(source, graph.add("field", "top"), graph.add("buffersink")).configure()
        graph.vpush(frame)
        field = graph.vpull().to_ndarray(format=pixel_format, threads=1)
        frame_from_field = np.array([[1.0, 0, 0], [0, 2, 0]])
        return cv2.warpAffine(
            field,
            frame_from_field,
            (frame.width, frame.height),
            flags=cv2.INTER_CUBIC,
            borderMode=cv2.BORDER_REPLICATE,
        )

    def _upright(self, pixels: Pixels) -> Pixels:
        """Applies the file's rotation. Of a stereo panorama, only the first eye's view is kept."""
        side_data = self.decoded.side_data
        if side_data.get(SideData.SPHERICAL) and (stereo := side_data.get(SideData.STEREO3D)):
            (packing,) = struct.unpack_from("=i", bytes(stereo))
            if packing in (_SIDE_BY_SIDE, _TOP_BOTTOM):
                pixels = np.array_split(pixels, 2, axis=1 if packing == _SIDE_BY_SIDE else 0)[0]
        return np.ascontiguousarray(np.rot90(pixels, round(self.decoded.rotation / 90)))
