"""Clusters 20,000 simulated genes by correlation, and recovers the modules they were drawn from."""

import time

import numpy as np

import clustrs

rng = np.random.default_rng(0)
module = rng.integers(6, size=20_000)
expression = rng.normal(size=(6, 80))[module] + 0.7 * rng.normal(size=(20_000, 80))

started = time.perf_counter()
Z = clustrs.linkage(expression, "average", "correlation")
print(f"average linkage of {len(expression):,} genes took {time.perf_counter() - started:.2f} s")

labels = clustrs.fcluster(Z, 6, "maxclust")
for label in range(1, 7):
    drawn_from = np.bincount(module[labels == label])
    print(f"cluster {label}: {drawn_from.sum()} genes, {drawn_from.max()} of them from one module")
