"""The rows to cluster, in the form that the extension reads."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from clustrs._arrays import Floats, as_floats


class Rows(NamedTuple):
    # The table, or the stored cells of a sparse one.
    values: Floats
    weights: NDArray[np.float64] | None = None
    metric: str = "euclidean"
    # Its column indices, where each row starts, and the number of columns.
    sparse: tuple[NDArray[np.uint32], NDArray[np.uintp], int] | None = None

    @classmethod
    def of_csr(cls, matrix: Any, weights: NDArray[np.float64] | None = None) -> Self:
        """From a SciPy CSR matrix, whose cells are not copied if they are floats and in order."""
        if matrix.shape[1] >= 2**32:
            raise ValueError(f"a sparse table must have under 2**32 columns: {matrix.shape[1]}")
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        indices = np.require(matrix.indices[: matrix.nnz], requirements=["C", "A"])
        indices = indices.view(np.uint32) if indices.itemsize == 4 else indices.astype(np.uint32)
        layout = indices, matrix.indptr.astype(np.uintp), matrix.shape[1]
        return cls(as_floats(matrix.data[: matrix.nnz], "X"), weights, sparse=layout)
