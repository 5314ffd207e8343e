from itertools import product

import numpy as np
import pytest
from datasets import make
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial import distance as scipy_distance

import clustrs
from clustrs import cdist, pdist, squareform

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

COUNTING = ["dice", "hamming", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
SAME_BITS = [
    *["euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine", "correlation"],
    *["minkowski", "seuclidean", "braycurtis", "canberra", *COUNTING],
]
CLOSE = ["jensenshannon", "mahalanobis"]
WEIGHTED = sorted(set(SAME_BITS) - {"seuclidean"})
PATIENTS = [[11, 10, 1], [13, 13, 3], [2, 4, 10], [1, 3, 9]]


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-12, atol=1e-12)


def tables():
    rng = np.random.default_rng(0)
    for rows, columns in [(2, 1), (9, 2), (33, 7), (67, 65), (290, 12), (12, 531)]:
        yield rng.random((rows, columns)) * 10
        yield rng.normal(size=(rows, columns)).round(0)
        yield rng.random((rows, columns)) < 0.4


def test_manhattan_distances_of_the_four_patients():
    assert pdist(PATIENTS, "manhattan").tolist() == [7, 24, 25, 27, 28, 3]


@pytest.mark.parametrize("metric", SAME_BITS)
def test_gives_scipys_bits(metric, simd_level):
    for X in tables():
        if metric == "correlation":
            X = X[np.ptp(X * 1.0, axis=1) > 0]
        assert_array_equal(pdist(X, metric), scipy_distance.pdist(X, metric))
        A, B = X[: len(X) // 3], X[len(X) // 3 :]
        if metric != "seuclidean" or len(A):
            assert_array_equal(cdist(A, B, metric), scipy_distance.cdist(A, B, metric))


@pytest.mark.parametrize("columns", [256, 257, 1984, 2049, 9000])
def test_counts_of_long_rows_that_are_nearly_all_true(columns, simd_level):
    X = np.random.default_rng(0).random((40, columns)) < np.linspace(0, 1.2, 40)[:, None]
    for metric in ["hamming", "jaccard", "russellrao"]:
        assert_array_equal(pdist(X, metric), scipy_distance.pdist(X, metric))


@pytest.mark.parametrize("least", [0, 1e-300])
def test_under_a_maximum_a_weight_only_says_whether_its_column_counts(least):
    assert pdist([[0, 0], [1, 9]], "chebyshev", w=[5, least]) == [9 if least else 1]


@pytest.mark.parametrize("rows", [11, 45])
@pytest.mark.parametrize("metric", ["euclidean", "correlation"])
def test_few_samples_of_very_many_variables(rows, metric):
    X = np.random.default_rng(0).random((rows, 400_001), np.float32)
    expected = scipy_distance.pdist(X, metric)
    assert_array_equal(pdist(X, metric), expected)
    assert_array_equal(clustrs.dist(X, metric).condensed, expected)


@pytest.mark.parametrize("columns", [7, 8, 127, 129, 1000, 8193, 20_001])
def test_correlation_centres_as_numpy_does(columns):
    X = make("noise", 5, columns) + 3
    assert_array_equal(pdist(X, "correlation"), scipy_distance.pdist(X, "correlation"))


@pytest.mark.parametrize("metric", CLOSE)
def test_agrees_with_scipy(metric, simd_level):
    for X in [make("noise", 70, 9) ** 2, make("integers", 300, 6) - 1, make("duplicates") ** 2]:
        assert_close(pdist(X, metric), scipy_distance.pdist(X, metric))
        assert_close(cdist(X[:20], X[20:], metric), scipy_distance.cdist(X[:20], X[20:], metric))


@pytest.mark.parametrize("metric", WEIGHTED)
def test_weights(metric):
    rng = np.random.default_rng(1)
    for X in [make("noise", 40, 9), make("integers", 40, 9) - 2, make("binary", 40) > 0]:
        w = rng.random(X.shape[1]) * (np.arange(X.shape[1]) != 2)
        assert_close(pdist(X, metric, w=w), scipy_distance.pdist(X, metric, w=w))


@pytest.mark.parametrize("p", [-1, 0, 0.3, 0.5, 1, 1.5, 1.7, 2, 2.5, 3, 7, 40.5, np.inf])
def test_minkowski(p, simd_level):
    for X in [make("heavy-tails", 50, 9), make("integers", 50, 4)]:
        for w in [None, np.arange(1.0, X.shape[1] + 1)]:
            expected = scipy_distance.pdist(X, "minkowski", p=p, w=w)
            assert_allclose(pdist(X, "minkowski", p=p, w=w), expected, rtol=1e-13)


def test_given_variances():
    X = make("noise", 30, 4)
    singular = np.linalg.pinv(np.cov(X[:3].T)) + np.triu(np.ones((4, 4)), 1) * 0.01
    assert_close(
        pdist(X, "mahalanobis", VI=singular), scipy_distance.pdist(X, "mahalanobis", VI=singular)
    )
    V = [1, 2, 3e-9, 4e9]
    assert_array_equal(pdist(X, "seuclidean", V=V), scipy_distance.pdist(X, "seuclidean", V=V))


def test_mahalanobis_keeps_close_pairs_in_far_groups():
    X = make("noise", 20, 3) + 1e11 * (np.arange(20) % 2)[:, None]
    assert_close(pdist(X, "mahalanobis", VI=np.eye(3)), pdist(X))


def test_jensenshannon_of_close_rows():
    # For p = (1/2 + e, 1/2 - e) against its mirror image, the distance tends to e sqrt(2).
    e = 2.0**-30
    close = [[0.5 + e, 0.5 - e], [0.5 - e, 0.5 + e]]
    assert_allclose(pdist(close, "jensenshannon"), e * np.sqrt(2), rtol=1e-12)


@pytest.mark.parametrize("columns", [2, 9, 12, 70, 384, 385, 512, 1100])
@pytest.mark.parametrize("kind", ["noise", "integers"])
def test_rank_correlations(kind, columns, simd_level):
    X = make(kind, 11, columns)
    for metric, test in [("spearman", stats.spearmanr), ("kendall", stats.kendalltau)]:
        expected = scipy_distance.pdist(X, lambda u, v, test=test: 1 - test(u, v).statistic)
        assert_close(pdist(X, metric), expected)


def test_kendall_counts_past_32_bits():
    X = make("noise", 3, 100_000)
    X[1] = X[1].round() - X[0].round(1)
    expected = scipy_distance.pdist(X, lambda u, v: 1 - stats.kendalltau(u, v).statistic)
    assert_close(pdist(X, "kendall"), expected)
    assert pdist([X[0], -X[0]], "kendall") == 2


def test_power_and_aliases():
    X = make("noise", 20, 4)
    expected = scipy_distance.pdist(X, lambda u, v: (abs(u - v) ** 1.5).sum() ** (1 / 4))
    assert_close(pdist(X, "power", p=1.5, r=4), expected)
    aliases = {"manhattan": "cityblock", "maximum": "chebyshev", "Pearson": "correlation"}
    aliases |= {alias: info.canonical_name for alias, info in scipy_distance._METRIC_ALIAS.items()}
    for alias, name in aliases.items():
        assert_array_equal(pdist(X, alias), pdist(X, name))


def test_functions_as_metrics():
    X = np.uint8([[10, 200], [30, 100]])
    assert pdist(X, lambda u, v, k: k * int(u[0]) + int(v[0]), k=2).tolist() == [50]
    assert pdist(X, scipy_distance.cityblock).tolist() == [120]
    assert cdist(X, X[:1], "test_chebyshev").tolist() == [[0], [100]]


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("euclidean", 10400**0.5),
        ("cityblock", 120),
        ("chebyshev", 100),
        ("cosine", 0.0290192887576),
    ],
)
def test_small_integers_do_not_wrap(metric, expected):
    assert_allclose(pdist(np.uint8([[10, 200], [30, 100]]), metric), expected, rtol=1e-11)


def test_constant_rows_have_no_correlation():
    for metric in ["correlation", "spearman", "kendall"]:
        assert np.isnan(pdist(np.repeat([[0.1], [0.7], [0.2]], 3, axis=1), metric)).all()
        distances = pdist([[1.0, 2, 4], [4, 2, 1], [2, 2, 2]], metric)
        assert np.isnan(distances).tolist() == [False, True, True]
    assert np.isnan(pdist([[0.1, 0.1, 0.1, 9], [1, 2, 4, 0]], "correlation", w=[1, 2, 4, 0]))


@pytest.mark.parametrize("metric", [*WEIGHTED, "jensenshannon", "spearman", "kendall"])
def test_a_missing_cell_is_never_swallowed(metric, simd_level):
    X = np.array([[0, np.nan, 1], [1, 2, 0], [5, 4, 1]])
    assert np.isnan(pdist(X, metric)).tolist() == [True, True, False]
    assert_array_equal(
        pdist(np.ma.array(np.nan_to_num(X), mask=np.isnan(X)), metric), pdist(X, metric)
    )


def test_infinite_cells():
    X = [[np.inf, 1], [np.inf, 2], [0, 3]]
    for arguments in [{}, {"p": 1}, {"p": 2.5}, {"p": np.inf}]:
        assert_array_equal(pdist(X, "minkowski", **arguments), [np.nan, np.inf, np.inf])


def test_offset_loses_nothing():
    assert pdist(1e9 + np.array([[0.0], [1], [3], [7]])).tolist() == [1, 3, 7, 2, 6, 4]


@pytest.mark.parametrize("scale", [1e160, 1e-170, 1e300, 1e-300])
def test_huge_and_tiny(scale):
    X = make("noise", 12, 3) ** 2
    assert_allclose(
        pdist(np.array([[0, 0], [3, 4], [9, 12]]) * scale), np.array([5, 15, 10]) * scale
    )
    for p in [1, 2, 2.5, 3, 200]:
        expected = pdist(X, "minkowski", p=p) * scale
        assert_allclose(pdist(X * scale, "minkowski", p=p), expected, rtol=1e-12)
    for metric in ["cosine", "correlation", "seuclidean", "braycurtis", "canberra", *CLOSE]:
        assert_close(pdist(X * scale, metric), pdist(X, metric))
    assert_allclose(pdist(X * scale, "seuclidean", V=np.ones(3)), pdist(X) * scale, rtol=1e-12)
    assert_allclose(pdist(X * scale, "mahalanobis", VI=np.eye(3)), pdist(X) * scale, rtol=1e-12)


@pytest.mark.parametrize("metric", [*SAME_BITS, "jensenshannon"])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_few_pairs_get_the_bits_of_many_at_the_extremes(metric, dtype, simd_level):
    X = make("noise", 300, 11)
    X[:9] *= np.array([1, 1e160, 1e-170, 1e-170, 1e300, 1e-310, 0, 0, 1])[:, None]
    X[9:13, 2] = np.nan, np.inf, np.inf, -np.inf
    X[140:150] = X[139]
    X[100] = 0.1
    X[20:25] = X[20:25] > 0
    X[13:15, 3] = 1e308, -1e308
    if metric == "jensenshannon":
        X[np.arange(300) != 21] = abs(X[np.arange(300) != 21])
        X[21, 0], X[141, 0] = -1, X[141, 0] * 1.0001
    X = X.astype(dtype)
    weights = np.arange(11) % 4 / 3
    choices = {
        "minkowski": [
            {"p": p, "w": w} for p in (0.3, 1, 1.7, 2, 2.5, 3, np.inf) for w in (None, weights)
        ],
        "jensenshannon": [{}],
        "seuclidean": [{"V": weights + 1}],
    }
    for arguments in choices.get(metric, [{}, {"w": weights}]):
        square = cdist(X, X, metric, **arguments)
        for rows in [slice(0, 14), slice(0, 2), slice(9, 12), slice(20, 29)]:
            expected = squareform(square[rows, rows], checks=False)
            assert_array_equal(pdist(X[rows], metric, **arguments), expected)
        for rows in [slice(0, 1), slice(2, 5), slice(7, 11), slice(11, 12), slice(139, 141)]:
            assert_array_equal(cdist(X[rows], X, metric, **arguments), square[rows])
            assert_array_equal(cdist(X, X[rows], metric, **arguments), square[:, rows])
            assert_array_equal(cdist(X[rows].astype("f8"), X, metric, **arguments), square[rows])
            assert_array_equal(cdist(X[rows], X.astype("f8"), metric, **arguments), square[rows])
        for row, other in product([*range(15), 21, 100, 139, 141], repeat=2):
            assert_array_equal(cdist(X[[row]], X[[other]], metric, **arguments), square[row, other])


def test_jensenshannon_of_close_rows_is_the_same_either_way():
    X = 1 + 1e-3 * np.random.default_rng(0).random((300, 11))
    square = cdist(X, X, "jensenshannon")
    assert_array_equal(square, square.T)
    for rows in [2, 21]:
        assert_array_equal(cdist(X, X[:rows], "jensenshannon"), square[:, :rows])


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize("rows", [3, 100])
def test_a_huge_cell_without_weight_leaves_an_angle_alone(metric, rows):
    X = make("noise", rows, 4) * 1e-30
    X[:, 0] = 1e300
    assert_close(pdist(X, metric, w=[0, 1, 1, 1]), scipy_distance.pdist(X[:, 1:] * 1e30, metric))


def test_seuclidean_of_equal_rows_near_the_largest_float():
    X = np.repeat([[1e308, 0], [1e308, 3]], 100, axis=0)
    assert_array_equal(cdist(X, X, "seuclidean", V=[0.25, 1]), cdist(X[:, 1:], X[:, 1:]))
    found = pdist([[np.inf, 0], [1, 0], [1, 1e-165]], "seuclidean", V=[1, 1e-300])
    assert found[2] == pytest.approx(1e-15, rel=1e-14, abs=0)


def test_seuclidean_divides_exactly(simd_level):
    # One column, so that no sum hides a quotient's last bit.
    rng = np.random.default_rng(0)
    for variance in [*rng.random(30), np.nextafter(2, 0), np.nextafter(1, 2), 3, 1e-300]:
        X = rng.normal(size=(300, 1))
        expected = scipy_distance.pdist(X, "seuclidean", V=[variance])
        assert_array_equal(pdist(X, "seuclidean", V=[variance]), expected)


@pytest.mark.parametrize("dtype", ["f8", "f4", ">f8"])
@pytest.mark.parametrize(
    "shape", [(5001, 3), (37, 403), (1100, 16), (3, 5001), (6, 2001), (1025, 17)]
)
def test_large_tables_in_fortran_order(shape, dtype, simd_level):
    X = make("noise", *shape).astype(dtype)
    assert_array_equal(cdist(np.asfortranarray(X), X[:2]), cdist(X, X[:2]))


def test_lists_are_read_as_numpy_reads_them():
    for rows in (
        [[0, 2**60 + 1], [0.5, True]],
        [[1, 2], (3, 5)],
        [[np.float32(0.1)], [3]],
        [[], []],
    ):
        assert_array_equal(pdist(rows), pdist(np.array(rows, float)), strict=True)
    with pytest.raises(ValueError, match="inhomogeneous"):
        pdist([[1, 2], [3], [4, 5, 6]])
    with pytest.raises(TypeError, match="real numbers"):
        pdist([[np.complex128(1j)], [2]])


def test_masked_weights_are_refused():
    with pytest.raises(ValueError, match="finite"):
        pdist(np.eye(2), w=np.ma.array([1.0, 2.0], mask=[0, 1]))


def test_cells_that_are_not_plain_numbers():
    frame = pytest.importorskip("pandas").DataFrame([[1, None], [2, 3], [5, 7]]).astype("Float64")
    assert_array_equal(pdist(frame), [np.nan, np.nan, 5])
    with pytest.raises(ValueError, match="X must hold real numbers"):
        pdist([[10**400], [1]])


def test_singular_covariance_names_the_column():
    X = make("noise", 20, 3)
    with pytest.raises(ValueError, match=r"column 3 .*singular"):
        pdist(np.c_[X, X[:, 0] + X[:, 1]], "mahalanobis")


@pytest.mark.parametrize("metric", SAME_BITS + CLOSE)
def test_output_is_exactly_symmetric(metric):
    rng = np.random.default_rng(0)
    X = rng.random((200, 17))
    X = X > 0.5 if metric in COUNTING else X
    for arguments in [{}, {"w": rng.random(17)}][: 1 + (metric in WEIGHTED)]:
        square = cdist(X, X.copy(), metric, **arguments)
        assert_array_equal(square, square.T)
    assert_array_equal(cdist(X, X.copy()), squareform(pdist(X)))


@pytest.mark.parametrize("metric", ["braycurtis", "canberra"])
def test_a_huge_row_costs_tiny_ones_nothing(metric):
    X = np.random.default_rng(0).random((60, 3)) * 1e-310
    X[7], X[8] = [1.5e308, 1e308, 1e-310], [0.5e308, 1e308, 3e-310]
    expected = squareform(scipy_distance.pdist(X, metric))
    expected[7, 8] = expected[8, 7] = 0.25 if metric == "braycurtis" else 1
    if metric == "braycurtis":
        expected[7, :7] = expected[7, 9:] = expected[:7, 7] = expected[9:, 7] = 1
    assert_close(squareform(pdist(X, metric)), expected)


@pytest.mark.parametrize("metric", [*SAME_BITS, "jensenshannon"])
def test_few_pairs_have_the_bits_of_many(metric, simd_level):
    rng = np.random.default_rng(0)
    for columns in [1, 2, 3, 8, 19, 22, 64]:
        X = rng.integers(0, 2 if metric in COUNTING else 9, (300, columns)) / 10
        X[1], X[2], X[3], X[4, 0] = X[0], 0, 0, np.nan
        given = {"seuclidean": {"V": rng.random(columns)}}.get(metric, {})
        weighted = {"w": rng.random(columns)} | ({"p": 1.7} if metric == "minkowski" else {})
        for arguments in [given, weighted][: 1 + (metric in WEIGHTED)]:
            many = cdist(X, X, metric, **arguments)
            for row, end in product(range(6), [6, 7, 8, 10, 14, 25]):
                found = cdist(X[[row]], X[5:end], metric, **arguments)
                assert_array_equal(found, many[[row], 5:end])
            assert_array_equal(cdist(X[:6], X[:1], metric, **arguments), many[:6, :1])


@pytest.mark.parametrize("metric", [*SAME_BITS, *CLOSE, "spearman", "kendall"])
def test_a_few_rows_against_many_blocks(metric, simd_level):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2 if metric in COUNTING else 99, (1301, 13)) / 10
    few, X[1000] = X[:21].copy(), 0
    # The covariance of two tables is summed in another order than that of one.
    rtol = 1e-12 if metric == "mahalanobis" else 0
    for first, second in [(few, X), (X, few)]:
        square = squareform(pdist(np.vstack([first, second]), metric), checks=False)
        assert_allclose(cdist(first, second, metric), square[: len(first), len(first) :], rtol=rtol)
    assert_array_equal(cdist(X, few, metric, dtype="f4"), cdist(X, few, metric).astype("f4"))


@pytest.mark.parametrize("shape", [(5, 1), (20_001, 3), (9000, 9), (700, 64), (1003, 131)])
def test_mahalanobis_estimates_the_covariance_of_any_shape(shape, simd_level):
    X = np.random.default_rng(0).normal(size=shape).cumsum(axis=1) + 50
    expected = scipy_distance.cdist(X[:3], X[3:], "mahalanobis")
    assert_allclose(cdist(X[:3], X[3:], "mahalanobis"), expected, rtol=1e-10)


@pytest.mark.parametrize("dtype", ["f8", "f4", ">f8"])
def test_large_views_are_read_as_their_copies(dtype):
    whole = np.random.default_rng(0).random((2500, 41)).astype(dtype)
    repeated = np.broadcast_to(whole[:, :1], whole.shape)
    for X in [whole[:, 3:20], whole[::2], whole[::-1, ::-3], whole.T, whole.T[::2], repeated]:
        assert_array_equal(cdist(X[:2], X), scipy_distance.cdist(X[:2].copy(), X.copy()))


def views_of(whole):
    repeated = np.broadcast_to(whole[:1, :9], (40, 9))
    return [whole[:, 1:], whole[::2, :3], whole[::-1, ::-2], np.asfortranarray(whole), repeated]


@pytest.mark.parametrize("metric", [*SAME_BITS, *CLOSE])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_few_rows_against_a_view_get_the_bits_of_its_copy(metric, dtype, simd_level):
    whole = np.random.default_rng(0).integers(0, 2 if metric in COUNTING else 9, (601, 22)) / 2
    whole[2], whole[4], whole[6, 1:4], whole[8] = whole[0], 0, np.nan, whole[8] * 1e-170
    for X in views_of(whole.astype(dtype)):
        weights = np.arange(1.0, X.shape[1] + 1)
        given = {"seuclidean": {"V": weights}, "mahalanobis": {"VI": np.diag(weights)}}
        choices = [
            given.get(metric, {}),
            *[{"w": weights}, {"w": weights - 1}] * (metric in WEIGHTED),
        ]
        for arguments, few, many in product(choices, [X[:1], X[3:6]], [X, X[4:5], X[:2], X[:9]]):
            for pair in [(few, many), (many, few)]:
                expected = cdist(*map(np.ascontiguousarray, pair), metric, **arguments)
                assert_array_equal(cdist(*pair, metric, **arguments), expected, strict=True)


def test_views_of_one_cell_or_of_none():
    cell = np.full((1, 1), 2.0)
    first, second = np.broadcast_to(cell, (2, 3)), np.broadcast_to(cell, (50, 3))
    assert_array_equal(cdist(first, second), np.zeros((2, 50)), strict=True)
    assert cdist(first[:0], second).shape == (0, 50)


def test_views_of_two_widths_are_refused():
    whole = np.ones((30, 8))
    with pytest.raises(ValueError, match="XA has 3 columns but XB has 4"):
        cdist(whole[:2, :3], whole[:, :4])


@pytest.mark.parametrize("columns", [1, 3, 4, 37])
@pytest.mark.parametrize("scale", [1, 1e200, 1e-200])
def test_a_few_pairs_under_a_given_inverse_covariance(columns, scale, simd_level):
    X = make("noise", 200, columns)
    VI = np.linalg.inv(np.atleast_2d(np.cov(X.T))) + np.triu(np.ones(columns), 1) / 1000
    X[2], X[3, 0] = X[0], np.nan
    for first, second in [(X[:1], X[1:7]), (X[:3], X[:2]), (X[5:6], X[7:8])]:
        expected = scipy_distance.cdist(first, second, "mahalanobis", VI=VI) * scale
        found = cdist(first * scale, second * scale, "mahalanobis", VI=VI)
        assert_allclose(found, expected, rtol=1e-13)


@pytest.mark.parametrize("p", [1, 2])
def test_few_pairs_beside_a_huge_column_get_the_bits_of_many(p):
    X = make("noise", 200, 5)
    X[:, 0] = 1.5e308
    square = cdist(X, X, "power", p=p, r=3)
    assert_array_equal(cdist(X[:1], X, "power", p=p, r=3), square[:1])
    assert_close(square, scipy_distance.cdist(X[:, 1:], X[:, 1:], "minkowski", p=p) ** (p / 3))


@pytest.mark.parametrize(("rows", "columns"), [(2100, 256), (131, 9000)])
def test_every_band_of_a_wide_table_is_measured(rows, columns):
    X = make("noise", rows, columns)
    assert_array_equal(pdist(X), scipy_distance.pdist(X))
    assert_array_equal(cdist(X[:70], X), scipy_distance.cdist(X[:70], X))


def test_float32_storage_and_out():
    X = make("noise", 12, 9)
    assert pdist(X.astype("f4")).dtype == np.float64
    assert_array_equal(pdist(X, dtype="float32"), pdist(X).astype("f4"), strict=True)
    out = np.empty(66, "f4")
    with pytest.raises(ValueError, match="dtype='float32'"):
        pdist(X, out=out)
    assert pdist(X, out=out, dtype="float32") is out
    assert_array_equal(out, pdist(X).astype("f4"))
    square = make("noise", 9, 9)
    assert_array_equal(cdist(square, square), cdist(square, square, out=square))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"metric": "nope"}, ValueError, "nope.*euclidean"),
        ({"metric": 3}, TypeError, "name or a function"),
        ({"p": 3}, TypeError, "no argument p"),
        ({"metric": "spearman", "w": [1, 1, 1]}, TypeError, "no argument w"),
        ({"w": [1, -1, 1]}, ValueError, "non-negative"),
        ({"w": [1, 1]}, ValueError, "2 values .* needs 3"),
        ({"metric": "power", "r": 0}, ValueError, "invalid r"),
        ({"dtype": "int32"}, ValueError, "dtype"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        pdist(PATIENTS, **arguments)


@pytest.mark.parametrize("metric", [*SAME_BITS, "jensenshannon"])
@pytest.mark.parametrize("shape", [(0, 2), (1, 2), (3, 0)])
def test_empty_shapes(shape, metric):
    X = np.zeros(shape)
    assert_array_equal(pdist(X, metric), scipy_distance.pdist(X, metric))


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "g", ">f8", "i8", "u1", "?", "c16"])
@pytest.mark.parametrize("rows", [1, 2, 33, 150])
def test_squareform_round_trip(rows, dtype):
    condensed = np.random.default_rng(0).integers(9, size=rows * (rows - 1) // 2).astype(dtype)
    square = squareform(condensed)
    assert_array_equal(square, scipy_distance.squareform(condensed), strict=True)
    assert_array_equal(squareform(square), condensed, strict=True)


def test_squareform_takes_rounding_but_not_asymmetry():
    square = 1 - np.corrcoef(np.random.default_rng(0).random((200, 7)))
    assert_array_equal(squareform(square), square[np.triu_indices(200, 1)])
    with pytest.raises(ValueError, match=r"row 0 and row 1 .* symmetric"):
        squareform([[0, 1, 4e12], [9, 0, 3], [4e12, 3, 0.0]])
    with pytest.raises(ValueError, match="diagonal"):
        squareform([[0, 1], [1, 0.01]])
    assert squareform([[5, 1], [9, 5]], checks=False).tolist() == [1]


def test_other_names_come_from_scipy():
    assert clustrs.distance.is_valid_y is scipy_distance.is_valid_y


def test_a_callable_sees_a_masked_cell_as_nan():
    table = np.ma.masked_equal([[0, 999], [1, 2]], 999)
    assert np.isnan(pdist(table, lambda u, v: abs(u - v).sum()))


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_variances_far_from_the_origin(metric):
    table = 1e12 + np.random.default_rng(0).random((500_000, 2))
    expected = scipy_distance.cdist(table[:3] - 1e12, table - 1e12, metric)
    assert_allclose(cdist(table[:3], table, metric), expected, rtol=1e-6)
