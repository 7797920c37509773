"""A model in COLMAP's text format, with the ids that the binary one has."""

from collections.abc import Iterable, Iterator

import numpy as np

from slackwater.outputs.colmap import quaternions
from slackwater.outputs.model import LoadedModel

_HEADERS = {
    "cameras.txt": "CAMERA_ID, MODEL, WIDTH, HEIGHT, PARAMS[]",
    "images.txt": "IMAGE_ID, QW, QX, QY, QZ, TX, TY, TZ, CAMERA_ID, NAME / (X, Y, POINT3D_ID)[]",
    "points3D.txt": "POINT3D_ID, X, Y, Z, R, G, B, ERROR, (IMAGE_ID, POINT2D_IDX)[]",
}


def encode_colmap_text(model: LoadedModel) -> dict[str, bytes]:
    """The three files, by name. No image may have a space in its name."""
    bodies = _cameras(model), _images(model), _points(model)
    return {
        name: "\n".join([f"# {header}", *lines, ""]).encode()
        for (name, header), lines in zip(_HEADERS.items(), bodies, strict=True)
    }


def _cameras(model: LoadedModel) -> Iterator[str]:
    for number, camera in enumerate(model.cameras, 1):
        yield _line([number, camera.model, camera.width, camera.height, *camera.parameters])


def _images(model: LoadedModel) -> Iterator[str]:
    by_photo = np.argsort(model.photo_index, kind="stable")
    turns = quaternions(model.camera_from_world[:, :, :3])
    for photo, rows in enumerate(np.split(by_photo, np.cumsum(model.by_photo()[0])[:-1])):
        pose = *turns[photo].tolist(), *model.camera_from_world[photo, :, 3].tolist()
        yield _line([photo + 1, *pose, model.camera_of_photo[photo] + 1, model.names[photo]])
        seen = zip(model.xy[rows].tolist(), model.point_index[rows].tolist(), strict=True)
        yield _line(f"{x} {y} {point + 1}" for (x, y), point in seen)


def _points(model: LoadedModel) -> Iterator[str]:
    tracks: list[list[str]] = [[] for _ in model.points]
    places = [0] * len(model.names)
    for point, photo in zip(model.point_index.tolist(), model.photo_index.tolist(), strict=True):
        tracks[point].append(f"{photo + 1} {places[photo]}")
        places[photo] += 1
    columns = model.points.tolist(), model.colours.tolist(), model.by_point()[1].tolist(), tracks
    for number, (xyz, rgb, error, track) in enumerate(zip(*columns, strict=True), 1):
        yield _line([number, *xyz, *rgb, error, *track])


def _line(values: Iterable[object]) -> str:
    return " ".join(map(str, values))
