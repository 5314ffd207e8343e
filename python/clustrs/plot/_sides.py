"""What runs along one side of a heatmap: its tree, order, gaps, annotations and labels."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from clustrs._arrays import as_floats
from clustrs._tables.distances import Distances, as_distances, names_of
from clustrs._tables.hierarchical import grow
from clustrs._tables.names import Names, as_list, listing
from clustrs._tables.recipe import Recipe
from clustrs._tables.scaling import standardized
from clustrs._tables.support import Bootstrap
from clustrs._tables.table import Table
from clustrs._tables.tree import Tree
from clustrs.plot._annotations import Track, read_tracks
from clustrs.plot._canvas import one_of

type Scale = Literal["row", "column", "none"] | None

_MOST_BLOCKS = 100


@dataclass(frozen=True, eq=False)
class Side:
    # "row" or "col", as in the names of the arguments.
    prefix: str
    names: Names
    tree: Tree | None
    # The table's positions, in the order drawn.
    order: NDArray[np.intp]
    # Where each block but the first begins, in that order.
    breaks: NDArray[np.intp]
    # False where groups that are not the tree's branches have pulled its leaves apart.
    shows_tree: bool
    tracks: tuple[Track, ...] = ()
    # Whether to label all, None to decide by their number, or the places of those to label.
    labelled: bool | NDArray[np.intp] | None = None

    @property
    def noun(self) -> str:
        return "rows" if self.prefix == "row" else "columns"

    def decorated(self, annotation: Any, labels: Any) -> Side:
        tracks = read_tracks(annotation, self.names, f"{self.prefix}_annotation")
        return replace(self, tracks=tuple(tracks), labelled=self._chosen(labels))

    def _chosen(self, labels: Any) -> bool | NDArray[np.intp] | None:
        if labels is None or isinstance(labels, bool | np.bool_):
            return None if labels is None else bool(labels)
        wanted, names = (
            [labels] if isinstance(labels, str) else as_list(labels),
            self.names.to_list(),
        )
        known, chosen = set(names), set(wanted)
        if absent := [name for name in wanted if name not in known]:
            raise ValueError(
                f"{self.prefix}_labels picks the {self.noun} to label, but there is no "
                f"{listing(absent)} among {listing(names)}"
            )
        return np.flatnonzero([names[position] in chosen for position in self.order])


def transposed(table: Table) -> Table:
    of: Any = "columns" if table.of == "rows" else "rows"
    return Table(as_floats(table.values.T, "the table"), table.variables, table.observations, of)


def scaled(table: Table, scale: Scale) -> Table:
    """With z-scores for each observation (``"row"``) or for each variable (``"column"``)."""
    one_of("scale", scale, ("row", "column", "none", None))
    if scale == "row":
        return transposed(standardized(transposed(table), "z"))
    return standardized(table, "z" if scale == "column" else None)


def refuse_infinity(table: Table) -> None:
    if (infinite := np.isinf(table.values)).any():
        row, column = np.argwhere(infinite)[0]
        with table.naming_errors():
            raise ValueError(
                f"row {row}, column {column} is infinite, and cannot be drawn; an infinity often "
                "comes from log(0): make it finite or missing"
            )


def arrange(
    prefix: str,
    observed: Table | Distances,
    recipe: Recipe,
    choice: Any,
    split: Any,
    optimal_order: bool,
) -> Side:
    """Order one side. `choice` says whether to cluster it, or is its tree."""
    names, argument = names_of(observed), f"split_{prefix}s"
    tree = _tree(prefix, observed, recipe, choice, optimal_order)
    leaves, order = np.arange(len(names)), np.arange(len(names))
    if tree is not None:
        positions = names.positions_of(tree._names, f"the names that {prefix}_tree is drawn beside")
        leaves = leaves if positions is None else positions
        order = leaves[tree.order]

    groups = np.zeros(len(names), np.intp)
    if np.ndim(split) == 0 and split is not None:
        if tree is None:
            raise ValueError(
                f"{argument}={split!r} cuts a tree, but {prefix}_tree is off; pass a group for "
                "each name instead"
            )
        if not np.issubdtype(type(split), np.integer) or not 1 <= split <= len(names):
            raise ValueError(
                f"{argument} must be a number of clusters from 1 to {len(names)}, or a group for "
                f"each name, not {split!r}"
            )
        groups[leaves] = tree.cut(int(split)).labels
    elif split is not None:
        (track, *others) = read_tracks(split, names, argument)
        if others:
            raise ValueError(f"{argument} must be one group for each name, not several columns")
        levels = track.levels or sorted(set(track.cells) - {None})
        code = {level: index for index, level in enumerate([*levels, None])}
        groups[:] = [code[cell] for cell in track.cells]

    runs = 1 + np.count_nonzero(np.diff(groups[order]))
    blocks = len(np.unique(groups))
    if blocks > _MOST_BLOCKS:
        raise ValueError(f"{argument} makes {blocks:,} blocks, but at most {_MOST_BLOCKS} fit")
    follows_tree = tree is not None and runs == blocks
    if not follows_tree:
        order = order[np.argsort(groups[order], kind="stable")]
    breaks = np.flatnonzero(np.diff(groups[order])) + 1
    return Side(prefix, names, tree, order, breaks, bool(follows_tree) and len(names) > 1)


def _tree(
    prefix: str, observed: Table | Distances, recipe: Recipe, choice: Any, optimal_order: bool
) -> Tree | None:
    if choice is None or choice is False:
        return None
    if optimal_order:
        observed = as_distances(observed, recipe)
    if choice is True:
        tree = grow(observed, recipe)
    else:
        tree = as_tree(choice, f"{prefix}_tree")
        if len(tree._names) != (count := len(names_of(observed))):
            raise ValueError(
                f"{prefix}_tree has {len(tree._names)} leaves, but {count} are needed; a tree of "
                "columns comes from hclust(table, of='columns')"
            )
    return tree.optimal_order(observed) if optimal_order and len(tree.Z) > 1 else tree


def as_tree(tree: Any, what: str) -> Tree:
    if isinstance(tree, Tree | Bootstrap):
        return tree.tree if isinstance(tree, Bootstrap) else tree
    if hasattr(tree, "columns") or np.ndim(tree) != 2 or np.shape(tree)[1] != 4:
        raise TypeError(
            f"{what} must be a Tree from hclust, a Bootstrap or a linkage matrix, not this "
            f"{type(tree).__name__}"
        )
    return Tree(tree)
