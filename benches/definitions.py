"""Checks sampled merges of a tree too large for any peer, from the rules' definitions."""

import numpy as np
from scipy.spatial.distance import cdist


def assert_sampled_merges_are_closest(Z, X, method, metric="euclidean", samples=6):
    """At each sampled step, the smaller cluster's nearest must be its partner, at that height."""
    n = len(X)
    sizes = np.r_[np.ones(n), Z[:, 3]]
    steps = np.arange(n - 1)
    if method not in ("centroid", "median", "ward"):
        # Each member of the smaller cluster costs a distance to every row.
        steps = steps[sizes[Z[:, :2].astype(int)].min(axis=1) <= 100]
    for step in steps[-np.geomspace(1, len(steps), samples).astype(int)]:
        small, partner = sorted(Z[step, :2].astype(int), key=lambda cluster: sizes[cluster])
        roots, depths = _clusters_before(Z, step)
        shares = 0.5**depths if method in ("weighted", "median") else 1 / sizes[roots]
        clusters, labels = np.unique(roots, return_inverse=True)
        inside = roots == small
        if method in ("centroid", "median", "ward"):
            gaps = X - shares[inside] @ X[inside]
            means = np.array([np.bincount(labels, shares * column) for column in gaps.T])
            distances = np.linalg.norm(means, axis=0)
            if method == "ward":
                distances *= np.sqrt(2 / (1 / sizes[small] + 1 / sizes[clusters]))
        elif method in ("average", "weighted"):
            distances = np.bincount(labels, shares * (shares[inside] @ cdist(X[inside], X, metric)))
        else:
            pick, start = (np.minimum, np.inf) if method == "single" else (np.maximum, 0.0)
            distances = np.full(len(clusters), start)
            pick.at(distances, labels, pick.reduce(cdist(X[inside], X, metric)))
        found = [distances[clusters == partner][0], distances[clusters != small].min()]
        np.testing.assert_allclose(found, Z[step, 2], rtol=1e-9, atol=1e-12)


def _clusters_before(Z, step):
    """Each row's cluster before a step, and its depth in that cluster."""
    n = len(Z) + 1
    parents = np.arange(n + step)
    parents[Z[:step, :2].astype(int)] = n + np.arange(step)[:, None]
    depths = (parents != np.arange(n + step)).astype(int)
    while not np.array_equal(grandparents := parents[parents], parents):
        depths, parents = depths + depths[parents], grandparents
    return parents[:n], depths[:n]
