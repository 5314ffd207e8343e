"""Nothing may be slower than what it replaces: each function on sizes and layouts of all kinds."""

from functools import cache, partial

import numpy as np
import pandas as pd
import scipy.cluster.hierarchy as scipy_hierarchy
import tables
from harness import Contest, Row
from scipy.cluster import vq as scipy_vq
from scipy.spatial import distance as scipy_distance
from sklearn import cluster, metrics

import clustrs
import clustrs.sklearn
from clustrs import hierarchy, vq

LAYOUTS = {
    "": np.asarray,
    "float32": lambda table: table.astype("float32"),
    "Fortran order": np.asfortranarray,
    "frame": pd.DataFrame,
    "small integers": lambda table: table.round().astype("int64") % 3,
    "booleans": lambda table: table > 0,
}


def agree(ours, theirs):
    if isinstance(ours, tuple):
        for parts in zip(ours, theirs, strict=True):
            agree(*parts)
    else:
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


def drop_in(module, peer, name, arguments, check=agree, **options):
    """The function `name` of two modules, on what `arguments` builds."""
    given = arguments()
    ours, theirs = (partial(getattr(door, name), *given, **options) for door in (module, peer))
    return Contest(ours, {peer.__name__.split(".")[0]: theirs}, check)


def table(kind, rows, columns, layout=""):
    return LAYOUTS[layout](tables.synthetic(kind, rows, columns))


def distances(kind):
    of = partial(drop_in, clustrs, scipy_distance)

    def pdist(n, d, metric, layout=""):
        label = f"pdist {n:,} x {d:,} {metric} {layout}"
        return label, partial(of, "pdist", lambda: (table(kind, n, d, layout), metric))

    def cdist(m, n, d, metric, layout=""):
        def arguments():
            return table(kind, m, d, layout), table(kind, n, d, layout), metric

        return f"cdist {m:,} x {n:,} x {d:,} {metric} {layout}", partial(of, "cdist", arguments)

    def squareform(n, times):
        def arguments():
            condensed = clustrs.pdist(table(kind, n, 3))
            return (clustrs.squareform(condensed) if times else condensed,)

        return f"squareform {n:,} {'from' if times else 'to'} square", partial(
            of, "squareform", arguments
        )

    for metric in ["euclidean", "correlation", "cosine", "braycurtis", "seuclidean", "hamming"]:
        for shape in [(3, 2), (20, 50), (100, 2), (500, 10), (2, 100_000), (12, 20_000)]:
            yield pdist(*shape, metric)
        for shape in [(1, 1, 3), (1, 1000, 50), (1, 20_000, 128), (200_000, 3, 2), (8, 20_000, 20)]:
            yield cdist(*shape, metric)
    for layout in list(LAYOUTS)[1:]:
        metric = "jaccard" if layout == "booleans" else "cityblock"
        yield pdist(10, 4, metric, layout)
        yield pdist(40, 5000, metric, layout)
        yield cdist(2, 20_000, 64, metric, layout)
    for n in [4, 100, 1000]:
        yield squareform(n, 0)
        yield squareform(n, 1)


@cache
def tree_of(kind, n):
    X = table(kind, n, 4)
    Z = clustrs.linkage(X, "ward")
    labels = hierarchy.fcluster(Z, 3, "maxclust")
    return {
        "X": X,
        "Z": Z,
        "R": hierarchy.inconsistent(Z),
        "T": labels,
        "M": hierarchy.to_mlab_linkage(Z),
    }


def walks(kind):
    def walk(n, name, names, *rest, check=agree, **options):
        def arguments():
            made = tree_of(kind, n)
            return *(made[key] if key != "Y" else clustrs.pdist(made["X"]) for key in names), *rest

        label = f"{name}({', '.join([*names, *map(str, rest)])}), {n:,} leaves"
        return label, partial(
            drop_in, hierarchy, scipy_hierarchy, name, arguments, check, **options
        )

    def same_leaves(ours, theirs):
        assert ours.pre_order() == theirs.pre_order()

    def same_shape(ours, theirs):
        assert ours.shape == theirs.shape

    for n in [5, 200, 20_000]:
        for name in [
            "inconsistent",
            "maxdists",
            "leaves_list",
            "is_valid_linkage",
            "is_monotonic",
            "num_obs_linkage",
            "to_mlab_linkage",
        ]:
            yield walk(n, name, "Z")
        for name, names in [
            ("from_mlab_linkage", "M"),
            ("is_valid_im", "R"),
            ("maxinconsts", "ZR"),
            ("leaders", "ZT"),
            ("is_isomorphic", "TT"),
        ]:
            yield walk(n, name, names)
        yield walk(n, "fcluster", "Z", 3, "maxclust")
        yield walk(n, "fcluster", "Z", 1.0)
        yield walk(n, "to_tree", "Z", check=same_leaves)
    for n in [5, 200]:
        yield walk(n, "cophenet", "ZY")
        yield walk(n, "correspond", "ZY")
        yield walk(n, "cut_tree", "Z", 2)
        yield walk(n, "fclusterdata", "X", 3, "maxclust")
        yield walk(n, "optimal_leaf_ordering", "ZY", check=same_shape)
        yield walk(n, "dendrogram", "Z", check=np.testing.assert_equal, no_plot=True)


def quantisation(kind):
    def contest(name, n, d, k, layout):
        def arguments():
            X = table(kind, n, d, layout)
            return (X,) if name == "whiten" else (X, np.array(X)[:k])

        def same_first(ours, theirs):
            # In float32, SciPy puts a row about 0.004 from itself.
            np.testing.assert_allclose(ours[name == "vq"], theirs[name == "vq"], 1e-4, 0.02)

        return drop_in(vq, scipy_vq, name, arguments, same_first)

    for n, d, k, layout in [
        (10, 2, 2, ""),
        (1, 128, 1, ""),
        (150, 4, 3, ""),
        (2000, 20, 8, "float32"),
        (40, 10_000, 4, ""),
        (100_000, 2, 4, ""),
        (20_000, 50, 3, "Fortran order"),
    ]:
        for name in ["whiten", "vq", "kmeans", "kmeans2"] if n > 1 else ["vq"]:
            yield (
                f"vq.{name} {n:,} x {d:,}, k = {k} {layout}",
                partial(contest, name, n, d, k, layout),
            )


def estimators(kind):
    def fit(n, d, k, layout, door):
        X = table(kind, n, d, layout)
        settings = {
            "init": np.unique(X, axis=0)[:k].astype(float),
            "n_init": 1,
            "max_iter": 10,
            "tol": 0,
        }
        ours, theirs = clustrs.sklearn.KMeans(k, **settings), cluster.KMeans(k, **settings)

        def check(ours, theirs):
            np.testing.assert_allclose(ours.inertia_, theirs.inertia_, rtol=0.05)

        if door == "fit":
            return Contest(partial(ours.fit, X), {"sklearn": partial(theirs.fit, X)}, check)
        if door == "kmeans":
            call = partial(clustrs.kmeans, X, k, **settings)
            return Contest(
                call,
                {"sklearn": partial(theirs.fit, X)},
                lambda found, fitted: check(ours.fit(X), fitted),
            )
        theirs.fit(X).cluster_centers_[:] = ours.fit(X).cluster_centers_
        new = X[:1] if door.endswith("one row") else X
        calls = [partial(getattr(model, door.split()[0]), new) for model in (ours, theirs)]
        return Contest(calls[0], {"sklearn": calls[1]}, lambda a, b: agree(np.mean(a), np.mean(b)))

    def silhouette(n, d):
        X, labels = table(kind, n, d), np.arange(n) % 3
        peers = {"sklearn": partial(metrics.silhouette_samples, X, labels)}
        return Contest(
            partial(clustrs.silhouette, X, labels), peers, lambda a, b: agree(a.widths, b)
        )

    for n, d, k, layout in [
        (20, 2, 2, ""),
        (1000, 10, 5, "frame"),
        (60, 10_000, 4, ""),
        (2000, 384, 500, "float32"),
        (200_000, 2, 3, "float32"),
        (20_000, 50, 3, "Fortran order"),
        (20_000, 12, 20, "small integers"),
    ]:
        for door in ["kmeans", "fit", "predict", "predict one row", "transform"]:
            yield (
                f"KMeans {door}, {n:,} x {d:,}, k = {k} {layout}",
                partial(fit, n, d, k, layout, door),
            )
    for n, d in [(10, 2), (500, 10), (100, 10_000), (2000, 500)]:
        yield f"silhouette {n:,} x {d:,}", partial(silhouette, n, d)


def correlations(kind):
    def contest(n, d, metric, missing):
        X = table(kind, n, d)
        X[np.random.default_rng(0).random(X.shape) < missing] = np.nan
        frame = pd.DataFrame(X.T)
        return Contest(
            partial(clustrs.dist, frame, metric, of="columns"),
            {"pandas": partial(frame.corr, metric)},
            lambda ours, theirs: agree(ours.square(), 1 - theirs),
        )

    for metric in ["pearson", "spearman", "kendall"]:
        for n, d, missing in [(4, 150, 0), (4, 50_000, 0), (4, 50_000, 0.05), (20, 3000, 0.05)]:
            yield (
                f"dist {n} x {d:,} {metric}, {missing:.0%} missing",
                partial(contest, n, d, metric, missing),
            )


def rows(kind):
    for family in [distances, walks, quantisation, estimators, correlations]:
        for name, contest in family(kind):
            yield Row(f"everywhere: {name.strip()}", 1, contest)
