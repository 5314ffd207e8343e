"""The drop-in functions on seeded random shapes, kinds of data and layouts, which nobody chose."""

from functools import partial

import numpy as np
import scipy.cluster.hierarchy as scipy_hierarchy
import tables
from harness import Row
from scipy.cluster import vq as scipy_vq
from scipy.spatial import distance as scipy_distance

import clustrs
from clustrs import vq
from rows.everywhere import drop_in, table

CALLS = 300
MOST_OPERATIONS = 4e7
METRICS = [
    *["euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine", "correlation"],
    *["seuclidean", "minkowski", "canberra", "braycurtis", "hamming", "jaccard"],
]
METHODS = ["single", "complete", "average", "weighted", "centroid", "median", "ward"]


def rows(_):
    rng = np.random.default_rng(2027)
    for _ in range(CALLS):
        name = rng.choice(["pdist", "cdist", "linkage", "vq", "kmeans2", "whiten"])
        kind, layout = rng.choice(tables.KINDS), rng.choice(["", "", "float32", "Fortran order"])
        n, d, m = shape(rng, name)
        label, contest = call(name, rng, partial(table, kind, columns=d, layout=layout), n, m)
        yield Row(f"at random: {name} {n:,} x {d:,} {label}, {kind} {layout}".strip(), 1, contest)


def shape(rng, name):
    """Rows, columns and other rows, each even in its logarithm."""
    while True:
        n, d, m = np.exp(rng.uniform(np.log([3, 2, 1]), np.log([1e5, 3e4, 300]))).astype(int)
        partners = n / 2 if name in ("pdist", "linkage") else m + 10
        if n * partners * (d + 20) < MOST_OPERATIONS and (m <= n or name == "cdist"):
            return n, d, m


def call(name, rng, table, n, m):
    metric, method = str(rng.choice(METRICS)), str(rng.choice(METHODS))
    distances = partial(drop_in, clustrs, scipy_distance, name)
    if name == "pdist":
        return metric, partial(distances, lambda: (table(n), metric))
    if name == "cdist":
        return f"to {m} {metric}", partial(distances, lambda: (table(n), table(m), metric))
    if name == "linkage":
        metric = "euclidean" if method in METHODS[4:] else metric
        trees = partial(drop_in, clustrs, scipy_hierarchy, name)
        return f"{method} {metric}", partial(trees, lambda: (table(n), method, metric))
    if name == "whiten":
        return "", partial(drop_in, vq, scipy_vq, name, lambda: (table(n),))

    def same_on_average(ours, theirs):
        # SciPy's dot products put a float32 row some way from itself, and can tip a label.
        part = int(name == "vq")
        scale = (
            abs(theirs[0]).max() if name == "kmeans2" else np.linalg.norm(table(n), axis=1).max()
        )
        assert abs(ours[part] - theirs[part]).mean() < 0.01 * scale

    def arguments():
        return table(n), np.unique(table(n)[:m], axis=0)

    return f"k = {m}", partial(drop_in, vq, scipy_vq, name, arguments, same_on_average)
