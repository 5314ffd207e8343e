"""Numbers that describe a tree's merges."""

import operator
from typing import overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clustrs._scipy.inputs import as_condensed, as_depth, as_statistics, as_tree


@overload
def cophenet(Z: ArrayLike, Y: None = None) -> NDArray[np.float64]: ...
@overload
def cophenet(Z: ArrayLike, Y: ArrayLike) -> tuple[np.float64, NDArray[np.float64]]: ...
def cophenet(
    Z: ArrayLike, Y: ArrayLike | None = None
) -> NDArray[np.float64] | tuple[np.float64, NDArray[np.float64]]:
    """Return the height at which each pair of observations joins, in condensed order.

    Given the condensed distances `Y`, return their correlation with those heights first. It is NaN
    if either is constant. Takes O(n²) time and memory.

    Examples
    --------
    >>> cophenet([[0, 1, 1, 2], [2, 3, 5, 3]]).tolist()
    [1.0, 5.0, 5.0]
    """
    tree = as_tree(Z)
    if Y is None:
        return tree.cophenetic_distances()
    correlation = tree.cophenetic_correlation(as_condensed(Y, "Y")[0])
    return np.float64(correlation), tree.cophenetic_distances()


def inconsistent(Z: ArrayLike, d: int = 2) -> NDArray[np.float64]:
    """Compare each merge's height with those in the `d` levels from it down.

    The columns are the mean, standard deviation and number of those heights, and the merge's own
    z-score among them: its inconsistency coefficient.

    Examples
    --------
    >>> inconsistent([[0, 1, 1, 2], [2, 3, 5, 3]]).round(2).tolist()
    [[1.0, 0.0, 1.0, 0.0], [3.0, 2.83, 2.0, 0.71]]
    """
    tree = as_tree(Z)
    return tree.inconsistency(as_depth(d, tree))


def maxdists(Z: ArrayLike) -> NDArray[np.float64]:
    """Return the greatest height at or below each merge.

    Examples
    --------
    >>> maxdists([[0, 1, 10, 2], [2, 3, 9, 3]]).tolist()
    [10.0, 10.0]
    """
    return as_tree(Z).max_heights()


def maxinconsts(Z: ArrayLike, R: ArrayLike) -> NDArray[np.float64]:
    """Return the greatest inconsistency coefficient at or below each merge, from `inconsistent`."""
    return maxRstat(Z, R, 3)


def maxRstat(Z: ArrayLike, R: ArrayLike, i: int) -> NDArray[np.float64]:
    """Return the greatest value at or below each merge in column `i` of ``R = inconsistent(Z)``.

    Examples
    --------
    >>> Z = [[0, 1, 10, 2], [2, 3, 9, 3]]
    >>> maxRstat(Z, inconsistent(Z), 0).tolist()
    [10.0, 10.0]
    """
    tree = as_tree(Z)
    statistics = as_statistics(R, tree)
    if not hasattr(i, "__index__"):
        raise TypeError(f"i must be an integer, not {i!r}")
    if not 0 <= i <= 3:
        raise ValueError(f"i must be one of R's columns, 0 to 3, not {i}")
    return tree.subtree_maxima(statistics[:, operator.index(i)].copy())
