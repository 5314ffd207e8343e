"""MATLAB's linkage matrices, which count from 1 and hold no sizes."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clustrs._arrays import as_doubles
from clustrs._scipy.inputs import as_tree

_FIRST_NUMBERS = np.array([1.0, 1.0, 0.0])


def from_mlab_linkage(Z: ArrayLike) -> NDArray[np.float64]:
    """Return SciPy's form of a linkage matrix from MATLAB.

    Examples
    --------
    >>> from_mlab_linkage([[1, 2, 0.5]]).tolist()
    [[0.0, 1.0, 0.5, 2.0]]
    """
    matrix = as_doubles(Z, "Z")
    if matrix.shape[:1] in ((), (0,)):
        return matrix.copy()
    if matrix.shape[1:] != (3,):
        raise ValueError(f"a linkage matrix from MATLAB has 3 columns, not shape {matrix.shape}")
    # Column by column, since NumPy is slow along short rows.
    left, right, heights = matrix.T
    if min(left.min(), right.min()) < 1:
        raise ValueError("a linkage matrix from MATLAB numbers its clusters from 1")
    unsized = np.column_stack([left - 1, right - 1, heights, np.zeros(len(matrix))])
    return as_tree(unsized).linkage_matrix()


def to_mlab_linkage(Z: ArrayLike) -> NDArray[np.float64]:
    """Return MATLAB's form of a linkage matrix.

    Examples
    --------
    >>> to_mlab_linkage([[0, 1, 0.5, 2]]).tolist()
    [[1.0, 2.0, 0.5]]
    """
    matrix = as_doubles(Z, "Z")
    if matrix.shape in ((), (0,)):
        return matrix.copy()
    converted: NDArray[np.float64] = as_tree(matrix).linkage_matrix()[:, :3] + _FIRST_NUMBERS
    return converted
