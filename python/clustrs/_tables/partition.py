"""A flat clustering."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from clustrs._extras import require
from clustrs._tables.names import Names, listing
from clustrs._tables.recipe import Made, Recipe


class Partition(Made):
    """A group for each observation, from ``Tree.cut``, ``kmeans`` or ``assign``.

    ``np.asarray(partition)`` is its labels, so it can be handed to anything that takes labels.

    Parameters
    ----------
    labels : array of int
        Each observation's group, counted from 0.
    names : sequence, optional
        The observations' names.
    k : int, optional
        The number of groups, if the last ones may be empty.

    Examples
    --------
    >>> import clustrs
    >>> groups = clustrs.Partition([0, 0, 1], ["a", "b", "c"])
    >>> groups.sizes.tolist(), groups.members(0)
    ([2, 1], ['a', 'b'])
    """

    def __init__(
        self,
        labels: ArrayLike,
        names: Names | Iterable[Any] | None = None,
        *,
        k: int | None = None,
        recipe: Recipe | None = None,
    ) -> None:
        labels = np.asarray(labels)
        if labels.ndim != 1 or labels.dtype.kind not in "iu" or labels.min(initial=0) < 0:
            raise ValueError("labels must be a flat array of integers, counted from 0")
        self.labels: NDArray[np.int64] = labels.astype(np.int64, copy=False)
        """Each observation's group, counted from 0."""
        self._names = Names.coerce(names, len(labels))
        self._k = k or 0
        self._recipe = recipe or Recipe()

    @property
    def sizes(self) -> NDArray[np.intp]:
        """The number of observations in each group."""
        return np.bincount(self.labels, minlength=self._k)

    @property
    def k(self) -> int:
        """The number of groups."""
        return len(self.sizes)

    def members(self, group: int) -> list[Any]:
        """The names of the observations in one group."""
        if not 0 <= group < self.k:
            raise ValueError(f"group must be from 0 to {self.k - 1}, not {group}")
        names = self.names
        return [names[position] for position in np.flatnonzero(self.labels == group)]

    def to_pandas(self) -> Any:
        """The labels as a pandas Series called ``"cluster"``, indexed by name."""
        pandas = require("pandas", "tables")
        return pandas.Series(self.labels, self._names.to_pandas(), name="cluster", copy=True)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self.labels.astype(dtype or self.labels.dtype, copy=bool(copy))

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[int]:
        return map(int, self.labels)

    def __getitem__(self, positions: Any) -> Any:
        return self.labels[positions]

    def __repr__(self) -> str:
        made = f"; {self._recipe.describe()}" if self.method else ""
        return (
            f"<{type(self).__name__} of {len(self)} {self.of} into {self.k} groups "
            f"of sizes {listing(self.sizes.tolist())}{made}>"
        )
