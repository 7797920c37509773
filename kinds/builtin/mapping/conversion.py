"""Between the stored results, in full-size pixels, and the mapper's own arrays and units."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slackwater.kinds.builtin.features.results import MAX_FEATURES, Features
from slackwater.kinds.builtin.mapping.results import Camera, Model
from slackwater.kinds.builtin.photos.results import Photo
from slackwater.kinds.builtin.verification.results import Verified
from slackwater.kinds.contract import Work
from slackwater.vision.arrays import Floats, Indices
from slackwater.vision.cameras.intrinsics import Intrinsics
from slackwater.vision.cameras.lenses import CX, FOCAL, K1, PARAMETERS, Lenses
from slackwater.vision.mapping.bundle_adjustment import Adjustment
from slackwater.vision.mapping.mapper import Found
from slackwater.vision.mapping.predecessor import Predecessor
from slackwater.vision.mapping.reconstruction import Bundle
from slackwater.vision.mapping.view_graph import Pair

Arrays = Mapping[str, NDArray[Any]]
FeatureIndices = NDArray[np.uint16]


class Frames:
    """The photos in the order of the tracks, and how each one's pixels become the mapper's."""

    def __init__(self, photos: Sequence[Photo], features: Sequence[Features]) -> None:
        self.photos = photos
        self.pixel_sizes = np.array([each.pixel_size for each in features])
        self._middles = np.array([(photo.width, photo.height) for photo in photos]) / 2

    def bundle(self, tracks: Arrays, intrinsics: Intrinsics | None) -> Bundle:
        photo = tracks["photo_index"].astype(np.intp)
        xy = self._own(photo, tracks["xy"])
        return Bundle(tracks["starts"].astype(np.intp), photo, xy, self._lenses(intrinsics))

    def recall(
        self, model: Model, arrays: Arrays, blank: Bundle, features: FeatureIndices
    ) -> Predecessor:
        """Also puts the model's sharpened positions and its colours into `blank`."""
        index = {photo.digest: position for position, photo in enumerate(self.photos)}
        photo_of = np.array([index.get(digest, -1) for digest in model.photos])
        photo = photo_of[arrays["photo_index"]]
        _, rows, stored = np.intersect1d(
            blank.photo * MAX_FEATURES + features,
            (photo * MAX_FEATURES + arrays["feature_index"])[kept := np.flatnonzero(photo >= 0)],
            assume_unique=True,
            return_indices=True,
        )
        stored = kept[stored]
        blank.xy[rows] = self._own(photo[stored], arrays["xy"][stored])
        blank.variance[rows] = arrays["variance"][stored]
        blank.colours[blank.track[rows]] = arrays["colours"][arrays["point_index"][stored]]
        blank.sharpened[blank.track[rows]] = True

        remains = photo_of >= 0
        photos, camera = photo_of[remains], arrays["camera_of_photo"][remains].astype(np.intp)
        rotations, shifts = np.split(arrays["camera_from_world"][remains], [3], axis=2)
        return Predecessor(
            photos,
            rotations,
            -(rotations.mT @ shifts)[:, :, 0],
            camera,
            self._own_lenses(photos, np.array([c.parameters for c in model.cameras])[camera]),
            np.array([c.model == "RADIAL_FISHEYE" for c in model.cameras])[camera],
            model.origin,
        )

    def pair(self, first: int, second: int, verified: Verified, arrays: Arrays) -> Pair:
        both = [first, second]
        sample = (arrays["sample"] - self._middles[both]) / self.pixel_sizes[both, None]
        full_from_first, full_from_second = map(self._full_from_own, both)
        left = np.linalg.inv(full_from_second) if verified.flat else full_from_second.T
        matrix = left @ arrays["matrix"] @ full_from_first
        return Pair(first, second, verified.count, verified.flat, sample, matrix)

    def model(self, found: Found, features: FeatureIndices, work: Work) -> Model:
        bundle = found.bundle
        photos, tracks = np.flatnonzero(bundle.registered), np.flatnonzero(bundle.length)
        measured = Adjustment(bundle, tracks, 1.0)
        rows, length, photo = measured.rows, bundle.length[tracks], bundle.photo[measured.rows]
        errors = measured.errors * self.pixel_sizes[photo]
        del measured  # storing is the peak of a large model's memory
        point = np.repeat(np.arange(len(tracks), dtype=np.int32), length)
        lens_of = bundle.lenses.of_photo[photos]
        _, first, camera_of = np.unique(lens_of, return_index=True, return_inverse=True)
        rotations = bundle.rotations[photos]
        return Model(
            photos=[self.photos[each].digest for each in photos.tolist()],
            cameras=[self._camera(bundle.lenses, each) for each in photos[first]],
            point_count=len(tracks),
            reprojection_px=float((np.bincount(point, errors) / length).mean()),
            arrays=work.save(
                camera_of_photo=camera_of.astype(np.int32),
                camera_from_world=np.concatenate(
                    [rotations, -rotations @ bundle.centres[photos, :, None]], axis=2
                ),
                points=bundle.points[tracks],
                colours=bundle.colours[tracks],
                point_index=point,
                photo_index=np.searchsorted(photos, photo).astype(np.int32),
                xy=bundle.xy[rows] * self.pixel_sizes[photo, None] + self._middles[photo],
                error_px=errors.astype(np.float32),
                feature_index=features[rows],
                variance=bundle.variance[rows],
            ),
            origin=found.origin,
        )

    def _lenses(self, intrinsics: Intrinsics | None) -> Lenses:
        """Photos share a camera where EXIF and their sizes do not speak against it."""
        members: dict[object, list[int]] = {}
        for index, (photo, size) in enumerate(zip(self.photos, self.pixel_sizes, strict=True)):
            members.setdefault((photo.camera, photo.width, photo.height, size), []).append(index)
        of_photo = np.empty(len(self.photos), np.intp)
        values, side = np.zeros((len(members), PARAMETERS)), np.empty(len(members))
        stated = np.zeros(len(members), np.bool_)
        for camera, group in enumerate(members.values()):
            of_photo[group] = camera
            side[camera] = 2 * self._middles[group[0]].max() / self.pixel_sizes[group[0]]
            focals = [px / self.pixel_sizes[p] for p in group if (px := self.photos[p].focal_px)]
            stated[camera] = bool(focals)
            values[camera, FOCAL] = np.median(focals) if focals else side[camera]
        fisheye = np.full(len(members), intrinsics is not None and intrinsics.fisheye)
        given = intrinsics.parameters if intrinsics else ()
        if given:
            full = np.tile(np.pad(given, (0, PARAMETERS - len(given))), (len(of_photo), 1))
            values[of_photo], stated[:] = self._own_lenses(np.arange(len(of_photo)), full), True
        return Lenses(
            of_photo,
            values,
            values[:, FOCAL].copy(),
            stated,
            side,
            fisheye,
            values_given=bool(given),
            projection_given=intrinsics is not None,
        )

    def _own(self, photos: Indices, xy: NDArray[Any]) -> Floats:
        return np.asarray(
            (xy - self._middles.take(photos, axis=0)) / self.pixel_sizes[photos, None]
        )

    def _own_lenses(self, photos: Indices, parameters: Floats) -> Floats:
        focal = parameters[:, FOCAL] / self.pixel_sizes[photos]
        return np.column_stack([focal, self._own(photos, parameters[:, CX:K1]), parameters[:, K1:]])

    def _camera(self, lenses: Lenses, photo: int) -> Camera:
        focal, cx, cy, k1, k2 = lenses.values[lenses.of_photo[photo]].tolist()
        x, y, _ = (self._full_from_own(photo) @ [cx, cy, 1]).tolist()
        parameters = focal * float(self.pixel_sizes[photo]), x, y, k1, k2
        fisheye = lenses.fisheye[lenses.of_photo[photo]]
        size = self.photos[photo].width, self.photos[photo].height
        return Camera("RADIAL_FISHEYE" if fisheye else "RADIAL", *size, parameters)

    def _full_from_own(self, photo: int) -> NDArray[np.float64]:
        size, (x, y) = self.pixel_sizes[photo], self._middles[photo]
        return np.array([[size, 0, x], [0, size, y], [0, 0, 1]])
