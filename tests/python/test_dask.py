"""`clustrs.dask` against the calls in memory, on worker processes and on Dask's own threads."""

import os
import pickle
import threading
from contextlib import contextmanager

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial import distance as scipy_distance
from sklearn.metrics import adjusted_rand_score

import clustrs
import clustrs.dask

CHUNKINGS = {
    "one block": (-1, -1),
    "uneven and empty": ((0, 1, 700, 0, 2, 1297, 0), -1),
    "split columns": ((900, 0, 1100), (1, 3, 0, 2)),
    "two levels of merges": (55, -1),
}


def mixture(rows=2000, columns=6, groups=5):
    rng = np.random.default_rng(rows)
    centres = rng.normal(scale=3, size=(groups, columns))
    return rng.normal(size=(rows, columns)) + centres[rng.integers(groups, size=rows)]


X = mixture()


def lazy(table, chunking="uneven and empty"):
    return da.from_array(table, CHUNKINGS[chunking])


def assert_same(found, expected):
    assert_array_equal(found.labels.compute(), expected.labels)
    assert_allclose(
        found.centers, expected.centers, rtol=1e-11, atol=1e-13 * abs(found.centers).max()
    )
    assert_array_equal(found.sizes, expected.sizes)
    assert found.inertia == pytest.approx(expected.inertia, rel=1e-10)
    assert (found.n_iter, found.converged) == (expected.n_iter, expected.converged)


def assert_same_bits(found, expected):
    assert_array_equal(found.centers, expected.centers)
    assert (found.inertia, found.n_iter) == (expected.inertia, expected.n_iter)


def two_workers():
    settings = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "1GiB"}
    return distributed.LocalCluster(host="127.0.0.1", dashboard_address=None, **settings)


@pytest.fixture(scope="module")
def shared_cluster():
    with two_workers() as cluster:
        yield cluster


@pytest.fixture
def cluster(request):
    """A test that kills a worker gets its own, since Dask does not always replace one."""
    if getattr(request, "param", None) == "own":
        with two_workers() as own:
            yield own
    else:
        yield request.getfixturevalue("shared_cluster")


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2, timeout=120)
        yield client


@contextmanager
def nothing_computed():
    def refuse(*_, **__):
        raise AssertionError("this must stay lazy")

    with dask.config.set(scheduler=refuse):
        yield


@pytest.mark.parametrize("chunking", CHUNKINGS)
def test_any_chunking_gives_the_labels_in_memory(client, chunking):
    start = clustrs.kmeans(X, 5, n_init=1, max_iter=0).centers
    found = clustrs.dask.kmeans(lazy(X, chunking), 5, init=start)
    assert_same(found, clustrs.kmeans(X, 5, init=start))


def test_one_chunking_gives_the_same_bits_on_any_workers(client):
    def fit(**settings):
        return clustrs.dask.kmeans(da.from_array(X, (110, -1)), 8, max_iter=4, **settings)

    on_two = fit()
    with dask.annotate(workers=[min(client.nthreads())]):
        assert_same_bits(fit(), on_two)
    with dask.config.set(scheduler="synchronous"):
        assert_same_bits(fit(persist=False), on_two)


@pytest.mark.parametrize("cluster", ["own"], indirect=True)
def test_a_killed_worker_costs_no_answer(client):
    table = da.from_array(X, (250, -1))
    expected = clustrs.dask.kmeans(table, 9, init=X[:9], max_iter=6)
    killed = []

    def kill_after_two_iterations(_, fraction):
        if fraction > 0.3 and not killed:
            holder = max(client.has_what().items(), key=lambda held: len(held[1]))[0]
            killed.append(holder)
            os.kill(client.run(os.getpid, workers=[holder])[holder], 9)

    with clustrs.options(progress=kill_after_two_iterations):
        found = clustrs.dask.kmeans(table, 9, init=X[:9], max_iter=6)
    assert killed[0] not in client.nthreads()
    assert_same_bits(found, expected)
    assert_array_equal(found.labels.compute(), expected.labels.compute())


def test_a_nan_is_reported_with_its_row_in_the_whole_table(client):
    table = X.copy()
    table[1234, 4] = np.nan
    with pytest.raises(ValueError, match="row 1234, column 4 is NaN"):
        clustrs.dask.kmeans(lazy(table, "split columns"), 3)


def test_files_in_and_out(client, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    dd.from_pandas(frame, npartitions=3).to_parquet(tmp_path / "table")
    da.from_array(X, (600, 4)).to_zarr(tmp_path / "table.zarr")
    expected = clustrs.kmeans(X, 4, init=X[:4], max_iter=3)
    for table in (dd.read_parquet(tmp_path / "table"), da.from_zarr(tmp_path / "table.zarr")):
        assert_same(clustrs.dask.kmeans(table, 4, init=X[:4], max_iter=3, persist=False), expected)
    clustrs.dask.cdist(lazy(X), X[:50]).to_zarr(tmp_path / "distances.zarr")
    assert_array_equal(da.from_zarr(tmp_path / "distances.zarr"), scipy_distance.cdist(X, X[:50]))


def counting_reads(table, reads):
    return da.from_array(table, (500, -1)).map_blocks(
        lambda block: reads.append(1) or block, meta=table[:0], name=f"read-{id(reads)}"
    )


def test_blocks_are_kept_if_they_fit_and_read_again_if_not(monkeypatch):
    kept, streamed = [], []
    expected = clustrs.dask.kmeans(counting_reads(X, kept), 7, init=X[:7], max_iter=3)
    monkeypatch.setattr("clustrs.dask._parts.MEMORY_LIMIT", X.nbytes // 4)
    found = clustrs.dask.kmeans(counting_reads(X, streamed), 7, init=X[:7], max_iter=3)
    assert (len(kept), len(streamed)) == (4, 4 * (3 + 1))
    assert_same_bits(found, expected)


def test_a_task_keeps_to_its_own_thread():
    from clustrs.dask._tasks import as_task

    def is_serial():
        was_serial = clustrs._clustrs.runtime.set_serial(False)
        clustrs._clustrs.runtime.set_serial(was_serial)
        return was_serial

    seen = []
    with as_task(), clustrs.options(progress=lambda *_: seen.append("a pool ran")):
        clustrs.pdist(mixture(600, 200), "minkowski", p=2.5)
        other = threading.Thread(target=lambda: seen.append(is_serial()))
        other.start()
        other.join()
    assert seen == [False]
    assert not is_serial()


WEIGHTS = np.random.default_rng(1).exponential(size=len(X)) * (np.arange(len(X)) % 7 > 0)
FAR_START = np.vstack([X[:3], X[:1], X[:2] + 1e3])


@pytest.mark.parametrize(
    "settings",
    [
        {"metric": "cosine"},
        {"metric": "pearson", "weights": WEIGHTS},
        {"weights": WEIGHTS, "standardize": "z"},
        {"weights": WEIGHTS * (np.arange(len(X)) > 800)},
        {"tol": 1e-2},
        {"tol": 1e-3, "metric": "cosine"},
        {"max_iter": 0},
        {"max_iter": 2},
        {"init": "spss"},
        {"init": "spss", "metric": "cosine", "weights": WEIGHTS},
        {"init": FAR_START},
        {"init": FAR_START, "weights": WEIGHTS, "metric": "pearson"},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_arguments_mean_what_they_do_in_memory(settings):
    settings = {"init": X[:6]} | settings
    assert_same(clustrs.dask.kmeans(lazy(X), 6, **settings), clustrs.kmeans(X, 6, **settings))


@pytest.mark.parametrize(
    "how", ["z", "minmax", "divide-range", "divide-sd", "divide-mean", "divide-max"]
)
def test_standardisation_uses_the_whole_table(how):
    table = X.copy()
    table[:, 0], table[:, 1] = 7, X[:, 1] - X[:, 1].mean()
    table[:, 2], table[:, 3] = X[:, 2] - X[:, 2].max(), X[:, 3] * 1e200
    settings = {"init": "spss", "standardize": how, "max_iter": 2}
    assert_same(
        clustrs.dask.kmeans(lazy(table), 3, **settings), clustrs.kmeans(table, 3, **settings)
    )


@pytest.mark.parametrize(
    "table",
    [X.astype("f4"), (X * 1e4).astype(">i4"), X * 1e-200, X * 1e200, X + 1e9, np.asfortranarray(X)],
    ids=["float32", "integers", "tiny", "huge", "offset", "fortran"],
)
def test_any_type_and_scale(table):
    found = clustrs.dask.kmeans(lazy(table), 5)
    assert_array_equal(found.labels, clustrs.kmeans(table, 5, init=found.centers).labels)
    assert sorted(found.sizes) == sorted(clustrs.kmeans(X, 5).sizes)


def test_small_blocks_and_many_centres():
    table = np.random.default_rng(0).normal(size=(4000, 60))
    found = clustrs.dask.kmeans(
        da.from_array(table, chunks=(1000, -1)), 13, init=table[:13], max_iter=6
    )
    expected = clustrs.kmeans(table, 13, init=table[:13], max_iter=6)
    np.testing.assert_array_equal(found.labels, expected.labels)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_weights_stay_with_their_rows_through_a_merge(dtype):
    ids, cells = np.arange(4000), np.random.default_rng(0).normal(size=4000).astype(dtype)
    left = dd.from_pandas(pd.DataFrame({"id": ids, "x": cells}), npartitions=8)
    right = dd.from_pandas(
        pd.DataFrame({"id": ids, "w": np.exp(cells, dtype=float)}), npartitions=8
    )
    for frame in (left.merge(right, on="id"), left.merge(right, on="id").shuffle("x")):
        found = clustrs.dask.kmeans(frame[["x"]], 1, weights=frame.w, init=[[0]])
        mean = np.average(cells, weights=np.exp(cells, dtype=float))
        assert_allclose(found.centers, [[mean]], rtol=1e-13)


def test_small_random_problems_with_empty_clusters():
    for seed in range(40, 70):
        rng = np.random.default_rng(seed)
        rows, columns = int(rng.integers(2, 200)), int(rng.integers(3, 9))
        k = int(rng.integers(1, min(rows, 12) + 1))
        table = rng.standard_t(2, (rows, columns)).astype(rng.choice(["f4", "f8"]))
        cuts = np.sort(rng.integers(0, rows + 1, rng.integers(0, 6)))
        settings = {
            "init": rng.normal(size=(k, columns)) * rng.choice([1, 30]),
            "metric": str(rng.choice(["euclidean", "cosine", "pearson"])),
            "tol": float(rng.choice([0, 0.01])),
            "max_iter": int(rng.choice([1, 3, 300])),
            "weights": rng.exponential(size=rows) if seed % 2 else None,
        }
        blocks = da.from_array(table, (tuple(np.diff([0, *cuts, rows]).tolist()), -1))
        assert_same(
            clustrs.dask.kmeans(blocks, k, **settings), clustrs.kmeans(table, k, **settings)
        )


def test_an_outlier_that_fills_an_empty_cluster_leaves_no_trace():
    table = X.copy()
    table[900] = -1e20
    settings = {"init": FAR_START, "max_iter": 1}
    found = clustrs.dask.kmeans(lazy(table), 6, **settings)
    assert_allclose(found.centers, clustrs.kmeans(table, 6, **settings).centers, rtol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_too_few_distinct_rows(metric):
    with pytest.warns(RuntimeWarning, match="only 3 observations are distinct"):
        found = clustrs.dask.kmeans(lazy(X[np.arange(len(X)) % 3]), 5, metric=metric)
    assert found.converged
    assert sorted(found.sizes) == [0, 0, 666, 667, 667]


def test_seeding_finds_small_far_groups_whatever_the_chunks():
    rng = np.random.default_rng(0)
    groups = np.sort(np.r_[np.zeros(1905, int), np.arange(95) % 19 + 1])
    table = rng.normal(size=X.shape) + rng.normal(scale=100, size=(20, 6))[groups]
    starts = [clustrs.dask.kmeans(lazy(table, how), 20, max_iter=0) for how in CHUNKINGS]
    assert sorted(starts[0].sizes) == [5] * 19 + [1905]
    for start in starts[1:]:
        assert_array_equal(start.centers, starts[0].centers)


def test_random_starts():
    def fit(**settings):
        return clustrs.dask.kmeans(lazy(X), 4, init="random", max_iter=0, **settings)

    assert fit(n_init=6).inertia < fit().inertia != fit(seed=1).inertia
    heavy = [5, 701, 702, 1999]
    weights = da.from_array(np.where(np.isin(np.arange(len(X)), heavy), 1, 1e-12), 300)
    assert sorted(fit(weights=weights).centers.tolist()) == sorted(X[heavy].tolist())


def test_columns_as_observations():
    found = clustrs.dask.kmeans(lazy(X).T, 4, of="columns", init=X[:4])
    assert_same(found, clustrs.kmeans(X.T, 4, of="columns", init=X[:4]))


def test_dataframes_keep_their_names():
    frame = pd.DataFrame(X, columns=list("abcdef")).astype({"b": "Float64"})
    frame.insert(0, "gene", [f"g{row}" for row in range(len(X))])
    table = dd.from_pandas(frame, npartitions=4)
    table, frame = table.map_partitions(lambda part: part.loc[600:]), frame[600:]
    settings = {"init": frame[:4].iloc[:, :0:-1], "names": "gene"}
    found = clustrs.dask.kmeans(table, 4, weights=table.a.abs(), **settings)
    expected = clustrs.kmeans(frame, 4, weights=frame.a.abs().to_numpy(), **settings)
    assert_same(found, expected)
    assert list(found.centers_to_pandas()) == list("abcdef")
    assert_allclose(found.weights, np.bincount(expected.labels, frame.a.abs()))
    labelled = table.assign(cluster=found.predict(table[list("fedcba")])).compute()
    assert_array_equal(labelled.cluster, expected.labels)
    with pytest.raises(ValueError, match="lack 'f'"):
        found.predict(table[list("abcde")])


def test_a_frame_s_errors_name_the_column():
    frame = pd.DataFrame(X, columns=list("abcdef")).astype({"c": "Float64"})
    frame.loc[1500, "c"] = None
    with pytest.raises(ValueError, match="row 1500, column 'c' is NaN"):
        clustrs.dask.kmeans(dd.from_pandas(frame, npartitions=3), 2)
    with pytest.raises(ValueError, match="column 'site' of the table holds text"):
        clustrs.dask.kmeans(dd.from_pandas(frame.assign(site="x"), npartitions=3), 2)


def test_labels_and_predictions_are_lazy():
    found = pickle.loads(pickle.dumps(clustrs.dask.kmeans(lazy(X), 3, init=X[:3], standardize="z")))
    expected = clustrs.kmeans(X, 3, init=X[:3], standardize="z")
    broken = X.copy()
    broken[1999, 0] = np.inf
    with nothing_computed():
        labels, distances = found.predict(lazy(X + 1)), found.distances(lazy(X + 1))
        doomed = found.predict(lazy(broken))
        assert "2000 rows into 3 groups" in repr(found)
        assert_array_equal(found.predict(X[:9]), expected.labels[:9])
    assert labels.chunks == found.labels.chunks == lazy(X).chunks[:1]
    assert_array_equal(labels, expected.predict(X + 1))
    assert_allclose(distances, expected.distances(X + 1))
    with pytest.raises(ValueError, match="row 1999, column 0 is inf"):
        doomed.compute()


def test_blocks_of_unknown_length():
    table = lazy(X)
    found = clustrs.dask.kmeans(table[table[:, 0] > 0], 3, init=X[:3])
    assert_same(found, clustrs.kmeans(X[X[:, 0] > 0], 3, init=X[:3]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"k": 2001}, "from 1 to the 2000 observations"),
        ({"weights": np.arange(2000) < 2}, "2 observations of positive weight"),
        ({"weights": np.zeros(2000)}, "all are zero"),
        ({"weights": np.ones(5)}, "each of the 2000"),
        ({"weights": 1 - 2.0 * (np.arange(2000) == 900)}, "row 900 has -1"),
        ({"algorithm": "hartigan-wong"}, "only algorithm='lloyd'"),
        ({"init": "best"}, "init must be"),
        ({"init": X[:2]}, "init has 2 centres"),
        ({"init": X[:3] * np.nan}, "centre 0 holds NaN"),
        ({"metric": "manhattan"}, "k-means takes"),
        ({"standardize": "unit"}, "none of z"),
        ({"persist": "yes"}, "persist must be"),
        ({"table": da.ones(5)}, "2 dimensions"),
        ({"table": da.ones((0, 5))}, "is empty"),
        ({"table": lazy(X * (np.arange(2000) != 702)[:, None]), "metric": "cosine"}, "row 702 "),
    ],
)
def test_bad_input(settings, message):
    with pytest.raises(ValueError, match=message):
        clustrs.dask.kmeans(**{"table": lazy(X), "k": 3} | settings)


def pair(first, second):
    return da.from_array(first, ((0, 7, 30, 3), (2, 4))), da.from_array(second, (11, -1))


@pytest.mark.parametrize(
    "metric",
    ["euclidean", "cosine", "spearman", "kendall", "canberra", "dice", "jaccard", "jensenshannon"],
)
def test_cdist_is_lazy_and_has_the_bits_in_memory(metric):
    first, second = X[:40].clip(0), X[40:65].clip(0)
    first[:7], first[9, 2] = first[:7] > 0, np.nan
    with nothing_computed():
        found = clustrs.dask.cdist(*pair(first, second), metric, chunks=(7, 10))
    assert found.chunksize == (7, 10)
    assert_array_equal(found, clustrs.cdist(first, second, metric))


@pytest.mark.parametrize(
    "metric", ["seuclidean", "mahalanobis", "mahal", "test_seuclidean", scipy_distance.mahalanobis]
)
def test_cdist_estimates_from_all_rows(metric):
    first, second = np.sort(X[:40], axis=1) + 1e6, X[40:65] * 3 + 1e6
    found = clustrs.dask.cdist(*pair(first, second), metric)
    assert_allclose(found, scipy_distance.cdist(first, second, metric), rtol=1e-12)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_cdist_estimates_at_any_scale_and_with_gaps(metric):
    table = X[:65] * [1e200, 1e-200, 1, 1, 1, 1]
    found = clustrs.dask.cdist(*pair(table[:40], table[40:]), metric)
    assert_allclose(found, scipy_distance.cdist(X[:40], X[40:65], metric), rtol=1e-12)
    table[3, 3] = np.nan
    assert np.isnan(clustrs.dask.cdist(*pair(table[:40], table[40:]), metric)).all()


def test_cdist_arguments():
    tables = pair(X[:40], X[40:65])
    for settings in [
        {"metric": "minkowski", "p": 3, "w": np.arange(6), "dtype": "float32"},
        {"metric": "seuclidean", "V": np.arange(1, 7)},
        {"metric": lambda u, v, unit: (u - v).max() * unit, "unit": 2},
    ]:
        with nothing_computed():
            found = clustrs.dask.cdist(*tables, **settings)
        expected = clustrs.cdist(X[:40], X[40:65], **settings)
        assert_array_equal(found.compute(), expected, strict=True)
    frame = dd.from_pandas(pd.DataFrame(X[:40]), npartitions=3)
    assert_array_equal(clustrs.dask.cdist(frame, X[:2]), clustrs.cdist(X[:40], X[:2]))
    assert clustrs.dask.cdist(frame, X[:0]).compute().shape == (40, 0)
    with pytest.raises(ValueError, match="XA has 6 columns but XB has 5"):
        clustrs.dask.cdist(tables[0], X[:, :5])
    with pytest.raises(ValueError, match="column 4 is constant or a combination"):
        clustrs.dask.cdist(*[table[:, [0, 1, 2, 3, 1, 5]] for table in tables], "mahalanobis")


def test_cdist_blocks_stay_small():
    table = da.zeros((10**6, 32), chunks=(500_000, -1))
    assert np.prod(clustrs.dask.cdist(table, table).chunksize) * 8 <= 128 * 2**20


def test_the_tree_of_centres_stands_for_the_rows():
    small = clustrs.dask.kmeans(lazy(X), 60, tol=1e-3)
    tree = clustrs.hclust(small.centers, "ward", weights=small.sizes)
    groups = tree.cut(k=5).labels
    found = small.labels.map_blocks(groups.take, dtype=groups.dtype).compute()
    assert adjusted_rand_score(found, clustrs.hclust(X, "ward").cut(k=5).labels) > 0.95
    means = np.array([X[found == group].mean(axis=0) for group in range(5)])
    total, within = ((X - X.mean(axis=0)) ** 2).sum(), ((X - means[found]) ** 2).sum()
    assert (tree.heights[-4:] ** 2 / 2).sum() == pytest.approx(total - within, rel=1e-3)


@pytest.mark.parametrize("titles", [pd.Index(["name", "x"]), pd.RangeIndex(2)])
def test_a_frame_with_names_whose_first_partition_is_empty(titles):
    table = pd.DataFrame({"name": list("abcdef"), "x": [0.0, 1, 10, 11, 20, 21]})
    frame = dd.from_pandas(table.set_axis(titles, axis=1), npartitions=3)
    found = clustrs.dask.kmeans(frame[frame[titles[1]] > 5], 2, init=[[9], [22]])
    assert found.labels.compute().tolist() == [0, 0, 1, 1]


def test_an_error_in_a_lazy_prediction_names_the_partition():
    parts = [pd.DataFrame({"x": cells}) for cells in ([0.0, 1], [10, np.nan])]
    found = clustrs.dask.kmeans(parts[0], 2)
    with pytest.raises(ValueError, match=r"in partition 1, .*row 1"):
        found.predict(dd.from_map(lambda part: part, parts)).compute()


def test_a_dask_frame_is_not_read_without_its_names():
    with pytest.raises(TypeError, match=r"table.compute\(\)"):
        clustrs.kmeans(dd.from_pandas(pd.DataFrame(X), npartitions=2), 2)


def test_sparse_blocks_are_refused():
    with pytest.raises(ValueError, match="sparse blocks"):
        clustrs.dask.kmeans(lazy(X, "one block").map_blocks(sparse.csr_matrix), 2)


def test_means_at_both_ends_of_float64_merge():
    table = da.from_array([[-1.7e308], [1.7e308]], chunks=1)
    assert clustrs.dask.kmeans(table, 1, init=[[1.0]]).centers.tolist() == [[0]]
