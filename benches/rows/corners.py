"""The calls in which a peer has least to do, so that any fixed cost of ours shows."""

from functools import partial

import numpy as np
from harness import Contest, Row
from scipy import sparse
from scipy.spatial import distance as scipy_distance
from sklearn import cluster, metrics

import clustrs
import clustrs.sklearn
from rows.everywhere import agree, drop_in, table

SHAPES = [(1, 1, 300), (1, 1, 300_000), (2, 2, 5000), (1, 20_000, 2), (20_000, 1, 10)]
METRICS = [
    *[("chebyshev", ""), ("jensenshannon", ""), ("minkowski", "p"), ("seuclidean", "V")],
    *[("mahalanobis", "VI"), ("euclidean", "w"), ("hamming", "w"), ("cosine", "w")],
]


def few_pairs(kind, shape, metric, argument):
    m, n, d = shape
    X = abs(table(kind, m + n, d))
    values = {
        "p": lambda: 1.7,
        "V": lambda: np.linspace(1, 2, d),
        "w": lambda: np.linspace(1, 2, d),
        "VI": lambda: np.eye(d) + 0.1,
    }
    options = {argument: values[argument]()} if argument else {}
    return drop_in(clustrs, scipy_distance, "cdist", lambda: (X[:m], X[m:], metric), **options)


def against_a_slice(kind, n, d):
    X = table(kind, n, 2 * d)[:, :d]
    return drop_in(clustrs, scipy_distance, "cdist", lambda: (X[:1], X))


def unchecked_square(kind, n, dtype):
    square = clustrs.squareform(clustrs.pdist(table(kind, n, 3))).astype(dtype)
    return drop_in(clustrs, scipy_distance, "squareform", lambda: (square,), checks=False)


def to_square(kind, n):
    condensed = clustrs.pdist(table(kind, n, 3))
    return drop_in(clustrs, scipy_distance, "squareform", lambda: (condensed,))


def wide_silhouette(kind, n, d):
    X, labels = table(kind, n, d), np.arange(n) % 3
    theirs = partial(metrics.silhouette_samples, X, labels)
    return Contest(lambda: clustrs.silhouette(X, labels).widths, {"sklearn": theirs}, agree)


def sparse_prediction(n, d, cells):
    X = sparse.random_array((n, d), density=cells / d, rng=0, format="csr")
    ours, theirs = (
        door.KMeans(8, random_state=0, max_iter=3).fit(X) for door in (clustrs.sklearn, cluster)
    )
    theirs.cluster_centers_[:] = ours.cluster_centers_
    return Contest(partial(ours.predict, X), {"sklearn": partial(theirs.predict, X)}, agree)


def contests(kind):
    for m, n, d in SHAPES:
        for metric, argument in METRICS:
            if argument != "VI" or d < 1000:
                label = f"cdist {m:,} x {n:,} x {d:,} {metric} {argument}".strip()
                yield label, partial(few_pairs, kind, (m, n, d), metric, argument)
    for n, d in [(300, 20), (20_000, 50), (500_000, 3)]:
        yield f"cdist 1 x {n:,} x {d}, a slice of columns", partial(against_a_slice, kind, n, d)
    for n in [12, 300]:
        for dtype in ["int8", "bool"]:
            yield f"squareform {n} {dtype}, unchecked", partial(unchecked_square, kind, n, dtype)
    for n in [300, 1500]:
        yield f"squareform {n:,} to square", partial(to_square, kind, n)
    for n, d in [(150, 80_000), (500, 5000), (3000, 3000)]:
        yield f"silhouette {n:,} x {d:,}", partial(wide_silhouette, kind, n, d)
    for n, d, cells in [(200_000, 100, 3), (100, 500_000, 500)]:
        label = f"KMeans predict, sparse {n:,} x {d:,}, {cells} cells a row"
        yield label, partial(sparse_prediction, n, d, cells)


def rows(kind):
    for name, contest in contests(kind):
        yield Row(f"corner: {name}", 1, contest)
