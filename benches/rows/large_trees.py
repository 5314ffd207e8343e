"""`linkage` at sizes where no peer can hold the distances, on hard shapes and on real tables."""

from functools import partial

import fastcluster
import numpy as np
import quitefastmst
import tables
from definitions import assert_sampled_merges_are_closest
from harness import Contest, Row
from scipy.spatial import distance

import clustrs
from rows.linkage import observations, same_tree

HARD_SHAPES = {
    "growing gaps": lambda n, d: np.outer(np.arange(n) ** 1.5, np.ones(d)),
    "all equal": lambda n, d: np.ones((n, d)),
    "grid": lambda n, d: np.indices((n // 100, 100)).reshape(2, -1).T @ np.eye(2, d),
    "star": lambda n, d: _directions(n, d) * np.r_[0, np.linspace(1, 2, n - 1)][:, None],
    "outliers": lambda n, d: tables.synthetic("noise", n, d) * _mostly_ones(n)[:, None],
}


def _directions(n, d):
    noise = tables.synthetic("noise", n, d)
    return noise / np.linalg.norm(noise, axis=1, keepdims=True)


def _mostly_ones(n):
    return np.r_[np.ones(n - 5), 1e3, 1e6, 1e9, 1e12, 1e15]


def contest(X, method, metric, peers, peer_scale=1.0):
    def check(Z, _):
        assert_sampled_merges_are_closest(Z, X, method, metric, 6 if len(X) < 2e6 else 2)

    return Contest(lambda: clustrs.linkage(X, method, metric), peers, check, peer_scale)


def beside_spanning_tree(load, method, scale):
    """ParChain cannot be installed, so a multiple of quitefastmst's time stands for it."""
    X = load()
    name = "quitefastmst" if scale == 1 else f"ParChain, as {scale} x quitefastmst"
    return contest(X, method, "euclidean", {name: lambda: quitefastmst.mst_euclid(X)}, scale)


def beside_linkage_vector(load, method):
    X = load()
    peers = {
        "linkage_vector, from 20,000 rows": lambda: fastcluster.linkage_vector(X[:20_000], method)
    }
    return contest(X, method, "euclidean", peers, (len(X) / 20_000) ** 2)


def in_passes(load, method, metric):
    """A pass is a twelfth of the time that SciPy would take for all distances."""
    X = load()
    peers = {"one pass": lambda: distance.pdist(X[:10_000], metric)}
    return contest(X, method, metric, peers, (len(X) / 10_000) ** 2 / 12)


def beside_fewer_rows(load, fewer, method, growth):
    X, Y = load(), fewer()
    peers = {f"{growth} x ours on {len(Y):,} rows": lambda: clustrs.linkage(Y, method)}
    return contest(X, method, "euclidean", peers, growth)


def beside_stored(load, method, metric):
    X = load()
    peers = {"our stored engine": lambda: clustrs.linkage(clustrs.pdist(X, metric), method)}
    return Contest(lambda: clustrs.linkage(X, method, metric), peers, same_tree)


def rows(kind):
    def row(group, shape, method, target, prepare, *arguments):
        metric = "".join(f" {argument}" for argument in arguments if isinstance(argument, str))
        name = f"{group} {shape[0]:,} x {shape[1]} {method}{metric}"
        load = partial(tables.synthetic, kind, *shape)
        return Row(name, target, partial(prepare, load, method, *arguments))

    for shape in [(1_000_000, 2), (200_000, 5)]:
        yield row("linkage", shape, "single", 2, beside_spanning_tree, 1)
    for shape in [(1_000_000, 2), (200_000, 3)]:
        yield row("linkage", shape, "ward", 10, beside_spanning_tree, 11)
    yield row("linkage", (200_000, 3), "complete", 4, beside_spanning_tree, 40)
    yield row("linkage", (50_000, 3), "average", 2, beside_spanning_tree, 40)
    for method in ["centroid", "median"]:
        yield row("linkage", (100_000, 3), method, 30, beside_linkage_vector)

    for method, passes in [("ward", 0.5), ("single", 0.5), ("centroid", 2), ("median", 2)]:
        yield row("scale", (200_000, 64), method, 1 / passes, in_passes, "euclidean")
    yield row("scale", (200_000, 64), "average", 2, in_passes, "cosine")
    for method, metric in [("complete", "euclidean"), ("average", "cityblock")]:
        yield row("scale", (100_000, 50), method, 1 / 4, in_passes, metric)
    for method in ["ward", "single"]:
        loads = [partial(tables.synthetic, kind, count, 3) for count in (10_000_000, 1_000_000)]
        yield Row(
            f"scale 10,000,000 x 3 {method}", 1, partial(beside_fewer_rows, *loads, method, 15)
        )

    for method in ["single", "complete", "average", "weighted", "centroid", "median", "ward"]:
        for columns in [3, 20]:
            yield row("stored", (40_000, columns), method, 1, beside_stored, "euclidean")

    # Twice the rows would cost a cubic method 8 times as much, and a quadratic one 4.
    for shape, build in HARD_SHAPES.items():
        for method in ["single", "complete", "average", "centroid", "ward"]:
            for columns in [2, 20]:
                loads = [partial(build, count, columns) for count in (42_000, 21_000)]
                name = f"hard {shape} 42,000 x {columns} {method}"
                yield Row(name, 1, partial(beside_fewer_rows, *loads, method, 7))

    yield Row("real pixels single", 2, partial(beside_spanning_tree, tables.pixels, "single", 1))
    yield Row("real pixels ward", 10, partial(beside_spanning_tree, tables.pixels, "ward", 11))
    for method, metric in [("ward", "euclidean"), ("average", "cosine")]:
        name = f"real embeddings {method} {metric}"
        yield Row(name, 8, partial(observations, tables.embeddings, method, metric))
