"""Encodes coloured points as a binary PLY file."""

import numpy as np
from numpy.typing import NDArray

HEADER_PREFIX = b"ply\nformat binary_little_endian 1.0\ncomment Written by Slackwater\n"
"""The start of all our PLY files, which tells them from a user's file of the same name."""


def encode_ply(
    points: NDArray[np.float64], colours: NDArray[np.uint8], *, with_normals: bool = False
) -> bytes:
    """Encodes (n, 3) points and RGB colours. `with_normals` adds normals that are all zero."""
    axes = ["x", "y", "z", "nx", "ny", "nz"] if with_normals else ["x", "y", "z"]
    # Single precision, because several viewers and splatting tools read no other.
    vertices = np.zeros(len(points), [("floats", "<f4", len(axes)), ("rgb", "u1", 3)])
    vertices["floats"][:, :3], vertices["rgb"] = points, colours
    lines = [
        f"element vertex {len(points)}",
        *(f"property float {axis}" for axis in axes),
        *(f"property uchar {channel}" for channel in ("red", "green", "blue")),
        "end_header\n",
    ]
    return HEADER_PREFIX + "\n".join(lines).encode() + vertices.tobytes()
