"""SciPy's `linkage`."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clustrs._arrays import Floats
from clustrs._clustrs import linkage as _native
from clustrs._clustrs.tree import Dendrogram
from clustrs._metrics import MetricLike, ensure_defined, is_python_metric, native_metric
from clustrs._warnings import cluster_warning
from clustrs.distance import as_table, pdist, squareform


def linkage(
    y: ArrayLike,
    method: str = "single",
    metric: MetricLike = "euclidean",
    optimal_ordering: bool = False,
    *,
    beta: float | None = None,
    **kwargs: Any,
) -> NDArray[np.float64]:
    """Cluster agglomeratively, and return SciPy's linkage matrix.

    Parameters
    ----------
    y : array_like
        An (n, d) table of observations, a condensed vector of distances as from `pdist`, or, with
        ``metric="precomputed"``, a square distance matrix.
    method : str
        SciPy's ``single``, ``complete``, ``average``, ``weighted``, ``centroid``, ``median`` or
        ``ward``; ``within`` (SPSS's within-groups); ``flexible``; or R's ``mcquitty``,
        ``ward.D2`` or ``ward.D``.
    metric : str or callable
        Anything that `pdist` takes, or ``precomputed``. Condensed distances ignore it. On
        observations, centroid, median and ward need ``euclidean``.
    optimal_ordering : bool
        Whether to flip branches so that the sum of distances between adjacent leaves is least.
    beta : float
        For ``flexible``: at least -1 and below 1. The default is -0.25.
    **kwargs
        The metric's arguments: ``w``, ``p``, ``r``, ``V`` or ``VI``.

    Returns
    -------
    (n - 1, 4) ndarray
        Row k joins the clusters in its first two columns, at the height in its third, into
        cluster n + k, whose size is its fourth.

    Raises
    ------
    ValueError
        If a value is not finite or a distance is undefined. The message names the row.
    MemoryError
        If the job cannot fit. The message gives the size needed.

    Examples
    --------
    >>> linkage([[11, 10, 1], [13, 13, 3], [2, 4, 10], [1, 3, 9]], "complete", "manhattan")
    array([[ 2.,  3.,  3.,  2.],
           [ 0.,  1.,  7.,  2.],
           [ 4.,  5., 28.,  4.]])
    """
    if beta is None and not kwargs and not optimal_ordering:
        plain = _native.linkage_if_plain(y, method, metric)
        if plain is not None:
            return plain
    rule = _native.Method(str(method), beta=beta)
    data, native = as_table(y, "y"), None
    if data.ndim not in (1, 2):
        raise ValueError(f"y must be condensed distances or a table, but its shape is {data.shape}")
    if kwargs and (data.ndim == 1 or metric == "precomputed"):
        raise TypeError(f"distances are given, so {', '.join(kwargs)} would have no effect")
    if data.ndim == 2 and metric == "precomputed":
        data = squareform(data)
    elif data.ndim == 2:
        if not is_python_metric(metric):
            native = native_metric(str(metric), kwargs)
        if rule.is_geometric and not rule.squared and (not native or native.name != "euclidean"):
            raise ValueError(
                f"method {method!r} needs the euclidean metric, not {metric!r}; "
                "clustrs.hclust allows any, as R does"
            )
        warn_if_distances(data)
        if native is None:
            data = defined_distances(data, metric, kwargs)
    if len(data) < data.ndim:
        raise ValueError("linkage needs at least two observations")
    if not optimal_ordering:
        return _native.linkage(data, native, rule)
    # The distances come first, so that a job too large is refused before any work.
    distances = data if native is None else pdist(data, metric, **kwargs)
    tree = Dendrogram(_native.linkage(data, native, rule))
    return tree.optimally_ordered(distances).linkage_matrix()


def defined_distances(table: Floats, metric: MetricLike, arguments: Mapping[str, Any]) -> Floats:
    """`pdist` for a caller that cannot use a NaN."""
    ensure_defined(table, metric, arguments)
    return pdist(table.astype(np.float64, copy=False), metric, **arguments)


def warn_if_distances(table: Floats) -> None:
    """Warn the caller's caller if a table of observations looks like a distance matrix."""
    if looks_like_distances(table):
        warnings.warn(
            "this symmetric, non-negative, hollow matrix looks like an uncondensed distance "
            "matrix, but is clustered as observations; if it is one, pass metric='precomputed'",
            cluster_warning(),
            stacklevel=3,
        )


def looks_like_distances(table: Floats) -> bool:
    """Whether a table is square, non-negative, and symmetric and hollow up to rounding."""
    if table.shape[0] != table.shape[1] or len(table) < 2:
        return False
    try:
        return bool(squareform(table).min() >= -1e-8)
    except ValueError:
        return False
