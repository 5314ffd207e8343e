"""How a result was made, so that later calls can default to the same."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from clustrs._arrays import as_doubles
from clustrs._clustrs.distance import Metric
from clustrs._clustrs.linkage import Method
from clustrs._metrics import MetricLike, is_python_metric, native_metric
from clustrs._tables.names import Names, listing
from clustrs._tables.table import Of, Table, TableLike, read_table
from clustrs._warnings import warn_user

type Missing = Literal["pairwise", "error"]
type Standardize = Literal["z", "minmax", "divide-range", "divide-sd", "divide-mean", "divide-max"]

_BY_VARIABLE = ("w", "V", "VI")
_METRIC_ARGUMENTS = ("p", "r", *_BY_VARIABLE)


@dataclass(frozen=True, eq=False)
class Recipe:
    """The settings behind a result. It never holds the data."""

    # A linkage method, or "kmeans".
    method: str | None = None
    # None until somebody states one; the distance is then Euclidean.
    metric: MetricLike | None = None
    # Such as minkowski's p.
    metric_arguments: Mapping[str, Any] = field(default_factory=dict)
    of: Of = "rows"
    standardize: Standardize | None = None
    missing: Missing = "pairwise"
    # Whether the table looked like a distance matrix, and the caller said that it was none.
    square_is_data: bool = False
    # The column that the caller chose for row names.
    names_column: Hashable = None
    # None leaves it to the metric.
    squared: bool | None = None
    beta: float | None = None
    # The observations' starting sizes.
    weights: NDArray[np.float64] | None = None
    # Those of the table that was measured, if it was a frame.
    variables: Names | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "variables" not in state and not callable(state["metric"]):
            # Pickled by 0.1.0, which took a metric's arguments by position whatever their index.
            state["metric_arguments"] = {
                key: np.asarray(value) if hasattr(value, "iloc") else value
                for key, value in state["metric_arguments"].items()
            }
        vars(self).update(state)

    def updated(
        self, metric: MetricLike | None, arguments: Mapping[str, Any], **settings: Any
    ) -> Recipe:
        """With a call's own settings in place of these. Those that are None stay as they are."""
        given = {name: value for name, value in settings.items() if value is not None}
        if given.get("standardize") is False:
            given["standardize"] = None
        if not isinstance(given.get("standardize"), str | None):
            raise TypeError(f"standardize must be a name such as 'z', not {given['standardize']!r}")
        if given.get("missing", "error") not in ("pairwise", "error"):
            raise ValueError(f"missing must be 'pairwise' or 'error', not {given['missing']!r}")
        if given.get("method", self.method) != self.method:
            given = {"beta": None, "squared": None} | given
        if isinstance(names := given.pop("names", ()), str | int):
            given["names_column"] = names
        if set(arguments) & set(_BY_VARIABLE) or given.get("of", self.of) != self.of:
            given["variables"] = None
        same_metric = metric is None or metric == self.metric
        metric = self.metric if metric is None else metric
        if not callable(metric) and (unknown := set(arguments) - set(_METRIC_ARGUMENTS)):
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        arguments = {**self.metric_arguments, **arguments} if same_metric else arguments
        return replace(self, metric=metric, metric_arguments=arguments, **given)

    def read(
        self,
        data: TableLike,
        names: Any = None,
        *,
        variables: Names | None = None,
        what: str = "the table",
    ) -> Table:
        """Read a table the way that the first one was read."""
        if names is None and self.names_column is not None:
            columns = getattr(data, "column_names", getattr(data, "columns", ()))
            names = self.names_column if self.names_column in list(columns) else None
        table = read_table(data, of=self.of, names=names, variables=variables, what=what)
        if self.missing == "error":
            table.refuse_missing(what)
        return table

    def fitted_to(self, table: Table, stated: MetricLike | None) -> Recipe:
        """With the table's variables, and the metric's arguments in their order.

        Unless this very call `stated` a metric, it is meant to measure as the first one did.
        """
        if not (table.variables.given or table.variables.indexed):
            return replace(self, variables=None)
        variables = table.variables.as_plain()
        known = set(self.variables.values if self.variables else ())
        present = set(variables.values if known else ())
        if stated is None and known < present:
            added = listing([name for name in variables.values if name not in known])
            warn_user(
                f"the clustered table lacked {added}, which this one has and is measured on; "
                "drop what was added, or state the metric if that is meant"
            )
        arguments = dict(self.metric_arguments)
        for key in () if callable(self.metric) else _BY_VARIABLE:
            index = getattr(arguments.get(key), "index", None)
            own = self.variables if known == present else None
            own = Names.from_index(index) if hasattr(index, "nlevels") else own
            if own is not None and arguments.get(key) is not None:
                cells = as_doubles(arguments[key], key)
                positions = own.positions_of(variables, f"the entries of {key}")
                order = () if positions is None else np.ix_(*[positions] * cells.ndim)
                arguments[key] = cells[order]
        return replace(self, metric_arguments=arguments, variables=variables)

    @property
    def is_native(self) -> bool:
        """Whether the extension can compute these distances from a table."""
        return self.metric != "precomputed" and not is_python_metric(self.metric or "euclidean")

    def native_metric(self) -> Metric:
        if not self.is_native:
            raise ValueError(
                f"this needs a table and a metric by name, such as metric='euclidean', "
                f"but the metric is {self.metric!r}"
            )
        name = str(self.metric or "euclidean")
        return native_metric("jaccard" if name.lower() == "binary" else name, self.metric_arguments)

    def native_method(self) -> Method:
        squared = self.squared
        if squared is None:
            # R's ward.D2 says by its name that it squares the distances itself.
            by_metric = self.is_native and self.native_metric().name == "sqeuclidean"
            squared = by_metric and self.method != "ward.D2"
        return Method(self.method or "complete", beta=self.beta, squared=bool(squared))

    def describe(self) -> str:
        """The main settings, for a repr."""
        shown: dict[str, Any] = {
            "method": self.method,
            "beta": self.beta,
            "metric": self.metric or "euclidean",
            **{name: self.metric_arguments.get(name) for name in ("p", "r")},
            "squared": self.squared,
            "standardize": self.standardize,
        }
        return ", ".join(f"{name}={value!r}" for name, value in shown.items() if value is not None)


class Made:
    """A result that remembers its observations' names and its recipe."""

    _names: Names
    _recipe: Recipe

    @property
    def names(self) -> list[Any]:
        """The observations' names, or their positions if they have none."""
        return self._names.to_list()

    @property
    def method(self) -> str | None:
        """The linkage method or ``"kmeans"``; None if nothing was clustered."""
        return self._recipe.method

    @property
    def metric(self) -> MetricLike:
        """The distance, as it was asked for."""
        return self._recipe.metric or "euclidean"

    @property
    def of(self) -> Of:
        """Whether the table's ``"rows"`` or ``"columns"`` were compared."""
        return self._recipe.of

    @property
    def standardize(self) -> Standardize | None:
        """How each variable was standardised first, if at all."""
        return self._recipe.standardize
