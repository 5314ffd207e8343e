"""`linkage`, from condensed distances and from observations."""

from functools import partial

import fastcluster
import numpy as np
import quitefastmst
import tables
from harness import Contest, Row
from scipy.cluster import hierarchy

import clustrs

METHODS = ["single", "complete", "average", "weighted", "centroid", "median", "ward"]


def same_tree(ours, scipys):
    np.testing.assert_array_equal(ours[:, [0, 1, 3]], scipys[:, [0, 1, 3]])
    np.testing.assert_allclose(ours[:, 2], scipys[:, 2], rtol=1e-9, atol=1e-14)


def condensed(kind, count, method):
    y = clustrs.pdist(tables.synthetic(kind, count, 16))
    peers = {
        "SciPy": lambda: hierarchy.linkage(y, method),
        "fastcluster": lambda: fastcluster.linkage(y, method),
    }
    return Contest(lambda: clustrs.linkage(y, method), peers, np.testing.assert_array_equal)


def observations(load, method, metric):
    X = np.ascontiguousarray(load())
    peers = {
        "SciPy": lambda: hierarchy.linkage(X, method, metric),
        "fastcluster": lambda: fastcluster.linkage(X, method, metric),
    }
    if metric == "euclidean" and method in ["single", "centroid", "median", "ward"]:
        peers["linkage_vector"] = lambda: fastcluster.linkage_vector(X, method)
    if metric == "euclidean" and method == "single":
        peers["quitefastmst"] = lambda: quitefastmst.mst_euclid(X)
    return Contest(lambda: clustrs.linkage(X, method, metric), peers, same_tree)


def rows(kind):
    def row(shape, method, metric, target):
        name = f"linkage {shape[0]:,} x {shape[1]} {method} {metric}"
        load = partial(tables.synthetic, kind, *shape)
        return Row(name, target, partial(observations, load, method, metric))

    for method in METHODS:
        target = 3 if method in ["single", "centroid", "median"] else 6
        name = f"linkage condensed 10,000 {method}"
        yield Row(name, target, partial(condensed, kind, 10_000, method))
    for method in METHODS:
        yield row((10_000, 50), method, "euclidean", 4 if method == "single" else 8)
    for method, metric in [("single", "cityblock"), ("complete", "correlation")]:
        yield row((10_000, 50), method, metric, 8)
    for method, metric in [("complete", "euclidean"), ("average", "cityblock")]:
        yield row((20_000, 128), method, metric, 8)
    yield row((20_000, 128), "single", "euclidean", 15)
    for method, metric in [
        ("ward", "euclidean"),
        ("average", "correlation"),
        ("weighted", "sqeuclidean"),
    ]:
        yield row((20_000, 128), method, metric, 30)
    yield row((20_000, 128), "centroid", "euclidean", 8)
    for count in [10, 50, 100, 500]:
        for method in ["single", "average", "centroid", "ward"]:
            target = 2 if count >= 100 else 1
            yield row((count, 10), method, "euclidean", target)
            name = f"linkage condensed {count} {method}"
            yield Row(name, target, partial(condensed, kind, count, method))
    for method, metric in [
        ("average", "correlation"),
        ("complete", "euclidean"),
        ("ward", "euclidean"),
    ]:
        load = partial(tables.shared, "golub")
        name = f"linkage golub genes {method} {metric}"
        yield Row(name, 8, partial(observations, load, method, metric))
