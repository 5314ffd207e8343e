"""Silhouette widths."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clustrs._clustrs import assess
from clustrs._extras import require
from clustrs._metrics import MetricLike
from clustrs._tables.distances import Distances, as_distances, is_flat, names_of, observe
from clustrs._tables.hierarchical import ensure_same_measure
from clustrs._tables.labels import Labels, read_labels
from clustrs._tables.partition import Partition
from clustrs._tables.recipe import Made, Missing, Recipe, Standardize
from clustrs._tables.table import Of, Table, TableLike, naming_errors


class Silhouette(Made):
    """How well each observation fits its group, from `silhouette`."""

    def __init__(self, observed: Table | Distances, labels: Labels, recipe: Recipe) -> None:
        if isinstance(observed, Table) and recipe.is_native:
            with observed.naming_errors():
                widths, nearest = assess.silhouette(
                    observed.values, recipe.native_metric(), labels.codes
                )
        else:
            distances = as_distances(observed, recipe)
            with naming_errors(labels.names, of=recipe.of):
                widths, nearest = assess.silhouette(distances.condensed, None, labels.codes)
        self.widths: NDArray[np.float64] = widths
        """From -1 (nearer to another group) to 1; 0 for an observation alone in its group."""
        self.labels: NDArray[Any] = labels.groups[labels.codes]
        """Each observation's group."""
        self.neighbors: NDArray[Any] = labels.groups[nearest]
        """The other group that each observation is nearest to, on average."""
        self._names, self._recipe = labels.names, recipe

    @property
    def mean(self) -> float:
        """The mean width."""
        return float(self.widths.mean())

    def to_pandas(self) -> Any:
        """A pandas frame of each observation's ``cluster``, ``neighbor`` and ``width``."""
        columns = {"cluster": self.labels, "neighbor": self.neighbors, "width": self.widths}
        return require("pandas", "tables").DataFrame(columns, self._names.to_pandas())

    def __repr__(self) -> str:
        return (
            f"<Silhouette of {len(self.widths)} {self.of}: mean width {self.mean:.3f}, "
            f"{np.count_nonzero(self.widths < 0)} negative; metric={self.metric!r}>"
        )


def silhouette(
    data: TableLike | Distances,
    partition: Partition | ArrayLike,
    metric: MetricLike | None = None,
    *,
    of: Of | None = None,
    names: Any = None,
    standardize: Standardize | Literal[False] | None = None,
    missing: Missing | None = None,
    **metric_arguments: Any,
) -> Silhouette:
    """Measure how much nearer each observation is to its own group than to the next.

    A width is ``(b - a) / max(a, b)``, where ``a`` is the mean distance to the rest of the
    observation's group and ``b`` that to the nearest other group (Rousseeuw 1987). From a table it
    takes O(n² d) time and linear memory: no distances are stored.

    Parameters
    ----------
    data : array, frame or Distances
        A flat array is condensed distances, as for `hclust`.
    partition : Partition or array_like
        Labels may be numbers, text or categories. Where both they and `data` have names, they are
        matched by name.
    metric, of, names, standardize, missing, **metric_arguments
        As for `dist`. Each defaults to the way that `partition` was made; ``standardize=False``
        turns that off.

    Examples
    --------
    >>> round(silhouette([[0], [1], [10], [11]], ["a", "a", "b", "b"]).mean, 4)
    0.8997
    """
    labels = read_labels(partition)
    if is_flat(data):
        data = Distances(data, names)
    settings = {"of": of, "names": names, "standardize": standardize, "missing": missing}
    if isinstance(data, Distances):
        ensure_same_measure(data, metric, metric_arguments, settings)
        recipe = data._recipe
    else:
        start = Recipe(of=labels.recipe.of, names_column=labels.recipe.names_column)
        start = start if metric == "precomputed" else labels.recipe
        recipe = start.updated(metric, metric_arguments, **settings)
    observed, recipe = observe(data, recipe, names, metric)
    return Silhouette(observed, labels.along(names_of(observed)), recipe)
