"""Each function beside SciPy's, on tied and inverted trees: values, dtypes and exception types."""

import inspect
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.cluster.hierarchy as theirs
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from clustrs import hierarchy as ours

RISING = ("single", "complete", "average", "weighted", "ward")
METHODS = (*RISING, "centroid", "median")
seeds = st.integers(0, 2**32).map(np.random.default_rng)
Z = theirs.linkage([[0.0], [1], [3], [7]])
R = theirs.inconsistent(Z)


@st.composite
def tables(draw):
    rng, shape = draw(seeds), (draw(st.integers(2, 45)), 3)
    levels = draw(st.sampled_from([2, 4, 10, None]))
    return rng.random(shape) if levels is None else rng.integers(levels, size=shape) / levels


@st.composite
def trees(draw, methods=(*METHODS, "scrambled")):
    """Trees from SciPy, with children swapped at random. A scrambled one has arbitrary heights."""
    method, rng = draw(st.sampled_from(methods)), draw(seeds)
    tree = theirs.linkage(pdist(draw(tables())), "ward" if method == "scrambled" else method)
    if method == "scrambled":
        tree[:, 2] = rng.integers(1, 6, size=len(tree)) / 5
    if draw(st.booleans()):
        tree[:, :2] = rng.permuted(tree[:, :2], axis=1)
    return tree


def thresholds(values):
    return st.sampled_from(list(values)) | st.floats(-0.5, 2) | st.just(np.inf)


def assert_identical(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_identical(*pair)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


def same(name, *arguments, **options):
    expected = getattr(theirs, name)(*arguments, **options)
    assert_identical(getattr(ours, name)(*arguments, **options), expected)
    return expected


@pytest.mark.parametrize("name", theirs.__all__)
def test_every_name_exists_with_scipys_parameters(name):
    assert name in ours.__all__
    if getattr(ours, name) is getattr(theirs, name):
        return
    found, expected = (
        [(p.name, p.default) for p in inspect.signature(getattr(module, name)).parameters.values()]
        for module in (ours, theirs)
    )
    assert found[: len(expected)] == expected


@given(trees())
def test_functions_of_the_tree_alone(tree):
    for name in ("leaves_list", "cophenet", "maxdists", "is_monotonic", "is_valid_linkage"):
        same(name, tree)
    same("num_obs_linkage", tree)
    same("from_mlab_linkage", same("to_mlab_linkage", tree))


@given(trees(), st.integers(0, 6) | st.just(1000))
def test_inconsistency(tree, depth):
    statistics = same("inconsistent", tree, depth)
    same("is_valid_im", statistics)
    same("maxinconsts", tree, statistics)
    for column in range(4):
        same("maxRstat", tree, statistics, column)


@given(trees(), st.data())
def test_fcluster_and_leaders(tree, data):
    statistics = theirs.inconsistent(tree, 3)
    scores = theirs.maxRstat(tree, statistics, 1)
    most = data.draw(st.integers(1, len(tree) + 3))
    for labels in (
        same("fcluster", tree, data.draw(thresholds(theirs.inconsistent(tree)[:, 3]))),
        same("fcluster", tree, data.draw(thresholds(statistics[:, 3])), depth=3),
        same("fcluster", tree, data.draw(thresholds(statistics[:, 3])), R=statistics),
        same("fcluster", tree, data.draw(thresholds(tree[:, 2])), "distance"),
        same("fcluster", tree, data.draw(thresholds(scores)), "monocrit", monocrit=scores),
        same("fcluster", tree, most, "maxclust"),
        same("fcluster", tree, most + 0.5, "maxclust_monocrit", monocrit=scores),
    ):
        same("leaders", tree, labels)


@given(trees(), seeds)
def test_leaders_refuses_the_same_labels(tree, rng):
    labels = theirs.fcluster(tree, 4, "maxclust")
    labels[rng.integers(len(labels))] = rng.integers(1, 6)
    try:
        theirs.leaders(tree, labels)
    except ValueError:
        with pytest.raises(ValueError, match="not a cut of this tree"):
            ours.leaders(tree, labels)
    else:
        same("leaders", tree, labels)


@given(trees(RISING), st.data())
def test_cut_tree(tree, data):
    same("cut_tree", tree)
    counts = st.integers(1, len(tree))
    same(
        "cut_tree", tree, data.draw(counts | st.lists(counts, min_size=1) | st.just(len(tree) + 1))
    )
    # SciPy fills in a cut below every merge only if it comes first.
    heights = np.unique(data.draw(st.lists(thresholds(tree[:, 2]), min_size=1)))
    same("cut_tree", tree, height=heights[0])
    same("cut_tree", tree, height=[np.inf, *heights[heights > tree[0, 2]]])


@given(trees(), seeds)
def test_cophenetic_correlation(tree, rng):
    distances = rng.random(len(tree) * (len(tree) + 1) // 2)
    same("correspond", tree, distances)
    same("correspond", tree, distances[:1])
    assume(np.ptp(tree[:, 2]) > 1e-6)
    found, expected = ours.cophenet(tree, distances), theirs.cophenet(tree, distances)
    assert_identical(found[1], expected[1])
    assert type(found[0]) is np.float64
    assert found[0] == pytest.approx(expected[0], abs=1e-12)


@given(tables(), st.sampled_from(METHODS), st.sampled_from(["euclidean", "cityblock", "hamming"]))
def test_shorthands(table, method, metric):
    same(method, pdist(table))
    same("fclusterdata", table, 3, "maxclust", metric, method=method)
    same("fclusterdata", table, 0.9, metric=metric, depth=3, method=method)


@given(trees())
def test_to_tree(tree):
    def describe(node):
        children = [child and child.get_id() for child in (node.get_left(), node.get_right())]
        odd = node.pre_order(lambda leaf: leaf.id % 2)
        facts = node.get_id(), node.get_count(), node.dist, node.is_leaf(), node.pre_order()
        return children, odd, facts, [type(fact) for fact in facts]

    (root, found), (top, expected) = ours.to_tree(tree, rd=True), theirs.to_tree(tree, rd=True)
    assert root is found[-1]
    assert list(map(describe, found)) == list(map(describe, expected))
    assert [(n < root, n > root, n == top) for n in found] == [
        (n < top, n > top, n == top) for n in expected
    ]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), max_size=6))
def test_is_isomorphic(pairs):
    first, second = [a for a, _ in pairs], [b for _, b in pairs]
    # SciPy's errs one way only, so it is right when it agrees with itself both ways round.
    expected = theirs.is_isomorphic(first, second) & theirs.is_isomorphic(second, first)
    assert_identical(ours.is_isomorphic(first, second), expected)
    assert expected == (len(set(pairs)) == len(set(first)) == len(set(second)))


@given(tables(), st.sampled_from(METHODS), st.sampled_from(["euclidean", "cityblock"]))
def test_optimal_leaf_ordering_is_never_longer(table, method, metric):
    tree, distances = theirs.linkage(pdist(table), method), pdist(table, metric)
    found = ours.optimal_leaf_ordering(tree, distances)
    expected = theirs.optimal_leaf_ordering(tree, distances)
    with warnings.catch_warnings(action="ignore", category=theirs.ClusterWarning):
        assert_identical(ours.optimal_leaf_ordering(tree, table, metric), found)
    assert_identical(np.c_[np.sort(found[:, :2]), found[:, 2:]], tree)
    ours_length, their_length = (
        sum(pdist(table[order[i : i + 2]], metric)[0] for i in range(len(tree)))
        for order in map(theirs.leaves_list, (found, expected))
    )
    assert ours_length <= their_length + 1e-12


sorts = st.sampled_from([False, True, "ascending", "descending", "nonsense"])
dendrogram_options = st.fixed_dictionaries(
    {},
    optional={
        "p": st.integers(-1, 8) | st.sampled_from([2.5, 99]),
        "truncate_mode": st.sampled_from(["lastp", "level", "mtica", "none"]),
        "color_threshold": st.sampled_from(["default", -np.inf, 0, 0.2, 0.4, 0.5, 0.6, np.inf]),
        "count_sort": sorts,
        "distance_sort": sorts,
        "show_leaf_counts": st.booleans(),
        "leaf_label_func": st.just(hex),
        "link_color_func": st.just("C{}".format),
        "above_threshold_color": st.just("k"),
    },
)


@given(trees(), dendrogram_options, st.booleans())
def test_dendrogram(tree, options, named):
    labels = [f"row {row}" for row in range(len(tree) + 1)] if named else None
    found = ours.dendrogram(tree, no_plot=True, labels=labels, **options)
    expected = theirs.dendrogram(tree, no_plot=True, labels=labels, **options)
    if 0 in tree[:, 2]:
        # SciPy takes any foot at height 0 for the leaf there, whose own is the first.
        links = zip(expected["icoord"], expected["dcoord"], expected["color_list"], strict=True)
        feet = {(x[k], y[k]): color for x, y, color in reversed(list(links)) for k in (0, 3)}
        tips = range(len(expected["leaves"]))
        expected["leaves_color_list"] = [feet.get((10 * tip + 5, 0)) for tip in tips]
    assert list(found.items()) == list(expected.items())


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (12, {}),
        (25, {"orientation": "left", "labels": list("abcdefghijklmnopqrstuvwxy")}),
        (45, {"orientation": "bottom", "truncate_mode": "level", "p": 4, "show_contracted": True}),
        (45, {"orientation": "right", "truncate_mode": "lastp", "p": 6, "show_contracted": True}),
        (9, {"orientation": "right", "leaf_rotation": 30, "leaf_font_size": 7}),
        (60, {"no_labels": True}),
    ],
)
def test_dendrogram_draws_the_same_pixels(rows, options):
    tree = theirs.linkage(np.random.default_rng(0).random((rows, 2)), "ward")
    pictures = []
    for module in (ours, theirs):
        figure = plt.figure(figsize=(4, 3))
        module.dendrogram(tree, **options)
        figure.canvas.draw()
        pictures.append(np.array(figure.canvas.buffer_rgba()))
        plt.close(figure)
    np.testing.assert_array_equal(*pictures)


def changed(matrix, cell, value):
    matrix = matrix.copy()
    matrix[cell] = value
    return matrix


BROKEN = [
    Z[:0],
    Z[:, :3],
    Z[0],
    Z[None],
    changed(Z, (1, 0), -1),
    changed(Z, (1, 0), 0),
    changed(Z, (1, 1), 5),
    changed(Z, (1, 3), -2),
    changed(Z, (1, 3), 9),
]
TAKING_A_TREE = {
    **dict.fromkeys(["leaves_list", "cophenet", "maxdists", "is_monotonic", "inconsistent"], ()),
    **dict.fromkeys(["num_obs_linkage", "to_mlab_linkage", "to_tree", "cut_tree"], ()),
    **dict.fromkeys(["correspond", "optimal_leaf_ordering"], (np.ones(6),)),
    "dendrogram": (),
    "fcluster": (1,),
    "leaders": (np.ones(4, "i4"),),
    "maxinconsts": (R,),
    "maxRstat": (R, 0),
    "is_valid_linkage": (False, True),
}


@pytest.mark.parametrize(
    ("name", "arguments"),
    [(name, (tree, *rest)) for name, rest in TAKING_A_TREE.items() for tree in BROKEN]
    + [
        ("ClusterNode", (-1,)),
        ("ClusterNode", (0, None, None, -1.0)),
        ("ClusterNode", (0, None, None, 0.0, 0)),
        ("ClusterNode", (1, ours.ClusterNode(0))),
        ("cophenet", (Z, np.ones(5))),
        ("cophenet", (Z, np.ones(10))),
        ("cophenet", (Z, np.ones((4, 4)))),
        ("correspond", (Z, np.ones(5))),
        ("correspond", (Z, np.ones(0))),
        ("cut_tree", (Z, 2, 1.0)),
        ("dendrogram", (Z, "3")),
        ("dendrogram", (Z, 3, "nonsense")),
        ("dendrogram", (Z, 3, None, None, True, "up")),
        ("dendrogram", (Z, 3, None, None, True, "top", ["a"])),
        ("fcluster", (Z, 1, "nonsense")),
        ("fcluster", (Z, None)),
        ("fcluster", (Z, "x", "distance")),
        ("fcluster", (Z, None, "maxclust")),
        ("fcluster", (Z, 1, "monocrit")),
        ("fcluster", (Z, 1, "inconsistent", -1)),
        ("fcluster", (Z, 1, "inconsistent", 2, R[:, :3])),
        ("fclusterdata", (np.ones(6), 1)),
        ("fclusterdata", (np.ones((1, 2)), 1)),
        ("from_mlab_linkage", (np.ones(3),)),
        ("from_mlab_linkage", (Z[:, :3],)),
        ("inconsistent", (Z, 1.5)),
        ("is_isomorphic", ([1], [1, 2])),
        ("is_isomorphic", ([[1]], [[1]])),
        ("is_valid_im", (R.astype("f4"), False, True)),
        ("is_valid_im", (-R, False, True)),
        ("is_valid_linkage", (Z.astype(int), False, True)),
        ("is_valid_linkage", (changed(Z, (0, 2), -1), False, True)),
        ("leaders", (Z, np.ones(4))),
        ("leaders", (Z, np.ones(3, "i4"))),
        ("maxRstat", (Z, R, 1.0)),
        ("maxRstat", (Z, R, 4)),
        ("maxinconsts", (Z, R[1:])),
        ("maxinconsts", (Z, -R)),
        ("optimal_leaf_ordering", (Z, np.ones(5))),
        ("optimal_leaf_ordering", (Z, np.full(6, np.nan))),
        ("optimal_leaf_ordering", (Z, np.ones((4, 1, 1)))),
        ("set_link_color_palette", ("red",)),
        ("set_link_color_palette", ([1],)),
        ("to_tree", (changed(Z, (1, 3), 2),)),
    ],
)
def test_bad_input_raises_scipys_exception(name, arguments):
    with pytest.raises((TypeError, ValueError)) as expected:
        getattr(theirs, name)(*arguments)
    with pytest.raises(expected.type):
        getattr(ours, name)(*arguments)


def test_warnings_are_scipys_and_point_at_the_caller():
    assert ours.ClusterWarning is theirs.ClusterWarning
    with pytest.warns(theirs.ClusterWarning, match="'mine'.*more than once") as caught:
        assert not ours.is_valid_linkage(changed(Z, (1, 0), 0), warning=True, name="mine")
    assert caught[0].filename == __file__
