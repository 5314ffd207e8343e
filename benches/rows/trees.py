"""Functions of a finished tree, beside SciPy's."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np
import scipy.cluster.hierarchy as scipy_hierarchy
import tables
from harness import Contest, Row

import clustrs
from clustrs import hierarchy


@cache
def ward_tree(kind: str) -> np.ndarray:
    return clustrs.linkage(tables.synthetic(kind, 10_000, 20), "ward")


def walk(kind: str, name: str, *arguments: object, **options: object) -> Contest:
    ours, theirs = (
        partial(getattr(module, name), ward_tree(kind), *arguments, **options)
        for module in (hierarchy, scipy_hierarchy)
    )

    def check(found: object, expected: object) -> None:
        assert found == expected if name == "dendrogram" else np.array_equal(found, expected)

    return Contest(ours, {"SciPy": theirs}, check)


def cophenetic_correlation(kind: str) -> Contest:
    contest = walk(kind, "cophenet", clustrs.pdist(tables.synthetic(kind, 10_000, 20)))
    contest.check = lambda found, expected: np.testing.assert_allclose(found[0], expected[0], 1e-11)
    return contest


def leaf_order(kind: str, method: str) -> Contest:
    distances = clustrs.pdist(tables.synthetic(kind, 2_000, 20))
    tree, square = clustrs.linkage(distances, method), clustrs.squareform(distances)

    def length(ordered: np.ndarray) -> float:
        order = hierarchy.leaves_list(ordered)
        return square[order[:-1], order[1:]].sum()

    def check(found: np.ndarray, expected: np.ndarray) -> None:
        assert np.array_equal(np.sort(found[:, :2]), tree[:, :2])
        assert length(found) <= length(expected) * (1 + 1e-12)

    return Contest(
        lambda: hierarchy.optimal_leaf_ordering(tree, distances),
        {"SciPy": lambda: scipy_hierarchy.optimal_leaf_ordering(tree, distances)},
        check,
    )


def rows(kind: str) -> Iterator[Row]:
    yield Row("leaf order, 2,000, balanced (ward)", 200, partial(leaf_order, kind, "ward"))
    yield Row("leaf order, 2,000, lopsided (single)", 10, partial(leaf_order, kind, "single"))
    of = partial(partial, walk, kind)
    yield Row("cut_tree, 10,000, 2 to 10 clusters", 100, of("cut_tree", range(2, 11)))
    yield Row("cut_tree, 10,000, every cut", 100, of("cut_tree"))
    yield Row("dendrogram, 10,000, no plot", 10, of("dendrogram", no_plot=True))
    yield Row("cophenet, 10,000", 2, of("cophenet"))
    yield Row("cophenet, 10,000, with correlation", 2, partial(cophenetic_correlation, kind))
    yield Row("fcluster, 10,000, maxclust", 2, of("fcluster", 50, "maxclust"))
    yield Row("fcluster, 10,000, distance", 2, of("fcluster", 10.0, "distance"))
    yield Row("fcluster, 10,000, inconsistent", 2, of("fcluster", 1.0))
    yield Row("inconsistent, 10,000", 2, of("inconsistent"))
    yield Row("leaves_list, 10,000", 2, of("leaves_list"))
