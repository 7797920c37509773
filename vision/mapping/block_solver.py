"""Solves a symmetric linear system that is given as the square blocks on and above its diagonal.

Block i lies in block row `rows[i]` and block column `columns[i]`, and `rows` is sorted.
"""

import numpy as np

from slackwater.vision.arrays import Floats, Indices


def dense_matrix(rows: Indices, columns: Indices, blocks: Floats) -> Floats:
    count, size = rows.max() + 1, blocks.shape[1]
    matrix = np.zeros((count, size, count, size))
    matrix[columns, :, rows] = blocks.mT
    matrix[rows, :, columns] = blocks
    return matrix.reshape(count * size, -1)


def solve_dense(rows: Indices, columns: Indices, blocks: Floats, right_side: Floats) -> Floats:
    """`right_side` is (block rows, block size). Raises `LinAlgError` for a singular matrix."""
    solution = np.linalg.solve(dense_matrix(rows, columns, blocks), right_side.ravel())
    return np.asarray(solution, np.float64).reshape(right_side.shape)


def solve_sparse(rows: Indices, columns: Indices, blocks: Floats, right_side: Floats) -> Floats:
    """Does what `solve_dense` does, by a sparse factorisation."""
    # Imported here, since SciPy is slow to load and small systems do not need it.
    from scipy.sparse import bsr_array
    from scipy.sparse.linalg import splu

    # Adding the transpose below doubles the diagonal blocks.
    halved = blocks * np.where(rows == columns, 0.5, 1)[:, None, None]
    row_starts = np.searchsorted(rows, np.arange(len(right_side) + 1))
    upper = bsr_array((halved, columns, row_starts), shape=(right_side.size, right_side.size))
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
    return np.asarray(factors.solve(right_side.ravel())).reshape(right_side.shape)
