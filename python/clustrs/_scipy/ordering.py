"""The order of a tree's leaves."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clustrs._arrays import as_floats
from clustrs._linkage import defined_distances, warn_if_distances
from clustrs._metrics import MetricLike
from clustrs._scipy.inputs import as_condensed, as_tree
from clustrs.distance import squareform


def leaves_list(Z: ArrayLike) -> NDArray[np.int32]:
    """Return the observations from left to right, as `dendrogram` draws them.

    Examples
    --------
    >>> leaves_list([[0, 1, 1, 2], [2, 3, 5, 3]]).tolist()
    [2, 0, 1]
    """
    return as_tree(Z).leaf_order().astype(np.int32)


def optimal_leaf_ordering(
    Z: ArrayLike, y: ArrayLike, metric: MetricLike = "euclidean"
) -> NDArray[np.float64]:
    """Return `Z` with children swapped so that neighbouring leaves are as close as they can be.

    The sum of the distances between neighbours is the least of all the orders that the tree
    allows. Needs the distances and up to one more copy of them, and O(n³) time at worst.

    Parameters
    ----------
    Z : array of shape (n - 1, 4)
        A linkage matrix.
    y : array
        Condensed distances, or a table of observations.
    metric : str or callable
        For a table, a metric of `pdist`, or ``"precomputed"`` for a square matrix of distances.

    Examples
    --------
    >>> Z = optimal_leaf_ordering([[0, 1, 1, 2], [2, 3, 5, 3]], [[0], [1], [6]])
    >>> leaves_list(Z).tolist()
    [2, 1, 0]
    """
    tree = as_tree(Z)
    y = as_floats(y, "y")
    if y.ndim == 2 and metric == "precomputed":
        y = squareform(y)
    elif y.ndim == 2:
        warn_if_distances(y)
        y = defined_distances(y, metric, {})
    return tree.optimally_ordered(as_condensed(y, "y")[0]).linkage_matrix()
