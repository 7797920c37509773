"""Sets up the cameras before mapping, from EXIF and from the intrinsics that the user gave."""

from collections.abc import Sequence

import numpy as np

from slackwater.vision.cameras.camera_arrays import Cameras
from slackwater.vision.cameras.intrinsics import Intrinsics
from slackwater.vision.cameras.models.radial import RADIAL
from slackwater.vision.cameras.models.radial_fisheye import RADIAL_FISHEYE
from slackwater.vision.mapping.inputs import PhotoMetadata
from slackwater.vision.mapping.pixel_scaling import PixelScaling

DEFAULT_MODELS = RADIAL, RADIAL_FISHEYE
"""Unless the user names a model, cameras start as the first and calibration may try the second."""


def initial_cameras(photos: Sequence[PhotoMetadata], intrinsics: Intrinsics | None) -> Cameras:
    """Lets photos share a camera if their sizes and EXIF agree."""
    groups: dict[object, list[int]] = {}
    for index, photo in enumerate(photos):
        key = photo.camera_key, photo.width, photo.height, photo.pixel_size
        groups.setdefault(key, []).append(index)

    model = intrinsics.camera_model if intrinsics else DEFAULT_MODELS[0]
    # The default models share one set of compiled kernels, whether or not the user names one.
    models = DEFAULT_MODELS if model in DEFAULT_MODELS else (model,)
    cameras = Cameras(
        models=models,
        of_photo=np.empty(len(photos), np.intp),
        model_index=np.full(len(groups), models.index(model), np.intp),
        parameters=np.zeros((len(groups), len(model.parameter_names))),
        prior_focal=np.empty(len(groups)),
        focal_is_trusted=np.zeros(len(groups), np.bool_),
        longer_side=np.empty(len(groups)),
        fixed_parameters=model.fixed_parameters,
        model_is_fixed=intrinsics is not None,
    )
    for camera, group in enumerate(groups.values()):
        first = photos[group[0]]
        side = max(first.width, first.height) / first.pixel_size
        focals = [focal / first.pixel_size for each in group if (focal := photos[each].focal_px)]
        cameras.of_photo[group] = camera
        cameras.longer_side[camera] = side
        cameras.focal_is_trusted[camera] = bool(focals)
        cameras.set_focal(camera, np.asarray(np.median(focals) if focals else side))
    if intrinsics and intrinsics.parameters:
        _fix_parameters(cameras, intrinsics.parameters, PixelScaling(photos))
    cameras.prior_focal = cameras.focal
    return cameras


def _fix_parameters(cameras: Cameras, given: Sequence[float], scaling: PixelScaling) -> None:
    model, photos = cameras.layout, np.arange(len(cameras.of_photo))
    # A simpler model, such as SIMPLE_RADIAL for RADIAL, leaves the last parameters zero.
    padded = np.pad(given, (0, len(model.parameter_names) - len(given)))
    of_each_photo = np.tile(padded, (len(photos), 1))
    cameras.parameters[cameras.of_photo] = scaling.parameters_to_mapper(
        photos, of_each_photo, model
    )
    cameras.focal_is_trusted[:] = True
    cameras.fixed_parameters = model.parameter_names
