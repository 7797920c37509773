"""Triangulates each track by the weighted midpoint method, dropping its worst rays one by one."""

import math

import numpy as np

from slackwater.vision.arrays import Floats, Indices, Mask
from slackwater.vision.jit.kernels import kernel
from slackwater.vision.jit.threads import in_parts
from slackwater.vision.mapping.options import TriangulationOptions
from slackwater.vision.mapping.reconstruction import Reconstruction

_WEIGHT = 3  # the column of `bearings` that holds a ray's weight, after its direction


def triangulate(
    model: Reconstruction, options: TriangulationOptions, tracks: Indices | None = None
) -> None:
    """Recomputes the points and inliers of the given tracks, or of all, from registered photos."""
    photo_count = len(model.centres)
    chosen = np.arange(len(model.points)) if tracks is None else tracks
    inverse_max_angle = model.cameras.focal_of(np.arange(photo_count)) / options.max_error_px

    def triangulate_part(start: int, stop: int) -> Indices:
        gained_points = np.zeros(photo_count, np.intp)
        _triangulate(
            chosen[start:stop],
            model.track_starts,
            model.photo,
            model.rays,
            model.registered,
            model.rotations,
            model.centres,
            inverse_max_angle,
            math.cos(math.radians(options.min_angle_deg)),
            np.empty((photo_count, 4)),
            model.points,
            model.is_inlier,
            model.track_length,
            gained_points,
        )
        return gained_points

    model.visible_points += sum(in_parts(triangulate_part, len(chosen), model.threads))


@kernel
def _triangulate(
    tracks: Indices,
    starts: Indices,
    photo_of_row: Indices,
    rays: Floats,
    registered: Mask,
    rotations: Floats,
    centres: Floats,
    inverse_max_angle: Floats,
    max_cosine: float,
    bearings: Floats,
    points: Floats,
    is_inlier: Mask,
    track_length: Indices,
    visible_points: Indices,
) -> None:
    """Updates `points`, `is_inlier`, `track_length` and `visible_points` for the tracks.

    inverse_max_angle  for each photo, 1 over the largest angular error of an inlier
    max_cosine         the cosine of the least triangulation angle
    bearings           scratch space for each photo's unit ray in the world, and its weight
    """
    for track in tracks:
        first, last = starts[track], starts[track + 1]
        count = 0
        for row in range(first, last):
            photo = photo_of_row[row]
            is_inlier[row] = registered[photo]
            if is_inlier[row]:
                count += 1
                x, y = rays[row, 0], rays[row, 1]
                norm = 1 / math.sqrt(x * x + y * y + 1)
                for k in range(3):
                    along = rotations[photo, 0, k] * x + rotations[photo, 1, k] * y
                    bearings[photo, k] = (along + rotations[photo, 2, k]) * norm
                bearings[photo, _WEIGHT] = 1.0

        has_depths, min_cosine = False, 1.0
        while count >= 2:
            # The point nearest to the rays solves [[a, b, c], [b, d, e], [c, e, f]] p = (u, v, w).
            a = b = c = d = e = f = u = v = w = 0.0
            for row in range(first, last):
                if is_inlier[row]:
                    photo = photo_of_row[row]
                    x, y, z = bearings[photo, 0], bearings[photo, 1], bearings[photo, 2]
                    s = bearings[photo, _WEIGHT]
                    cx, cy, cz = centres[photo, 0], centres[photo, 1], centres[photo, 2]
                    along = x * cx + y * cy + z * cz
                    a, b, c = a + s * (1 - x * x), b - s * x * y, c - s * x * z
                    d, e, f = d + s * (1 - y * y), e - s * y * z, f + s * (1 - z * z)
                    u += s * (cx - x * along)
                    v += s * (cy - y * along)
                    w += s * (cz - z * along)
            p, q, r = d * f - e * e, c * e - b * f, b * e - c * d
            inverse = 1 / (a * p + b * q + c * r)
            px = (p * u + q * v + r * w) * inverse
            py = (q * u + (a * f - c * c) * v + (b * c - a * e) * w) * inverse
            pz = (r * u + (b * c - a * e) * v + (a * d - b * b) * w) * inverse

            # Find the worst ray, and the widest angle to the first ray (fx, fy, fz).
            worst, worst_error, min_cosine = first, -1.0, 1.0
            fx = fy = fz = 0.0
            for row in range(first, last):
                if is_inlier[row]:
                    photo = photo_of_row[row]
                    x, y, z = px - centres[photo, 0], py - centres[photo, 1], pz - centres[photo, 2]
                    bearings[photo, _WEIGHT] = 1 / (x * x + y * y + z * z)
                    norm = math.sqrt(bearings[photo, _WEIGHT])
                    x, y, z = x * norm, y * norm, z * norm
                    if worst_error < 0:
                        fx, fy, fz = x, y, z
                    cosine = x * fx + y * fy + z * fz
                    if cosine < min_cosine:
                        min_cosine = cosine
                    x, y, z = x - bearings[photo, 0], y - bearings[photo, 1], z - bearings[photo, 2]
                    scale = inverse_max_angle[photo]
                    error = (x * x + y * y + z * z) * scale * scale
                    if not error <= worst_error:  # true for NaN too
                        worst, worst_error = row, error
            points[track, 0], points[track, 1], points[track, 2] = px, py, pz
            # The first pass only finds the depths. Later passes weight each ray by 1 / depth², and
            # so minimise angular errors rather than distances.
            if has_depths:
                if worst_error < 1:
                    break
                is_inlier[worst] = False
                count -= 1
            has_depths = True

        if count < 2 or min_cosine > max_cosine:
            count = 0
        had_point, track_length[track] = track_length[track] > 0, count
        for row in range(first, last):
            if count == 0:
                is_inlier[row] = False
                if had_point:
                    visible_points[photo_of_row[row]] -= 1
            elif not had_point:
                visible_points[photo_of_row[row]] += 1
