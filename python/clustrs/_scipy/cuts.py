"""Flat clusters from a tree."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clustrs._arrays import as_doubles
from clustrs._scipy.inputs import as_depth, as_statistics, as_tree

_CRITERIA = ("inconsistent", "distance", "maxclust", "monocrit", "maxclust_monocrit")


def fcluster(
    Z: ArrayLike,
    t: float,
    criterion: str = "inconsistent",
    depth: int = 2,
    R: ArrayLike | None = None,
    monocrit: ArrayLike | None = None,
) -> NDArray[np.int32]:
    """Return each observation's flat cluster, numbered from 1 as SciPy numbers them.

    Parameters
    ----------
    Z : array of shape (n - 1, 4)
        A linkage matrix.
    t : number
        The threshold, or under the two ``maxclust`` criteria the most clusters allowed.
    criterion : str
        A subtree is one cluster if none of its merges has

        - ``"inconsistent"``: an inconsistency coefficient above `t`;
        - ``"distance"``: a height above `t`;
        - ``"maxclust"``: a height above the lowest that leaves at most `t` clusters. Tied heights
          leave fewer; `cut_tree` gives an exact number.

        ``"monocrit"`` and ``"maxclust_monocrit"`` are the last two with `monocrit` for heights.
    depth : int
        The levels over which inconsistency is computed, unless `R` is given.
    R : array of shape (n - 1, 4), optional
        The result of `inconsistent`.
    monocrit : array of shape (n - 1,), optional
        A score for each merge, never below those of its children.

    Raises
    ------
    ValueError
        If `Z` is not a tree, or `t` is NaN or allows no cluster.

    Examples
    --------
    >>> fcluster([[0, 1, 1, 2], [2, 3, 5, 3]], 2, "maxclust").tolist()
    [1, 1, 2]
    """
    tree = as_tree(Z)
    if criterion not in _CRITERIA:
        raise ValueError(f"invalid criterion {criterion!r}: choose from {', '.join(_CRITERIA)}")
    if criterion == "inconsistent":
        R = tree.inconsistency(as_depth(depth, tree)) if R is None else as_statistics(R, tree)
        scores = tree.subtree_maxima(R[:, 3].copy())
    elif criterion in ("distance", "maxclust"):
        scores = tree.max_heights()
    else:
        scores = as_doubles(() if monocrit is None else monocrit, "monocrit")
        if scores.shape != (tree.leaves - 1,):
            raise ValueError(f"{criterion!r} needs monocrit, with one value for each row of Z")
    if not criterion.startswith("maxclust"):
        return tree.clusters_within(scores, float(t))
    if not t >= 1:
        raise ValueError(f"t is the most clusters allowed, so it must be at least 1, not {t}")
    return tree.clusters_at_most(scores, int(min(t, tree.leaves)))


def cut_tree(
    Z: ArrayLike, n_clusters: ArrayLike | None = None, height: ArrayLike | None = None
) -> NDArray[np.int64]:
    """Return a column of labels for each cut, numbered from 0 by first appearance.

    Parameters
    ----------
    Z : array of shape (n - 1, 4)
        A linkage matrix.
    n_clusters : int or sequence of int, optional
        The exact number of clusters in each cut, from 1 to n.
    height : float or sequence of float, optional
        The heights to cut at. A subtree stays whole if all its merges lie strictly below.
        With neither argument there are n cuts, from n clusters down to one.

    Examples
    --------
    >>> cut_tree([[0, 1, 1, 2], [2, 3, 5, 3]], n_clusters=[2, 3]).tolist()
    [[0, 0], [0, 1], [1, 2]]
    """
    tree = as_tree(Z)
    if height is not None:
        if n_clusters is not None:
            raise ValueError("give either n_clusters or height, not both")
        return tree.cuts_below(_as_sequence(height, "height").tolist()).T
    if n_clusters is None:
        return tree.cuts_into(range(tree.leaves, 0, -1)).T
    counts = np.ceil(_as_sequence(n_clusters, "n_clusters"))
    impossible = counts[~((counts >= 1) & (counts <= tree.leaves))]
    if impossible.size:
        raise ValueError(f"n_clusters must be from 1 to {tree.leaves}, not {impossible[0]:g}")
    return tree.cuts_into(counts.astype(np.int64).tolist()).T


def _as_sequence(values: ArrayLike, name: str) -> NDArray[np.float64]:
    sequence = np.atleast_1d(as_doubles(values, name))
    if sequence.ndim != 1:
        raise ValueError(f"{name} must be a number or a flat sequence, not shape {sequence.shape}")
    return sequence


def leaders(Z: ArrayLike, T: ArrayLike) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return the node of `Z` that holds exactly each flat cluster, and that cluster's label.

    `T` holds integer labels, such as those of `fcluster`. A cluster that is not a whole subtree is
    a ValueError.

    Examples
    --------
    >>> nodes, labels = leaders([[0, 1, 1, 2], [2, 3, 5, 3]], [1, 1, 2])
    >>> nodes.tolist(), labels.tolist()
    ([2, 3], [2, 1])
    """
    tree, given = as_tree(Z), np.asarray(T)
    if given.dtype.kind not in "iu" or ((labels := given.astype(np.int32, "C")) != given).any():
        raise TypeError("T must hold integers that fit in int32, as the labels of fcluster do")
    if labels.ndim != 1:
        raise ValueError(f"T must have one label for each observation, not shape {labels.shape}")
    return tree.leaders(labels)
