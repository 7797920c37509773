"""Bundle adjustment by Levenberg-Marquardt on the reduced camera system.

Each trial step is judged only after the points have been optimised again (variable projection;
Hong, Zach and Fitzgibbon 2017). That allows long steps in a focal length, which is strongly
correlated with the points' depths.
"""

import math
from typing import NamedTuple

import numpy as np

from slackwater.vision.arrays import Floats, Indices, Mask, group_rows, group_starts
from slackwater.vision.geometry.rotations import rotation_from_vector
from slackwater.vision.mapping import block_solver, normal_equations
from slackwater.vision.mapping.camera_priors import CameraPriors
from slackwater.vision.mapping.normal_equations import FIXED, POSE_SIZE, CameraState, Observations
from slackwater.vision.mapping.options import BundleAdjustmentOptions, IntrinsicsPriors
from slackwater.vision.mapping.reconstruction import Reconstruction


class _Solution(NamedTuple):
    cameras: CameraState
    points: Floats
    robust_weights: Floats
    errors: Floats
    cost: float
    gps_cost: float
    """The cost of the GPS priors, which `cost` includes."""


class _Sparsity(NamedTuple):
    """The structure of the reduced camera matrix. Pose blocks come first, then camera blocks.

    An entry is one square block of that matrix. Only those that are not zero are stored.
    """

    blocks_of_row: Indices
    """(observations, 2): each one's pose block and camera block, or `FIXED` if not refined."""
    entry_of: Indices
    """`entry_of[a, b]` indexes the matrix entry of parameter blocks a <= b that share a point."""
    rows: Indices
    """The block row of each entry."""
    columns: Indices


class BundleAdjuster:
    """Refines the points of some tracks, and the poses and cameras that observe them.

    Without `priors`, the intrinsics stay fixed. With `moving`, only the marked photos' poses
    change. Constructing an adjuster measures the errors, and changes nothing.
    """

    def __init__(
        self,
        model: Reconstruction,
        tracks: Indices,
        options: BundleAdjustmentOptions,
        priors: IntrinsicsPriors | None = None,
        moving: Mask | None = None,
    ) -> None:
        self._model, self._tracks, self._options = model, tracks, options
        rows = group_rows(model.track_starts, tracks)
        self.rows = rows = rows[model.is_inlier[rows]]
        """The indices of the observations that take part."""
        cameras, photo = model.cameras, model.photo[rows]
        camera = cameras.of_photo[photo]
        starts = group_starts(model.track_length[tracks])
        self._observations = Observations(starts, photo, camera, model.xy[rows], model.weight[rows])
        self._scratch = normal_equations.scratch_arrays(cameras.models)

        self._photos = _distinct(photo if moving is None else photo[moving[photo]])
        refines_intrinsics = priors is not None and cameras.is_refined.any()
        self._cameras = _distinct(camera) if refines_intrinsics else np.empty(0, np.intp)
        self._priors = CameraPriors(
            cameras, self._cameras, self._photos, priors or IntrinsicsPriors(), options
        )
        self._noise_px = options.noise_per_loss_scale * options.loss_scale_px
        self._gps_weights = (self._noise_px / model.gps_deviations[self._photos]) ** 2

        poses, self._camera_size = len(self._photos), cameras.parameters.shape[1]
        shape = poses + len(self._cameras), normal_equations.block_size(cameras.models)
        self._is_free = np.zeros(shape, np.bool_)
        self._is_free[:poses, :POSE_SIZE] = True
        self._is_free[poses:, : self._camera_size] = self._priors.is_free

        state = CameraState(model.rotations, model.centres, cameras.parameters, cameras.model_index)
        self._solution = self._evaluate(state, model.points[tracks], self._observations.weight, 0)

    @property
    def errors(self) -> Floats:
        """The reprojection error of each observation in `rows`, in pixels."""
        return self._solution.errors

    @property
    def cost(self) -> float:
        return self._solution.cost

    def refine_points(self, steps: int) -> None:
        """Moves only the points, and writes them to the reconstruction."""
        for _ in range(steps):
            now = self._solution
            self._solution = self._evaluate(now.cameras, now.points, now.robust_weights, 1)
        self._model.points[self._tracks] = self._solution.points

    def run(self, max_iterations: int) -> None:
        """Moves poses, intrinsics and points, and writes them to the reconstruction."""
        if self._is_free.size:
            self._minimise(max_iterations)
        model = self._model
        model.rotations, model.centres, model.cameras.parameters, _ = self._solution.cameras
        model.points[self._tracks] = self._solution.points
        if len(self._cameras):
            model.update_rays()

    def pose_covariance(self) -> Floats:
        """Returns the (n, 6, n, 6) covariance of the moving photos' rotations and centres.

        The gauge is not fixed, so only quantities that do not depend on it are meaningful.
        """
        sparsity = self._sparsity()
        matrix, _ = self._linearise(sparsity)
        scales, scaled = self._precondition(sparsity, matrix, self._options.min_damping)
        deviation = self._noise_px * scales.ravel()
        inverse = np.linalg.inv(block_solver.dense_matrix(sparsity.rows, sparsity.columns, scaled))
        covariance = (inverse * deviation * deviation[:, None]).reshape(2 * scales.shape)
        poses = len(self._photos)
        return np.asarray(covariance[:poses, :POSE_SIZE, :poses, :POSE_SIZE])

    def _minimise(self, max_iterations: int) -> None:
        options, sparsity = self._options, self._sparsity()
        # GPS priors correct a bending of the whole model, which hardly changes the reprojection
        # errors. Damping would suppress steps in such a weakly constrained direction.
        damping = options.min_damping if self._gps_weights.any() else options.initial_damping
        for _ in range(max_iterations):
            matrix, gradient = self._linearise(sparsity)
            before = self._solution
            while damping <= options.max_damping:
                if better := self._try_step(sparsity, matrix, gradient, damping):
                    self._solution = better
                    damping = max(damping * 0.1, options.min_damping)
                    break
                damping *= 10
            if self._has_converged(before):
                return

    def _has_converged(self, before: _Solution) -> bool:
        """Whether the cost, the GPS cost and the relative rotations have all settled.

        The cost alone hardly changes while a weakly connected part turns, or the model unbends.
        """
        now, options = self._solution, self._options
        changes = before.cameras.rotations[self._photos].mT @ now.cameras.rotations[self._photos]
        return bool(
            before.cost - now.cost <= options.cost_tolerance * before.cost
            and abs(before.gps_cost - now.gps_cost) <= options.gps_cost_tolerance * before.gps_cost
            and np.ptp(changes, axis=0).max() < math.radians(options.rotation_tolerance_deg)
        )

    def _sparsity(self) -> _Sparsity:
        blocks, observations = len(self._is_free), self._observations
        pose_block = np.full(len(self._model.centres), FIXED)
        camera_block = np.full(len(self._model.cameras.parameters), FIXED)
        pose_block[self._photos] = np.arange(len(self._photos))
        camera_block[self._cameras] = np.arange(len(self._photos), blocks)
        blocks_of_row = np.column_stack(
            [pose_block[observations.photo], camera_block[observations.camera]]
        )
        entry_of = np.zeros((blocks, blocks), np.intp)
        normal_equations.mark_coupled_blocks(observations.starts, blocks_of_row, entry_of)
        rows, columns = np.nonzero(entry_of)
        entry_of[rows, columns] = np.arange(len(rows))
        return _Sparsity(blocks_of_row, entry_of, rows, columns)

    def _linearise(self, sparsity: _Sparsity) -> tuple[Floats, Floats]:
        """Returns the entries of the reduced camera matrix, and half the gradient of the cost."""
        now, (blocks, size), poses = self._solution, self._is_free.shape, len(self._photos)
        matrix, gradient = np.zeros((len(sparsity.rows), size, size)), np.zeros((blocks, size))
        normal_equations.point_elimination_kernel(self._model.cameras.models)(
            self._observations,
            now.cameras,
            now.points,
            now.robust_weights,
            sparsity.blocks_of_row,
            sparsity.entry_of,
            matrix,
            gradient,
            np.empty(blocks, np.intp),
            np.empty((blocks, 3, size)),
            *self._scratch,
        )
        diagonal = sparsity.entry_of.diagonal()[:, None]
        weights, residuals, _ = self._priors.evaluate(now.cameras.parameters)
        intrinsics, centre = np.arange(self._camera_size), np.arange(3, POSE_SIZE)
        matrix[diagonal[poses:], intrinsics, intrinsics] += weights
        gradient[poses:, intrinsics] += weights * residuals
        matrix[diagonal[:poses], centre, centre] += self._gps_weights
        gradient[:poses, centre] += self._gps_weights * self._gps_residuals(now.cameras)
        return matrix, gradient

    def _precondition(
        self, sparsity: _Sparsity, matrix: Floats, damping: float
    ) -> tuple[Floats, Floats]:
        """Returns a scale for each unknown, and the damped matrix scaled to a unit diagonal.

        Scaling evens out the units, and a scale of 0 takes a fixed unknown out of the system.
        """
        diagonal, each = sparsity.entry_of.diagonal()[:, None], np.arange(matrix.shape[1])
        norms = np.sqrt(matrix[diagonal, each, each].clip(min=1e-30))
        scales = np.where(self._is_free, 1 / norms, 0)
        scaled = matrix * scales[sparsity.rows, :, None] * scales[sparsity.columns, None, :]
        scaled[diagonal, each, each] = 1 + damping
        return scales, scaled

    def _try_step(
        self, sparsity: _Sparsity, matrix: Floats, gradient: Floats, damping: float
    ) -> _Solution | None:
        """Returns the solution after one damped step, or None if that is no improvement."""
        scales, scaled = self._precondition(sparsity, matrix, damping)
        is_small = len(scales) <= self._options.max_dense_blocks
        solve = block_solver.solve_dense if is_small else block_solver.solve_sparse
        try:
            step = -scales * solve(sparsity.rows, sparsity.columns, scaled, scales * gradient)
        except np.linalg.LinAlgError:
            return None
        now, photos = self._solution, self._photos
        moved = CameraState._make(array.copy() for array in now.cameras)
        rotation_steps, centre_steps = np.hsplit(step[: len(photos), :POSE_SIZE], 2)
        moved.rotations[photos] = rotation_from_vector(rotation_steps) @ moved.rotations[photos]
        moved.centres[photos] += centre_steps
        moved.parameters[self._cameras] += step[len(photos) :, : self._camera_size]
        trial = self._evaluate(moved, now.points, now.robust_weights, self._options.point_steps)
        focals = moved.parameters[:, self._model.cameras.layout.focal]
        return trial if trial.cost < now.cost and (focals > 0).all() else None

    def _evaluate(
        self, cameras: CameraState, points: Floats, robust_weights: Floats, point_steps: int
    ) -> _Solution:
        """Refines copies of the points for `point_steps` steps, and computes the cost."""
        points, robust_weights = points.copy(), robust_weights.copy()
        errors = np.empty(len(robust_weights))
        cost = normal_equations.point_refinement_kernel(self._model.cameras.models)(
            self._observations,
            cameras,
            self._options.loss_scale_px,
            point_steps,
            points,
            robust_weights,
            errors,
            *self._scratch,
        )
        gps_cost = float((self._gps_weights * self._gps_residuals(cameras) ** 2).sum())
        cost = cost + self._priors.evaluate(cameras.parameters).cost + gps_cost
        if not math.isfinite(cost):
            cost = math.inf
        return _Solution(cameras, points, robust_weights, errors, cost, gps_cost)

    def _gps_residuals(self, cameras: CameraState) -> Floats:
        return cameras.centres[self._photos] - self._model.gps_positions[self._photos]


def soft_inlier_count(model: Reconstruction, options: BundleAdjustmentOptions) -> float:
    """Scores a model by its observations, each of which counts less the larger its error is."""
    errors = BundleAdjuster(model, model.triangulated_tracks(), options).errors
    return float((1 / (1 + (2 * errors / options.loss_scale_px) ** 2)).sum())


def _distinct(indices: Indices) -> Indices:
    return np.flatnonzero(np.bincount(indices))
