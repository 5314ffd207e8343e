"""Questions about linkage matrices, inconsistency matrices and labels."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clustrs._arrays import as_doubles
from clustrs._clustrs.tree import Dendrogram, same_groups
from clustrs._scipy.inputs import as_condensed, as_tree, ensure_four_columns, ensure_not_negative
from clustrs._warnings import cluster_warning


def is_valid_linkage(
    Z: ArrayLike, warning: bool = False, throw: bool = False, name: str | None = None
) -> bool:
    """Return whether `Z` is a float64 linkage matrix of a tree with no negative or NaN height.

    If it is not, `throw` raises the reason as a TypeError or ValueError, or else `warning` issues
    it as a ClusterWarning. Both call the matrix by `name`.

    Examples
    --------
    >>> is_valid_linkage([[0, 1, 1.0, 2]]), is_valid_linkage([[0, 7, 1.0, 2]])
    (True, False)
    """

    def check(matrix: NDArray[np.float64], title: str) -> None:
        ensure_not_negative(matrix, title, {2: "distances", 3: "counts"})
        try:
            Dendrogram(matrix)
        except ValueError as error:
            raise ValueError(str(error).replace("linkage matrix", title, 1)) from None

    return _passes(Z, "linkage matrix", check, warning, throw, name)


def is_valid_im(
    R: ArrayLike, warning: bool = False, throw: bool = False, name: str | None = None
) -> bool:
    """Return whether `R` is a float64 inconsistency matrix with no negative statistic.

    The other arguments are those of `is_valid_linkage`.

    Examples
    --------
    >>> is_valid_im([[1.0, 0, 1, 0]])
    True
    """

    def check(matrix: NDArray[np.float64], title: str) -> None:
        ensure_not_negative(matrix, title, {0: "means", 1: "standard deviations", 2: "counts"})

    return _passes(R, "inconsistency matrix", check, warning, throw, name)


def _passes(
    data: ArrayLike,
    kind: str,
    check: Callable[[NDArray[np.float64], str], None],
    warning: bool,
    throw: bool,
    name: str | None,
) -> bool:
    title = f"{kind} {name!r}" if name else kind
    try:
        if (dtype := np.asarray(data).dtype).char != "d":
            raise TypeError(f"{title} must contain doubles, not {dtype}")
        matrix = as_doubles(data, title)
        ensure_four_columns(matrix, title)
        check(matrix, title)
    except (TypeError, ValueError) as error:
        if throw:
            raise
        if warning:
            warnings.warn(str(error), cluster_warning(), stacklevel=3)
        return False
    return True


def is_monotonic(Z: ArrayLike) -> np.bool_:
    """Return whether the heights in `Z` never fall from one row to the next.

    Examples
    --------
    >>> bool(is_monotonic([[0, 1, 10, 2], [2, 3, 9, 3]]))
    False
    """
    heights = as_tree(Z).linkage_matrix()[:, 2]
    return (heights[1:] >= heights[:-1]).all()


def num_obs_linkage(Z: ArrayLike) -> int:
    """Return the number of observations in the tree `Z`.

    Examples
    --------
    >>> num_obs_linkage([[0, 1, 1, 2]])
    2
    """
    return as_tree(Z).leaves


def correspond(Z: ArrayLike, Y: ArrayLike) -> bool:
    """Return whether the tree `Z` and the condensed distances `Y` have as many observations.

    Examples
    --------
    >>> correspond([[0, 1, 1, 2]], [1, 2, 3])
    False
    """
    return as_tree(Z).leaves == as_condensed(Y, "Y")[1]


def is_isomorphic(T1: ArrayLike, T2: ArrayLike) -> np.bool_:
    """Return whether two vectors of labels make the same groups.

    Examples
    --------
    >>> bool(is_isomorphic([1, 7, 1], [2, 3, 2])), bool(is_isomorphic([1, 2, 3, 4], [1, 2, 1, 2]))
    (True, False)
    """
    first, second = np.asarray(T1), np.asarray(T2)
    if first.ndim != 1 or first.shape != second.shape:
        shapes = f"{first.shape} and {second.shape}"
        raise ValueError(f"T1 and T2 must be vectors of one length, not of shapes {shapes}")
    return np.bool_(same_groups(_as_integers(first), _as_integers(second)))


def _as_integers(labels: NDArray[Any]) -> NDArray[np.int64]:
    codes = labels if labels.dtype.kind in "biu" else np.unique(labels, return_inverse=True)[1]
    return codes.astype(np.int64, order="C")
