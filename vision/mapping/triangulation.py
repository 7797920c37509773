"""Points from the rays of registered photos: the nearest point to all, less those that miss it."""

import math

import numpy as np

from slackwater.vision.arrays import Floats, Indices, Mask
from slackwater.vision.jit.kernels import kernel
from slackwater.vision.mapping.reconstruction import Bundle

MAX_ERROR_PX = 4.0
MIN_ANGLE_DEG = 0.7  # with less, a point's depth is mostly noise


def triangulate(
    bundle: Bundle, tracks: Indices | None = None, min_angle_deg: float = MIN_ANGLE_DEG
) -> None:
    """Finds the points of these tracks anew, or of all."""
    _triangulate(
        np.arange(len(bundle.points)) if tracks is None else tracks,
        bundle.starts,
        bundle.photo,
        bundle.rays,
        bundle.registered,
        bundle.rotations,
        bundle.centres,
        bundle.lenses.focal(np.arange(len(bundle.centres))) / MAX_ERROR_PX,
        math.cos(math.radians(min_angle_deg)),
        np.empty((len(bundle.centres), 4)),
        bundle.points,
        bundle.used,
        bundle.length,
        bundle.visible,
    )


@kernel
def _triangulate(
    tracks: Indices,
    starts: Indices,
    photo: Indices,
    rays: Floats,
    registered: Mask,
    rotations: Floats,
    centres: Floats,
    strictness: Floats,
    max_cosine: float,
    scratch: Floats,
    points: Floats,
    used: Mask,
    length: Indices,
    visible: Indices,
) -> None:
    """`scratch` takes each observation's unit direction in the world, and its weight."""
    for track in tracks:
        first, last = starts[track], starts[track + 1]
        count = 0
        for row in range(first, last):
            view = photo[row]
            used[row] = registered[view]
            if used[row]:
                count += 1
                x, y = rays[row, 0], rays[row, 1]
                norm = 1 / math.sqrt(x * x + y * y + 1)
                for k in range(3):
                    along = rotations[view, 0, k] * x + rotations[view, 1, k] * y
                    scratch[view, k] = (along + rotations[view, 2, k]) * norm
                scratch[view, 3] = 1.0

        weighted, narrowest = False, 1.0
        while count >= 2:
            a = b = c = d = e = f = u = v = w = 0.0
            for row in range(first, last):
                if used[row]:
                    view = photo[row]
                    x, y, z, s = (
                        scratch[view, 0],
                        scratch[view, 1],
                        scratch[view, 2],
                        scratch[view, 3],
                    )
                    cx, cy, cz = centres[view, 0], centres[view, 1], centres[view, 2]
                    along = x * cx + y * cy + z * cz
                    a, b, c = a + s * (1 - x * x), b - s * x * y, c - s * x * z
                    d, e, f = d + s * (1 - y * y), e - s * y * z, f + s * (1 - z * z)
                    u, v, w = (
                        u + s * (cx - x * along),
                        v + s * (cy - y * along),
                        w + s * (cz - z * along),
                    )
            p, q, r = d * f - e * e, c * e - b * f, b * e - c * d
            inverse = 1 / (a * p + b * q + c * r)
            px = (p * u + q * v + r * w) * inverse
            py = (q * u + (a * f - c * c) * v + (b * c - a * e) * w) * inverse
            pz = (r * u + (b * c - a * e) * v + (a * d - b * b) * w) * inverse

            worst, worst_miss, narrowest = first, -1.0, 1.0
            fx = fy = fz = 0.0
            for row in range(first, last):
                if used[row]:
                    view = photo[row]
                    x, y, z = px - centres[view, 0], py - centres[view, 1], pz - centres[view, 2]
                    scratch[view, 3] = 1 / (x * x + y * y + z * z)
                    norm = math.sqrt(scratch[view, 3])
                    x, y, z = x * norm, y * norm, z * norm
                    if worst_miss < 0:
                        fx, fy, fz = x, y, z
                    cosine = x * fx + y * fy + z * fz
                    if cosine < narrowest:
                        narrowest = cosine
                    x, y, z = x - scratch[view, 0], y - scratch[view, 1], z - scratch[view, 2]
                    miss = (x * x + y * y + z * z) * strictness[view] * strictness[view]
                    if not miss <= worst_miss:
                        worst, worst_miss = row, miss
            points[track, 0], points[track, 1], points[track, 2] = px, py, pz
            # The first round only finds the depths, by which distances become angles.
            if weighted:
                if worst_miss < 1:
                    break
                used[worst] = False
                count -= 1
            weighted = True

        if count < 2 or narrowest > max_cosine:
            count = 0
        change = int(count > 0) - int(length[track] > 0)
        length[track] = count
        for row in range(first, last):
            visible[photo[row]] += change
            if count == 0:
                used[row] = False
