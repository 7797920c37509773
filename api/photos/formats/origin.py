"""Where on the Earth a model lies, as a file beside it."""

import msgspec

from slackwater.kinds.builtin.mapping.results import Origin

FILE_NAME = "origin.json"


def encode_origin(origin: Origin | None) -> dict[str, bytes]:
    """The file by name, or nothing for a model that GPS has not placed."""
    if origin is None:
        return {}
    frame = {"datum": "WGS 84", "axes": "east-north-up", "unit": "m"}
    text = msgspec.json.encode(msgspec.structs.asdict(origin) | frame)
    return {FILE_NAME: msgspec.json.format(text) + b"\n"}
