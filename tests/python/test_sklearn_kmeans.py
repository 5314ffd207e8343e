"""`clustrs.sklearn.KMeans` beside scikit-learn's."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster, datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

from clustrs.sklearn import KMeans

P = np.array([[0.0], [1], [10], [11]])
# scikit-learn's own KMeans fails these too.
SHUFFLED = "the check shuffles the rows, and so changes the random start"


@pytest.fixture(autouse=True, scope="module")
def one_openmp_thread():
    """scikit-learn's threads spin, which takes ages on a busy machine."""
    with threadpool_limits(1, "openmp"), threadpool_limits(1, "blas"):
        yield


@parametrize_with_checks(
    [KMeans(3, n_init=2)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": SHUFFLED,
        "check_sample_weight_equivalence_on_sparse_data": SHUFFLED,
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def first_rows(table, k, random_state):
    return sparse.csr_array(table)[random_state.randint(50) :][:k].toarray()


@pytest.mark.parametrize("init", ["k-means++", "random", first_rows])
@pytest.mark.parametrize("n_init", ["auto", 3])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, sparse.coo_array])
def test_the_same_seed_gives_scikit_learns_clusters(init, n_init, container):
    rng = np.random.default_rng(0)
    table = container(rng.normal(size=(400, 12)) * (rng.random((400, 12)) < 0.5))
    weights = rng.random(400)
    settings = {"init": init, "n_init": n_init, "tol": 0, "random_state": 5}
    ours = KMeans(7, **settings).fit(table, sample_weight=weights)
    theirs = cluster.KMeans(7, **settings).fit(table, sample_weight=weights)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_, strict=True)
    np.testing.assert_array_equal(ours.predict(table), theirs.labels_, strict=True)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-13)
    np.testing.assert_allclose(ours.transform(table), theirs.transform(table))
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-12)
    assert ours.score(table, sample_weight=weights) == pytest.approx(-ours.inertia_, rel=1e-12)


@pytest.mark.parametrize("tol", [1e-6, 1e-4, 1e-2, 1.0])
@pytest.mark.parametrize("seed", range(4))
def test_it_never_stops_before_scikit_learn(tol, seed):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(5000, 2 + 5 * seed))
    weights = np.square(table[:, 0]) if seed % 2 else None
    settings = {"tol": tol, "random_state": seed}
    ours = KMeans(6, **settings).fit(table, sample_weight=weights)
    theirs = cluster.KMeans(6, **settings).fit(table, sample_weight=weights)
    assert ours.n_iter_ >= theirs.n_iter_
    assert ours.inertia_ <= theirs.inertia_ * (1 + 1e-12)
    assert tol < 1 or ours.n_iter_ < 5


def test_an_outlier_does_not_loosen_tol():
    table = np.r_[np.arange(20.0) ** 2, 1e6][:, None]
    absent = KMeans(2, init=table[:2]).fit(table, sample_weight=np.r_[np.ones(20), 0])
    alone = KMeans(3, init=table[[0, 1, 20]]).fit(table)
    for model in (absent, alone):
        np.testing.assert_allclose(model.cluster_centers_[:2, 0], [253 / 6, 245.5], rtol=1e-15)
        assert model.inertia_ == pytest.approx(177503 / 3, rel=1e-15)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("table", [P + 1e10, np.float32(P + 1e5)])
def test_an_offset_leaves_every_method_in_agreement(table, container):
    rows = container(table)
    model = KMeans(2, init=table[::2]).fit(rows)
    assert model.labels_.tolist() == model.predict(rows).tolist() == [0, 0, 1, 1]
    assert model.score(rows) == -1
    assert model.transform(rows)[:2].tolist() == [[0.5, 10.5], [0.5, 9.5]]
    assert model.cluster_centers_.dtype == model.transform(rows).dtype == table.dtype


@pytest.mark.parametrize(("gap", "offset", "scale"), [(3, 0, 1), (1e6, 1e10, 1), (3, 0, 2.0**520)])
def test_transform_to_many_centres_keeps_near_distances(gap, offset, scale, simd_level):
    rng = np.random.default_rng(0)
    centres = offset + gap * rng.normal(size=(70, 67))
    table = np.r_[centres, centres + rng.normal(size=centres.shape)]
    model = KMeans(70, init=centres * scale).fit(centres * scale)
    np.testing.assert_allclose(model.transform(table * scale), cdist(table, centres) * scale, 1e-12)


@pytest.mark.parametrize("dtypes", ["ff", "dd", "fd", "di"])
def test_a_frame_is_read_as_scikit_learn_reads_it(dtypes):
    frame = pd.DataFrame({"a": P[:, 0].astype(dtypes[0]), "b": P[:, 0].astype(dtypes[1])})
    ours, theirs = (kind(2, init=frame[::2]).fit(frame) for kind in (KMeans, cluster.KMeans))
    np.testing.assert_array_equal(ours.cluster_centers_, theirs.cluster_centers_, strict=True)
    assert ours.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        ours.predict(frame[["b", "a"]])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("scale", [1e160, 1e-170])
def test_huge_and_tiny_values(scale, container):
    model = KMeans(2, random_state=0).fit(container(P * scale))
    assert model.labels_.tolist() == model.predict(container(P * scale)).tolist() == [1, 1, 0, 0]


def test_labels_belong_to_the_rounded_float32_centres():
    table = np.float32(1e6 + np.random.default_rng(0).normal(size=(3000, 2)))
    model = KMeans(9, random_state=0).fit(table)
    np.testing.assert_array_equal(model.predict(table), model.labels_)
    assert model.score(table) == pytest.approx(-model.inertia_, rel=1e-12)


def test_input_is_left_alone():
    table = np.random.default_rng(0).random((50, 2)) + 0.1
    table.flags.writeable = False
    messy = sparse.csr_array(([1.0, 2, 3, 9], [1, 0, 1, 0], [0, 3, 4, 4]), shape=(3, 2))
    KMeans(2, copy_x=False).fit(table)
    centres = KMeans(3, init=messy.toarray()).fit(messy).cluster_centers_
    assert (centres.tolist(), messy.indices.tolist()) == ([[2, 4], [9, 0], [0, 0]], [1, 0, 1, 0])


def test_wide_sparse_input_stays_sparse():
    table = sparse.random_array((20_000, 200_000), density=5e-5, rng=0, format="csr")
    tracemalloc.start()
    model = KMeans(3, random_state=0, max_iter=3).fit(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    np.testing.assert_array_equal(model.predict(table), model.labels_)


def test_text_goes_through_a_pipeline():
    texts = ["gene cell dna", "dna gene rna", "cell rna dna", "bank loan", "loan rate", "bank rate"]
    labels = make_pipeline(TfidfVectorizer(), KMeans(2, n_init=9, random_state=0)).fit_predict(
        texts
    )
    assert (labels == labels[0]).tolist() == [True] * 3 + [False] * 3


def test_grid_search_and_frames():
    table, species = datasets.load_iris(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(StandardScaler(), KMeans(n_init=5, random_state=0))
    every_row = [(np.arange(150), np.arange(150))]
    grid = {"kmeans__n_clusters": [2, 3, 9]}
    search = GridSearchCV(pipeline, grid, scoring="adjusted_rand_score", cv=every_row)
    assert search.fit(table, species).best_params_ == {"kmeans__n_clusters": 3}
    distances = KMeans(2).set_output(transform="pandas").fit_transform(table)
    assert list(distances.columns) == ["kmeans0", "kmeans1"]


def test_bad_input():
    with pytest.raises(ValueError, match="Negative values"):
        KMeans(2, init=P[::2]).fit(P, sample_weight=[2, -1, 1, 1])
    for container in (np.asarray, sparse.csr_array):
        with pytest.raises(ValueError, match="row 1, column 2 is NaN"):
            KMeans(2).fit(container(np.array([[1, 0, 0], [0, 0, np.nan]])))
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        assert KMeans(3).fit(np.repeat([[0.0], [5]], 3, axis=0)).inertia_ == 0


def test_parameters_of_a_small_integer_type():
    table = np.random.default_rng(0).random((200, 2))
    found = KMeans(np.uint8(100), n_init=np.uint8(2), random_state=0).fit(table)
    assert found.inertia_ == KMeans(100, n_init=2, random_state=0).fit(table).inertia_
