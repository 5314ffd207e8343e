"""A tree as linked Python objects."""

import operator
from collections.abc import Callable
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from clustrs._arrays import as_doubles
from clustrs._scipy.inputs import as_tree


class ClusterNode:
    """A leaf or a cluster of the tree that `to_tree` builds. Nodes compare by `dist`.

    A tree of any depth can be walked, pickled and copied.

    Attributes
    ----------
    id : int
        The observation's number, or n + k for the cluster formed by row k of the linkage matrix.
    left, right : ClusterNode or None
        The two children, or None for a leaf.
    dist : float
        The height of the merge.
    count : int
        The number of observations. For a cluster it is the sum of the children's.
    """

    def __init__(
        self,
        id: int,
        left: ClusterNode | None = None,
        right: ClusterNode | None = None,
        dist: float = 0.0,
        count: int = 1,
    ) -> None:
        if id < 0 or dist < 0:
            raise ValueError(f"id and dist must be non-negative, not {id} and {dist}")
        if (left is None) != (right is None):
            raise ValueError("a node must have both children or neither")
        if count < 1:
            raise ValueError(f"count must be at least 1, not {count}")
        self.id, self.left, self.right, self.dist = id, left, right, dist
        self.count: int = count if left is None or right is None else left.count + right.count

    def __lt__(self, node: object) -> bool:
        return self.dist < _dist(node)

    def __gt__(self, node: object) -> bool:
        return self.dist > _dist(node)

    def __eq__(self, node: object) -> bool:
        return self.dist == _dist(node)

    def __repr__(self) -> str:
        return f"<ClusterNode id={self.id} dist={self.dist} count={self.count}>"

    def get_id(self) -> int:
        """Return `id`."""
        return self.id

    def get_count(self) -> int:
        """Return `count`."""
        return self.count

    def get_left(self) -> ClusterNode | None:
        """Return `left`."""
        return self.left

    def get_right(self) -> ClusterNode | None:
        """Return `right`."""
        return self.right

    def is_leaf(self) -> bool:
        """Return whether the node has no children."""
        return self.left is None

    def pre_order(
        self, func: Callable[[ClusterNode], Any] = operator.attrgetter("id")
    ) -> list[Any]:
        """Return `func` of each leaf under this node, from left to right. By default, its id."""
        results, pending = [], [self]
        while pending:
            node = pending.pop()
            if node.left is None or node.right is None:
                results.append(func(node))
            else:
                pending += node.right, node.left
        return results

    def __getstate__(self) -> tuple[list[ClusterNode], dict[str, Any]]:
        # pickle and deepcopy recurse into each node that they have not met, so they first get a
        # stretch of the path through the larger children, from the bottom up. The stretches nest
        # like those of a Fenwick tree over the counts, which keeps the recursion shallow and their
        # total length at n log n, while every node keeps its identity and attributes.
        path = []
        if (node := self._larger_child()) is not None:
            bit = (self.count ^ node.count).bit_length()
            floor = self.count >> bit << bit
            while node is not None and node.count >= floor:
                path.append(node)
                node = node._larger_child()
        return path[::-1], vars(self)

    def __setstate__(self, state: tuple[list[ClusterNode], dict[str, Any]]) -> None:
        vars(self).update(state[1])

    def _larger_child(self) -> ClusterNode | None:
        if self.left is None or self.right is None:
            return None
        return self.left if self.left.count > self.right.count else self.right


def _dist(node: Any) -> float:
    # Not `isinstance`: under `patch_scipy` our nodes may meet SciPy's.
    if not hasattr(node, "pre_order"):
        raise ValueError(f"cannot compare a ClusterNode with {type(node)}")
    dist: float = node.dist
    return dist


@overload
def to_tree(Z: ArrayLike, rd: Literal[False] = False) -> ClusterNode: ...
@overload
def to_tree(Z: ArrayLike, rd: Literal[True]) -> tuple[ClusterNode, list[ClusterNode]]: ...
def to_tree(Z: ArrayLike, rd: bool = False) -> ClusterNode | tuple[ClusterNode, list[ClusterNode]]:
    """Return the root of `Z` as a `ClusterNode`, and with `rd` also the list of all nodes by id.

    As in SciPy, a wrong count in the last column is a ValueError here.

    Examples
    --------
    >>> to_tree([[0, 1, 1, 2], [2, 3, 5, 3]]).pre_order()
    [2, 0, 1]
    """
    given = as_doubles(Z, "Z")
    matrix = as_tree(given).linkage_matrix()
    if given[:, 3].tobytes() != matrix[:, 3].tobytes():
        wrong = (given[:, 3] != matrix[:, 3]).argmax()
        raise ValueError(f"the count Z[{wrong}, 3] should be {matrix[wrong, 3]:.0f}")
    nodes = [ClusterNode(leaf) for leaf in range(len(matrix) + 1)]
    lefts, rights = matrix[:, :2].T.astype(np.intp).tolist()
    for left, right, height in zip(lefts, rights, matrix[:, 2], strict=True):
        nodes.append(ClusterNode(len(nodes), nodes[left], nodes[right]))
        # The constructor would refuse the negative heights that negative distances give.
        nodes[-1].dist = height
    return (nodes[-1], nodes) if rd else nodes[-1]
