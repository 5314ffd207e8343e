from typing import Self, final

import numpy as np
from numpy.typing import NDArray

from clustrs._arrays import Floats
from clustrs._clustrs.distance import Metric

__all__ = ["Method", "in_order_of_growth", "linkage", "linkage_if_plain"]

@final
class Method:
    def __new__(
        cls,
        name: str,
        *,
        beta: float | None = None,
        squared: bool = False,
        engine: str | None = None,
        as_if_large: bool = False,
    ) -> Self: ...
    @property
    def name(self) -> str: ...
    @property
    def squared(self) -> bool: ...
    @property
    def is_geometric(self) -> bool: ...

def in_order_of_growth(data: Floats, metric: Metric) -> NDArray[np.float64]: ...
def linkage(
    data: Floats, metric: Metric | None, method: Method, weights: NDArray[np.float64] | None = None
) -> NDArray[np.float64]: ...
def linkage_if_plain(
    data: object, method: object, metric: object
) -> NDArray[np.float64] | None: ...
