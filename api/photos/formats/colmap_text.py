"""A model in COLMAP's text format, with the ids that the binary one has."""

from collections.abc import Iterator

import msgspec
import numpy as np

from slackwater.photos.formats.colmap import PhotoOrder, quaternions
from slackwater.photos.outputs.model import LoadedModel

_HEADERS = {
    "cameras.txt": "CAMERA_ID, MODEL, WIDTH, HEIGHT, PARAMS[]",
    "images.txt": "IMAGE_ID, QW, QX, QY, QZ, TX, TY, TZ, CAMERA_ID, NAME / (X, Y, POINT3D_ID)[]",
    "points3D.txt": "POINT3D_ID, X, Y, Z, R, G, B, ERROR, (IMAGE_ID, POINT2D_IDX)[]",
}
_COMMA_TO_SPACE = bytes.maketrans(b",", b" ")


def encode_colmap_text(model: LoadedModel) -> dict[str, bytes]:
    """The three files, by name. No image may have a space in its name."""
    order = PhotoOrder.of(model)
    bodies = _cameras(model), _images(model, order), _points(model, order)
    return {
        name: b"\n".join([f"# {header}".encode(), *lines, b""])
        for (name, header), lines in zip(_HEADERS.items(), bodies, strict=True)
    }


def _cameras(model: LoadedModel) -> Iterator[bytes]:
    for number, camera in enumerate(model.cameras, 1):
        values = camera.width, camera.height, *camera.parameters
        yield f"{number} {camera.model} ".encode() + _numbers(values)


def _images(model: LoadedModel, order: PhotoOrder) -> Iterator[bytes]:
    turns = quaternions(model.camera_from_world[:, :, :3])
    for photo, rows in enumerate(np.split(order.rows, order.starts[1:-1])):
        pose = turns[photo].tolist(), model.camera_from_world[photo, :, 3].tolist()
        camera = int(model.camera_of_photo[photo]) + 1
        yield _numbers([photo + 1, pose, camera]) + f" {model.names[photo]}".encode()
        x, y = model.xy[rows].T.tolist()
        yield _numbers(list(zip(x, y, (model.point_index[rows] + 1).tolist(), strict=True)))


def _points(model: LoadedModel, order: PhotoOrder) -> Iterator[bytes]:
    lengths, errors = model.by_point()
    entries = np.column_stack([model.photo_index + 1, order.places]).ravel().tolist()
    ends = 2 * np.cumsum(lengths)
    columns = (each.tolist() for each in (model.points, model.colours, errors, ends))
    start = 0
    for number, (*point, end) in enumerate(zip(*columns, strict=True), 1):
        yield _numbers([number, point, entries[start:end]])
        start = end


def _numbers(nested: object) -> bytes:
    """Flattened, with spaces. JSON keeps every digit, and is written far faster than by `str`."""
    return msgspec.json.encode(nested).translate(_COMMA_TO_SPACE, b"[]")
