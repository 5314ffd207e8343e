"""k-means: 25 iterations from the same start, the seeding, labelling, and default settings."""

import importlib
import logging
from functools import partial

import numpy as np
import tables
from harness import Contest, Row
from scipy.cluster import vq as scipy_vq
from sklearn import cluster, datasets

import clustrs
from clustrs import vq

ITERATIONS = 25
# Rows, columns, k, dtype and the target.
SHAPES = [
    (1_000_000, 3, 32, "float64", 8),
    (200_000, 32, 100, "float64", 8),
    (100_000, 128, 256, "float32", 5),
    (50_000, 768, 512, "float32", 4),
    (200_000, 128, 8, "float64", 3),
    (3_000, 38, 8, "float64", 3),
]


def rows(kind):
    for index, (n, d, k, dtype, target) in enumerate(SHAPES):
        table = partial(tables.synthetic, kind, n, d, dtype)
        shape = f"{n:,} x {d}, k = {k}"
        yield Row(f"kmeans {shape}, {dtype}", target, partial(iterations, table, k))
        if dtype == "float32":
            yield Row(f"SuperKMeans {shape}", 2, partial(approximate, table, k))
        if index < 3:
            yield Row(f"k-means++ {shape}", 10, partial(seeding, table, k))
        if index < 4:
            yield Row(f"predict {shape}", 3, partial(predict, table, k))
            yield Row(f"vq {shape}", 3, partial(quantise, table, k))
    yield Row("kmeans pixels, k = 32", 8, partial(iterations, tables.pixels, 32))
    yield Row("kmeans image patches, k = 256", 5, partial(iterations, patches, 256))
    yield Row("kmeans embeddings, k = 100", 4, partial(iterations, tables.embeddings, 100))
    yield Row("kmeans golub, k = 8", 3, partial(iterations, golub, 8))
    for name, table, k in [
        ("golub", golub, 8),
        ("iris", lambda: datasets.load_iris().data, 3),
        ("digits", lambda: datasets.load_digits().data, 10),
        ("wine", lambda: datasets.load_wine().data, 3),
    ]:
        yield Row(f"kmeans defaults {name}, k = {k}", 1, partial(defaults, table, k))


def golub():
    return np.ascontiguousarray(tables.shared("golub"))


def patches():
    """100,000 patches of 7 x 7 colours from a photograph: real rows of 147 numbers."""
    from sklearn.feature_extraction.image import extract_patches_2d

    image = datasets.load_sample_image("china.jpg")
    found = extract_patches_2d(image, (7, 7), max_patches=100_000, random_state=0)
    return found.reshape(len(found), -1).astype("float32")


def start_for(table, k):
    """Distinct rows, since peers treat equal centres in different ways."""
    picked = table[np.random.default_rng(0).choice(len(table), 4 * k, replace=False)]
    return picked[np.sort(np.unique(picked, axis=0, return_index=True)[1])[:k]]


def optional(module):
    try:
        return importlib.import_module(module)
    except ImportError:
        return None


def iterations(make_table, k):
    table = make_table()
    start = start_for(table, k)
    # Where labels settle sooner, the peers that would go on are held to the same count.
    count = clustrs.kmeans(table, k, init=start, max_iter=ITERATIONS).n_iter
    settings = {"init": start, "n_init": 1, "max_iter": count, "tol": 0}
    peers = {
        "scikit-learn": lambda: cluster.KMeans(k, **settings).fit(table),
        "scikit-learn Elkan": lambda: cluster.KMeans(k, algorithm="elkan", **settings).fit(table),
    }
    if intel := optional("sklearnex.cluster"):
        logging.getLogger("sklearnex").setLevel(logging.ERROR)
        peers["intelex"] = lambda: intel.KMeans(k, **settings).fit(table)
    if faiss := optional("faiss"):

        def with_faiss():
            limits = {"max_points_per_centroid": len(table), "min_points_per_centroid": 1}
            model = faiss.Kmeans(table.shape[1], k, niter=count, **limits)
            return model.train(table, init_centroids=start.astype("float32"))

        peers["faiss"] = with_faiss

    def check(ours, theirs):
        # scikit-learn's rounding moves a few rows, and more with every iteration.
        np.testing.assert_allclose(ours.inertia, theirs.inertia_, rtol=2e-3)

    return Contest(lambda: clustrs.kmeans(table, k, init=start, max_iter=count), peers, check)


def approximate(make_table, k):
    """SuperKMeans takes no start, so both sides draw random rows."""
    superkmeans = optional("superkmeans")
    if superkmeans is None:
        raise tables.Unavailable("needs superkmeans")
    table = make_table()
    ours = partial(clustrs.kmeans, table, k, init="random", n_init=1, max_iter=ITERATIONS)
    settings = {
        "hierarchical": False,
        "iters": ours().n_iter,
        "sampling_fraction": 1.0,
        "max_points_per_cluster": len(table),
        "early_termination": False,
    }

    def theirs():
        return superkmeans.SuperKMeans(k, table.shape[1], **settings).train(table)

    def check(ours, centres):
        assert ours.inertia < 1.1 * clustrs.kmeans(table, k, init=centres, max_iter=0).inertia

    return Contest(ours, {"SuperKMeans": theirs}, check)


def seeding(make_table, k):
    """Ours includes labelling the rows, which the public call cannot leave out."""
    table = make_table()

    def check(ours, theirs):
        assert ours.inertia < 1.25 * clustrs.kmeans(table, k, init=theirs[0], max_iter=0).inertia

    peers = {"scikit-learn": lambda: cluster.kmeans_plusplus(table, k, random_state=0)}
    return Contest(lambda: clustrs.kmeans(table, k, n_init=1, max_iter=0), peers, check)


def predict(make_table, k):
    table = make_table()
    settings = {"init": start_for(table, k), "max_iter": 3}
    ours, theirs = clustrs.kmeans(table, k, **settings), cluster.KMeans(k, **settings).fit(table)
    peers = {"scikit-learn": lambda: theirs.predict(table)}
    if intel := optional("sklearnex.cluster"):
        peers["intelex"] = partial(intel.KMeans(k, **settings).fit(table).predict, table)
    return Contest(lambda: ours.predict(table), peers, assert_nearly_all_equal)


def quantise(make_table, k):
    table = make_table()
    book = start_for(table, k)
    peers = {"SciPy": lambda: scipy_vq.vq(table, book)[0]}
    return Contest(lambda: vq.vq(table, book)[0], peers, assert_nearly_all_equal)


def assert_nearly_all_equal(ours, theirs):
    assert np.mean(ours == theirs) > 0.995


def defaults(make_table, k):
    table = make_table()

    def theirs(seed=0):
        return cluster.KMeans(k, n_init=10, random_state=seed).fit(table).inertia_

    def check(ours, _):
        assert ours.inertia <= np.median([theirs(seed) for seed in range(11)]) * (1 + 1e-12)

    return Contest(lambda: clustrs.kmeans(table, k), {"scikit-learn, n_init=10": theirs}, check)
