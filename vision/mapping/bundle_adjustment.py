"""Bundle adjustment by Levenberg-Marquardt on the cameras alone.

Each trial step is judged only after the points have followed it (variable projection; Hong, Zach
and Fitzgibbon 2017). That carries the focal length along its narrow valley, from far away.
"""

import copy
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slackwater.vision.arrays import Floats, Indices, Mask, rows_of, starts_of
from slackwater.vision.cameras.lenses import CX, FOCAL, K1, PARAMETERS
from slackwater.vision.geometry.rotations import rotation_of
from slackwater.vision.mapping import block_solver
from slackwater.vision.mapping import normal_equations as equations
from slackwater.vision.mapping.normal_equations import NODE, Cameras, Sightings
from slackwater.vision.mapping.reconstruction import Bundle

FIRST_DAMPING, MIN_DAMPING, MAX_DAMPING = 1e-5, 1e-9, 1e2
POINT_STEPS = 2  # one follows the cameras, and one mends what linearising left
MIN_GAIN = 3e-3  # of the cost
MIN_STRAIN_CHANGE = 0.03
MIN_TURN = math.radians(0.1)  # of one photo against another
NOISE_PER_SCALE = 0.4  # an observation's deviation, by which priors are weighed against it


@dataclass(frozen=True)
class Freedom:
    """The deviation of each intrinsic's prior. With 0, it stays as it is."""

    focal: float = 0.0
    """As a share of a stated focal length. A guessed one is held less."""
    centre: float = 0.0
    """As a share of the image's longer side."""
    k1: float = 0.0
    k2: float = 0.0


GUESSED_FOCAL_SLACK = 5
# What a lens's terms leave out is the same in every photo, and drags a focal length that the views
# hardly show. So more photos than this say no more against its prior.
INDEPENDENT_PHOTOS = 20
CROP_DEVIATIONS = 3.0  # of a principal point's prior; further out, a crop is the likelier cause


class _State(NamedTuple):
    cameras: Cameras
    points: Floats
    robust: Floats
    errors: Floats
    cost: float
    strain: float
    """The part of the cost that the fixes make."""


class Adjustment:
    """Of these tracks' points and the `moving` photos. `scale_px` is that of the robust loss."""

    def __init__(
        self,
        bundle: Bundle,
        tracks: Indices,
        scale_px: float,
        freedom: Freedom = Freedom(),
        moving: Mask | None = None,
    ) -> None:
        self._bundle, self._tracks, self._scale = bundle, tracks, scale_px
        rows = rows_of(bundle.starts, tracks)
        self.rows = rows = rows[bundle.used[rows]]
        photo = bundle.photo[rows]
        lens = bundle.lenses.of_photo[photo]
        starts = starts_of(bundle.length[tracks])
        self._seen = Sightings(starts, photo, lens, bundle.xy[rows], bundle.weight[rows])
        self._scratch = np.zeros((2, 16)), np.zeros((3, 4)), np.zeros((3, 4))

        self._photos = _distinct(photo if moving is None else photo[moving[photo]])
        refines_lenses = freedom != Freedom() and not bundle.lenses.values_given
        self._lenses = _distinct(lens if refines_lenses else lens[:0])
        self._set_priors(freedom)
        cameras = Cameras(
            bundle.rotations, bundle.centres, bundle.lenses.values, bundle.lenses.fisheye
        )
        self._state = self._settle(cameras, bundle.points[tracks], self._seen.weight, steps=0)

    @property
    def errors(self) -> Floats:
        """Of the observations in `rows`, in pixels."""
        return self._state.errors

    @property
    def cost(self) -> float:
        return self._state.cost

    def refine_points(self, steps: int) -> None:
        for _ in range(steps):
            self._state = self._settle(*self._state[:3], steps=1)
        self._bundle.points[self._tracks] = self._state.points

    def run(self, iterations: int) -> None:
        nodes, block_of, rows, columns = self._layout()
        # Fixes act on the bends that the photos hardly resist, and damping would hold those back.
        damping = MIN_DAMPING if self._fix_weights.any() else FIRST_DAMPING
        for _ in range(iterations if len(rows) else 0):
            blocks, gradient = self.linearise(nodes, block_of, len(rows))
            before = self._state
            while self._state is before and damping <= MAX_DAMPING:
                self._try_step(rows, columns, blocks, gradient, damping)
                damping *= 10 if self._state is before else 0.1
            damping = max(damping, MIN_DAMPING)
            if self._has_settled(before):
                break
        bundle = self._bundle
        bundle.rotations, bundle.centres, bundle.lenses.values, _ = self._state.cameras
        bundle.points[self._tracks] = self._state.points
        if len(self._lenses):
            bundle.refresh_rays()

    def linearise(self, nodes: Indices, block_of: Indices, count: int) -> tuple[Floats, Floats]:
        """The blocks of the reduced normal matrix, and half the gradient of the cost."""
        state, size = self._state, len(block_of)
        blocks, gradient = np.zeros((count, NODE, NODE)), np.zeros((size, NODE))
        equations.eliminate_points(
            self._seen,
            *state[:3],
            nodes,
            block_of,
            blocks,
            gradient,
            np.empty(size, np.intp),
            np.empty((size, 3, NODE)),
            *self._scratch,
        )
        lens_nodes, each = np.arange(len(self._photos), size), np.arange(PARAMETERS)
        weights, offsets, _ = self._lens_priors(state.cameras)
        blocks[block_of[lens_nodes, lens_nodes][:, None], each, each] += weights
        gradient[lens_nodes, :PARAMETERS] += weights * offsets
        poses, shift = np.arange(len(self._photos)), np.arange(3, NODE)
        blocks[block_of[poses, poses][:, None], shift, shift] += self._fix_weights
        gradient[poses, 3:] += self._fix_weights * self._strays(state.cameras)
        return blocks, gradient

    def pose_covariance(self) -> Floats:
        """(n, 6, n, 6), of the moving photos' turns and centres. It is vast along the frame."""
        nodes, block_of, rows, columns = self._layout()
        blocks, _ = self.linearise(nodes, block_of, len(rows))
        unit, scaled = self._scaled(rows, columns, blocks, MIN_DAMPING)
        deviation, size = NOISE_PER_SCALE * self._scale * unit.ravel(), NODE * len(self._photos)
        inverse = np.linalg.inv(block_solver.dense(rows, columns, scaled))
        covariance = (inverse * deviation * deviation[:, None])[:size, :size]
        return np.asarray(covariance.reshape(-1, NODE, len(self._photos), NODE))

    def _has_settled(self, before: _State) -> bool:
        """A weak link or a bend is a small part of the cost, so they are watched on their own."""
        now = self._state
        turns = before.cameras.rotations[self._photos].mT @ now.cameras.rotations[self._photos]
        return bool(
            before.cost - now.cost <= MIN_GAIN * before.cost
            and abs(before.strain - now.strain) <= MIN_STRAIN_CHANGE * before.strain
            and np.ptp(turns, axis=0).max() < MIN_TURN
        )

    def _set_priors(self, freedom: Freedom) -> None:
        lenses, chosen = self._bundle.lenses, self._lenses
        focal = lenses.expected_focal[chosen]
        slack = np.where(lenses.stated[chosen], 1, GUESSED_FOCAL_SLACK)
        centre, one = freedom.centre * lenses.side[chosen], np.ones(len(chosen))
        deviations = np.column_stack(
            [freedom.focal * focal * slack, centre, centre, freedom.k1 * one, freedom.k2 * one]
        )
        self._free = np.ones((len(self._photos) + len(chosen), NODE))
        self._free[len(self._photos) :] = np.pad(deviations > 0, ((0, 0), (0, NODE - PARAMETERS)))
        self._lone = np.bincount(lenses.of_photo)[chosen] == 1
        noise = self._noise = NOISE_PER_SCALE * self._scale
        self._prior_weights = (noise / np.where(deviations, deviations, np.inf)) ** 2
        users = np.bincount(lenses.of_photo[self._photos], minlength=len(lenses.values))[chosen]
        self._prior_weights[:, FOCAL] *= np.maximum(users / INDEPENDENT_PHOTOS, 1)
        self._fix_weights = (noise / self._bundle.fix_deviations[self._photos]) ** 2

    def _strays(self, cameras: Cameras) -> Floats:
        return cameras.centres[self._photos] - self._bundle.fixes[self._photos]

    def _lens_priors(self, cameras: Cameras) -> tuple[Floats, Floats, float]:
        """Their weights here, the offsets from what they expect, and their cost."""
        weights, offsets = self._prior_weights.copy(), cameras.lenses[self._lenses]
        offsets[:, FOCAL] -= self._bundle.lenses.expected_focal[self._lenses]
        costs = weights * offsets**2
        # A photo with a lens of its own may be a crop, so its centre's prior has Cauchy's tail.
        centres, reach = (self._lone, slice(CX, K1)), (CROP_DEVIATIONS * self._noise) ** 2
        loss = 1 + costs[centres].sum(axis=1, keepdims=True) / reach
        weights[centres] /= loss
        costs[centres] = 0
        return weights, offsets, float(costs.sum() + reach * np.log(loss).sum())

    def _layout(self) -> tuple[Indices, Indices, Indices, Indices]:
        """Each observation's two nodes, and where the blocks of linked nodes lie."""
        size = len(self._free)
        pose_node = np.full(len(self._bundle.centres), -1)
        lens_node = np.full(len(self._bundle.lenses.values), -1)
        pose_node[self._photos] = np.arange(len(self._photos))
        lens_node[self._lenses] = np.arange(len(self._photos), size)
        nodes = np.column_stack([pose_node[self._seen.photo], lens_node[self._seen.lens]])
        block_of = np.zeros((size, size), np.intp)
        equations.link_nodes(self._seen.starts, nodes, block_of)
        rows, columns = np.nonzero(block_of)
        block_of[rows, columns] = np.arange(len(rows))
        return nodes, block_of, rows, columns

    def _scaled(
        self, rows: Indices, columns: Indices, blocks: Floats, damping: float
    ) -> tuple[Floats, Floats]:
        """Each unknown's unit, and the blocks in those units."""
        on_diagonal, each = np.flatnonzero(rows == columns)[:, None], np.arange(NODE)
        # Scaling to a unit diagonal evens out the units, and takes the fixed unknowns out.
        unit = self._free / np.sqrt(blocks[on_diagonal, each, each].clip(min=1e-30))
        scaled = blocks * unit[rows, :, None] * unit[columns, None, :]
        scaled[on_diagonal, each, each] = 1 + damping
        return unit, scaled

    def _try_step(
        self, rows: Indices, columns: Indices, blocks: Floats, gradient: Floats, damping: float
    ) -> None:
        unit, scaled = self._scaled(rows, columns, blocks, damping)
        try:
            step = -unit * block_solver.solve(rows, columns, scaled, unit * gradient)
        except np.linalg.LinAlgError:
            return
        moved = copy.deepcopy(self._state.cameras)
        rotations, centres, lenses, _ = moved
        turns, shifts = np.hsplit(step[: len(self._photos)], 2)
        rotations[self._photos] = rotation_of(turns) @ rotations[self._photos]
        centres[self._photos] += shifts
        lenses[self._lenses] += step[len(self._photos) :, :PARAMETERS]
        trial = self._settle(moved, *self._state[1:3], POINT_STEPS)
        if trial.cost < self._state.cost and (lenses[:, FOCAL] > 0).all():
            self._state = trial

    def _settle(self, cameras: Cameras, points: Floats, robust: Floats, steps: int) -> _State:
        points, robust, errors = points.copy(), robust.copy(), np.empty(len(robust))
        cost = equations.refine_points(
            self._seen, cameras, self._scale, steps, points, robust, errors, *self._scratch
        )
        cost += self._lens_priors(cameras)[2]
        strain = float((self._fix_weights * self._strays(cameras) ** 2).sum())
        cost = cost + strain if math.isfinite(cost + strain) else math.inf
        return _State(cameras, points, robust, errors, cost, strain)


def _distinct(indices: Indices) -> Indices:
    return np.flatnonzero(np.bincount(indices))
