"""Report tables: which variables separate the groups, and how many groups there are."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from clustrs._clustrs import assess
from clustrs._extras import require
from clustrs._metrics import MetricLike
from clustrs._tables.distances import Distances, as_distances, names_of
from clustrs._tables.hierarchical import grow, plan
from clustrs._tables.labels import read_labels
from clustrs._tables.partition import Partition
from clustrs._tables.recipe import Missing, Recipe, Standardize
from clustrs._tables.scaling import standardized
from clustrs._tables.silhouettes import Silhouette
from clustrs._tables.table import Of, Table, TableLike
from clustrs._tables.tree import group_count

_ANOVA_COLUMNS = ["cluster_ms", "cluster_df", "error_ms", "error_df", "F", "p", "eta_squared"]
_KMEANS_ARGUMENTS = ("init", "n_init", "max_iter", "tol", "algorithm")


def anova(
    table: TableLike,
    partition: Partition | ArrayLike,
    *,
    of: Of | None = None,
    names: Any = None,
    standardize: Standardize | Literal[False] | None = None,
) -> Any:
    """Show which variables separate the groups: a one-way ANOVA of each, as SPSS prints.

    Clusters are chosen to differ, so ``p`` is no test for the variables that made them: use ``F``
    to rank those. Each variable uses the observations in which it is not missing.

    Parameters
    ----------
    table : array or frame
        It may have other variables than those that were clustered.
    partition, of, names, standardize
        As for `silhouette`. Standardisation changes the mean squares only.

    Returns
    -------
    pandas.DataFrame
        One row for each variable: the mean squares and degrees of freedom between groups
        (``cluster_ms``, ``cluster_df``) and within (``error_ms``, ``error_df``), ``F``, ``p``, and
        the share of its variance that lies between groups (``eta_squared``).

    Examples
    --------
    >>> anova([[0], [1], [10], [11]], [0, 0, 1, 1])["F"].tolist()
    [200.0]
    """
    pandas = require("pandas", "tables")
    labels = read_labels(partition)
    recipe = labels.recipe.updated(None, {}, of=of, names=names, standardize=standardize)
    data = standardized(recipe.read(table, names), recipe.standardize)
    codes = labels.along(data.observations).codes
    with data.naming_errors():
        rows = assess.anova(data.values, codes)
    report = pandas.DataFrame(rows, data.variables.to_pandas(), _ANOVA_COLUMNS)
    return report.astype({"cluster_df": np.int64, "error_df": np.int64})


def choose_k(
    data: TableLike | Distances,
    ks: Iterable[int] | None = None,
    method: str = "ward",
    metric: MetricLike | None = None,
    *,
    of: Of | None = None,
    names: Any = None,
    standardize: Standardize | None = None,
    missing: Missing | None = None,
    squared: bool | None = None,
    beta: float | None = None,
    seed: int = 0,
    **arguments: Any,
) -> Any:
    """Cluster into each number of groups in `ks`, and score the results.

    No one column decides. In particular, the best silhouette often comes from splitting off one
    outlier, which shows as a ``smallest_cluster`` of 1. Each k costs one `silhouette`.

    Parameters
    ----------
    data : array, frame or Distances
    ks : iterable of int, default 2 to 10
    method : str
        A method of `hclust`, whose one tree is then cut at each k; or ``"kmeans"``.
    metric, of, names, standardize, missing, squared, beta
        As for `hclust`.
    seed : int
        For k-means.
    **arguments
        The metric's arguments, or those of `kmeans` such as ``n_init``.

    Returns
    -------
    pandas.DataFrame
        Indexed by k: the mean ``silhouette`` under the metric, ``calinski_harabasz`` (for both,
        higher is better), the within-cluster sum of squares ``within_ss``, and the size of the
        ``smallest_cluster``. The middle two are Euclidean whatever the metric, leave out missing
        cells, and are NaN for `Distances`.

    Examples
    --------
    >>> choose_k([[0], [1], [10], [11]], [1, 2, 3])["within_ss"].round(9).tolist()
    [101.0, 1.0, 0.5]
    """
    pandas = require("pandas", "tables")
    fitting: dict[str, Any] = {"seed": seed}
    if method == "kmeans":
        fitting |= {name: arguments.pop(name) for name in _KMEANS_ARGUMENTS if name in arguments}
    settings = {"of": of, "names": names, "standardize": standardize, "missing": missing}
    rule = {"method": method, "squared": squared, "beta": beta}
    observed, recipe = plan(data, metric, arguments, None, settings | rule)
    count = len(names_of(observed))
    if ks is not None and not isinstance(ks, Iterable):
        raise TypeError(f"ks must be several numbers of groups, such as range(2, 9), not {ks!r}")
    ks = [group_count(k, count) for k in (range(2, min(11, count)) if ks is None else ks)]

    measured = observed
    if (
        isinstance(observed, Table)
        and method != "kmeans"
        and (observed.has_gaps() or not recipe.is_native)
    ):
        # The tree needs these stored anyway.
        measured = as_distances(observed, recipe)
    rows = []
    for partition in _partitions(measured, recipe, ks, fitting):
        labels, sizes = read_labels(partition), partition.sizes
        width = Silhouette(measured, labels, recipe).mean if np.count_nonzero(sizes) > 1 else np.nan
        sums = (
            assess.dispersion(observed.values, labels.codes)
            if isinstance(observed, Table)
            else (np.nan, np.nan)
        )
        rows.append((width, *sums, sizes.min()))
    columns = ["silhouette", "calinski_harabasz", "within_ss", "smallest_cluster"]
    return pandas.DataFrame(rows, pandas.Index(ks, name="k"), columns)


def _partitions(
    observed: Table | Distances, recipe: Recipe, ks: list[int], fitting: dict[str, Any]
) -> Iterator[Partition]:
    if recipe.method != "kmeans":
        yield from map(grow(observed, recipe).cut, ks)
        return
    if isinstance(observed, Distances):
        raise ValueError("k-means needs the table itself, not its distances")
    # Imported late, because k-means builds on this package.
    from clustrs._kmeans import kmeans

    for k in ks:
        with observed.naming_errors():
            partition = kmeans(observed.values, k, metric=str(recipe.metric), **fitting)
        yield partition
