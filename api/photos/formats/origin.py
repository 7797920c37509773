"""Encodes `origin.json`, which says where on the Earth a model lies."""

import msgspec

from slackwater.kinds.builtin.mapping.results import Origin

FILE_NAME = "origin.json"


def encode_origin(origin: Origin | None) -> dict[str, bytes]:
    """Returns `{file name: bytes}`, which is empty for a model that is not georeferenced."""
    if origin is None:
        return {}
    coordinate_frame = {"datum": "WGS 84", "axes": "east-north-up", "unit": "m"}
    text = msgspec.json.encode(msgspec.structs.asdict(origin) | coordinate_frame)
    return {FILE_NAME: msgspec.json.format(text) + b"\n"}
