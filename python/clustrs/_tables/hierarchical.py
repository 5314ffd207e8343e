"""Hierarchical clustering of a table."""

from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from clustrs._clustrs import assess, linkage
from clustrs._metrics import MetricLike
from clustrs._tables.distances import Distances, as_distances, is_flat, names_of, observe
from clustrs._tables.recipe import Missing, Recipe, Standardize
from clustrs._tables.table import Of, Table, TableLike, naming_errors, read_weights
from clustrs._tables.tree import Tree


def hclust(
    data: TableLike | Distances,
    method: str = "complete",
    metric: MetricLike | None = None,
    *,
    of: Of | None = None,
    names: Any = None,
    standardize: Standardize | None = None,
    missing: Missing | None = None,
    squared: bool | None = None,
    beta: float | None = None,
    weights: ArrayLike | None = None,
    **metric_arguments: Any,
) -> Tree:
    """Cluster the rows or columns of a table, or `Distances`, into a tree.

    Any method goes with any metric, as in R and SPSS. Ties are broken as SciPy breaks them. Takes
    O(n² d) time at most. With missing cells, all distances are stored: 4 n² bytes.

    Parameters
    ----------
    data : array, frame or Distances
        A table as for `dist`. A flat array is condensed distances, as for `linkage`.
    method : str
        ``"single"``, ``"complete"``, ``"average"``, ``"weighted"``, ``"ward"``, ``"centroid"`` or
        ``"median"`` as in SciPy; ``"within"`` (SPSS's within-groups); ``"flexible"``; or R's
        ``"mcquitty"``, ``"ward.D2"`` or ``"ward.D"``.
    metric, of, names, standardize, missing, **metric_arguments
        As for `dist`.
    squared : bool, optional
        Makes Ward, centroid and median update the distances as given, taking them to be squares
        already, as R's ``ward.D``, ``centroid`` and ``median`` and SPSS do. By default it is true
        for ``metric="sqeuclidean"``.
    beta : float, default -0.25
        For ``"flexible"``.
    weights : array_like, optional
        Each observation's starting size. A row of a table stands for that many equal rows.
        Distances are taken to be those between clusters of these sizes already, as with R's
        ``members``. The two readings differ for Ward and within-groups only.

    Raises
    ------
    ValueError
        As for `dist`; and if no `metric` is stated for a table that looks like a distance matrix.

    Examples
    --------
    >>> patients = [[11, 10, 1], [13, 13, 3], [2, 4, 10], [1, 3, 9]]
    >>> tree = hclust(patients, "average", "manhattan")
    >>> tree.heights.tolist(), tree.cut(k=2).labels.tolist()
    ([3.0, 7.0, 26.0], [0, 0, 1, 1])
    """
    settings = {"of": of, "names": names, "standardize": standardize, "missing": missing}
    rule = {"method": method, "squared": squared, "beta": beta}
    return grow(*plan(data, metric, metric_arguments, weights, settings | rule))


def plan(
    data: Any,
    metric: MetricLike | None,
    metric_arguments: dict[str, Any],
    weights: ArrayLike | None,
    settings: dict[str, Any],
) -> tuple[Table | Distances, Recipe]:
    """Read the arguments of `hclust`, or of a function that clusters as it does."""
    if is_flat(data):
        data, settings = Distances(data, settings["names"]), settings | {"names": None}
    start = data._recipe if isinstance(data, Distances) else Recipe()
    recipe = start.updated(metric, metric_arguments, **settings)
    if isinstance(data, Distances):
        ensure_same_measure(data, metric, metric_arguments, settings)
        if settings["names"] is not None:
            data = Distances(data.condensed, settings["names"], recipe=start)
        recipe = replace(recipe, metric=start.metric)
    if recipe.method != "kmeans":
        recipe.native_method()  # A misspelt name should not have to wait for the distances.
    observed, recipe = observe(data, recipe, settings["names"], metric)
    sizes = None if weights is None else read_weights(weights, names_of(observed)).copy()
    return observed, replace(recipe, weights=sizes)


def ensure_same_measure(
    distances: Distances, metric: Any, metric_arguments: dict[str, Any], settings: dict[str, Any]
) -> None:
    """Refuse settings that could only apply to the table that `distances` came from."""
    stated = {"metric": None if metric == "precomputed" else metric}
    stated |= {name: settings.get(name) for name in ("of", "standardize")}
    differ = [name for name, value in stated.items() if value and value != getattr(distances, name)]
    if differ or metric_arguments:
        raise ValueError(
            f"{[*differ, *metric_arguments][0]}= cannot apply, because these are distances "
            "already; pass it to dist(), or pass the table (one variable as x[:, None])"
        )


def grow(observed: Table | Distances, recipe: Recipe) -> Tree:
    method, weights, names = recipe.native_method(), recipe.weights, names_of(observed)
    if isinstance(observed, Table) and recipe.is_native:
        with observed.naming_errors():
            Z = assess.hclust(observed.values, recipe.native_metric(), method, weights)
    elif isinstance(observed, Table) and weights is not None and method.name in ("ward", "within"):
        raise ValueError(f"weights under {method.name} need a metric by name, not a function")
    else:
        condensed = as_distances(observed, recipe).condensed
        with naming_errors(names, of=recipe.of):
            Z = linkage.linkage(condensed, None, method, weights)
    return Tree(Z, names, recipe=recipe)
