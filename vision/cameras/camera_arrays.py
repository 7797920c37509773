"""The intrinsics of a reconstruction's photos, as arrays that the mapper refines.

Intrinsics follow a hierarchical model. Photos form groups at three levels: a camera, a folder of
one camera's photos, and a single photo. Each group has an offset, and a photo's intrinsics are its
camera's nominal values plus the offsets of its three groups. The offsets of a level have a
zero-mean Gaussian prior. Where its width is 0 they vanish, so with narrow priors all photos of a
camera share one lens, and with wide ones each has its own.

An offset has an entry for each parameter of the projection, in units that suit any image size:

    ZOOM             the logarithm of a factor on both focal lengths
    ASPECT           the logarithm of a factor on fy alone
    PRINCIPAL_POINT  a shift, as a share of the image's longer side, which zooming enlarges
    DISTORTION       a change of each coefficient

Other lengths are in mapper pixels: those of the image that was searched for features, measured from
its centre.
"""

from copy import copy
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from slackwater.vision.arrays import Floats, Indices, Mask, group_sums
from slackwater.vision.cameras.compiled import Projections, unproject_pixels
from slackwater.vision.cameras.projection import FOCAL, FX, FY, PRINCIPAL_POINT

CAMERA, FOLDER, PHOTO = LEVELS = range(3)
ZOOM, ASPECT = FX, FY
_ROUNDING = 1e-9  # an offset below this comes from converting equal parameters


@dataclass(kw_only=True)
class Cameras:
    """Groups are numbered across the levels, with the cameras first. P is the parameter count."""

    projections: Projections
    """The projections that the cameras may have. All have equally many parameters."""
    groups: Indices
    """(levels, photos): the groups of each photo."""
    widths: Floats
    """(levels, P): the standard deviation of the prior on each entry of the offsets."""
    offsets: Floats
    """(groups, P)"""

    # For each camera
    projection_index: Indices
    nominal: Floats
    """(cameras, P): the parameters that the user, EXIF or a guess gives."""
    is_estimated: Mask
    """(cameras, P): whether each entry of the offsets may differ from 0."""
    is_named: Mask
    """Whether the user chose the camera model, which calibration must then use in full."""
    focal_is_trusted: Mask
    """Whether the nominal focal length comes from EXIF, the user or a calibration."""
    longer_side: Floats

    def __post_init__(self) -> None:
        self.update_parameters()

    @property
    def of_photo(self) -> Indices:
        """The camera of each photo."""
        return np.asarray(self.groups[CAMERA])

    @property
    def photos_differ(self) -> bool:
        """Whether the photos of one camera may have different intrinsics."""
        return bool(self.widths[FOLDER:].any())

    def update_parameters(self) -> None:
        """Recomputes `parameters`, which is needed after any change to `nominal` or `offsets`."""
        self.parameters = self.parameters_with(self.offsets)
        """(photos, P): the parameters of each photo's projection."""

    def parameters_with(self, offsets: Floats) -> Floats:
        total, nominal = offsets[self.groups].sum(axis=0), self.nominal[self.of_photo]
        total[:, PRINCIPAL_POINT] *= self._shift_scales(total[:, ZOOM], self.of_photo)
        parameters: Floats = nominal + total
        parameters[:, FOCAL] = nominal[:, FOCAL] * np.exp(total[:, FOCAL].cumsum(axis=1))
        return parameters

    def offset_jacobians(self, offsets: Floats, photos: Indices) -> Floats:
        """Returns the (n, P, P) derivatives of these photos' parameters by any of their offsets."""
        total, camera = offsets[self.groups[:, photos]].sum(axis=0), self.of_photo[photos]
        scales = np.ones_like(total)
        scales[:, FOCAL] = self.nominal[camera, FOCAL] * np.exp(total[:, FOCAL].cumsum(axis=1))
        scales[:, PRINCIPAL_POINT] = self._shift_scales(total[:, ZOOM], camera)
        jacobians = scales[:, :, None] * np.eye(scales.shape[1])
        jacobians[:, FY, ZOOM] = scales[:, FY]
        jacobians[:, PRINCIPAL_POINT, ZOOM] = (scales * total)[:, PRINCIPAL_POINT]
        return np.asarray(jacobians)

    def set_parameters(self, photos: Indices, parameters: Floats) -> None:
        """Chooses offsets that give these photos these (n, P) parameters, and widths to suit."""
        camera = self.of_photo[photos]
        total = parameters - self.nominal[camera]
        factors = parameters[:, FOCAL] / self.nominal[camera, FOCAL]
        total[:, FOCAL] = np.diff(np.log(factors), prepend=0)
        total[:, PRINCIPAL_POINT] /= self._shift_scales(total[:, ZOOM], camera)
        self._share_out(photos, total, self.may_vary())
        self.widths = np.maximum(self.widths, self.spreads(photos))

    def spreads(self, photos: Indices) -> Floats:
        """Returns the (levels, P) root mean squares of these photos' offsets."""
        return np.asarray(np.sqrt(np.square(self.offsets[self.groups[:, photos]]).mean(axis=1)))

    def set_widths(self, widths: Floats, photos: Indices) -> None:
        """Changes the widths, and these photos' intrinsics as little as the new zeros allow."""
        self.widths, total = widths, self.offsets[self.groups[:, photos]].sum(axis=0)
        is_wide = widths[self.level_of_groups()] > 0
        is_wide[np.flatnonzero(self.is_named)] = True
        self._share_out(photos, total, self.may_vary() & is_wide)

    def _share_out(self, photos: Indices, total: Floats, is_free: Mask) -> None:
        """Gives each group the mean of what the levels above it leave of its photos' `total`."""
        self.offsets *= is_free
        for groups in self.groups[:, photos]:
            sums, counts = group_sums(groups, total, len(self.offsets)), np.bincount(groups)
            means = sums[groups] / counts[groups, None]
            self.offsets[groups] = np.where(is_free[groups] & (np.abs(means) > _ROUNDING), means, 0)
            total = total - self.offsets[groups]
        self.update_parameters()

    def _shift_scales(self, zoom: Floats, camera: Indices) -> Floats:
        return (self.longer_side[camera] * np.exp(zoom))[:, None]

    def may_vary(self) -> Mask:
        """Marks the (groups, P) entries of the offsets that a positive width would set free.

        A folder or photo that is all that its camera has needs no offset besides the camera's.
        """
        sizes = np.bincount(self.groups.ravel())[self.groups]
        is_distinct = sizes < sizes[CAMERA]
        is_distinct[CAMERA] = True
        marked = np.empty(self.offsets.shape, np.bool_)
        marked[self.groups] = is_distinct[:, :, None] & self.is_estimated[self.of_photo]
        return marked

    def level_of_groups(self) -> Indices:
        levels = np.empty(len(self.offsets), np.intp)
        levels[self.groups] = np.array(LEVELS)[:, None]
        return levels

    def focal_of(self, photos: Indices | int) -> Floats:
        return np.asarray(self.parameters[photos, FX])

    def set_nominal_focal(self, cameras: Indices | Mask | int, focal: Floats) -> None:
        self.nominal[cameras, FOCAL] = np.asarray(focal)[..., None]
        self.update_parameters()

    def zoom(self, photo: int, factor: float, others: Mask) -> None:
        """Multiplies a photo's focal length, in its largest group that has none of `others`."""
        level = int(np.argmin(np.isin(self.groups[:, photo], self.groups[:, others])))
        self.offsets[self.groups[level, photo], ZOOM] += np.log(factor)
        if level != CAMERA:
            self.widths[level, ZOOM] = max(self.widths[level, ZOOM], abs(np.log(factor)))
        self.update_parameters()

    def rays(self, photos: Indices | int, xy: Floats) -> Floats:
        """Returns where the rays of (n, 2) pixels meet the plane z = 1."""
        index, photo = self.projection_index[self.of_photo], np.full(len(xy), photos)
        return unproject_pixels(self.projections, index, self.parameters, photo, xy)

    def __copy__(self) -> Self:
        return replace(self, **{each.name: copy(getattr(self, each.name)) for each in fields(self)})
