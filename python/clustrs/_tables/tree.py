"""A dendrogram with names."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from clustrs._arrays import Floats, as_doubles
from clustrs._clustrs.tree import Dendrogram
from clustrs._extras import require
from clustrs._tables.distances import Distances, as_distances, is_flat, names_of, observe
from clustrs._tables.names import Names
from clustrs._tables.partition import Partition
from clustrs._tables.recipe import Made, Recipe
from clustrs._tables.table import Table, TableLike
from clustrs.distance import squareform


class Tree(Made):
    """A hierarchical clustering, from `hclust`.

    ``np.asarray(tree)`` is its linkage matrix, which SciPy's functions take.

    Parameters
    ----------
    Z : (n - 1, 4) array_like
        A linkage matrix, as from ``linkage``.
    names : sequence, optional
        The observations' names.

    Examples
    --------
    >>> tree = Tree([[0, 2, 1, 2], [1, 3, 4, 3]], ["a", "b", "c"])
    >>> tree.cut(k=2).members(0)
    ['a', 'c']
    >>> tree.to_newick()
    '(b:2,(a:0.5,c:0.5):1.5);'
    """

    def __init__(
        self,
        Z: ArrayLike,
        names: Names | Iterable[Any] | None = None,
        *,
        recipe: Recipe | None = None,
    ) -> None:
        matrix = as_doubles(Z, "Z")
        if matrix.ndim != 2 or matrix.shape[1] != 4:
            raise ValueError(f"Z must have the shape (n - 1, 4), not {matrix.shape}")
        self.Z: NDArray[np.float64] = Dendrogram(matrix).linkage_matrix()
        """SciPy's linkage matrix: row k joins two clusters, at a height, into cluster n + k."""
        self._names = Names.coerce(names, len(matrix) + 1)
        self._recipe = recipe or Recipe()

    @property
    def heights(self) -> NDArray[np.float64]:
        """The height of each merge."""
        return self.Z[:, 2]

    @property
    def order(self) -> NDArray[np.int64]:
        """The observations' positions, from the left of the dendrogram to the right."""
        return self._native().leaf_order()

    def cut(self, k: int | None = None, *, height: float | None = None) -> Partition:
        """Cut into exactly `k` groups, or into those that are formed at or below `height`.

        Labels count from 0 by first appearance: they are R's ``cutree`` minus 1.
        """
        if (k is None) == (height is None):
            raise ValueError("give either k or height")
        if height is not None:
            labels = self._native().cut_at_height(height)
        else:
            labels = self._native().cut(group_count(k, len(self._names)))
        return Partition(labels, self._names, recipe=self._recipe)

    def schedule(self, *, names: bool = False) -> Any:
        """SPSS's agglomeration schedule, as a pandas frame with one row for each merge.

        A cluster is called after its first case: by number from 1, or by name with `names`.
        ``first_appears`` is the stage that formed it, or 0 for a single case. The coefficient is
        the height, except where SPSS prints something else for the same tree: for Ward, the
        within-cluster sum of squares so far; for centroid and median, the squared distance.
        """
        pandas = require("pandas", "tables")
        method = self._recipe.native_method() if self.method else None
        numbers, coefficients = self._native().schedule(method)
        first, second, *stages = numbers.T
        if names:
            first, second = (
                self._names.to_pandas()[cases - 1].tolist() for cases in (first, second)
            )
        return pandas.DataFrame(
            {
                "stage": np.arange(1, len(numbers) + 1),
                "cluster1": first,
                "cluster2": second,
                "coefficient": coefficients,
                **dict(
                    zip(("first_appears1", "first_appears2", "next_stage"), stages, strict=True)
                ),
            }
        )

    def to_newick(
        self, *, merge_labels: Sequence[Any] | None = None, full_heights: bool = False
    ) -> str:
        """The tree as Newick text, with names quoted where a reader could mistake them.

        Heights are halved, as by R's ``ape``, so that the path between two tips is their cophenetic
        distance; `full_heights` keeps them. `merge_labels` has a label for each row of `Z`.
        """
        labels = None if merge_labels is None else [str(label) for label in merge_labels]
        return self._native().newick(self._names.to_text(), labels, full_heights)

    def cophenetic(self) -> Distances:
        """The height at which each pair of observations first shares a cluster."""
        recipe = Recipe(metric="precomputed", of=self.of)
        return Distances(self._native().cophenetic_distances(), self._names, recipe=recipe)

    def cophenetic_correlation(self, data: TableLike | Distances) -> float:
        """Pearson's correlation between the tree's distances and those of `data`.

        A table is measured as the tree's own was, and matched to it by name. It is NaN if either
        set of distances is constant.
        """
        return self._native().cophenetic_correlation(self._distances(data))

    def optimal_order(self, data: TableLike | Distances) -> Tree:
        """The same tree, flipped so that the sum of distances between adjacent leaves is least.

        `data` is as for `cophenetic_correlation`. Takes O(n³) time at worst.
        """
        Z = self._native().optimally_ordered(self._distances(data)).linkage_matrix()
        return Tree(Z, self._names, recipe=self._recipe)

    def _native(self) -> Dendrogram:
        return Dendrogram(self.Z)

    def _distances(self, data: TableLike | Distances) -> Floats:
        observed, recipe = observe(Distances(data) if is_flat(data) else data, self._recipe)
        positions = names_of(observed).positions_of(self._names, f"the {self.of} of the data")
        if positions is not None and isinstance(observed, Table):
            values = observed.values[positions]
            observed, positions = Table(values, self._names, observed.variables, self.of), None
        distances = as_distances(observed, recipe)
        if positions is None:
            return distances.condensed
        return squareform(distances.square()[np.ix_(positions, positions)], checks=False)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self.Z.astype(dtype or self.Z.dtype, copy=bool(copy))

    def __repr__(self) -> str:
        top = f", up to height {self.heights.max():.4g}" if len(self.Z) else ""
        made = f"; {self._recipe.describe()}" if self.method else ""
        return f"<Tree of {len(self._names)} {self.of}{top}{made}>"


def group_count(k: Any, observations: int) -> int:
    if not hasattr(k, "__index__"):
        raise TypeError(f"k must be an integer, not {k!r}; to cut at a height, pass height=")
    if not 1 <= operator.index(k) <= observations:
        raise ValueError(f"k must be from 1 to {observations}, the number of observations, not {k}")
    return operator.index(k)
