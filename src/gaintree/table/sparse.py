"""SciPy's sparse matrices. A cell that is not stored is 0, and a stored NaN is missing."""

from typing import Any

import numpy as np

from gaintree._util.typing import Array, Bools
from gaintree.errors import DataError

SMALL_CELLS = 2**18
CELLS_PER_NONZERO = 8


def is_nearly_dense(matrix: Any) -> bool:
    """Whether writing out the zeros costs little memory. The dense search is then quicker."""
    return bool(
        np.prod(matrix.shape, dtype=float) <= max(CELLS_PER_NONZERO * matrix.nnz, SMALL_CELLS)
    )


def as_floats(matrix: Any) -> Any:
    if matrix.dtype.kind not in "biuf":
        raise DataError(f"Complex data not supported: X is a sparse matrix of {matrix.dtype}.")
    is_narrow = np.can_cast(matrix.dtype, np.float32)
    return matrix.astype(np.float32 if is_narrow else np.float64, copy=False)


def to_canonical_csc(matrix: Any) -> Any:
    """Return the matrix in CSC form, with no duplicate entry and no stored zero."""
    from scipy.sparse import csc_matrix

    matrix = csc_matrix(matrix)
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()  # it may share the caller's arrays
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return matrix


def get_dense_column(matrix: Any, feature: int) -> Array:
    column, stored = np.zeros(matrix.shape[0], matrix.dtype), slice(*matrix.indptr[feature:][:2])
    column[matrix.indices[stored]] = matrix.data[stored]
    return column


def find_missing_columns(matrix: Any) -> Bools:
    """Return for each column whether it holds a NaN."""
    flags = np.zeros(matrix.shape[1], bool)
    flags[matrix.indptr.searchsorted(np.flatnonzero(np.isnan(matrix.data)), "right") - 1] = True
    return flags
