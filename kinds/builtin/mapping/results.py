"""The one result of `sparse_sfm.run` and of `incremental_reconstruction.run`."""

import msgspec

from slackwater.storage.assets import Asset
from slackwater.vision.cameras.camera import Camera

SPARSE_MODEL_ARRAYS = (
    *("camera_of_photo", "camera_from_world", "points", "colours"),
    *("point_index", "photo_index", "xy", "error_px"),
)
"""The stored arrays that make up a `SparseModel`."""
STORED_ARRAYS = (*SPARSE_MODEL_ARRAYS, "feature_index", "variance")
"""All stored arrays. The last two are needed only to add photos to the model later."""

UNCERTAIN_POSE = "its matches leave its pose uncertain (add photos between it and the others)"
"""The reason for a photo that the final check has taken out of its model."""
UNCERTAIN_SHAPE = (
    "the photos fit lenses and shapes that differ too much (add photos from other heights and "
    "sides, or give --intrinsics)"
)
"""The reason for each photo of a model that the final check has refused."""


class Origin(msgspec.Struct, frozen=True):
    """The geographic position (WGS 84) of a model's origin. The axes point east, north and up."""

    latitude_deg: float
    longitude_deg: float
    altitude_m: float | None
    """The height above sea level, if the photos state theirs."""


class StoredModel(msgspec.Struct, frozen=True, kw_only=True):
    """The stored sparse model of one connected scene, with z up."""

    photos: list[str]
    """The digests of the registered photos."""
    cameras: list[Camera]
    point_count: int
    reprojection_px: float
    """The mean over points of each point's mean reprojection error."""
    arrays: Asset
    """The `STORED_ARRAYS`, which `vision/mapping/sparse_model.py` describes.

    Image positions are in full-size pixels, in the orientation in which the features were found.
    """
    origin: Origin | None = None
    """If set, the model is in metres. Otherwise its scale and heading mean nothing."""
    uncertainty_deg: float | None = None
    """The estimated error of the relative pose of a typical pair of photos. 0.1.0 stored none."""
    why_gps_unused: str | None = None
    """The cause and the way out, if the photos have GPS that has not placed the model."""


class MappingResult(msgspec.Struct, frozen=True):
    models: list[StoredModel]
    """The models, largest first. The list is empty if the photos support no model."""
    left_out: dict[str, str]
    """The reason why each photo with features is in no model, by the photo's digest."""
