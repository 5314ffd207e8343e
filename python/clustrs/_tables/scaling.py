"""Standardisation of a table's variables."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from clustrs._arrays import as_doubles
from clustrs._clustrs import scaling
from clustrs._tables.recipe import Standardize
from clustrs._tables.table import Table


@dataclass(frozen=True, eq=False)
class Scaling:
    """A standardisation fitted to one table, to apply to it and to new rows alike."""

    # Each variable's center, divisor and offset: x becomes (x - center) / divisor + offset.
    scales: NDArray[np.float64] | None = None

    @classmethod
    def fit(cls, table: Table, how: Standardize | None) -> Self:
        if how is None:
            return cls()
        with table.naming_errors():
            return cls(scaling.fit(table.values, how))

    def apply(self, table: Table) -> Table:
        if self.scales is None:
            return table
        # An unpickled array may be misaligned.
        scales = as_doubles(self.scales, "scales")
        return table.with_values(scaling.apply(table.values, scales))


def standardized(table: Table, how: Standardize | None) -> Table:
    return Scaling.fit(table, how).apply(table)
