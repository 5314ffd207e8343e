"""scikit-learn's KMeans on our engine."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import _check_sample_weight, check_is_fitted

from clustrs._arrays import Floats, as_doubles, as_floats
from clustrs._clustrs import kmeans as engine
from clustrs._kmeans.rows import Rows
from clustrs.sklearn._input import unmasked, validated

_RANDOM_STARTS_BY_DEFAULT = 10


class KMeans(cluster.KMeans):  # type: ignore[misc]
    """k-means with scikit-learn's parameters, attributes and methods.

    It draws from `random_state` as scikit-learn does, so the same seed gives the same start. Dense
    and sparse input are read in place.

    Parameters
    ----------
    n_clusters, init, n_init, max_iter, random_state
        As in scikit-learn. So ``n_init="auto"`` is one k-means++ start, where `clustrs.kmeans`
        makes many.
    tol : float
        A run stops once scikit-learn's rule holds (the centres' squared shifts add up to at most
        `tol` times the mean variance) and the inertia has also fallen by less than this share.
    verbose : int
        If not 0, prints how the best run ended.
    copy_x, algorithm
        Have no effect: the input is never written to, and every algorithm gives Lloyd's labels.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> model = KMeans(2, random_state=0).fit([[0], [1], [10], [11]])
    >>> model.labels_.tolist(), model.inertia_
    ([1, 1, 0, 0], 1.0)
    """

    def fit(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of `X`. `y` is ignored."""
        self._validate_params()
        table = self._read(X, reset=True)
        if table.shape[0] < self.n_clusters:
            raise ValueError(
                f"n_samples={table.shape[0]} should be >= n_clusters={self.n_clusters}."
            )
        rows = _rows(table, sample_weight)
        labels, centers, self.inertia_, self.n_iter_, converged = engine.fit(
            rows,
            self.n_clusters,
            **self._starts(table, rows.weights),
            max_iterations=self.max_iter,
            tolerance=self.tol,
            shift_tolerance=self.tol,
            single_precision_centres=table.dtype == np.float32,
        )
        self.labels_ = labels.view(np.int32)
        self.cluster_centers_ = centers.astype(table.dtype, copy=False)
        self._n_features_out = self.n_clusters
        if self.verbose:
            ending = "Converged" if converged else "Stopped"
            print(f"{ending} at iteration {self.n_iter_}, inertia {self.inertia_}.")
        filled = np.count_nonzero(np.bincount(self.labels_))
        if filled < self.n_clusters:
            warnings.warn(
                f"Number of distinct clusters ({filled}) found smaller than n_clusters "
                f"({self.n_clusters}); X may have no more distinct rows than that.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def predict(self, X: Any) -> NDArray[np.int32]:
        """The index of each row's nearest centre."""
        return engine.predict(_rows(self._check_test_data(X)), self._centers()).view(np.int32)

    def score(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the inertia of `X` about the fitted centres."""
        rows = _rows(self._check_test_data(X), sample_weight)
        return -engine.inertia(rows, self._centers())

    def fit_transform(
        self, X: Any, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Floats:
        """Cluster the rows of `X`, and return each one's distance to every centre."""
        return self.fit(X, sample_weight=sample_weight)._transform(self._read(X, reset=False))

    def transform(self, X: Any) -> Floats:
        """Each row's distance to every centre, to about 12 digits. `predict` settles exact ties."""
        return self._transform(self._check_test_data(X))

    def _transform(self, table: Any) -> Floats:
        distances: Any = engine.transform(_rows(table), self._centers())
        dtype = np.result_type(table.dtype, self._centers().dtype)
        return distances.astype(dtype, copy=False)  # type: ignore[no-any-return]

    def _centers(self) -> Floats:
        return as_floats(self.cluster_centers_, "cluster_centers_")

    def _check_test_data(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._read(X, reset=False)

    def _read(self, X: Any, reset: bool) -> Any:
        dtypes = [np.float64, np.float32]
        return validated(self, X, reset=reset, accept_sparse="csr", dtype=dtypes)

    def _starts(self, table: Any, weights: NDArray[np.float64] | None) -> dict[str, Any]:
        """The engine's arguments for every start."""
        k, random = int(self.n_clusters), check_random_state(self.random_state)
        if not (isinstance(self.init, str) or callable(self.init)):
            if self.n_init not in ("auto", 1):
                warnings.warn(
                    "Explicit initial center position passed: performing only one init in "
                    f"{type(self).__name__} instead of n_init={self.n_init}.",
                    RuntimeWarning,
                    stacklevel=3,
                )
            return {"centres": self._checked_start(self.init, table)}
        if self.init == "k-means++":
            count = 1 if self.n_init == "auto" else int(self.n_init)
            return {"draws": random.uniform(size=count * (1 + (k - 1) * engine.greedy_trials(k)))}
        shares = np.ones(table.shape[0]) if weights is None else weights
        if (present := np.count_nonzero(shares)) < k:
            raise ValueError(f"n_clusters={k} exceeds the {present} samples of positive weight.")

        def draw() -> Any:
            if callable(self.init):
                return self.init(table, k, random_state=random)
            return table[random.choice(len(shares), k, replace=False, p=shares / shares.sum())]

        count = _RANDOM_STARTS_BY_DEFAULT if self.n_init == "auto" else self.n_init
        return {"centres": np.vstack([self._checked_start(draw(), table) for _ in range(count)])}

    def _checked_start(self, centers: Any, table: Any) -> Floats:
        dense = centers.toarray() if sparse.issparse(centers) else centers
        start = as_floats(check_array(unmasked(dense, "init"), input_name="init"), "init")
        if len(start) != self.n_clusters:
            wanted = f"number of clusters {self.n_clusters}"
        elif start.shape[1] != table.shape[1]:
            wanted = f"number of features of the data {table.shape[1]}"
        else:
            return start
        raise ValueError(
            f"The shape of the initial centers {start.shape} does not match the {wanted}."
        )


def _rows(table: Any, sample_weight: ArrayLike | None = None) -> Rows:
    weights = None
    if sample_weight is not None:
        given = unmasked(sample_weight, "sample_weight")
        checked = _check_sample_weight(given, table, dtype=np.float64, ensure_non_negative=True)
        weights = as_doubles(checked, "sample_weight")
    if sparse.issparse(table):
        return Rows.of_csr(table, weights)
    return Rows(as_floats(table, "X"), weights)
