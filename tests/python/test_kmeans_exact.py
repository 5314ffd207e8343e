"""Every shortcut must give what the plain algorithm gives."""

import math
from fractions import Fraction
from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

import clustrs
from clustrs._clustrs import kmeans as engine
from clustrs._kmeans.rows import Rows

KINDS = ("noise", "mixture", "grid", "rounded", "heavy tails", "outliers", "far apart", "sparse")


def make(kind, n, d, rng):
    table = rng.normal(size=(n, d))
    if kind == "mixture":
        table += 4 * rng.normal(size=(12, d))[rng.integers(12, size=n)]
    if kind == "grid":
        table = rng.integers(4, size=(n, d)).astype(float)
    if kind == "rounded":
        table = table.round(1)
    if kind == "heavy tails":
        table = rng.standard_cauchy(size=(n, d))
    if kind == "outliers":
        table[rng.integers(n, size=3)] *= [[1e4], [1e15], [1e37]]
    if kind == "far apart":
        table[::2] += 1e11
    if kind == "sparse":
        table *= rng.random((n, d)) < 0.3
    return table


def plain_labels(table, centres):
    """SciPy sums the squares from left to right, and argmin takes the first of equals."""
    return cdist(table, centres, "sqeuclidean").argmin(axis=1)


def plain_lloyd(table, centres, weights=None):
    """Yields the labels after each iteration, for as long as no cluster is empty."""
    weights = np.ones(len(table)) if weights is None else weights
    for _ in range(40):
        labels = plain_labels(table, centres)
        yield labels
        members = [labels == cluster for cluster in range(len(centres))]
        if not all(map(np.any, members)):
            return
        centres = np.array([np.average(table[m], axis=0, weights=weights[m]) for m in members])


def assert_steps_are_plain(table, k, rng, rows=None, steps=12):
    block = engine.Block(rows or Rows(table))
    centres, before = table[rng.choice(len(table), k)].astype(float), None
    for step in range(steps):
        (sizes, means), changed = block.step(centres)
        moved = engine.next_centres(centres, "euclidean", (sizes, means))
        labels = plain_labels(table, centres)
        np.testing.assert_array_equal(block.labels(), labels)
        np.testing.assert_array_equal(sizes, np.bincount(labels, minlength=k))
        assert changed == (len(table) if before is None else np.sum(labels != before))
        centres, before = moved, labels
        if step == 7:
            centres[rng.integers(k)] = table[rng.integers(len(table))]
    for cluster in np.flatnonzero(sizes)[:5]:
        members = table[labels == cluster].astype(float)
        exact = [math.fsum(column) / len(members) for column in members.T]
        floor = 1e-18 * np.abs(members).max()
        np.testing.assert_allclose(moved[cluster], exact, rtol=1e-15, atol=floor)


@pytest.mark.parametrize("kind", KINDS)
def test_labels_after_every_step_are_a_plain_loops(kind, simd_level):
    @settings(max_examples=25)
    @given(
        st.sampled_from([1, 15, 17, 255, 256, 257, 700]),
        st.sampled_from([1, 2, 3, 8, 15, 16, 17, 40]),
        st.sampled_from([1, 2, 15, 16, 17, 33, 70]),
        st.sampled_from(["float32", "float64"]),
        st.integers(0, 999),
    )
    def check(n, d, k, dtype, seed):
        rng = np.random.default_rng(seed)
        table = make(kind, n, d, rng).astype(dtype)
        rows = Rows.of_csr(sparse.csr_array(table)) if kind == "sparse" else None
        assert_steps_are_plain(table, k, rng, rows)

    check()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("n", "d", "k"),
    # In patches, in sweeps, with bounds for groups of one panel and of two, and in each of those
    # after some steps without the screen.
    [
        (30_001, 3, 40),
        (17_000, 1, 9),
        (16_390, 4, 16),
        (9_000, 9, 21),
        (3_000, 70, 50),
        (2_500, 2, 600),
        (20_000, 2, 8),
        (2_000, 20, 4),
        (1_000, 60, 13),
        (110, 9, 60),
    ],
)
def test_so_are_those_of_tables_that_threads_share(kind, n, d, k):
    rng = np.random.default_rng(n)
    assert_steps_are_plain(make(kind, n, d, rng), k, rng, steps=10)


@pytest.mark.parametrize("kind", ["noise", "mixture", "heavy tails"])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_whole_run_follows_an_independent_lloyd(kind, weighted):
    rng = np.random.default_rng(3)
    table = make(kind, 2000, 6, rng)
    weights = rng.random(2000) if weighted else None
    history = list(plain_lloyd(table, table[:20], weights))
    assert len(history) == 40
    for count in (0, 1, 2, 5, 17, 39):
        found = clustrs.kmeans(table, 20, init=table[:20], max_iter=count, weights=weights)
        np.testing.assert_array_equal(found.labels, history[count])


def test_sums_forget_the_huge_rows_that_passed_through():
    table = np.r_[[3e36, 9.97e36, 9.97e36, 9.97e36, 1.1e31], 0.1 * np.arange(50)][:, None]
    block = engine.Block(Rows(table))
    block.step(np.array([[0.0], [-1e40]]))
    (sizes, means), _ = block.step(np.array([[0.0], [1e30]]))
    exact = sum(map(Fraction, table[5:, 0]))
    assert (sizes[0], means[0, 0]) == (50, float(exact / 50))


def plain_plus_plus(table, weights, draws, trials):
    closest, picks = np.ones(len(table)), []
    for batch in [draws[:1], *draws[1:].reshape(-1, trials)]:
        running = np.cumsum(weights * closest)
        tried = np.searchsorted(running, batch * running[-1], side="right")
        squares = cdist(table[tried], table, "sqeuclidean")
        best = (np.maximum(closest - squares, 0) @ weights).argmax() if picks else 0
        closest = np.minimum(closest, squares[best]) if picks else squares[0]
        picks.append(tried[best])
    return picks


@pytest.mark.parametrize("kind", ["noise", "mixture", "heavy tails", "far apart", "sparse"])
@pytest.mark.parametrize(
    ("n", "d", "trials"), [(300, 5, 1), (1001, 33, 4), (700, 2, 5), (20_000, 4, 6), (2100, 130, 7)]
)
@pytest.mark.parametrize("weighted", [False, True])
def test_pruned_seeding_picks_what_the_plain_one_does(kind, n, d, trials, weighted, simd_level):
    rng = np.random.default_rng(n)
    table, draws = make(kind, n, d, rng), rng.random(1 + 24 * trials)
    if kind == "far apart":
        # Any farther, and the trials' gains would differ by less than their rounding.
        table[::2] -= 1e11 - 1e4
    weights = rng.exponential(size=n) * (rng.random(n) < 0.9) if weighted else np.ones(n)
    rows = Rows.of_csr(sparse.csr_array(table), weights) if kind == "sparse" else None
    picks = engine.Block(rows or Rows(table, weights)).plus_plus(draws, trials)
    assert picks == plain_plus_plus(table, weights, draws, trials)


@pytest.mark.parametrize("gap", [1e3, 1e4, 1e40])
@pytest.mark.parametrize("d", [1, 3, 20])
def test_seeding_is_plain_where_codes_are_too_coarse_for_the_groups(gap, d, simd_level):
    rng = np.random.default_rng(d)
    table, draws = rng.normal(size=(1500, d)), rng.random(1 + 60 * 9)
    table[:: 2 if gap < 1e40 else len(table), 0] += gap
    weights = 1e20 * rng.exponential(size=len(table))
    weights[1::5] *= 1e-40
    picks = engine.Block(Rows(table, weights)).plus_plus(draws, 9)
    assert picks == plain_plus_plus(table, weights, draws, 9)


@pytest.mark.parametrize(("n", "d", "share"), [(900, 12, 0.3), (60, 5000, 0.01)])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e8, 1), (0, 2.0**-560), (0, 2.0**600)])
def test_dot_products_of_sparse_rows_decide_nothing_in_doubt(
    n, d, share, offset, scale, simd_level
):
    rng = np.random.default_rng(d)
    table, draws = rng.normal(size=(n, d)) * (rng.random((n, d)) < share), rng.random(1 + 19 * 11)
    table[:, 0] += offset
    rows = Rows.of_csr(sparse.csr_array(table * scale))
    picks = engine.Block(rows).plus_plus(draws, 11)
    assert picks == engine.Block(Rows(table)).plus_plus(draws, 11)
    centres = table[picks]
    labels, distances = (
        engine.predict(rows, centres * scale),
        engine.transform(rows, centres * scale),
    )
    np.testing.assert_array_equal(labels, plain_labels(table, centres))
    np.testing.assert_allclose(distances, cdist(table, centres) * scale, rtol=1e-11)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("n", "d", "k"),
    # Row by row, rows side by side, and through the screen.
    [
        (1, 4, 3),
        (3, 200, 9),
        (35, 300, 70),
        (900, 1, 50),
        (4001, 13, 7),
        (700, 2, 90),
        (300, 3, 2100),
        (5000, 19, 33),
    ],
)
def test_one_pass_gives_plain_labels_and_distances(kind, n, d, k, simd_level):
    rng = np.random.default_rng(d)
    table, centres = make(kind, n, d, rng), make(kind, k, d, rng)
    centres[k // 2], centres[-1], table[-1] = centres[0], centres[1], centres[1]
    rows = Rows.of_csr(sparse.csr_array(table)) if kind == "sparse" else Rows(table)
    labels, distances = engine.nearest(rows, centres)
    assert engine.inertia(rows, centres) == pytest.approx(np.square(distances).sum(), rel=1e-12)
    np.testing.assert_array_equal(labels, plain_labels(table, centres))
    np.testing.assert_allclose(distances, cdist(table, centres).min(axis=1), rtol=1e-11)
    np.testing.assert_allclose(engine.transform(rows, centres), cdist(table, centres), rtol=1e-11)


@pytest.mark.parametrize("scale", [2.0**-560, 2.0**-1060, 2.0**600])
@pytest.mark.parametrize(("n", "d", "k"), [(40, 3, 9), (20, 150, 5), (900, 5, 60)])
def test_one_pass_is_plain_where_squares_leave_the_range(scale, n, d, k, simd_level):
    table = make("grid", n, d, np.random.default_rng(0))
    labels = engine.predict(Rows(table * scale), table[:k] * scale)
    np.testing.assert_array_equal(labels, plain_labels(table, table[:k]))


@pytest.mark.parametrize("n", [5, 5000])
def test_the_inertia_of_tiny_rows_about_ordinary_centres(n):
    table, centres = np.full((n, 1), 1e-100) * [1, 2], np.arange(1.0, 21)[:, None] * [3, 4]
    block = engine.Block(Rows(table))
    block.step(centres)
    assert block.inertia() == engine.inertia(Rows(table), centres) == 25 * n
    assert engine.inertia(Rows.of_csr(sparse.csr_array(table)), centres) == 25 * n
    assert clustrs.kmeans(table, 2, init=centres[:2], max_iter=0).inertia == 25 * n


def test_blocks_add_up_to_the_whole_table():
    table = make("mixture", 3000, 5, np.random.default_rng(0))
    blocks = [engine.Block(Rows(part)) for part in np.split(table, [1, 700, 2100])]
    centres, changed = table[:9], 1
    while changed:
        means, changes = zip(*(block.step(centres) for block in blocks), strict=True)
        centres = engine.next_centres(centres, "euclidean", reduce(engine.merge_means, means))
        changed = sum(changes)
    whole = clustrs.kmeans(table, 9, init=table[:9])
    np.testing.assert_array_equal(np.concatenate([b.labels() for b in blocks]), whole.labels)
    assert sum(block.inertia() for block in blocks) == pytest.approx(whole.inertia, rel=1e-13)


def everything(table, weights):
    fits = [
        clustrs.kmeans(table, 20, n_init=2, max_iter=15, weights=weights),
        clustrs.kmeans(table, 5, init="random", n_init=1, tol=1e-3, metric="pearson"),
        clustrs.kmeans(table[:1500], 6, n_init=9, algorithm="hartigan-wong"),
    ]
    fuzzy = clustrs.fuzzy_cmeans(table, 9, 1.03, init=table[:9], max_iter=3)
    results = [part for fit in fits for part in (fit.labels, fit.centers, fit.inertia, fit.n_iter)]
    return [np.asarray(part).tobytes() for part in (*results, fuzzy.memberships, fuzzy.objective)]


@pytest.mark.parametrize("shape", [(2000, 3), (60_000, 3), (5_000, 100)])
def test_the_bits_depend_on_neither_threads_nor_instructions(shape):
    rng = np.random.default_rng(0)
    table, weights = rng.normal(size=shape), rng.random(shape[0])
    levels = clustrs._clustrs.runtime.simd_levels()
    outcomes = []
    for threads, level in zip(
        (1, 2, 7), (levels[-1], levels[1 % len(levels)], levels[0]), strict=True
    ):
        clustrs._clustrs.runtime.set_simd(level)
        with clustrs.options(threads=threads):
            outcomes.append(everything(table, weights))
    assert outcomes[0] == outcomes[1] == outcomes[2]


@pytest.mark.parametrize("kind", ["noise", "grid", "outliers", "heavy tails"])
@pytest.mark.parametrize(("d", "k"), [(49, 67), (130, 90)])
def test_well_parted_groups_of_centres_are_skipped_safely(kind, d, k, simd_level):
    rng = np.random.default_rng(d)
    n = 33 * k
    homes = rng.integers(-200, 200, size=(20, d))
    table = make(kind, n, d, rng) + homes[rng.integers(20, size=n)]
    # Rows midway between two homes, for which the guess is as often wrong as right.
    table[::37] = homes[rng.integers(20, size=(2, len(table[::37])))].mean(axis=0)
    assert_steps_are_plain(table, k, rng, steps=3)
    centres = table[rng.choice(n, k)]
    labels, distances = engine.nearest(Rows(table), centres)
    np.testing.assert_array_equal(labels, plain_labels(table, centres))
    np.testing.assert_allclose(distances, cdist(table, centres).min(axis=1), rtol=1e-14)
    table[n - 2, 5] = np.nan
    with pytest.raises(ValueError, match=f"row {n - 2}, column 5"):
        engine.predict(Rows(table), centres)
