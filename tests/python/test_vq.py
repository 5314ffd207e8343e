"""`clustrs.vq` beside `scipy.cluster.vq`."""

import numpy as np
import pytest
from scipy.cluster import vq as theirs

from clustrs import vq as ours

P = np.array([[0.0], [1], [10], [11]])
SHAPES = [(300,), (300, 2), (300, 9), (12, 30)]


def assert_same(found, expected, rtol=1e-9):
    for mine, scipys in zip(map(np.asarray, found), map(np.asarray, expected), strict=True):
        assert (mine.shape, mine.dtype) == (scipys.shape, scipys.dtype)
        np.testing.assert_allclose(mine, scipys, rtol=rtol, atol=rtol)


def test_every_name_is_there():
    assert ours.__all__ == sorted({*theirs.__all__, "ClusterError", "py_vq"})
    assert ours.ClusterError is theirs.ClusterError


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-7), ("float32", 1e-3)])
def test_whiten_and_vq(shape, dtype, rtol):
    table, book = np.random.default_rng(0).normal(size=(2, *shape)).astype(dtype)
    assert_same([ours.whiten(table)], [theirs.whiten(table)], rtol)
    assert_same(ours.vq(table, book[:7]), theirs.vq(table, book[:7]), rtol)
    assert_same(ours.kmeans(table, table[:3])[:1], theirs.kmeans(table, table[:3])[:1], rtol)


@pytest.mark.filterwarnings("ignore:One of the clusters is empty")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("keyword", ["rng", "seed"])
def test_seeded_runs_are_scipys(shape, keyword):
    table, seeded = np.random.default_rng(0).normal(size=shape), {keyword: 4}
    (book, distortion), expected = (m.kmeans(table, 4, 5, 0, **seeded) for m in (ours, theirs))
    assert_same([book, distortion], expected, 1e-7)
    for minit in ("random", "points", "++"):
        assert_same(*(m.kmeans2(table, 4, minit=minit, **seeded) for m in (ours, theirs)))


def test_a_start_that_repeats_the_last_ones_labels_is_still_refined():
    table = np.array([1.0, 2, 3, 4, 10])
    assert_same(ours.kmeans(table, 1, rng=0), theirs.kmeans(table, 1, rng=0))


def test_unseeded_runs_follow_numpys_global_state():
    table, results = np.random.default_rng(0).normal(size=(200, 3)), []
    for module in (ours, theirs):
        np.random.seed(1)  # noqa: NPY002
        results.append(module.kmeans2(table, 5, minit="++"))
    assert_same(*results)


def test_empty_clusters_are_handled_as_scipy_documents():
    start = [[0.0], [10], [99]]
    assert ours.kmeans(P, start)[0].tolist() == [[0.5], [10.5]]
    with pytest.warns(UserWarning, match="One of the clusters is empty"):
        assert ours.kmeans2(P, start)[0].tolist() == [[0.5], [10.5], [99]]
    with pytest.raises(theirs.ClusterError):
        ours.kmeans2(P, start, missing="raise")


def test_where_scipy_goes_wrong():
    far = np.tile(P, 5) + 1e10
    codes, distances = ours.vq(far, far[::2] + 0.5)
    assert (codes.tolist(), distances.tolist()) == ([0, 0, 1, 1], [1.25**0.5] * 4)
    for scale in (1e160, 1e-170):
        assert_same([ours.whiten(P * scale)], [theirs.whiten(P)])
        assert ours.vq(P * scale, P[::2] * scale)[1].tolist() == pytest.approx(
            [0, scale, 0, scale], rel=1e-14, abs=0
        )
        assert sorted(ours.kmeans2(P * scale, 2, minit="++", rng=0)[1][1:3]) == [0, 1]
    assert sorted(ours.kmeans2(P.astype(int), 2, minit="++", rng=0)[0][:, 0]) == [0.5, 10.5]
    with pytest.warns(RuntimeWarning, match="standard deviation zero"):
        assert ours.whiten([[0.1]] * 3).tolist() == [[0.1]] * 3
    constant_column = np.c_[P, np.ones(4)]
    assert ours.kmeans2(constant_column, 1, rng=0)[0].tolist() == [[5.5, 1]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ours.kmeans2(P, 7, minit="++"), "7 centres from 4 observations"),
        (lambda: ours.kmeans(P, 7), "7 centres from 4 observations"),
        (lambda: ours.kmeans(P, 1.5), "must be an integer"),
        (lambda: ours.kmeans2(P, 2, minit="best"), "Unknown init method"),
        (lambda: ours.vq([[0], [np.nan]], P, check_finite=False), "row 1, column 0 is NaN"),
        (lambda: ours.vq(P, [[1, 2]]), "with 1 is needed"),
        (lambda: ours.vq(P, [1, 2]), "same rank"),
        (lambda: ours.whiten([[0], [np.inf]]), r"obs\[1, 0\] is inf"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("shape", [(2, 2), (3, 50), (50, 3), (1030, 70), (70_001, 9)])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
def test_whiten_gives_every_layout_the_same_answer(shape, dtype):
    table = (1000 * np.random.default_rng(0).normal(size=shape)).astype(dtype)
    given = np.asfortranarray(table)
    np.testing.assert_array_equal(ours.whiten(given), ours.whiten(table), strict=True)
    np.testing.assert_array_equal(given, table)
    assert ours.whiten(given).flags.f_contiguous == theirs.whiten(given).flags.f_contiguous


@pytest.mark.parametrize("rows", [2, 7, 8, 9, 1003])
@pytest.mark.parametrize("scale", [1, 1e305, 1e-300])
def test_whiten_a_lone_column(rows, scale, simd_level):
    column = np.random.default_rng(0).random(rows)
    np.testing.assert_allclose(ours.whiten(column * scale), column / column.std(), rtol=1e-13)
    with pytest.warns(RuntimeWarning, match="standard deviation zero"):
        assert (ours.whiten(np.full(rows, 0.1 * scale)) == 0.1 * scale).all()
    column[rows // 2] = np.nan
    with pytest.raises(ValueError, match=rf"obs\[{rows // 2}\] is nan"):
        ours.whiten(column)


def test_whiten_far_from_the_origin():
    column = 1e12 + np.random.default_rng(0).random(1_000_000)
    for table in [column, np.c_[column, column]]:
        np.testing.assert_allclose(table / ours.whiten(table), (column - 1e12).std(), rtol=1e-9)


def test_beyond_the_range_of_float64():
    assert ours.vq([[1.7e308]], [[-1.7e308], [-1e308]])[1] == np.inf
    for run in [ours.kmeans, ours.kmeans2]:
        with pytest.raises(ValueError, match="beyond the range of float64"):
            run(P * 1.5e307, P[::2] * 1.5e307)


@pytest.mark.parametrize("types", ["u1 f4", "u1 u1", "i8 f4", "f4 i2", "f4 f4", "i4 f8"])
def test_vq_gives_scipys_types(types):
    table, book = (np.array([[0], [9]], kind) for kind in types.split())
    for found, expected in zip(ours.vq(table, book), theirs.vq(table, book), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
