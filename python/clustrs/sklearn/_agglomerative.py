"""scikit-learn's AgglomerativeClustering on our linkage."""

import heapq
from collections.abc import Callable
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import cluster
from sklearn.metrics import pairwise_distances
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, check_memory

from clustrs._arrays import Floats
from clustrs._clustrs.linkage import in_order_of_growth
from clustrs._clustrs.tree import Dendrogram
from clustrs._linkage import linkage, warn_if_distances
from clustrs._metrics import native_metric
from clustrs._tables import assign, dist
from clustrs.distance import as_table, squareform
from clustrs.sklearn._input import finite, validated

_ALIASES = {"l1": "cityblock", "manhattan": "cityblock", "l2": "euclidean"}
_SKLEARN_METRICS = ("haversine", "nan_euclidean")
# Under these, scikit-learn's single linkage is its own and not SciPy's.
_SPANNING_TREE_METRICS = frozenset(
    (
        "braycurtis",
        "canberra",
        "chebyshev",
        "cityblock",
        "dice",
        "euclidean",
        "hamming",
        "jaccard",
        "matching",
        "minkowski",
        "rogerstanimoto",
        "russellrao",
        "sokalsneath",
    )
)
_TREE_ATTRIBUTES = ("distances_", "linkage_matrix_")


class AgglomerativeClustering(cluster.AgglomerativeClustering):  # type: ignore[misc]
    """Agglomerative clustering with scikit-learn's parameters, attributes and labels.

    Parameters
    ----------
    n_clusters : int or None
        How many clusters to find. None if `distance_threshold` is given.
    metric : str or callable
        A metric of `clustrs.pdist`, ``"l1"``, ``"l2"``, ``"haversine"``, ``"precomputed"`` for a
        symmetric matrix of distances, or a function from the table to such a matrix.
    memory : str or joblib.Memory, optional
        Where to cache the tree.
    connectivity : array, sparse matrix or callable, optional
        Which rows may merge. With this, scikit-learn does the work, with its own speed,
        arithmetic, linkages and metrics.
    compute_full_tree : "auto" or bool
        Whether to go on past `n_clusters`. Without `connectivity` the tree is always full.
    linkage : str
        A method of `clustrs.linkage`. Ward, centroid and median need Euclidean distances.
    distance_threshold : float, optional
        Clusters are the largest subtrees whose merges all lie strictly below this.
    compute_distances : bool
        Whether to set `distances_` even without a threshold.
    linkage_params : dict, optional
        More arguments for `clustrs.linkage`: the metric's ``p``, ``r``, ``w``, ``V`` or ``VI``, and
        flexible linkage's ``beta``.

    Attributes
    ----------
    labels_, n_clusters_, n_leaves_, n_connected_components_, children_, distances_
        As in scikit-learn, and so are `n_features_in_` and `feature_names_in_`.
    linkage_matrix_ : array of shape (n - 1, 4)
        The tree as `clustrs.hierarchy` takes it. Absent if `connectivity` left it unfinished.

    Examples
    --------
    >>> model = AgglomerativeClustering(linkage="average").fit([[0], [1], [10]])
    >>> model.labels_.tolist(), model.linkage_matrix_[:, 2].tolist()
    ([0, 0, 1], [1.0, 9.5])
    """

    # `linkage` checks the names of methods and metrics itself.
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **cluster.AgglomerativeClustering._parameter_constraints,
        "linkage": [str],
        "metric": [str, callable],
        "linkage_params": [dict, None],
    }

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: str | Callable[[Any], ArrayLike] = "euclidean",
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: bool | str = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        linkage_params: dict[str, Any] | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances
        self.linkage_params = linkage_params

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Cluster the rows of `X`. `y` is ignored."""
        self._validate_params()
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError("Exactly one of n_clusters and distance_threshold must be None")
        if self.distance_threshold is not None and not self.compute_full_tree:
            raise ValueError("compute_full_tree must be True if distance_threshold is set")
        if self.linkage == "ward" and self.metric not in ("euclidean", "l2"):
            raise ValueError(f"Ward can only work with euclidean distances, not {self.metric}")
        table = validated(self, X, ensure_min_samples=2)
        for name in _TREE_ATTRIBUTES:
            self.__dict__.pop(name, None)
        if self.connectivity is None:
            heights = self._fit_freely(table)
        else:
            heights = self._fit_along_graph(table)
        if self.compute_distances or self.distance_threshold is not None:
            self.distances_ = heights
        self._fitted_rows = table.copy() if self._can_predict() else None
        return self

    def _can_predict(self) -> bool:
        named = isinstance(self.metric, str)
        return named and self.metric not in ("precomputed", *_SKLEARN_METRICS)

    @available_if(_can_predict)  # type: ignore[untyped-decorator]
    def predict(self, X: ArrayLike) -> NDArray[np.intp]:
        """The cluster that each row would join first under the linkage, as by `clustrs.assign`.

        The clusters do not change, and `connectivity` plays no part. A fitted row need not get its
        own label back, since a tree never moves a row once it has merged. For this, `fit` keeps a
        copy of its rows. There is no `predict` for precomputed, haversine or callable metrics.
        """
        check_is_fitted(self)
        rows = finite(validated(self, X, reset=False))
        arguments = dict(self.linkage_params or {})
        arguments.pop("beta", None)
        metric = _ALIASES.get(cast(str, self.metric), self.metric)
        placed = assign(rows, self._fitted_rows, self.labels_, self.linkage, metric, **arguments)
        return placed.labels.astype(np.intp)

    def _fit_freely(self, table: Floats) -> NDArray[np.float64]:
        if (self.n_clusters or 0) > len(table):
            raise ValueError(
                f"Cannot extract more clusters than samples: {self.n_clusters} from {len(table)}"
            )
        table, metric = _linkage_input(table, self.metric)
        params = self.linkage_params or {}
        merges = _merges if self.memory is None else check_memory(self.memory).cache(_merges)
        matrix = merges(table, self.linkage, metric, params).copy()

        tree = Dendrogram(matrix)
        heights: NDArray[np.float64] = matrix[:, 2].copy()
        if self.n_clusters is not None:
            labels = tree.cut(self.n_clusters)
        else:
            labels = tree.cuts_below([cast(float, self.distance_threshold)])[0]
        self.n_clusters_, self.n_leaves_ = int(labels.max()) + 1, len(table)
        splits = matrix[::-1][: self.n_clusters_ - 1, :2].astype(np.intp).tolist()
        matrix[:, :2].sort()
        self.linkage_matrix_, self.children_ = matrix, matrix[:, :2].astype(np.intp)
        self.n_connected_components_ = 1

        self.labels_ = _renumbered(labels, tree, splits)
        return heights

    def _fit_along_graph(self, table: Floats) -> NDArray[np.float64]:
        params = self.get_params(deep=False) | {"compute_distances": True}
        if params.pop("linkage_params"):
            raise ValueError("linkage_params cannot be used with connectivity")
        if self.metric == "precomputed":
            squareform(_linkage_input(table, "precomputed")[0])  # Refuses an asymmetric matrix.
        fitted = cluster.AgglomerativeClustering(**params).fit(table)
        for name in ("labels_", "n_clusters_", "n_leaves_", "n_connected_components_", "children_"):
            setattr(self, name, getattr(fitted, name))
        heights: NDArray[np.float64] = fitted.distances_
        if len(heights) == len(table) - 1:
            unsized = np.column_stack([fitted.children_, heights, np.zeros(len(heights))])
            self.linkage_matrix_ = Dendrogram(np.ascontiguousarray(unsized)).linkage_matrix()
        return heights


def _merges(table: Any, method: str, metric: str, params: dict[str, Any]) -> NDArray[np.float64]:
    """The linkage matrix with each pair in scikit-learn's order, on which its numbering depends."""
    if method != "single" or metric not in _SPANNING_TREE_METRICS or params:
        return linkage(table, method, metric, **params)
    rows = as_table(table, "X")
    warn_if_distances(rows)
    return in_order_of_growth(rows, native_metric(metric, {}))


def _linkage_input(table: Any, metric: str | Callable[[Any], ArrayLike]) -> tuple[Any, str]:
    """Return the table and the metric in the terms of `linkage`."""
    if callable(metric):
        table = np.asarray(metric(table))
    elif metric == "nan_euclidean":
        table = dist(table, "euclidean").square()
    elif metric == "haversine":
        table = pairwise_distances(table, metric=metric)
    elif metric != "precomputed":
        return table, _ALIASES.get(metric, metric)
    if table.diagonal().any():
        # scikit-learn ignores the diagonal, so its users may pass negated similarities.
        table = table.copy()
        np.fill_diagonal(table, 0)
    return table, "precomputed"


def _renumbered(
    labels: NDArray[np.int64], tree: Dendrogram, splits: list[list[int]]
) -> NDArray[np.intp]:
    """Number the clusters as scikit-learn does: by their place in its heap after the `splits`."""
    heap = [-2 * (tree.leaves - 1)]
    for first, second in splits:
        heapq.heappush(heap, -first)
        heapq.heappushpop(heap, -second)
    places = np.full(2 * tree.leaves, len(heap))
    places[np.negative(heap)] = np.arange(len(heap))
    nodes, owned = tree.leaders(labels.astype(np.int32))
    # Ranks, because a threshold on a tree with inversions leaves clusters that are not in the heap.
    numbers = np.empty(len(heap), np.intp)
    numbers[owned[np.argsort(places[nodes], kind="stable")]] = np.arange(len(heap))
    return numbers[labels]
