"""Encodes a model in COLMAP's binary and text formats.

Every id is the index plus one, and binary numbers are little-endian.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple, Self

import msgspec
import numpy as np

from slackwater.photos.outputs.model import LoadedModel
from slackwater.vision.arrays import Floats, Indices
from slackwater.vision.geometry.rotations import quaternions

_COUNT = struct.Struct("<Q")
_OBSERVATION = np.dtype([("xy", "<f8", 2), ("point", "<u8")])
_POINT = np.dtype(
    [("id", "<u8"), ("xyz", "<f8", 3), ("rgb", "u1", 3), ("error", "<f8"), ("length", "<u8")]
)
_TRACK_ENTRY = np.dtype([("image", "<u4"), ("observation", "<u4")])

_TEXT_HEADERS = {
    "cameras.txt": "CAMERA_ID, MODEL, WIDTH, HEIGHT, PARAMS[]",
    "images.txt": "IMAGE_ID, QW, QX, QY, QZ, TX, TY, TZ, CAMERA_ID, NAME / (X, Y, POINT3D_ID)[]",
    "points3D.txt": "POINT3D_ID, X, Y, Z, R, G, B, ERROR, (IMAGE_ID, POINT2D_IDX)[]",
}
_COMMA_TO_SPACE = bytes.maketrans(b",", b" ")


class _ObservationsByPhoto(NamedTuple):
    """COLMAP lists observations by photo, and a track refers to each by its index there."""

    rows: Indices
    """The indices of the model's observations, sorted by photo."""
    starts: Indices
    """Where each photo starts in `rows`, followed by the length of `rows`."""
    point2d_index: Indices
    """Each observation's index in its photo's list."""

    @classmethod
    def of(cls, model: LoadedModel) -> Self:
        rows = np.argsort(model.photo_index, kind="stable")
        starts = np.searchsorted(model.photo_index[rows], np.arange(len(model.names) + 1))
        point2d_index = np.empty_like(rows)
        point2d_index[rows] = np.arange(len(rows)) - starts[model.photo_index[rows]]
        return cls(rows, starts, point2d_index)


def encode_colmap(model: LoadedModel) -> dict[str, bytes]:
    """Returns the three binary files, by name."""
    order = _ObservationsByPhoto.of(model)
    return {
        "cameras.bin": _binary_cameras(model),
        "images.bin": _binary_images(model, order),
        "points3D.bin": _binary_points(model, order),
    }


def encode_colmap_text(model: LoadedModel) -> dict[str, bytes]:
    """Returns the three text files, by name. No image may have a space in its name."""
    order = _ObservationsByPhoto.of(model)
    bodies = _text_cameras(model), _text_images(model, order), _text_points(model, order)
    return {
        name: b"\n".join([f"# {header}".encode(), *lines, b""])
        for (name, header), lines in zip(_TEXT_HEADERS.items(), bodies, strict=True)
    }


def _poses(model: LoadedModel) -> Floats:
    """Returns each photo's quaternion and translation, as (n, 7)."""
    poses = model.camera_from_world
    return np.column_stack([quaternions(poses[:, :, :3]), poses[:, :, 3]])


def _binary_cameras(model: LoadedModel) -> bytes:
    parts = [_COUNT.pack(len(model.cameras))]
    for camera_id, camera in enumerate(model.cameras, 1):
        model_id = camera.camera_model.colmap_id
        parts.append(struct.pack("<IiQQ", camera_id, model_id, camera.width, camera.height))
        parts.append(np.array(camera.parameters, "<f8").tobytes())
    return b"".join(parts)


def _binary_images(model: LoadedModel, order: _ObservationsByPhoto) -> bytes:
    observations = np.empty(len(order.rows), _OBSERVATION)
    observations["xy"] = model.xy.take(order.rows, axis=0)
    observations["point"] = model.point_index[order.rows] + 1
    parts = [_COUNT.pack(len(model.names))]
    for photo, (name, pose) in enumerate(zip(model.names, _poses(model), strict=True)):
        own = observations[order.starts[photo] : order.starts[photo + 1]]
        parts.append(struct.pack("<I7dI", photo + 1, *pose, model.camera_of_photo[photo] + 1))
        parts += [name.encode() + b"\0", _COUNT.pack(len(own)), own.tobytes()]
    return b"".join(parts)


def _binary_points(model: LoadedModel, order: _ObservationsByPhoto) -> bytes:
    lengths, errors = model.by_point()
    points = np.empty(len(lengths), _POINT)
    points["id"] = np.arange(len(points)) + 1
    points["xyz"], points["rgb"] = model.points, model.colours
    points["error"], points["length"] = errors, lengths
    entries = np.empty(len(order.point2d_index), _TRACK_ENTRY)
    entries["image"], entries["observation"] = model.photo_index + 1, order.point2d_index

    # In the file, each point is followed by its track. The observations are sorted by point, so a
    # byte mask interleaves the two arrays without a loop.
    runs = np.column_stack([np.full_like(lengths, _POINT.itemsize), lengths * entries.itemsize])
    in_track = np.repeat(np.tile([False, True], len(points)), runs.ravel())
    body = np.empty(len(in_track), np.uint8)
    body[~in_track], body[in_track] = points.view(np.uint8), entries.view(np.uint8)
    return b"".join([_COUNT.pack(len(points)), body.data])


def _text_cameras(model: LoadedModel) -> Iterator[bytes]:
    for camera_id, camera in enumerate(model.cameras, 1):
        values = camera.width, camera.height, *camera.parameters
        yield f"{camera_id} {camera.model} ".encode() + _numbers(values)


def _text_images(model: LoadedModel, order: _ObservationsByPhoto) -> Iterator[bytes]:
    poses = _poses(model).tolist()
    for photo, rows in enumerate(np.split(order.rows, order.starts[1:-1])):
        camera_id = int(model.camera_of_photo[photo]) + 1
        yield _numbers([photo + 1, poses[photo], camera_id]) + f" {model.names[photo]}".encode()
        x, y = model.xy[rows].T.tolist()
        yield _numbers(list(zip(x, y, (model.point_index[rows] + 1).tolist(), strict=True)))


def _text_points(model: LoadedModel, order: _ObservationsByPhoto) -> Iterator[bytes]:
    lengths, errors = model.by_point()
    entries = np.column_stack([model.photo_index + 1, order.point2d_index]).ravel().tolist()
    ends = 2 * np.cumsum(lengths)
    columns = (each.tolist() for each in (model.points, model.colours, errors, ends))
    start = 0
    for point_id, (*point, end) in enumerate(zip(*columns, strict=True), 1):
        yield _numbers([point_id, point, entries[start:end]])
        start = end


def _numbers(nested: object) -> bytes:
    """Joins nested numbers with spaces. JSON keeps every digit, and is far faster than `str`."""
    return msgspec.json.encode(nested).translate(_COMMA_TO_SPACE, b"[]")
