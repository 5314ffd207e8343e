"""SciPy's shorthands for `linkage`."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clustrs._arrays import as_floats
from clustrs._linkage import linkage
from clustrs._metrics import MetricLike
from clustrs._scipy.cuts import fcluster
from clustrs.distance import pdist


def single(y: ArrayLike) -> NDArray[np.float64]:
    """Return ``linkage(y, "single")``, which compares clusters by their closest pair."""
    return linkage(y, "single")


def complete(y: ArrayLike) -> NDArray[np.float64]:
    """Return ``linkage(y, "complete")``, which compares clusters by their farthest pair."""
    return linkage(y, "complete")


def average(y: ArrayLike) -> NDArray[np.float64]:
    """Return ``linkage(y, "average")``, which compares clusters by their mean pair (UPGMA)."""
    return linkage(y, "average")


def weighted(y: ArrayLike) -> NDArray[np.float64]:
    """Return ``linkage(y, "weighted")``, which compares clusters by their halves' mean (WPGMA)."""
    return linkage(y, "weighted")


def centroid(y: ArrayLike) -> NDArray[np.float64]:
    """Return ``linkage(y, "centroid")``, which compares clusters by their means (UPGMC)."""
    return linkage(y, "centroid")


def median(y: ArrayLike) -> NDArray[np.float64]:
    """Return ``linkage(y, "median")``, which compares clusters by their midpoints (WPGMC)."""
    return linkage(y, "median")


def ward(y: ArrayLike) -> NDArray[np.float64]:
    """Return ``linkage(y, "ward")``, which compares clusters by the rise in variance."""
    return linkage(y, "ward")


def fclusterdata(
    X: ArrayLike,
    t: float,
    criterion: str = "inconsistent",
    metric: MetricLike = "euclidean",
    depth: int = 2,
    method: str = "single",
    R: ArrayLike | None = None,
) -> NDArray[np.int32]:
    """Return `fcluster` of the `linkage` of the rows of `X`. Any method may go with any metric.

    Examples
    --------
    >>> fclusterdata([[0], [1], [10]], 2, "maxclust").tolist()
    [1, 1, 2]
    """
    table = as_floats(X, "X")
    if table.ndim != 2:
        raise TypeError(f"X must be a table with a row for each observation, not {table.shape}")
    if method in ("centroid", "median", "ward") and metric not in ("euclidean", "precomputed"):
        # `linkage` refuses these from observations, but SciPy's shorthand does not.
        table = pdist(table, metric)
    return fcluster(linkage(table, method, metric), t, criterion, depth, R)
