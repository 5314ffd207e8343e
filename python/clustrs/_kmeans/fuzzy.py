"""Fuzzy c-means on a table."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clustrs._clustrs import kmeans as engine
from clustrs._extras import require
from clustrs._kmeans.problem import (
    CentredPartition,
    Problem,
    tolerance,
    warn_if_empty,
    whole_number,
)
from clustrs._kmeans.rows import Rows
from clustrs._tables.recipe import Standardize
from clustrs._tables.table import Of, TableLike
from clustrs._warnings import warn_user
from clustrs.distance import pdist

# Two clusters are one if no row's memberships of them differ by more than this over k.
_ALIKE_WITHIN = 0.02


class FuzzyPartition(CentredPartition):
    """The result of `fuzzy_cmeans`. Its labels are the clusters of greatest membership.

    Attributes
    ----------
    memberships : array of shape (observations, k)
        Each row adds up to 1.
    centers : array of shape (k, variables)
        The means, weighted by the memberships to the power `m`.
    objective : float
        The sum of weight * membership ** m * squared distance (or 1 - cosine, or 1 - r).
    m : float
        The fuzziness.
    n_iter : int
        How often the centres moved.
    converged : bool
        Whether it stopped by itself, and not at ``max_iter``.
    """

    memberships: NDArray[np.float64]
    objective: float
    m: float

    def memberships_to_pandas(self) -> Any:
        """The memberships as a pandas frame, indexed by name."""
        frame = require("pandas", "tables").DataFrame
        return frame(self.memberships, self._names.to_pandas(), copy=True)

    def predict_memberships(self, new_rows: TableLike) -> NDArray[np.float64]:
        """The memberships of new observations, whose columns are matched by name."""
        table = self._read(new_rows)
        rows = Rows(table.values, metric=self._metric_name)
        with table.naming_errors():
            return engine.fit_fuzzy(
                rows, len(self.centers), self.m, centres=self._readable_centers()
            )[0]

    def predict(self, new_rows: TableLike) -> NDArray[np.int64]:
        """Each new observation's cluster of greatest membership."""
        labels: NDArray[np.int64] = self.predict_memberships(new_rows).argmax(axis=1)
        return labels

    def __repr__(self) -> str:
        return self._describe(f"m={self.m:g}, objective {self.objective:.6g}")


def fuzzy_cmeans(
    table: TableLike,
    k: int,
    m: float = 2.0,
    *,
    init: TableLike | None = None,
    max_iter: int = 1000,
    tol: float = 1e-6,
    metric: str = "euclidean",
    weights: ArrayLike | None = None,
    seed: int = 0,
    of: Of = "rows",
    standardize: Standardize | None = None,
    names: Any = None,
) -> FuzzyPartition:
    """Find `k` centres, and each observation's degree of membership in their clusters.

    An iteration takes O(observations * variables * k) time.

    Parameters
    ----------
    table, k, metric, weights, seed, of, standardize, names
        As in `kmeans`.
    m : float
        The fuzziness, above 1. Near 1 the clusters are crisp. Many variables need a low `m`.
    init : array of shape (k, variables), optional
        The first centres, whose order the result keeps. By default, those that `kmeans` finds.
    max_iter : int
        The most moves of the centres.
    tol : float
        Stop once no membership changes by more than this.

    Warns
    -----
    RuntimeWarning
        If two centres end in one place, which means that `m` is too high for the data; or if
        fewer than `k` observations are distinct.

    Examples
    --------
    >>> import clustrs
    >>> found = clustrs.fuzzy_cmeans([[0], [1], [5.5], [10], [11]], 2, init=[[0], [11]])
    >>> found.memberships[:, 0].round(2).tolist()
    [0.99, 1.0, 0.5, 0.0, 0.01]
    """
    k = whole_number(k, "k", 1)
    problem = Problem.read(table, metric, weights, of, standardize, names)
    start = None if init is None else problem.start(init, k)
    with problem.table.naming_errors():
        memberships, centers, objective, n_iter, converged = engine.fit_fuzzy(
            problem.rows,
            k,
            m,
            centres=start,
            max_iterations=whole_number(max_iter, "max_iter", 0),
            tolerance=tolerance(tol),
            seed=whole_number(seed, "seed", 0),
        )
    found = FuzzyPartition(problem, memberships.argmax(axis=1), centers, n_iter, converged)
    found.memberships, found.objective, found.m = memberships, objective, float(m)
    if objective == 0:
        warn_if_empty(np.bincount(found.labels, problem.rows.weights), k)
    elif k > 1 and _has_twins(memberships, centers):
        warn_user(
            f"centres have run together, so that their clusters share all members alike; "
            f"m={m:g} is too fuzzy for this table: try {1 + (m - 1) / 4:g}, or a lower k",
            RuntimeWarning,
        )
    return found


def _has_twins(memberships: NDArray[np.float64], centers: NDArray[np.float64]) -> bool:
    k = len(centers)
    first, second = np.transpose(np.triu_indices(k, 1))[pdist(centers).argmin()]
    return bool(abs(memberships[:, first] - memberships[:, second]).max() * k < _ALIKE_WITHIN)
