"""k-means on Dask: a single-threaded worker for each core, holding the table in its memory."""

import atexit
from functools import cache, partial

import numpy as np
import tables
from harness import Contest, Row

import clustrs
from rows.kmeans import ITERATIONS, start_for

ROWS, COLUMNS, K = 5_000_000, 32, 100
# Every iteration of dask-ml costs the same, so it runs only a few.
PEER_ITERATIONS = 3


def rows(kind):
    shape = f"{ROWS:,} x {COLUMNS}, k = {K}"
    yield Row(f"dask kmeans {shape}, against dask-ml", 5, partial(against_dask_ml, kind))
    yield Row(f"dask kmeans {shape}, against memory", 0.67, partial(against_memory, kind))


@cache
def spread(kind):
    import dask.array as da
    import distributed

    client = distributed.Client(host="127.0.0.1", dashboard_address=None, threads_per_worker=1)
    atexit.register(client.close)
    table = tables.synthetic(kind, ROWS, COLUMNS)
    blocks = np.array_split(table, max(10, len(client.nthreads())))
    held = zip(client.scatter(blocks, hash=False), blocks, strict=True)
    lazy = da.concatenate([da.from_delayed(key, block.shape, float) for key, block in held])
    return client, table, lazy.persist(), start_for(table, K)


def ours(lazy, start, iterations=ITERATIONS):
    from clustrs.dask import kmeans

    return kmeans(lazy, K, init=start, max_iter=iterations)


def against_dask_ml(kind):
    from dask_ml.cluster import KMeans

    _, _, lazy, start = spread(kind)

    def peer():
        return KMeans(K, init=start, max_iter=PEER_ITERATIONS, tol=0).fit(lazy)

    def check(found, expected):
        assert found.n_iter == ITERATIONS
        after_as_many = ours(lazy, start, PEER_ITERATIONS).centers
        np.testing.assert_allclose(after_as_many, expected.cluster_centers_, atol=1e-3)

    scale = ITERATIONS / PEER_ITERATIONS
    return Contest(partial(ours, lazy, start), {"dask-ml": peer}, check, peer_scale=scale)


def against_memory(kind):
    _, table, lazy, start = spread(kind)

    def check(found, expected):
        np.testing.assert_array_equal(found.labels, expected.labels)

    peer = partial(clustrs.kmeans, table, K, init=start, max_iter=ITERATIONS)
    return Contest(partial(ours, lazy, start), {"clustrs.kmeans": peer}, check)
