"""`scipy.cluster.vq`, on the engine of `clustrs.kmeans`.

Signatures, dtypes, random streams and the handling of empty clusters are SciPy's. Distances are
exact in double precision whatever the input, integer input is accepted, and a value that is not
finite is always an error, since finding it costs nothing here.
"""

import contextlib
import functools
import importlib.util
import warnings
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clustrs._arrays import Floats, as_floats
from clustrs._clustrs import distance as _distance
from clustrs._clustrs import kmeans as _engine
from clustrs._kmeans.rows import Rows

if TYPE_CHECKING:
    ClusterError: type[Exception]

__all__ = ["ClusterError", "kmeans", "kmeans2", "py_vq", "vq", "whiten"]

type _Random = np.random.Generator | np.random.RandomState
_NOT_GIVEN: Any = object()
_EMPTY_CLUSTER = "One of the clusters is empty. Re-run kmeans with a different initialization."


def whiten(obs: ArrayLike, check_finite: bool | None = None) -> Floats:
    """Divide each column by its standard deviation. A constant one is left alone, with a warning.

    Examples
    --------
    >>> whiten([[1, 10], [3, 30]]).tolist()
    [[1.0, 1.0], [3.0, 3.0]]
    """
    table = as_floats(obs, "obs", keep_layout=True)
    if table.size == 0:
        return table.copy()
    by_columns = table.flags.fnc
    cells = table.T if by_columns else table.reshape(*table.shape[:1] or [1], -1)
    whitened, deviations = _distance.whiten(cells, by_columns)
    if (check_finite is None or check_finite) and not deviations.min() > 0:
        if np.isnan(deviations).any():
            cell = np.argwhere(~np.isfinite(table))[0].tolist()
            raise ValueError(f"obs must not contain infs or NaNs, but obs{cell} is {table[*cell]}")
        warnings.warn(
            "Some columns have standard deviation zero. "
            "The values of these columns will not change.",
            RuntimeWarning,
            stacklevel=2,
        )
    return whitened.reshape(table.shape, order="F" if by_columns else "C")


def vq(
    obs: ArrayLike, code_book: ArrayLike, check_finite: bool = True
) -> tuple[NDArray[np.integer[Any]], Floats]:
    """Return each observation's nearest code, the lowest if several tie, and the distance to it.

    It takes O(observations * variables * codes) time, and no memory but the results'.

    Examples
    --------
    >>> codes, distances = vq([[0.0, 0], [9, 4]], [[0, 1], [6, 0]])
    >>> codes.tolist(), distances.tolist()
    ([0, 1], [1.0, 5.0])
    """
    table, book = as_floats(obs, "obs"), as_floats(code_book, "code_book")
    if table.ndim != book.ndim:
        raise ValueError("Observation and code_book should have the same rank")
    # SciPy's types follow those given, and for integers are the ones of `py_vq`.
    common = np.promote_types(_given_type(obs, table), _given_type(code_book, book))
    code_type = np.int32 if common.kind == "f" else np.intp
    distance_type: Any = np.float32 if common.char == "f" else np.float64
    if len(_as_rows(table)) == 0:
        return np.empty(0, code_type), np.empty(0, distance_type)
    codes, distances = _engine.nearest(Rows(_as_rows(table)), _as_rows(book))
    codes = codes.view(np.int32).astype(code_type, copy=False)
    return codes, distances.astype(distance_type, copy=False)


def _given_type(given: ArrayLike, floats: Floats) -> np.dtype[Any]:
    is_integer = isinstance(given, np.ndarray) and given.dtype.kind in "iu"
    return np.asarray(given if is_integer else floats).dtype


def py_vq(
    obs: ArrayLike, code_book: ArrayLike, check_finite: bool = True
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """`vq`, with 64-bit results."""
    codes, distances = vq(obs, as_floats(code_book, "code_book").astype(np.float64))
    return codes.astype(np.intp), distances.astype(np.float64, copy=False)


def kmeans(
    obs: ArrayLike,
    k_or_guess: ArrayLike,
    iter: int = 20,
    thresh: float = 1e-5,
    check_finite: bool = True,
    *,
    rng: Any = _NOT_GIVEN,
    seed: Any = _NOT_GIVEN,
) -> tuple[Floats, np.floating[Any]]:
    """Return a code book and the mean distance to it, from the best of `iter` random starts.

    `k_or_guess` is the number of codes, or a code book to start from once. A run ends when the
    mean distance changes by `thresh` or less. Codes that attract nothing are dropped. `rng` is
    anything that `numpy.random.default_rng` takes; `seed` has `RandomState`'s meaning.

    `clustrs.kmeans` usually finds better clusters, and sooner.

    Examples
    --------
    >>> book, distortion = kmeans([0.0, 1, 10, 11], [0, 8])
    >>> book.tolist(), float(distortion)
    ([0.5, 10.5], 0.5)
    """
    table, guess = as_floats(obs, "obs"), as_floats(k_or_guess, "k_or_guess")
    random = _random_source(rng, seed)
    if iter < 1:
        raise ValueError(f"iter must be at least 1, got {iter}")
    rows = _as_rows(table)
    if guess.size == 1:
        k = guess.item()
        if not k.is_integer():
            raise ValueError("If k_or_guess is a scalar, it must be an integer.")
        if k < 1:
            raise ValueError(f"Asked for {k:.0f} clusters.")
        starts = [_some_rows(rows, int(k), random) for _ in range(iter)]
    elif guess.size == 0:
        raise ValueError("Asked for 0 clusters: the initial book is empty")
    elif guess.ndim != table.ndim:
        raise ValueError("Observation and code_book should have the same rank")
    else:
        starts = [_as_rows(guess)]
    block = _engine.Block(Rows(rows))
    book, distortion = min((_refine(block, start, thresh) for start in starts), key=lambda r: r[1])
    return _shaped_like(table, book), table.dtype.type(distortion)


def _refine(block: _engine.Block, book: Floats, thresh: float) -> tuple[Floats, float]:
    previous = np.inf
    while True:
        (sizes, means), changed = block.step(book)
        book, distortion = (
            means if sizes.all() else means[sizes > 0],
            float(block.distances().mean()),
        )
        # In the first step, `changed` compares with the labels that the last start left.
        if (changed == 0 and previous < np.inf) or not abs(previous - distortion) > thresh:
            return book, distortion
        previous = distortion


def kmeans2(
    data: ArrayLike,
    k: ArrayLike,
    iter: int = 10,
    thresh: float = 1e-5,
    minit: Literal["random", "points", "++", "matrix"] = "random",
    missing: Literal["warn", "raise"] = "warn",
    check_finite: bool = True,
    *,
    rng: Any = _NOT_GIVEN,
    seed: Any = _NOT_GIVEN,
) -> tuple[Floats, NDArray[np.int32]]:
    """Return the centres after `iter` iterations, and the labels that they are the means of.

    `k` is the number of clusters or the first centres. `minit` draws these from a Gaussian fitted
    to the data (``"random"``), from the rows (``"points"``) or by k-means++ (``"++"``). An empty
    cluster keeps its centre, with a warning or, if `missing` is ``"raise"``, a `ClusterError`.
    `thresh` is unused, as in SciPy. `rng` and `seed` are as in `kmeans`.

    Examples
    --------
    >>> centres, labels = kmeans2([0, 1, 10, 11], [0, 8])
    >>> centres.tolist(), labels.tolist()
    ([0.5, 10.5], [0, 0, 1, 1])
    """
    table, given = as_floats(data, "data"), as_floats(k, "k")
    random = _random_source(rng, seed)
    if int(iter) < 1:
        raise ValueError(f"Invalid iter ({iter}), must be a positive integer.")
    if missing not in ("warn", "raise"):
        raise ValueError(f"Unknown missing method {missing!r}")
    rows = _as_rows(table)
    if table.size == 0 or given.size == 0:
        raise ValueError("Empty input is not supported.")
    block = _engine.Block(Rows(rows))
    if minit == "matrix" or given.size > 1:
        if given.ndim != table.ndim:
            raise ValueError("k array doesn't match data rank")
        if given.shape[1:] != table.shape[1:]:
            raise ValueError("k array doesn't match data dimension")
        centres = _as_rows(given)
    else:
        if not 1 <= given.item() < np.inf:
            raise ValueError(f"Cannot ask kmeans2 for {given.item():g} clusters")
        if not given.item().is_integer():
            warnings.warn("k was not an integer, was converted.", stacklevel=2)
        centres = _draw_centres(minit, rows, block, int(given.item()), random)
    for _ in range(iter):
        (sizes, means), changed = block.step(centres)
        centres = _engine.next_centres(centres, "euclidean", (sizes, means))
        if not sizes.all():
            if missing == "raise":
                raise _cluster_error()(_EMPTY_CLUSTER)
            warnings.warn(_EMPTY_CLUSTER, stacklevel=2)
        if changed == 0:
            break
    return _shaped_like(table, centres), block.labels().view(np.int32)


def _draw_centres(
    minit: str, rows: Floats, block: _engine.Block, k: int, random: _Random
) -> Floats:
    if minit == "random":
        return _gaussian_like(rows, k, random)
    if minit == "points":
        return _some_rows(rows, k, random)
    if minit != "++":
        raise ValueError(f"Unknown init method {minit!r}")
    _ensure_enough(rows, k)
    draw_row = random.integers if isinstance(random, np.random.Generator) else random.randint
    first = (draw_row(len(rows)) + 0.5) / len(rows)
    return rows[block.plus_plus(np.r_[first, random.uniform(size=k - 1)], 1)]


def _some_rows(rows: Floats, k: int, random: _Random) -> Floats:
    _ensure_enough(rows, k)
    return rows[random.choice(len(rows), size=k, replace=False)]


def _ensure_enough(rows: Floats, k: int) -> None:
    if k > len(rows):
        raise ValueError(f"Cannot pick {k} centres from {len(rows)} observations; ask for fewer")


def _gaussian_like(rows: Floats, k: int, random: _Random) -> NDArray[np.float64]:
    """Draw from the Gaussian that has the rows' mean and covariance."""
    mean = rows.mean(axis=0, dtype=np.float64)
    centred, freedom = rows - mean, max(len(rows) - 1, 1)
    extent = np.abs(centred).max() or 1.0
    centred /= extent
    factor = None
    if rows.shape[1] <= len(rows):
        # Cholesky's factor is the one that gives SciPy's draws, but a singular table has none.
        with contextlib.suppress(np.linalg.LinAlgError):
            factor = np.linalg.cholesky(centred.T @ centred / freedom).T
    if factor is None:
        _, spreads, axes = np.linalg.svd(centred, full_matrices=False)
        factor = spreads[:, None] * axes / np.sqrt(freedom)
    drawn: NDArray[np.float64] = random.standard_normal((k, len(factor))) @ factor * extent + mean
    return drawn


def _random_source(rng: Any, seed: Any) -> _Random:
    if rng is not _NOT_GIVEN:
        if seed is not _NOT_GIVEN:
            raise TypeError("give rng or seed, not both")
        return np.random.default_rng(rng)
    if seed is _NOT_GIVEN or seed is None or seed is np.random:
        shared: np.random.RandomState = np.random.mtrand._rand
        return shared
    if isinstance(seed, np.random.Generator | np.random.RandomState):
        return seed
    return np.random.RandomState(seed)


def _as_rows(table: Floats) -> Floats:
    if table.ndim not in (1, 2):
        raise ValueError(f"Input must have rank 1 or 2, not {table.ndim}")
    return table[:, None] if table.ndim == 1 else table


def _shaped_like(table: Floats, centres: Floats) -> Floats:
    shaped: Any = centres.astype(table.dtype, copy=False).reshape(-1, *table.shape[1:])
    return shaped  # type: ignore[no-any-return]


@functools.cache
def _cluster_error() -> type[Exception]:
    """SciPy's class if SciPy is installed, so that code which catches that catches ours."""
    if importlib.util.find_spec("scipy"):
        error: type[Exception] = importlib.import_module("scipy.cluster.vq").ClusterError
        return error
    return type("ClusterError", (Exception,), {"__module__": __name__})


def __getattr__(name: str) -> Any:
    if name == "ClusterError":
        return _cluster_error()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
