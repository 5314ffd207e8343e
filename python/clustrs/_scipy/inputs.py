"""Reads SciPy's linkage and inconsistency matrices, and condensed distances."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clustrs._arrays import Floats, as_doubles, as_floats
from clustrs._clustrs.tree import Dendrogram, observations


def ensure_four_columns(matrix: NDArray[Any], title: str) -> None:
    if matrix.ndim != 2 or matrix.shape[1] != 4:
        raise ValueError(f"{title} must have 2 dimensions and 4 columns, not shape {matrix.shape}")
    if not len(matrix):
        raise ValueError(f"{title} has no rows: it must come from at least two observations")


def as_tree(Z: ArrayLike) -> Dendrogram:
    matrix = as_doubles(Z, "Z")
    ensure_four_columns(matrix, "the linkage matrix Z")
    return Dendrogram(matrix)


def ensure_not_negative(matrix: NDArray[Any], title: str, columns: dict[int, str]) -> None:
    if matrix.min() >= 0:
        return
    for column, contents in columns.items():
        negative = matrix[:, column] < 0
        if negative.any():
            raise ValueError(
                f"{title} contains negative {contents}, first in [{negative.argmax()}]"
            )


def as_statistics(R: ArrayLike, tree: Dendrogram) -> NDArray[np.float64]:
    """Return the inconsistency matrix of `tree`. Its means may be negative, as heights may."""
    matrix, title = as_doubles(R, "R"), "the inconsistency matrix R"
    ensure_four_columns(matrix, title)
    ensure_not_negative(matrix, title, {1: "standard deviations", 2: "counts"})
    if len(matrix) != tree.leaves - 1:
        raise ValueError(f"{title} has {len(matrix)} rows, but Z has {tree.leaves - 1}")
    return matrix


def as_depth(depth: float, tree: Dendrogram) -> int:
    if depth < 0 or depth != np.floor(depth):
        raise ValueError(f"the depth must be a nonnegative integer, not {depth}")
    return int(min(depth, tree.leaves))


def as_condensed(distances: ArrayLike, name: str) -> tuple[Floats, int]:
    """Return the distances, and the number of observations that they are between."""
    vector = as_floats(distances, name)
    if vector.ndim != 1 or not vector.size:
        raise ValueError(
            f"{name} must be a vector of condensed distances, not shape {vector.shape}"
        )
    return vector, observations(vector.size)
