"""Placing new cases in existing groups."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clustrs._clustrs import assess
from clustrs._metrics import MetricLike
from clustrs._tables.labels import read_labels
from clustrs._tables.names import listing
from clustrs._tables.partition import Partition
from clustrs._tables.recipe import Missing, Standardize
from clustrs._tables.scaling import Scaling
from clustrs._tables.table import Of, TableLike, naming_errors


class Assignment(Partition):
    """The `Partition` of new cases that `assign` makes."""

    distances: NDArray[np.float64]
    """The height at which each would join its group, or under k-means its distance to the centre.

    A large one marks a case unlike any.
    """
    groups: NDArray[Any]
    """What each label stands for, where the groups were given as text or other such values."""

    def members(self, group: Any) -> list[Any]:
        """The names of the new cases in one group, given by its label or by its text."""
        if isinstance(group, str):
            if group not in (known := self.groups.tolist()):
                raise ValueError(f"there is no group {group!r}; they are {listing(known)}")
            group = known.index(group)
        return super().members(group)

    def to_pandas(self) -> Any:
        """The groups as a pandas Series called ``"cluster"``, indexed by name."""
        return super().to_pandas().map(dict(enumerate(self.groups.tolist())))


def assign(
    new_rows: TableLike,
    table: TableLike,
    partition: Partition | ArrayLike,
    method: str | None = None,
    metric: MetricLike | None = None,
    *,
    of: Of | None = None,
    names: Any = None,
    standardize: Standardize | Literal[False] | None = None,
    missing: Missing | None = None,
    squared: bool | None = None,
    **metric_arguments: Any,
) -> Assignment:
    """Put each new case in the nearest existing group, by the rule that made the groups.

    A case counts as a cluster of one, and the groups do not change. Weighted and flexible trees use
    the average rule, median trees the centroid rule, and k-means the nearest centre. Takes linear
    memory, and at most O((m + n) n d) time for m new cases.

    Parameters
    ----------
    new_rows : array or frame
        Its variables are matched to those of `table` by name, and any others are ignored. It is
        standardised with the statistics of `table`. With ``of="columns"``, its columns are the
        new cases.
    table : array or frame
        The table that was clustered.
    partition : Partition or array_like
        The groups of `table`.
    method, metric, of, names, standardize, missing, squared, **metric_arguments
        As for `hclust`. Each defaults to the way that `partition` was made.

    Returns
    -------
    Assignment
        Of the new cases, with the labels of `partition`.

    Examples
    --------
    >>> import clustrs
    >>> table = [[0], [1], [10], [11]]
    >>> assign([[9], [2]], table, clustrs.hclust(table).cut(k=2)).labels.tolist()
    [1, 0]
    """
    labels = read_labels(partition)
    settings = {"of": of, "names": names, "standardize": standardize, "missing": missing}
    recipe = labels.recipe.updated(
        metric, metric_arguments, method=method, squared=squared, **settings
    )
    if method is None and hasattr(partition, "predict"):
        if metric or metric_arguments or of or standardize is not None:
            raise ValueError(
                "k-means assigns by its own centres and settings; to use others, pass a linkage "
                "method such as method='centroid'"
            )
        fit: Any = partition
        cases = recipe.read(new_rows, variables=fit._variables, what="new_rows").observations
        placed = Assignment(fit.predict(new_rows), cases, k=fit.k, recipe=recipe)
        placed.distances, placed.groups = fit.distances(new_rows), np.arange(fit.k)
        return placed
    old = recipe.read(table, names)
    recipe = recipe.fitted_to(old, metric)
    new = recipe.read(new_rows, variables=old.variables, what="new_rows")
    labels, scaling = labels.along(old.observations), Scaling.fit(old, recipe.standardize)
    rule = (recipe.native_metric(), recipe.native_method(), labels.recipe.weights)
    new, old = scaling.apply(new), scaling.apply(old)
    with naming_errors(old.observations, old.variables, recipe.of, new=new.observations):
        codes, distances = assess.assign(new.values, old.values, labels.codes, *rule)
    recipe = replace(recipe, weights=None)
    placed = Assignment(codes, new.observations, k=len(labels.groups), recipe=recipe)
    placed.distances, placed.groups = distances, labels.groups
    return placed
