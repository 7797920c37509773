"""Sets up the cameras before mapping, from EXIF and from the intrinsics that the user gave."""

from collections.abc import Hashable, Sequence

import numpy as np

from slackwater.vision.arrays import Floats, Indices, Mask
from slackwater.vision.cameras.camera_arrays import ASPECT, CAMERA, LEVELS, ZOOM, Cameras
from slackwater.vision.cameras.compiled import Projections
from slackwater.vision.cameras.models.fisheye import FISHEYE
from slackwater.vision.cameras.models.perspective import PERSPECTIVE
from slackwater.vision.cameras.projection import K1, K2, Projection
from slackwater.vision.mapping.inputs import PhotoMetadata
from slackwater.vision.mapping.options import IntrinsicsPriorOptions
from slackwater.vision.mapping.pixel_scaling import PixelScaling

DEFAULT_PROJECTIONS = PERSPECTIVE, FISHEYE
"""Unless the user names a model, cameras start as the first and calibration may try the second."""


def initial_cameras(photos: Sequence[PhotoMetadata], options: IntrinsicsPriorOptions) -> Cameras:
    """Gives photos one camera if their sizes, their EXIF and the user's intrinsics agree."""
    keys = [(p.camera_key, p.width, p.height, p.pixel_size, p.intrinsics) for p in photos]
    of_photo = _numbered(keys)
    folders = _numbered([(key, p.folder) for key, p in zip(keys, photos, strict=True)])
    folders += of_photo.max() + 1
    groups = np.array([of_photo, folders, folders.max() + 1 + np.arange(len(photos))])

    members: list[list[PhotoMetadata]] = [[] for _ in range(of_photo.max() + 1)]
    for camera, photo in zip(of_photo.tolist(), photos, strict=True):
        members[camera].append(photo)
    firsts = [first for first, *_ in members]
    projections = _projections(firsts)
    nominal = np.array([_nominal_parameters(each) for each in members])
    first_indices = np.unique(of_photo, return_index=True)[1]

    # The first few photos cannot tell a shifted principal point from a rotation. Calibration sets
    # it free. The radial terms cannot wait, since a missing one bends a growing chain.
    widths = np.zeros((len(LEVELS), nominal.shape[1]))
    widths[CAMERA, [ZOOM, K1, K2]] = options.zoom, options.radial, options.radial
    return Cameras(
        projections=projections,
        groups=groups,
        widths=widths,
        offsets=np.zeros((groups.max() + 1, nominal.shape[1])),
        projection_index=np.array([projections.index(_projection_of(each)) for each in firsts]),
        nominal=PixelScaling(photos).parameters_to_mapper(first_indices, nominal),
        is_estimated=np.array([_estimated_entries(each) for each in firsts]),
        is_named=np.array([each.intrinsics is not None for each in firsts]),
        focal_is_trusted=np.array([any(map(_states_focal, each)) for each in members]),
        longer_side=np.array([max(p.width, p.height) / p.pixel_size for p in firsts]),
    )


def _numbered(keys: Sequence[Hashable]) -> Indices:
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return np.array([numbers[key] for key in keys], np.intp)


def _projection_of(photo: PhotoMetadata) -> Projection:
    return photo.intrinsics.camera_model.projection if photo.intrinsics else DEFAULT_PROJECTIONS[0]


def _projections(photos: Sequence[PhotoMetadata]) -> Projections:
    used = tuple(dict.fromkeys(map(_projection_of, photos)))
    # The default projections share one set of compiled kernels, whichever of them are used.
    return DEFAULT_PROJECTIONS if set(used) <= set(DEFAULT_PROJECTIONS) else used


def _states_focal(photo: PhotoMetadata) -> bool:
    return bool(photo.focal_px or (photo.intrinsics and "fx" in photo.intrinsics.values))


def _nominal_parameters(photos: Sequence[PhotoMetadata]) -> Floats:
    """Returns the parameters of these photos' camera, in full-size pixels."""
    first, focals = photos[0], [photo.focal_px for photo in photos if photo.focal_px]
    focal = np.median(focals or [max(first.width, first.height)])
    values = {"fx": focal, "fy": focal, "cx": first.width / 2, "cy": first.height / 2}
    if first.intrinsics:
        values |= first.intrinsics.values
    return np.array([values.get(name, 0.0) for name in _projection_of(first).parameter_names])


def _estimated_entries(photo: PhotoMetadata) -> Mask:
    names = _projection_of(photo).parameter_names
    if photo.intrinsics is None:
        return np.ones(len(names), np.bool_)
    marked = np.isin(names, list(photo.intrinsics.estimated))
    marked[ASPECT] &= "fy" in photo.intrinsics.camera_model.parameter_names
    return marked
