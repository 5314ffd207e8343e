"""What `kmeans` and `fuzzy_cmeans` share: reading their arguments, and a result with centres."""

import numbers
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clustrs._arrays import Floats, as_doubles
from clustrs._clustrs import kmeans as engine
from clustrs._extras import require
from clustrs._kmeans.rows import Rows
from clustrs._tables.distances import may_be_distances
from clustrs._tables.names import Names
from clustrs._tables.partition import Partition
from clustrs._tables.recipe import Recipe, Standardize
from clustrs._tables.scaling import Scaling
from clustrs._tables.table import Of, Table, TableLike, read_table, read_weights
from clustrs._warnings import warn_user

_METRIC_ALIASES = {"correlation": "pearson", "sqeuclidean": "euclidean"}


def whole_number(value: Any, name: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not least <= int(value) < 2**64:
        raise ValueError(f"{name} must be at least {least} and below 2**64, not {value}")
    return int(value)


def tolerance(value: float) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"tol must be a number, not {value!r}")
    if not value >= 0:
        raise ValueError(f"tol must be 0 or more, not {value}")
    return float(value)


@dataclass(frozen=True, eq=False)
class Problem:
    """A table, standardised if the caller asked, and all that a result remembers about it."""

    table: Table
    rows: Rows
    recipe: Recipe
    scaling: Scaling

    @classmethod
    def read(
        cls,
        data: TableLike,
        metric: str,
        weights: ArrayLike | None,
        of: Of,
        standardize: Standardize | None,
        names: Any,
    ) -> Problem:
        if not isinstance(metric, str):
            raise TypeError(f"metric must be 'euclidean', 'cosine' or 'pearson', not {metric!r}")
        metric = _METRIC_ALIASES.get(metric.lower(), metric.lower())
        recipe = Recipe("kmeans").updated(metric, {}, of=of, standardize=standardize, names=names)
        table = counted = recipe.read(data, names)
        recipe = replace(recipe.fitted_to(table, metric), square_is_data=may_be_distances(table))
        if recipe.square_is_data and table.names_both_sides_alike():
            warn_user(
                "the table looks like a distance matrix, but its rows are clustered as data; "
                "for distances, use hclust(table, metric='precomputed')"
            )
        if weights is not None:
            weights = read_weights(weights, table.observations)
            if recipe.standardize and weights.any() and not weights.all():
                names = Names(list(compress(table.observations.values, weights)))
                counted = replace(table, values=table.values[weights != 0], observations=names)
        scaling = Scaling.fit(counted, recipe.standardize)
        table = scaling.apply(table)
        return cls(table, Rows(table.values, weights, metric), recipe, scaling)

    def start(self, init: TableLike, k: int) -> Floats:
        """The caller's centres, one in each row. A frame's columns are matched by name."""
        centres = read_table(init, variables=self.table.variables, what="init").values
        if len(centres) != k:
            raise ValueError(f"init has {len(centres)} centres, but k is {k}")
        return centres


class CentredPartition(Partition):
    """A partition in which each observation belongs to its nearest centre."""

    def __init__(
        self,
        problem: Problem,
        labels: ArrayLike,
        centers: NDArray[np.float64],
        n_iter: int,
        converged: bool,
    ) -> None:
        super().__init__(labels, problem.table.observations, k=len(centers), recipe=problem.recipe)
        self.centers = centers
        """One row for each cluster, in standardised units if the table was standardised."""
        self.n_iter = n_iter
        """The iterations that the best start took."""
        self.converged = converged
        """Whether it stopped by itself, and not at ``max_iter``."""
        self._variables = problem.table.variables
        self._scaling = problem.scaling
        self._metric_name = problem.rows.metric

    def distances(self, new_rows: TableLike) -> NDArray[np.float64]:
        """Each observation's distance to its nearest centre: Euclidean, 1 - cosine or 1 - r."""
        table = self._read(new_rows)
        with table.naming_errors():
            return engine.nearest(
                Rows(table.values, metric=self._metric_name), self._readable_centers()
            )[1]

    def centers_to_pandas(self) -> Any:
        """The centres as a pandas frame, with the variables' names as its columns."""
        frame = require("pandas", "tables").DataFrame
        centers = frame(self.centers, columns=self._variables.to_pandas(), copy=True)
        return centers.rename_axis("cluster")

    def _readable_centers(self) -> NDArray[np.float64]:
        # An array that was unpickled from a shared buffer may be misaligned.
        return as_doubles(self.centers, "centers")

    def _read(self, new_rows: TableLike) -> Table:
        table = self._recipe.read(new_rows, variables=self._variables, what="new_rows")
        return self._scaling.apply(table)

    def _describe(self, objective: str) -> str:
        ending = "" if self.converged else f", not converged in {self.n_iter} iterations"
        return f"{super().__repr__()[:-1]}; {objective}{ending}>"


def warn_if_empty(weights: ArrayLike, k: int) -> None:
    """Takes the clusters' weights once only a lack of distinct rows can leave one empty."""
    if (filled := np.count_nonzero(weights)) < k:
        warn_user(
            f"only {filled} observations are distinct, so {k - filled} of the {k} clusters "
            "stay empty; ask for fewer",
            RuntimeWarning,
        )
