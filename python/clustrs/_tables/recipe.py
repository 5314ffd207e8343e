"""How a result was made, so that later calls can default to the same."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from clustrs._tables.table import Of

Missing: TypeAlias = Literal["pairwise", "error"]
Standardize: TypeAlias = Literal[
    "z", "minmax", "divide-range", "divide-sd", "divide-mean", "divide-max"
]


@dataclass(frozen=True, eq=False)
class Recipe:
    """The settings behind a result. It never holds the data."""

    # A linkage method, or "kmeans".
    method: str | None = None
    metric: str = "euclidean"
    # Such as minkowski's p.
    metric_arguments: Mapping[str, Any] = field(default_factory=dict)
    of: Of = "rows"
    standardize: Standardize | None = None
    missing: Missing = "pairwise"
    # The column that the caller chose for row names.
    names_column: Hashable = None
    squared: bool = False
    beta: float | None = None

    def describe(self) -> str:
        """The settings that differ from the defaults, for a repr."""
        shown: dict[str, Any] = {
            "method": self.method,
            "beta": self.beta,
            "metric": self.metric,
            **{name: value for name, value in self.metric_arguments.items() if name in "pr"},
            "squared": self.squared or None,
            "of": self.of if self.of != "rows" else None,
            "standardize": self.standardize,
        }
        return ", ".join(f"{name}={value!r}" for name, value in shown.items() if value is not None)


class Made:
    """A result that remembers its recipe."""

    _recipe: Recipe

    @property
    def method(self) -> str | None:
        """The linkage method or ``"kmeans"``; None if nothing was clustered."""
        return self._recipe.method

    @property
    def metric(self) -> str:
        """The name of the distance."""
        return self._recipe.metric

    @property
    def of(self) -> Of:
        """Whether the table's ``"rows"`` or ``"columns"`` were compared."""
        return self._recipe.of

    @property
    def standardize(self) -> Standardize | None:
        """How each variable was standardised first, if at all."""
        return self._recipe.standardize
