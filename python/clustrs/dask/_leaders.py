"""The rows with the highest scores in a table that no machine holds."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from clustrs._arrays import Floats
from clustrs.dask._parts import Part


class Leaders(NamedTuple):
    """At most `limit` rows of positive score, from the highest down. The first row wins a tie."""

    limit: int
    scores: NDArray[np.float64]
    # In the whole table.
    positions: NDArray[np.intp]
    values: Floats

    @classmethod
    def of(cls, part: Part, scores: NDArray[np.float64], limit: int) -> Self:
        best = _highest(scores, limit)
        return cls(limit, scores[best], part.first_row + best, part.rows.values[best])

    def merge(self, later: Leaders) -> Leaders:
        scores = np.concatenate([self.scores, later.scores])
        positions = np.concatenate([self.positions, later.positions])
        values: Any = np.concatenate([self.values, later.values])
        best = _highest(scores, self.limit)
        return Leaders(self.limit, scores[best], positions[best], values[best])


def _highest(scores: NDArray[np.float64], limit: int) -> NDArray[np.intp]:
    least = np.partition(scores, -limit)[-limit] if len(scores) > limit else 0
    contenders = np.flatnonzero((scores >= least) & (scores > 0))
    return contenders[np.argsort(-scores[contenders], kind="stable")[:limit]]
