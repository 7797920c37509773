"""Coloured points as a binary PLY file."""

import numpy as np
from numpy.typing import NDArray

_SIGNATURE = b"ply\nformat binary_little_endian 1.0\ncomment Written by Slackwater\n"

# Single precision, because several viewers and splatting tools read no other.
_VERTEX = np.dtype([("xyz", "<f4", 3), ("rgb", "u1", 3)])


def encode_ply(points: NDArray[np.float64], colours: NDArray[np.uint8]) -> bytes:
    """From (n, 3) points and (n, 3) RGB colours."""
    vertices = np.empty(len(points), _VERTEX)
    vertices["xyz"], vertices["rgb"] = points, colours
    lines = [
        f"element vertex {len(points)}",
        *(f"property float {axis}" for axis in "xyz"),
        *(f"property uchar {channel}" for channel in ("red", "green", "blue")),
        "end_header\n",
    ]
    return _SIGNATURE + "\n".join(lines).encode() + vertices.tobytes()
