"""`pdist`, `cdist` and `squareform`."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import tables
from harness import Contest, Row
from scipy.spatial import distance
from sklearn.metrics import pairwise_distances

import clustrs

BOOLEAN = ["dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]


def agree(ours, theirs):
    np.testing.assert_allclose(ours[::7], theirs[::7], rtol=1e-12, atol=1e-12)


def agree_with_square(ours, square):
    np.testing.assert_allclose(ours[: len(square) - 1], np.asarray(square)[0, 1:], atol=1e-5)


def against_scipy(kind, shape, metric, **arguments):
    X = tables.synthetic(kind, *shape)
    if metric in [*BOOLEAN, "jaccard"] or arguments.pop("boolean", False):
        X = X > 0
    elif metric == "jensenshannon":
        X = abs(X)
    peers = {"SciPy": lambda: distance.pdist(X, metric, **arguments)}
    return Contest(lambda: clustrs.pdist(X, metric, **arguments), peers, agree)


def against_blas(kind, shape, metric):
    X = tables.synthetic(kind, *shape)
    if metric == "correlation":
        peers, to_distance = {"numpy.corrcoef": lambda: np.corrcoef(X)}, lambda r: 1 - r
    else:
        peers, to_distance = {"scikit-learn": lambda: pairwise_distances(X, metric=metric)}, abs
    return Contest(
        lambda: clustrs.pdist(X, metric),
        peers,
        lambda ours, theirs: agree_with_square(ours, to_distance(theirs)),
    )


def against_pandas(kind, shape, metric):
    X = tables.synthetic(kind, *shape)
    return Contest(
        lambda: clustrs.pdist(X, metric),
        {"pandas": lambda: pd.DataFrame(X.T).corr(metric)},
        lambda ours, theirs: agree_with_square(ours, 1 - theirs),
    )


def rectangle(kind, metric):
    A, B = np.split(tables.synthetic(kind, 8000, 64), [3000])
    peers = {"SciPy": lambda: distance.cdist(A, B, metric)}
    return Contest(lambda: clustrs.cdist(A, B, metric), peers, agree)


def of_golub(side, metric):
    X = tables.shared("golub").to_numpy()
    X = X if side == "genes" else X.T
    return Contest(
        lambda: clustrs.pdist(X, metric), {"SciPy": lambda: distance.pdist(X, metric)}, agree
    )


def conversion(kind, to_square):
    X = clustrs.pdist(tables.synthetic(kind, 10_000, 4))
    X = X if to_square else clustrs.squareform(X)
    return Contest(lambda: clustrs.squareform(X), {"SciPy": lambda: distance.squareform(X)}, agree)


def rows(kind):
    def row(contest, shape, metric, target, note="", **arguments):
        name = f"pdist {shape[0]:,} x {shape[1]:,} {metric}{note}"
        return Row(name, target, partial(contest, kind, shape, metric, **arguments))

    for metric in ["euclidean", "cityblock", "chebyshev"]:
        yield row(against_scipy, (10_000, 128), metric, 12)
    for metric in ["euclidean", "cosine", "correlation"]:
        yield row(against_blas, (10_000, 128), metric, 3, ", beside BLAS")
    yield row(against_scipy, (10_000, 4), "euclidean", 5)
    for shape in [(2000, 2000), (128, 12_000)]:
        yield row(against_scipy, shape, "euclidean", 10)
        yield row(against_blas, shape, "correlation", 1, ", beside BLAS")
    yield row(against_scipy, (5000, 1024), "jaccard", 300, ", booleans")
    yield row(against_scipy, (5000, 1024), "hamming", 300, ", booleans", boolean=True)
    others = ["sqeuclidean", "seuclidean", "braycurtis", "canberra", "hamming", *BOOLEAN]
    for metric in others:
        yield row(against_scipy, (3000, 64), metric, 5)
    for metric in ["mahalanobis", "jensenshannon"]:
        yield row(against_scipy, (1000, 64), metric, 5)
    for p in [3, 1.5, 1.7]:
        yield row(against_scipy, (1000, 64), "minkowski", 5, f", p = {p}", p=p)
    yield row(against_scipy, (3000, 64), "euclidean", 5, ", weighted", w=np.linspace(1, 2, 64))
    yield row(against_pandas, (2000, 64), "spearman", 20)
    yield row(against_pandas, (150, 64), "kendall", 100)
    for metric in ["euclidean", "cosine"]:
        yield Row(f"cdist 3,000 x 5,000 x 64 {metric}", 5, partial(rectangle, kind, metric))
    for side, metric in product(["genes", "samples"], ["euclidean", "correlation"]):
        yield Row(f"pdist golub {side} {metric}", 5, partial(of_golub, side, metric))
    for to_square, direction in [(True, "to"), (False, "from")]:
        yield Row(f"squareform 10,000 {direction} square", 2, partial(conversion, kind, to_square))
