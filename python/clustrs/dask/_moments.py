"""The spread of a table's columns, measured block by block."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from clustrs._arrays import as_doubles
from clustrs._clustrs import assess
from clustrs._tables.recipe import Standardize
from clustrs._tables.scaling import Scaling


@dataclass(frozen=True, eq=False)
class Moments:
    """The moments are those of ``(x - low) / unit``, which neither cancel nor overflow."""

    count: int
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    mean: NDArray[np.float64]
    # The sums of squared deviations from the mean, or the matrix of their products.
    squares: NDArray[np.float64]

    @classmethod
    def of(cls, block: Any, *, products: bool = False) -> Self | None:
        values = as_doubles(block, "the table")
        if not len(values):
            return None
        low, high = values.min(axis=0), values.max(axis=0)
        unit = _unit(low, high)
        with np.errstate(invalid="ignore"):
            deviations = values / unit
            deviations -= low / unit
            mean = deviations.mean(axis=0)
            deviations -= mean
            squares = (
                deviations.T @ deviations
                if products
                else np.einsum("ij,ij->j", deviations, deviations)
            )
        return cls(len(values), low, high, mean, squares)

    @property
    def unit(self) -> NDArray[np.float64]:
        return _unit(self.low, self.high)

    @property
    def variance(self) -> NDArray[np.float64]:
        """Of the columns over their `unit`; their covariance matrix, if products were measured."""
        with np.errstate(invalid="ignore"):
            return self.squares / (self.count - 1)

    def merge(self, other: "Moments") -> "Moments":
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        unit, count = _unit(low, high), self.count + other.count
        times = np.multiply.outer if self.squares.ndim == 2 else np.multiply
        means, squares = [], np.zeros_like(self.squares)
        with np.errstate(invalid="ignore"):
            for side in (self, other):
                ratio = side.unit / unit
                means.append(side.mean * ratio + (side.low / unit - low / unit))
                squares += side.squares * times(ratio, ratio)
            gap, share = means[1] - means[0], other.count / count
            squares += times(gap, gap) * (self.count * share)
            return Moments(count, low, high, means[0] + gap * share, squares)

    def scaling(self, how: Standardize) -> Scaling:
        """What `Scaling.fit` gives for the whole table, from a few rows that are like it."""
        mean = (self.low / self.unit + self.mean) * self.unit
        if how in ("z", "divide-sd"):
            deviation = np.sqrt(np.nan_to_num(self.variance)) * self.unit
            scales = assess.fit_scaling(np.outer([-1, 0, 1], deviation), "divide-sd")
            scales[:, 0] = mean if how == "z" else 0
        elif how == "divide-mean":
            # Rows of the table's size tell whether the mean is only rounding noise.
            largest = np.maximum(-self.low, self.high)
            is_centred = assess.fit_scaling(mean + np.outer([-1, 1], largest), how)[:, 2] != 0
            scales = assess.fit_scaling(np.where(is_centred, 0, mean)[None], how)
        else:
            scales = assess.fit_scaling(np.array([self.low, self.high]), how)
        return Scaling(scales)


def _unit(low: NDArray[np.float64], high: NDArray[np.float64]) -> NDArray[np.float64]:
    """A power of two near each column's largest magnitude. Dividing by it rounds nothing."""
    largest = np.maximum(np.maximum(-low, high), np.finfo(float).tiny)
    unit: NDArray[np.float64] = np.ldexp(0.5, np.frexp(largest)[1])
    return unit
