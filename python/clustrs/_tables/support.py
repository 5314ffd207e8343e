"""Bootstrap support for the clusters of a tree."""

import operator
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clustrs._clustrs import assess
from clustrs._extras import require
from clustrs._tables.distances import Distances
from clustrs._tables.hierarchical import plan
from clustrs._tables.recipe import Made, Missing, Standardize
from clustrs._tables.table import Of, TableLike
from clustrs._tables.tree import Tree

_SCALES = (0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2, 1.3, 1.4)


class Bootstrap(Made):
    """A tree with the support for each cluster, from `bootstrap`. Arrays follow the rows of Z."""

    def __init__(
        self,
        tree: Tree,
        support: NDArray[np.float64],
        sizes: list[tuple[float, int]],
        counts: NDArray[np.int64],
    ) -> None:
        self.tree = tree
        """The tree of the whole table."""
        self.au: NDArray[np.float64] = support[:, 0]
        """The approximately unbiased p-values. From 0.95 up counts as strong support."""
        self.bp: NDArray[np.float64] = support[:, 1]
        """The bootstrap probabilities, which understate the support for most clusters."""
        self.se_au: NDArray[np.float64] = support[:, 2]
        """The standard errors of `au`. They fall with the root of ``n_boot``."""
        self.se_bp: NDArray[np.float64] = support[:, 3]
        """The standard errors of `bp`."""
        self.scales: NDArray[np.float64] = np.array([ratio for ratio, _ in sizes])
        """The sample sizes that were used, over the number of variables."""
        self.n_boot: NDArray[np.int64] = np.array([replicates for _, replicates in sizes])
        """The number of usable replicates at each scale."""
        self.counts = counts
        """For each cluster and scale, the number of replicates that had it."""
        self._names, self._recipe = tree._names, tree._recipe

    def clusters(self, min_au: float = 0.95) -> list[list[Any]]:
        """The names in each largest cluster that has this support, other than the whole tree."""
        if not 0 <= min_au <= 1:
            raise ValueError(f"min_au must be from 0 to 1, not {min_au}")
        Z, names, order = self.tree.Z, self.names, self.tree.order
        leaves, found = len(names), []
        # Each node with the place of its first leaf.
        waiting = [(2 * leaves - 2, 0)]
        while waiting:
            node, start = waiting.pop()
            if node < leaves:
                continue
            left, right, _, size = Z[node - leaves]
            if size < leaves and self.au[node - leaves] >= min_au:
                found.append(sorted(order[start : start + int(size)].tolist()))
            else:
                left_size = 1 if left < leaves else int(Z[int(left) - leaves, 3])
                waiting += [(int(right), start + left_size), (int(left), start)]
        return [[names[leaf] for leaf in cluster] for cluster in sorted(found)]

    def to_pandas(self) -> Any:
        """A pandas frame with each cluster's height, size, support and standard errors."""
        pandas = require("pandas", "tables")
        columns = {"height": self.tree.heights, "size": self.tree.Z[:, 3].astype(np.int64)}
        columns |= {name: getattr(self, name) for name in ("au", "bp", "se_au", "se_bp")}
        return pandas.DataFrame(columns).rename_axis("merge")

    def to_newick(self) -> str:
        """The tree as Newick text, with each cluster's `au` as its label, in percent."""
        labels = ["" if np.isnan(au) else f"{100 * au:.0f}" for au in self.au]
        return self.tree.to_newick(merge_labels=labels)

    def __repr__(self) -> str:
        inner = self.au[:-1]
        found = f"{np.count_nonzero(inner >= 0.95)} of {len(inner)} clusters have AU >= 0.95"
        if len(inner) and np.isnan(inner).all():
            found = "no AU, which needs more variables or scales"
        return (
            f"<Bootstrap of {len(self._names)} {self.of}: {found}, from "
            f"{self.n_boot.sum()} replicates; {self._recipe.describe()}>"
        )


def bootstrap(
    table: TableLike,
    method: str = "complete",
    metric: str | None = None,
    *,
    of: Of = "rows",
    n_boot: int = 1000,
    scales: Iterable[float] = _SCALES,
    seed: int = 0,
    names: Any = None,
    standardize: Standardize | None = None,
    missing: Missing = "pairwise",
    squared: bool | None = None,
    beta: float | None = None,
    weights: ArrayLike | None = None,
    **metric_arguments: Any,
) -> Bootstrap:
    """Cluster as `hclust` does, and measure how firmly the variables support each cluster.

    The variables are drawn with replacement, at several sample sizes, and each sample is clustered.
    How a cluster's frequency changes with the size gives its approximately unbiased p-value
    (Shimodaira 2002, 2004), as in R's pvclust. That needs many variables, such as genes. The cost
    is ``n_boot * len(scales)`` clusterings, which run in parallel.

    Parameters
    ----------
    table, method, metric, of
        As for `hclust`.
    n_boot : int
        The number of replicates at each scale.
    scales : iterable of float
        Sample sizes over the number of variables. ``[1]`` is the ordinary bootstrap, which has
        ``bp`` but no ``au``.
    seed : int
        The same seed gives the same result for any number of threads.
    names, standardize, missing, squared, beta, weights, **metric_arguments
        As for `hclust`.

    Warns
    -----
    UserWarning
        If some replicates had an undefined distance. They are left out.

    Examples
    --------
    >>> levels = np.random.default_rng(0).normal([[0], [0], [9], [9]], size=(4, 30))
    >>> bootstrap(levels, "average", n_boot=100).clusters()
    [[0, 1], [2, 3]]
    """
    if operator.index(n_boot) not in range(1, 2**32) or operator.index(seed) not in range(2**64):
        raise ValueError(f"n_boot must be positive and seed non-negative, not {n_boot} and {seed}")
    settings = {"of": of, "names": names, "standardize": standardize, "missing": missing}
    rule = {"method": method, "squared": squared, "beta": beta}
    if not isinstance(table, Distances):
        table, recipe = plan(table, metric, metric_arguments, weights, settings | rule)
    if isinstance(table, Distances):
        raise ValueError("the bootstrap resamples variables, so it needs the table, not distances")
    rules = (recipe.native_metric(), recipe.native_method(), recipe.weights)
    with table.naming_errors():
        Z, support, sizes, counts = assess.bootstrap(
            table.values, *rules, (n_boot, list(scales), seed)
        )
    result = Bootstrap(Tree(Z, table.observations, recipe=recipe), support, sizes, counts)
    if lost := int((n_boot - result.n_boot).sum()):
        warnings.warn(
            f"{lost} replicates were left out, because a distance in them was undefined: some "
            f"{of} are nearly constant, or have few values in common",
            stacklevel=2,
        )
    return result
