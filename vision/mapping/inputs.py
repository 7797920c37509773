"""The mapper's input. Positions and lengths are in the full-size pixels of each photo."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slackwater.vision.cameras.intrinsics import Intrinsics
from slackwater.vision.geo.capture import Capture
from slackwater.vision.geo.gps_fix import GpsFix
from slackwater.vision.images.decode import Decoded
from slackwater.vision.mapping.sparse_model import MappedModel
from slackwater.vision.two_view.photo_pair import PhotoPair


class RigMembership(NamedTuple):
    """A photo's place among others that were taken from the same centre, as a panorama's views."""

    key: str
    """Equal for the photos of one rig."""
    camera_from_rig: Sequence[Sequence[float]]
    """The photo's exact (3, 3) rotation."""


@dataclass(frozen=True, kw_only=True)
class PhotoMetadata:
    width: int
    height: int
    pixel_size: float = 1.0
    """The photo's pixels for each pixel of the image that was searched for features."""
    camera_key: str = ""
    """A key that is equal for photos that EXIF puts on one camera, lens and zoom."""
    folder: str = ""
    """A key that is equal for photos that the user keeps together. They may be one body's."""
    intrinsics: Intrinsics | None = None
    """What the user knows about the photo's lens."""
    focal_px: float | None = None
    """The focal length that EXIF states."""
    orientation: int = 1
    """EXIF's orientation, from 1 to 8."""
    rig: RigMembership | None = None
    gps: GpsFix | None = None
    pitch_deg: float | None = None
    """The angle of the view above the horizon, if a gimbal states it."""
    capture: Capture = field(default_factory=Capture)


class FeatureTracks(NamedTuple):
    """m observations, ordered by track and then by photo."""

    starts: NDArray[np.integer[Any]]
    """Each track's first observation, followed by m."""
    photo_index: NDArray[np.integer[Any]]
    feature_index: NDArray[np.uint16]
    """Each observation's index among its photo's features."""
    xy: NDArray[np.floating[Any]]
    """(m, 2)"""


@dataclass(frozen=True, kw_only=True)
class MapperInput:
    """All that the mapper needs. Every field refers to a photo by its index in `photos`."""

    photos: Sequence[PhotoMetadata]
    tracks: FeatureTracks
    pairs: Iterable[PhotoPair]
    """The verified pairs. They are read once, so a generator saves holding every pair twice."""
    decode: Callable[[int], Decoded]
    """Returns a photo's RGB pixels, at any scale. Several threads call it."""
    previous_models: Iterable[MappedModel] = ()
    """Earlier results to extend, from the same features and intrinsics. They are read once."""
