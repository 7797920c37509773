"""What `sparse_sfm.run` and `incremental_reconstruction.run` give, as their one result."""

from typing import Literal

import msgspec

from slackwater.storage.assets import Asset

MAX_KEPT_PICTURES = 96  # in the mapper's memory; the rest are decoded again when needed


class Camera(msgspec.Struct, frozen=True):
    """Intrinsics in the full-size stored pixels, named and ordered as COLMAP has them."""

    model: Literal["RADIAL", "RADIAL_FISHEYE"]
    width: int
    height: int
    parameters: tuple[float, ...]
    """f, cx, cy, k1, k2"""


class Origin(msgspec.Struct, frozen=True):
    """The place on the WGS 84 ellipsoid where a model's axes point east, north and up."""

    latitude_deg: float
    longitude_deg: float
    altitude_m: float | None
    """Above sea level, if the photos state theirs."""


class Model(msgspec.Struct, frozen=True, kw_only=True):
    """One connected scene, with z up.

    `arrays` holds, for n photos, p points and m observations ordered by point, then photo:
      camera_of_photo    (n,) int32, into `cameras`
      camera_from_world  (n, 3, 4) float64; x right, y down, z forward
      points             (p, 3) float64
      colours            (p, 3) uint8, RGB
      point_index        (m,) int32
      photo_index        (m,) int32, into `photos`
      xy                 (m, 2) float64, in the frame of the features
      error_px           (m,) float32, reprojection error in full-size pixels
      feature_index      (m,) uint16, into that photo's features
      variance           (m,) float32, of `xy`, in pixels of the image that was searched
    """

    photos: list[str]
    """Digests of the registered photos."""
    cameras: list[Camera]
    point_count: int
    reprojection_px: float
    """The mean over points of each point's mean error."""
    arrays: Asset
    origin: Origin | None = None
    """With one, the model is in metres. Without, its scale and heading mean nothing."""


class Reconstruction(msgspec.Struct, frozen=True):
    models: list[Model]
    """Largest first. Empty where the photos support no model."""
    left_out: dict[str, str]
    """For the digest of each photo with features that is in no model, the reason."""
