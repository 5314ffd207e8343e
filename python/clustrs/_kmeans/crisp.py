"""k-means on a table."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clustrs._clustrs import kmeans as engine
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


class KMeansPartition(CentredPartition):
    """The result of `kmeans`: a `Partition` with centres.

    Attributes
    ----------
    centers : array of shape (k, variables)
        The clusters' means. Under cosine and Pearson distance they are scaled to length 1.
    inertia : float
        The weighted sum of the observations' squared distances to their centres, or of their
        1 - cosine or 1 - r.
    n_iter : int
        The iterations that the best start took.
    converged : bool
        Whether it stopped by itself, and not at ``max_iter``.
    """

    inertia: float

    def predict(self, new_rows: TableLike) -> NDArray[np.int64]:
        """The label of each new observation's nearest centre.

        Columns are matched by name, and standardised as the clustered table's were.
        """
        table = self._read(new_rows)
        with table.naming_errors():
            labels = engine.predict(
                Rows(table.values, metric=self._metric_name), self._readable_centers()
            )
        return labels.astype(np.int64)

    def __repr__(self) -> str:
        return self._describe(f"inertia {self.inertia:.6g}")


def kmeans(
    table: TableLike,
    k: int,
    *,
    init: Literal["k-means++", "random", "spss"] | TableLike = "k-means++",
    n_init: int | Literal["auto"] = "auto",
    max_iter: int = 300,
    tol: float = 0.0,
    algorithm: Literal["lloyd", "hartigan-wong"] = "lloyd",
    metric: str = "euclidean",
    weights: ArrayLike | None = None,
    seed: int = 0,
    of: Of = "rows",
    standardize: Standardize | None = None,
    names: Any = None,
) -> KMeansPartition:
    """Split the observations into `k` clusters around their means.

    An iteration takes O(observations * variables * k) time at worst. A C-ordered float32 or
    float64 array, or a memmap, is read in place.

    Parameters
    ----------
    table : array or frame
        The numbers, none of them missing.
    k : int
        The number of clusters.
    init : "k-means++", "random", "spss" or array of shape (k, variables)
        Greedy k-means++, random observations, the start of SPSS's QUICK CLUSTER, or the centres
        themselves, whose order the labels keep. Give these in standardised units, if any.
    n_init : int or "auto"
        How many random starts to try; the lowest inertia wins. ``"auto"`` is 100 for a small
        table, falling to 1 for a large one. ``"spss"`` and given centres run once.
    max_iter : int
        The most iterations for each start. With 0, observations are only labelled.
    tol : float
        Lloyd's algorithm stops once an iteration lowers the inertia by less than this share of
        it. With 0 it runs until no label changes.
    algorithm : "lloyd" or "hartigan-wong"
        The second is R's default. It often ends lower, and takes longer.
    metric : "euclidean", "cosine" or "pearson"
        The last two cluster the observations' directions or profiles, whatever their size.
    weights : array, optional
        How many times each observation counts. One of weight 0 gets a label and affects nothing.
    seed : int
        For the random starts. The result is the same for any number of threads.
    of : "rows" or "columns"
        Which side of the table holds the observations.
    standardize : str, optional
        How to scale each variable first, as in `hclust`.
    names : column name or sequence, optional
        The rows' names.

    Raises
    ------
    ValueError
        If a cell is missing, the metric is undefined for an observation, a weight is negative or
        there are fewer than `k` observations.

    Warns
    -----
    RuntimeWarning
        If fewer than `k` observations are distinct, so that some clusters stay empty.

    Examples
    --------
    >>> import clustrs
    >>> found = clustrs.kmeans([[0], [1], [10], [11]], 2, init=[[0], [8]])
    >>> found.labels.tolist(), found.centers.tolist(), found.inertia
    ([0, 0, 1, 1], [[0.5], [10.5]], 1.0)
    >>> found.predict([[7]]).tolist()
    [1]
    """
    k = whole_number(k, "k", 1)
    problem = Problem.read(table, metric, weights, of, standardize, names)
    start: dict[str, Any] = (
        {"init": init} if isinstance(init, str) else {"centres": problem.start(init, k)}
    )
    with problem.table.naming_errors():
        labels, centers, inertia, n_iter, converged = engine.fit(
            problem.rows,
            k,
            **start,
            restarts=None if n_init == "auto" else whole_number(n_init, "n_init", 1),
            max_iterations=whole_number(max_iter, "max_iter", 0),
            tolerance=tolerance(tol),
            algorithm=algorithm,
            seed=whole_number(seed, "seed", 0),
        )
    found = KMeansPartition(problem, labels, centers, n_iter, converged)
    found.inertia = inertia
    if converged:
        warn_if_empty(np.bincount(found.labels, problem.rows.weights), k)
    return found
