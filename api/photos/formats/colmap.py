"""A model in COLMAP's binary format. Every id is the index plus one, and all is little-endian."""

import struct
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from slackwater.photos.outputs.model import LoadedModel

_CAMERA_MODEL_IDS = {"RADIAL": 3, "RADIAL_FISHEYE": 9}

_COUNT = struct.Struct("<Q")
_OBSERVATION = np.dtype([("xy", "<f8", 2), ("point", "<u8")])
_POINT = np.dtype(
    [("id", "<u8"), ("xyz", "<f8", 3), ("rgb", "u1", 3), ("error", "<f8"), ("length", "<u8")]
)
_TRACK_ENTRY = np.dtype([("image", "<u4"), ("observation", "<u4")])


class PhotoOrder(NamedTuple):
    """COLMAP lists observations by photo, and a point names its own by their places there."""

    rows: NDArray[np.intp]
    starts: NDArray[np.intp]
    """Of each photo in `rows`, and then their end."""
    places: NDArray[np.intp]
    """Of each observation in its photo's list."""

    @classmethod
    def of(cls, model: LoadedModel) -> Self:
        rows = np.argsort(model.photo_index, kind="stable")
        starts = np.searchsorted(model.photo_index[rows], np.arange(len(model.names) + 1))
        places = np.empty_like(rows)
        places[rows] = np.arange(len(rows)) - starts[model.photo_index[rows]]
        return cls(rows, starts, places)


def encode_colmap(model: LoadedModel) -> dict[str, bytes]:
    """The three files, by name."""
    order = PhotoOrder.of(model)
    return {
        "cameras.bin": _cameras(model),
        "images.bin": _images(model, order.rows, order.starts),
        "points3D.bin": _points(model, order.places),
    }


def quaternions(rotations: NDArray[np.float64]) -> NDArray[np.float64]:
    """(n, 3, 3) rotations as (n, 4) unit quaternions w, x, y, z, with w not negative."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotations.transpose(1, 2, 0)
    # This is 4 q qᵀ. Its row with the largest diagonal is accurate at any angle (Shepperd 1978).
    outer = np.array(
        [
            [1 + xx + yy + zz, zy - yz, xz - zx, yx - xy],
            [zy - yz, 1 + xx - yy - zz, xy + yx, xz + zx],
            [xz - zx, xy + yx, 1 - xx + yy - zz, yz + zy],
            [yx - xy, xz + zx, yz + zy, 1 - xx - yy + zz],
        ]
    )
    rows = outer[outer.diagonal().argmax(axis=1), :, np.arange(len(rotations))]
    return np.asarray(rows / np.copysign(np.linalg.norm(rows, axis=1), rows[:, 0])[:, None])


def _cameras(model: LoadedModel) -> bytes:
    parts = [_COUNT.pack(len(model.cameras))]
    for index, camera in enumerate(model.cameras):
        model_id = _CAMERA_MODEL_IDS[camera.model]
        parts.append(struct.pack("<IiQQ", index + 1, model_id, camera.width, camera.height))
        parts.append(np.array(camera.parameters, "<f8").tobytes())
    return b"".join(parts)


def _images(model: LoadedModel, by_photo: NDArray[np.intp], starts: NDArray[np.intp]) -> bytes:
    observations = np.empty(len(by_photo), _OBSERVATION)
    observations["xy"] = model.xy.take(by_photo, axis=0)
    observations["point"] = model.point_index[by_photo] + 1
    poses = model.camera_from_world
    turns_and_shifts = np.column_stack([quaternions(poses[:, :, :3]), poses[:, :, 3]])

    parts = [_COUNT.pack(len(model.names))]
    for index, name in enumerate(model.names):
        seen = observations[starts[index] : starts[index + 1]]
        camera_id = model.camera_of_photo[index] + 1
        parts.append(struct.pack("<I7dI", index + 1, *turns_and_shifts[index], camera_id))
        parts += [name.encode() + b"\0", _COUNT.pack(len(seen)), seen.tobytes()]
    return b"".join(parts)


def _points(model: LoadedModel, place_in_photo: NDArray[np.intp]) -> bytes:
    lengths, errors = model.by_point()
    points = np.empty(len(lengths), _POINT)
    points["id"] = np.arange(len(points)) + 1
    points["xyz"], points["rgb"] = model.points, model.colours
    points["error"], points["length"] = errors, lengths
    entries = np.empty(len(place_in_photo), _TRACK_ENTRY)
    entries["image"], entries["observation"] = model.photo_index + 1, place_in_photo

    # Each point is followed by its track. A mask interleaves the two without a loop.
    runs = np.column_stack([np.full_like(lengths, _POINT.itemsize), lengths * entries.itemsize])
    in_track = np.repeat(np.tile([False, True], len(points)), runs.ravel())
    body = np.empty(len(in_track), np.uint8)
    body[~in_track], body[in_track] = points.view(np.uint8), entries.view(np.uint8)
    return b"".join([_COUNT.pack(len(points)), body.data])
