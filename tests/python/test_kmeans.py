"""`clustrs.kmeans` and `clustrs.fuzzy_cmeans`, against R, SPSS, scikit-learn and definitions."""

import pickle
import shutil
import subprocess
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn import cluster, datasets
from threadpoolctl import threadpool_limits

import clustrs

P = np.array([[0.0], [1], [10], [11]])
IRIS = datasets.load_iris(as_frame=True).data
ALGORITHMS = ("lloyd", "hartigan-wong")


def groups(partition):
    return sorted(
        np.flatnonzero(partition.labels == label).tolist() for label in range(partition.k)
    )


@pytest.mark.parametrize("algorithm", ["Lloyd", "Hartigan-Wong"])
def test_runs_equal_rs(shared, algorithm):
    reference = shared("reference/r_reference.json")
    for name, runs in reference["kmeans"].items():
        for k, run in runs.items():
            table, expected = reference["inputs"][name]["values"], run[algorithm]
            found = clustrs.kmeans(table, int(k), init=run["start_centers"], algorithm=algorithm)
            assert (found.labels + 1).tolist() == expected["cluster"]
            assert (found.n_iter, found.converged) == (expected["iter"], True)
            np.testing.assert_allclose(found.centers, expected["centers"], rtol=1e-12, atol=1e-14)
            assert found.inertia == pytest.approx(expected["tot_withinss"], rel=1e-12)


def run_r(code, table, tmp_path, package="stats"):
    """What `code` leaves in `out`, given the table as `x`."""
    if not shutil.which("Rscript"):
        pytest.skip("needs R")
    np.savetxt(tmp_path / "x", table)
    script = (
        f"if (!require({package})) quit(status=9); x <- as.matrix(read.table('x')); {code};"
        "writeLines(sprintf('%.17g', out), 'out')"
    )
    done = subprocess.run(["Rscript", "-e", script], cwd=tmp_path, capture_output=True)
    if done.returncode == 9:
        pytest.skip(f"needs R's {package}")
    assert done.returncode == 0, done.stderr
    return np.loadtxt(tmp_path / "out")


def test_hartigan_wong_follows_r_through_long_runs(tmp_path):
    table = np.random.default_rng(0).normal(size=(1500, 5))
    code = "out <- sapply(2:25, function(k) with(kmeans(x, x[1:k, ], 100), c(cluster - 1, iter)))"
    for k, expected in enumerate(run_r(code, table, tmp_path).reshape(24, -1), 2):
        found = clustrs.kmeans(table, k, init=table[:k], algorithm="hartigan-wong")
        assert [*found.labels, found.n_iter] == expected.tolist()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "pearson"])
def test_hartigan_wong_leaves_no_single_move_that_gains(metric):
    rng = np.random.default_rng(1)
    table, weights = rng.normal(size=(40, 4)), rng.uniform(0.5, 3, 40)

    def inertia(labels):
        rows = table - table.mean(axis=1, keepdims=True) * (metric == "pearson")
        rows = rows if metric == "euclidean" else rows / np.linalg.norm(rows, axis=1)[:, None]
        means = [np.average(rows[labels == j], 0, weights[labels == j]) for j in range(4)]
        measure = "sqeuclidean" if metric == "euclidean" else "cosine"
        return weights @ cdist(rows, means, measure)[np.arange(40), labels]

    settings = {"metric": metric, "weights": weights, "algorithm": "hartigan-wong", "n_init": 1}
    found = clustrs.kmeans(table, 4, **settings)
    assert found.inertia == pytest.approx(inertia(found.labels), rel=1e-12)
    for row, label in np.ndindex(40, 4):
        moved = np.where(np.arange(40) == row, label, found.labels)
        assert inertia(moved) >= found.inertia * (1 - 1e-12)


def test_runs_equal_those_that_spss_printed(shared):
    for run in shared("reference/spss_published.json")["quick_cluster"]:
        table, k, tolerance = np.array(run["data"]), run["k"], run["tolerance"]
        settings = {
            "init": table[:k] if run["noinitial"] else "spss",
            "standardize": "z" if run["standardize"] == "Z" else None,
        }
        counts = range(len(run["iteration_history"]) + 1)
        path = np.array([clustrs.kmeans(table, k, max_iter=n, **settings).centers for n in counts])
        np.testing.assert_allclose(path[0], run["initial_centers"], atol=tolerance)
        shifts = np.linalg.norm(np.diff(path, axis=0), axis=2)
        np.testing.assert_allclose(shifts, run["iteration_history"], atol=tolerance)
        found = clustrs.kmeans(table, k, max_iter=run["mxiter"], **settings)
        leading = run["membership_leading_cases"]
        assert (found.labels[: len(leading)] + 1).tolist() == leading
        assert found.n_iter == len(run["iteration_history"])
        if "distances" in run:
            np.testing.assert_allclose(found.distances(table), run["distances"], atol=tolerance)
            np.testing.assert_allclose(found.centers, run["final_centers"], atol=tolerance)


@pytest.mark.parametrize("k", [2, 3, 9])
def test_the_spss_start_follows_its_two_rules(k):
    table = np.random.default_rng(k).normal(size=(300, 3))
    centres = table[:k].copy()
    for row in table[k:]:
        gaps = cdist(centres, centres) + np.diag([np.inf] * k)
        away = cdist([row], centres)[0]
        pair, (first, second) = np.unravel_index(gaps.argmin(), gaps.shape), away.argsort()[:2]
        if away[first] > gaps.min():
            centres[min(pair, key=away.__getitem__)] = row
        elif away[second] > gaps[first].min():
            centres[first] = row
    found = clustrs.kmeans(table, k, init="spss", max_iter=0)
    np.testing.assert_array_equal(found.centers, centres)


@pytest.mark.parametrize(
    ("name", "k"),
    [("iris", 3), ("iris", 8), ("wine", 3), ("wine", 8), ("digits", 10), ("golub", 8)],
)
def test_defaults_do_as_well_as_ten_starts_of_scikit_learn(name, k, shared):
    table = (
        shared("data/golub.csv") if name == "golub" else getattr(datasets, f"load_{name}")().data
    )
    with threadpool_limits(1):
        theirs = [
            cluster.KMeans(k, n_init=10, random_state=s).fit(table).inertia_ for s in range(7)
        ]
    assert clustrs.kmeans(table, k).inertia <= np.median(theirs) * (1 + 1e-12)


@pytest.mark.parametrize(("metric", "measure"), [("cosine", "cosine"), ("pearson", "correlation")])
def test_angular_clusters_ignore_the_size_of_rows(metric, measure):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(900, 7))
    found = clustrs.kmeans(table, 5, init=table[:5], metric=metric)
    distances = cdist(table, found.centers, measure)
    np.testing.assert_array_equal(found.labels, distances.argmin(axis=1))
    np.testing.assert_array_equal(found.predict(table), found.labels)
    np.testing.assert_allclose(found.distances(table), distances.min(axis=1), atol=1e-14)
    assert found.inertia == pytest.approx(distances.min(axis=1).sum(), rel=1e-12)
    rows = table - table.mean(axis=1, keepdims=True) * (metric == "pearson")
    sums = np.eye(5)[found.labels].T @ (rows / np.linalg.norm(rows, axis=1, keepdims=True))
    np.testing.assert_allclose(found.centers, sums / np.linalg.norm(sums, axis=1, keepdims=True))
    resized = (table + 9 * (metric == "pearson")) * 10.0 ** rng.integers(-170, 170, (900, 1))
    assert groups(clustrs.kmeans(resized, 5, init=table[:5], metric=metric)) == groups(found)


@pytest.mark.parametrize("table", [P + 1e10, np.float32(P + 1e5), np.tile(P, 5) + 1e10])
def test_an_offset_changes_nothing(table):
    found = clustrs.kmeans(table, 2)
    assert (groups(found), found.inertia) == ([[0, 1], [2, 3]], table.shape[1])
    np.testing.assert_array_equal(found.predict(table), found.labels)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_groups_far_apart_keep_their_optimum(algorithm):
    table = np.vstack([P, P + 1e11])
    assert clustrs.kmeans(table, 4, init=table[::2] + 0.5, algorithm=algorithm).inertia == 2
    assert clustrs.kmeans(table, 4, algorithm=algorithm).inertia == 2


@pytest.mark.parametrize("init", ["k-means++", "random", "spss"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    "table",
    [P * 1e160, P * 1e-170, P * 1e300, P * 1e-310, np.float32(P * 1e20), np.float32(P * 1e-25)],
)
def test_huge_and_tiny_values_cluster_like_ordinary_ones(table, algorithm, init):
    found = clustrs.kmeans(table, 2, algorithm=algorithm, init=init)
    assert groups(found) == groups(clustrs.fuzzy_cmeans(table, 2)) == [[0, 1], [2, 3]]
    np.testing.assert_array_equal(found.predict(table), found.labels)
    np.testing.assert_allclose(found.distances(table), table[1, 0] / 2, rtol=1e-5)


@pytest.mark.parametrize("init", ["k-means++", "random", "spss", [[0.3, 1], [5, 2], [99, 0]]])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_too_few_distinct_rows_stop_promptly_with_a_warning(init, algorithm, metric):
    table = np.repeat([[0.1, 0.7], [5.3, 0.2]], 3, axis=0)
    with pytest.warns(RuntimeWarning, match="only 2 observations are distinct"):
        found = clustrs.kmeans(table, 3, init=init, algorithm=algorithm, metric=metric)
    assert (found.inertia, found.k, found.converged) == (0, 3, True)
    assert found.n_iter <= 4


def test_fuzzy_cmeans_warns_of_too_few_distinct_rows():
    with pytest.warns(RuntimeWarning, match="only 2 observations are distinct") as caught:
        clustrs.fuzzy_cmeans(np.repeat([[0.0], [5]], 3, axis=0), 3)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("init", [[[0], [10], [99]], [[5], [5], [5]], [[-9], [1e300], [20]]])
def test_an_empty_cluster_takes_a_far_row(init, algorithm):
    found = clustrs.kmeans(P, 3, init=init, algorithm=algorithm)
    assert (sorted(found.sizes), found.inertia) == ([1, 1, 2], 0.5)


@pytest.mark.parametrize("init", ["k-means++", "random", "spss"])
@pytest.mark.parametrize("settings", [{}, {"algorithm": "hartigan-wong"}, {"standardize": "z"}])
def test_a_row_of_weight_zero_is_absent(init, settings):
    rng = np.random.default_rng(0)
    table, present = rng.normal(size=(200, 3)), rng.random(200) < 0.7
    table[~present] *= 1e6
    found = clustrs.kmeans(table, 6, init=init, weights=present, **settings)
    without = clustrs.kmeans(table[present], 6, init=init, **settings)
    np.testing.assert_array_equal(found.centers, without.centers)
    np.testing.assert_array_equal(found.labels, without.predict(table))
    assert found.inertia == without.inertia


def test_whole_weights_are_repeated_rows():
    rng = np.random.default_rng(0)
    table, counts = rng.normal(size=(300, 3)), rng.integers(1, 5, 300)
    found = clustrs.kmeans(table, 7, weights=counts, n_init=3)
    repeated = clustrs.kmeans(table.repeat(counts, axis=0), 7, n_init=3)
    np.testing.assert_allclose(found.centers, repeated.centers, rtol=1e-15)
    assert found.inertia == pytest.approx(repeated.inertia, rel=1e-13)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("tol", [1e-1, 1e-2, 1e-3, 1e-4])
def test_tol_is_the_relative_fall_in_inertia(tol, metric):
    table = np.random.default_rng(0).normal(size=(3000, 4))
    settings = {"init": table[:9], "metric": metric}
    found = clustrs.kmeans(table, 9, tol=tol, **settings)
    path = [clustrs.kmeans(table, 9, max_iter=n, **settings).inertia for n in range(found.n_iter)]
    falls = -np.diff(path) / path[:-1]
    assert (found.inertia, found.converged) == (path[-1], True)
    assert falls[-1] < tol <= falls[:-1].min()


def test_a_run_that_is_cut_short_reports_on_its_own_centres():
    table = np.random.default_rng(0).normal(size=(5000, 2))
    found = clustrs.kmeans(table, 7, max_iter=2)
    squares = cdist(table, found.centers, "sqeuclidean")
    assert (found.n_iter, found.converged) == (2, False)
    assert found.inertia == pytest.approx(squares.min(axis=1).sum(), rel=1e-13)
    np.testing.assert_array_equal(found.labels, squares.argmin(axis=1))
    assert "not converged in 2 iterations" in repr(found)


def test_seeds_differ_and_repeat():
    inertias = [clustrs.kmeans(IRIS, 9, n_init=1, seed=seed).inertia for seed in (0, 1, 2, 0)]
    assert len(set(inertias)) == 3


def test_frames_keep_their_names():
    frame = IRIS.set_axis([f"flower {i}" for i in range(150)])
    found = pickle.loads(pickle.dumps(clustrs.kmeans(frame, 3, standardize="z")))
    assert found.names == list(frame.index)
    assert list(found.centers_to_pandas().columns) == list(frame.columns)
    np.testing.assert_array_equal(found.predict(frame.iloc[:5, ::-1]), found.labels[:5])
    again = clustrs.kmeans(frame, 3, standardize="z", init=found.centers_to_pandas().iloc[:, ::-1])
    np.testing.assert_array_equal(again.labels, found.labels)
    by_column = clustrs.kmeans(frame.T, 3, of="columns", standardize="z")
    np.testing.assert_array_equal(by_column.predict(frame.T), found.labels)
    weights = pd.Series(np.arange(150.0), frame.index)
    inertias = {clustrs.kmeans(frame, 3, weights=w).inertia for w in (weights, weights[::-1])}
    assert len(inertias) == 1


def test_any_layout_gives_the_same_bits_and_is_left_alone(tmp_path):
    table = np.random.default_rng(0).integers(99, size=(300, 3)).astype(float)
    np.save(tmp_path / "table.npy", table)
    unaligned = np.frombuffer(b"x" + table.tobytes(), offset=1).reshape(table.shape)
    layouts = [np.asfortranarray(table), table.repeat(2, 1)[:, ::2], unaligned, table.tolist()]
    layouts += [table.astype(dtype) for dtype in (">f8", "f4", "u1")]
    layouts += [np.load(tmp_path / "table.npy", mmap_mode="r")]
    expected = clustrs.kmeans(table, 4).centers
    for layout in layouts:
        np.testing.assert_array_equal(clustrs.kmeans(layout, 4).centers, expected)
        np.testing.assert_array_equal(layout, table)


@pytest.mark.parametrize("metric", ["euclidean", "pearson"])
def test_a_float32_memmap_is_not_copied(tmp_path, metric):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((4000, 200), np.float32))
    table = np.load(tmp_path / "x.npy", mmap_mode="r")
    tracemalloc.start()
    clustrs.kmeans(table, 3, max_iter=2, n_init=1, metric=metric).predict(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.nbytes / 4


NAMED = pd.DataFrame({"x": [1, 0, 0.1, 4], "y": [2, 0, 0.1, 3], "z": [4, 0, 0.1, 1]}, list("abcd"))


@pytest.mark.parametrize("fit", [clustrs.kmeans, clustrs.fuzzy_cmeans])
@pytest.mark.parametrize(
    ("table", "k", "settings", "error", "message"),
    [
        (NAMED.replace(3, np.nan), 2, {}, ValueError, "row 'd', column 'y' is NaN"),
        (NAMED.replace(3, np.inf), 2, {"metric": "cosine"}, ValueError, "row 'b' is all zeros"),
        (NAMED.replace(2, np.inf), 2, {"metric": "cosine"}, ValueError, "'a', column 'y' is inf"),
        (NAMED.drop("b"), 2, {"metric": "pearson"}, ValueError, "row 'c' is constant"),
        (np.full((50, 20), np.nan), 2, {}, ValueError, "row 0, column 0 is NaN"),
        (NAMED.replace(3, np.nan), 2, {"max_iter": 0}, ValueError, "row 'd', column 'y' is NaN"),
        (np.r_[np.eye(2).repeat(9000, 0), [[0, np.inf]]], 8, {}, ValueError, "row 18000, column 1"),
        (np.ma.masked_equal(P, 10), 2, {}, ValueError, "row 2, column 0 is NaN"),
        (P, 5, {}, ValueError, "from 1 to the 4 observations, not 5"),
        (P, 0, {}, ValueError, "k must be at least 1"),
        (P, 2.5, {}, TypeError, "k must be an integer"),
        (P, 3, {"weights": [1, 0, 0, 1]}, ValueError, "2 observations of positive weight"),
        (NAMED, 2, {"weights": [2, -1, 1, 1]}, ValueError, "row 'b' has -1"),
        (P, 2, {"weights": [2, np.nan, 1, 1]}, ValueError, "row 1 has NaN"),
        (P, 2, {"weights": [0, 0, 0, 0]}, ValueError, "all are zero"),
        (P, 2, {"weights": [1, 1]}, ValueError, "each of the 4 observations"),
        (P, 2, {"init": P}, ValueError, "init has 4 centres, but k is 2"),
        (P, 2, {"init": [[1, 2], [3, 4]]}, ValueError, "columns of init number 2"),
        (P, 2, {"init": [[1], [np.nan]]}, ValueError, "centre 1 holds NaN"),
        (P, 2, {"init": "kmeans++"}, ValueError, "init"),
        (P, 2, {"metric": "manhattan"}, ValueError, "'cosine' or 'pearson', not 'manhattan'"),
        (P, 2, {"tol": -1}, ValueError, "tol must be 0 or more"),
        (P, 2, {"max_iter": -1}, ValueError, "max_iter must be at least 0"),
        (P, 2, {"seed": None}, TypeError, "seed must be an integer"),
        (P[:, 0], 2, {}, ValueError, r"x\[:, None\]"),
        (np.zeros((0, 2)), 1, {}, ValueError, "empty"),
        (P * 1j, 2, {}, TypeError, "real numbers"),
    ],
)
def test_bad_input_is_named(fit, table, k, settings, error, message):
    with pytest.raises(error, match=message):
        fit(table, k, **settings)


@pytest.mark.parametrize("fit", [clustrs.kmeans, clustrs.fuzzy_cmeans])
def test_predict_takes_centres_that_unpickling_left_misaligned(fit):
    found = fit(P, 2)
    found.centers = np.frombuffer(b"x" + found.centers.tobytes(), offset=1).reshape(2, 1)
    np.testing.assert_array_equal(found.predict(P), found.labels)


def test_predict_names_a_missing_cell():
    with pytest.raises(ValueError, match="row 'd', column 'y' is NaN"):
        clustrs.kmeans(NAMED, 2).predict(NAMED.replace(3, np.nan))


@pytest.mark.parametrize(
    "fit",
    [
        lambda table: clustrs.kmeans(table, 5000),
        lambda table: clustrs.kmeans(table, 500, init="random", n_init=99),
        lambda table: clustrs.kmeans(table, 500, init="spss", algorithm="hartigan-wong"),
        lambda table: clustrs.fuzzy_cmeans(table, 200, init=table[:200], tol=0),
    ],
)
def test_a_long_run_can_be_interrupted(fit):
    def interrupt(stage, fraction):
        raise KeyboardInterrupt

    table = np.random.default_rng(0).normal(size=(40_000, 60))
    with clustrs.options(progress=interrupt), pytest.raises(KeyboardInterrupt):
        fit(table)
    assert clustrs.kmeans(P, 2).inertia == 1


@pytest.mark.parametrize("m", [1.3, 2.0, 3.5])
def test_fuzzy_cmeans_equals_e1071(m, tmp_path):
    table, weights = IRIS.to_numpy(), np.arange(150) % 3 + 1
    code = (
        f"f <- cmeans(x, x[c(1, 60, 120), ], 5000, m={m}, weights=0:149 %% 3 + 1,"
        "control=list(reltol=1e-15)); out <- c(f$withinerror, t(f$centers), t(f$membership))"
    )
    error, centres, memberships = np.split(run_r(code, table, tmp_path, "e1071"), [1, 13])
    found = clustrs.fuzzy_cmeans(table, 3, m, init=table[[0, 59, 119]], weights=weights, tol=1e-10)
    np.testing.assert_allclose(found.centers.ravel(), centres, atol=1e-6)
    np.testing.assert_allclose(found.memberships.ravel(), memberships, atol=1e-6)
    # e1071 reports the objective for each unit of weight.
    assert found.objective / weights.sum() == pytest.approx(error[0], rel=1e-10)


@pytest.mark.parametrize(
    ("metric", "measure"), [("euclidean", "sqeuclidean"), ("cosine", "cosine")]
)
@pytest.mark.parametrize(("k", "m"), [(3, 2.0), (9, 1.5)])
def test_fuzzy_results_satisfy_bezdeks_equations(metric, measure, k, m):
    table = IRIS.to_numpy() / np.linalg.norm(IRIS, axis=1)[:, None] ** (metric == "cosine")
    found = clustrs.fuzzy_cmeans(table, k, m, metric=metric, tol=1e-11, max_iter=9999)
    costs = cdist(table, found.centers, measure)
    closeness = costs ** (-1 / (m - 1))
    np.testing.assert_allclose(found.memberships, closeness / closeness.sum(axis=1)[:, None])
    means = (found.memberships**m).T @ table / (found.memberships**m).sum(axis=0)[:, None]
    assert cdist(found.centers, means, measure).diagonal().max() < 1e-15
    assert found.objective == pytest.approx((found.memberships**m * costs).sum(), rel=1e-10)
    assert found.converged
    np.testing.assert_array_equal(found.predict_memberships(table), found.memberships)
    np.testing.assert_array_equal(found.predict(table[:1]), found.labels[:1])


def test_fuzzy_edge_cases():
    on_centres = clustrs.fuzzy_cmeans(P, 4, init=P)
    np.testing.assert_array_equal(on_centres.memberships_to_pandas(), np.eye(4))
    assert clustrs.fuzzy_cmeans(P, 2, 1 + 1e-9).objective == pytest.approx(1)
    absent = clustrs.fuzzy_cmeans([*P, [1e9]], 2, weights=[1, 1, 1, 1, 0])
    np.testing.assert_array_equal(absent.memberships[:4], clustrs.fuzzy_cmeans(P, 2).memberships)
    np.testing.assert_allclose(absent.memberships[4], 0.5)
    with pytest.raises(ValueError, match="above 1, not 1"):
        clustrs.fuzzy_cmeans(P, 2, m=1)
    with pytest.warns(RuntimeWarning, match="too fuzzy"):
        clustrs.fuzzy_cmeans(np.random.default_rng(0).normal(size=(300, 50)), 4)


@pytest.mark.parametrize(("scale", "near_zero"), [(1, 1e-100), (1e200, 1.0)])
def test_memberships_of_a_row_on_another_scale_than_the_centres(scale, near_zero):
    found = clustrs.fuzzy_cmeans(P * scale, 2)
    shares = (found.centers[:, 0] / scale) ** -2
    np.testing.assert_allclose(found.predict_memberships([[near_zero]])[0], shares / shares.sum())


def test_two_fuzzy_centres_in_one_place_draw_a_warning():
    with pytest.warns(RuntimeWarning, match="run together"):
        clustrs.fuzzy_cmeans(P, 3, init=[[0], [0], [10]])
