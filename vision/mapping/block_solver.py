"""Solves a symmetric system that is given as the 6x6 blocks on and above its diagonal."""

import numpy as np

from slackwater.vision.arrays import Floats, Indices

MAX_DENSE_NODES = 200  # beyond this, skipping the zeros repays loading SciPy


def dense(rows: Indices, columns: Indices, blocks: Floats) -> Floats:
    nodes, size = rows.max() + 1, blocks.shape[1]
    matrix = np.zeros((nodes, size, nodes, size))
    matrix[columns, :, rows] = blocks.mT
    matrix[rows, :, columns] = blocks
    return matrix.reshape(nodes * size, -1)


def solve(rows: Indices, columns: Indices, blocks: Floats, right: Floats) -> Floats:
    """`right` and the solution are (nodes, 6). Raises `LinAlgError` for a singular system."""
    nodes = len(right)
    if nodes <= MAX_DENSE_NODES:
        solution = np.linalg.solve(dense(rows, columns, blocks), right.ravel())
        return np.asarray(solution, np.float64).reshape(right.shape)

    from scipy.sparse import bsr_array
    from scipy.sparse.linalg import splu

    halved = blocks * np.where(rows == columns, 0.5, 1)[:, None, None]
    row_starts = np.searchsorted(rows, np.arange(nodes + 1))
    upper = bsr_array((halved, columns, row_starts), shape=(right.size, right.size))
    try:
        # The matrix is positive definite, so it needs no pivoting and keeps its symmetric order.
        factors = splu(
            (upper + upper.T).tocsc(),
            permc_spec="MMD_AT_PLUS_A",
            diag_pivot_thresh=0.0,
            options={"SymmetricMode": True},
        )
    except RuntimeError as error:
        raise np.linalg.LinAlgError(error) from error
    return np.asarray(factors.solve(right.ravel())).reshape(right.shape)
