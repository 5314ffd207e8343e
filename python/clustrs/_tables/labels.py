"""Group labels in any form, lined up with a table."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clustrs._arrays import has_masked_cells
from clustrs._tables.names import Names, as_list, names_along
from clustrs._tables.partition import Partition
from clustrs._tables.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Labels:
    """Observation i is in the group called ``groups[codes[i]]``."""

    codes: NDArray[np.uintp]
    groups: NDArray[Any]
    names: Names
    recipe: Recipe

    def along(self, names: Names) -> Labels:
        """In the order of `names`: by name where both have names, or else by position."""
        positions = self.names.positions_of(names, "the labels")
        if positions is None:
            return replace(self, names=names if names.given else self.names)
        weights = self.recipe.weights
        recipe = replace(self.recipe, weights=None if weights is None else weights[positions])
        return Labels(self.codes[positions], self.groups, names, recipe)


def read_labels(labels: Any) -> Labels:
    """From a `Partition`, or a vector of numbers, text or categories."""
    if isinstance(labels, Partition):
        codes = labels.labels.astype(np.uintp)
        return Labels(codes, np.arange(labels.k), labels._names, labels._recipe)
    if hasattr(labels, "cut") and hasattr(labels, "Z"):
        raise TypeError("the labels are a Tree; pass a cut of it, such as tree.cut(k=3)")
    values = np.asarray(labels)
    if values.ndim != 1:
        raise ValueError(
            f"the labels must be one for each observation, not of shape {values.shape}"
        )
    names = names_along(labels)
    if values.dtype.kind in "iu" and values.min(initial=0) >= 0 and not has_masked_cells(labels):
        count = int(values.max(initial=0)) + 1
        if count <= max(len(values), 1 << 16):
            return Labels(values.astype(np.uintp), np.arange(count), names, Recipe())
    cells = as_list(labels)
    distinct = list(dict.fromkeys(cells))
    # NaN is unequal to itself, and pandas' NA is neither equal nor unequal.
    if absent := [
        cell for cell in distinct if cell is None or repr(cell == cell) == "<NA>" or cell != cell
    ]:
        position = next(index for index, cell in enumerate(cells) if cell is absent[0])
        raise ValueError(f"the label of {names.quote(position)} is missing; drop that observation")
    distinct.sort(key=lambda cell: (isinstance(cell, str), cell))
    code = {cell: index for index, cell in enumerate(distinct)}
    codes = np.array([code[cell] for cell in cells], np.uintp)
    mixed = len(set(map(type, distinct))) > 1
    return Labels(codes, np.array(distinct, object if mixed else None), names, Recipe())
