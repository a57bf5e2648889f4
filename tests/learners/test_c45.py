import inspect
import sys

import numpy as np
import pytest
import skops.io
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy
from sklearn.utils.estimator_checks import check_estimator

from fsopt.data.source import load
from fsopt.errors import InputError
from fsopt.learners.c45 import C45Classifier
from fsopt.learners.c45.split import best_test

# Quinlan's golf table: outlook (sunny, overcast, rain), temperature, humidity, windy; play or not.
GOLF = np.array(
    [
        [0, 75, 70, 1, 1], [0, 80, 90, 1, 0], [0, 85, 85, 0, 0], [0, 72, 95, 0, 0], [0, 69, 70, 0, 1],
        [1, 72, 90, 1, 1], [1, 83, 78, 0, 1], [1, 64, 65, 1, 1], [1, 81, 75, 0, 1],
        [2, 71, 80, 1, 0], [2, 65, 70, 1, 0], [2, 75, 80, 0, 1], [2, 68, 80, 0, 1], [2, 70, 96, 0, 1],
    ],
    dtype=float,
)  # fmt: skip


def golf_tree():
    return C45Classifier(categorical=[True, False, False, True]).fit(GOLF[:, :4], GOLF[:, 4])


def messy(seed):
    """Two columns of codes and two of numbers, with missing values, and three noisy classes."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, [3, 4, 20, 50], (120, 4)).astype(float)
    y = ((X[:, 0] == 1) + (X[:, 2] > 8) * 1 + (rng.random(120) < 0.2)) % 3
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, y, C45Classifier(categorical=[True, True, False, False])


def test_scikit_learns_checks():
    check_estimator(C45Classifier(), on_skip=None)


def test_the_textbook_tree():
    tree = golf_tree()
    assert tree.n_branches_.tolist() == [3, 2, 0, 2, 0, 0, 0, 0]
    assert tree.feature_[[0, 1, 3]].tolist() == [0, 2, 3]
    assert tree.threshold_[1] == 75  # between 70 and 85, snapped down to a value from another branch
    assert tree.score(GOLF[:, :4], GOLF[:, 4]) == 1


@pytest.mark.parametrize("outlook", [np.nan, 7, -1, 0.5])
def test_a_missing_or_unseen_value_goes_down_every_branch(outlook):
    # Sunny (5 rows) says no; overcast (4) and rain without wind (5) say yes.
    assert golf_tree().predict_proba([[outlook, 70, 90, 0]])[0] == pytest.approx([5 / 14, 9 / 14])


@given(st.integers(0, 10**6))
def test_the_chosen_test_equals_the_definition(seed):
    X, y, _ = messy(seed)
    weights = np.random.default_rng(seed).uniform(0.2, 2, len(y))

    def rate(*parts):
        counts = np.array([np.bincount(y[part], weights[part], 3) for part in parts])
        sizes = counts.sum(axis=1)
        gain = sizes.sum() * entropy(counts.sum(axis=0), base=2) - sizes @ entropy(counts, base=2, axis=1)
        split_info = entropy([*sizes, max(weights.sum() - sizes.sum(), 0)], base=2)
        return gain / weights.sum(), split_info, sizes.min()

    tests = {a: rate(*(X[:, a] == code for code in range(3 + a)))[:2] for a in (0, 1)}
    for a in (2, 3):
        x, min_leaf = X[:, a], np.clip(0.1 * weights[~np.isnan(X[:, a])].sum() / 3, 2, 25)
        cuts = [rate(x <= value, x > value) for value in np.unique(x[~np.isnan(x)])[:-1]]
        cuts = [cut for cut in cuts if cut[2] >= min_leaf]
        if (gain := max(cuts)[0] - np.log2(len(cuts)) / weights.sum()) > 0:
            tests[a] = gain, max(cuts)[1]
    mean = np.mean([gain for gain, _ in tests.values()])
    expected = max((gain / split_info, a) for a, (gain, split_info) in tests.items() if gain >= mean - 1e-3)[
        1
    ]

    columns, arity = X.T.copy(), np.array([3, 4, 0, 0])
    order = columns.argsort(axis=1).astype(np.int32)
    assert best_test(columns, arity, np.ones(4, bool), y, weights, order, 3, 2.0)[0] == expected


@pytest.mark.parametrize(
    ("table", "missing", "nodes", "leaves", "right"),
    [
        ("ionosphere", False, 35, 18, 350),
        ("sonar", False, 35, 18, 204),
        ("soybean", False, 7, 5, 80),
        ("wine", False, 9, 5, 176),
        ("vehicle", False, 195, 98, 820),
        ("pima", False, 39, 20, 646),
        ("soybean", True, 7, 5, 77),
        ("vehicle", True, 123, 62, 712),
        ("ionosphere", True, 29, 15, 343),
    ],
)
def test_trees_equal_those_of_weka(table, missing, nodes, leaves, right):
    """The figures are Weka 3.6.14's for J48 on all rows, with every eleventh cell blank if `missing`."""
    data = load(table)
    X = data.X.copy()
    X.flat[::11] = np.nan if missing else X.flat[::11]
    tree = C45Classifier(categorical=data.categorical).fit(X, data.y)
    assert (len(tree.n_branches_), (tree.n_branches_ == 0).sum()) == (nodes, leaves)
    assert (tree.predict(X) == data.y).sum() == right


@given(st.integers(0, 10**6))
def test_weights_count_as_rows(seed):
    X, y, tree = messy(seed)
    repeats = np.random.default_rng(seed).integers(0, 4, len(y))
    weighted = tree.fit(X, y, repeats).predict_proba(X)
    assert tree.fit(X.repeat(repeats, axis=0), y.repeat(repeats)).predict_proba(X) == pytest.approx(weighted)
    assert weighted.sum(axis=1) == pytest.approx(1)


@given(st.integers(0, 10**6), st.sampled_from([1e-9, 0.1, 1e12]))
def test_neither_units_nor_codes_nor_row_order_matter(seed, unit):
    X, y, tree = messy(seed)
    expected = tree.fit(X, y).predict_proba(X)
    X = (X - 3) * unit
    assert tree.fit(X[::-1], y[::-1]).predict_proba(X) == pytest.approx(expected)


def test_balanced_classes_weigh_the_same():
    X, y = np.zeros((10, 1)), np.arange(10) < 2
    assert C45Classifier(class_weight="balanced").fit(X, y).predict_proba([[0]])[0] == pytest.approx(0.5)


def test_columns_with_nothing_in_them_are_passed_over():
    X = np.column_stack([np.full((20, 2), np.nan), np.ones((20, 2)), np.arange(20)])
    tree = C45Classifier(categorical=[True, False, True, False, False]).fit(X, X[:, 4] > 9)
    assert (tree.feature_[0], tree.threshold_[0], len(tree.feature_)) == (4, 9, 3)


def test_a_tree_deeper_than_the_recursion_limit():
    # Each feature marks two rows of class 1, so each test peels off one leaf.
    depth = 150
    X = np.vstack([np.eye(depth), np.zeros((1, depth))])
    y = np.arange(depth + 1) < depth
    tree, limit = golf_tree().set_params(categorical=None), sys.getrecursionlimit()  # compiles first
    sys.setrecursionlimit(len(inspect.stack()) + 100)
    try:
        predicted = tree.fit(X, y, np.where(y, 30, 10**5)).predict(X)
    finally:
        sys.setrecursionlimit(limit)
    assert len(tree.feature_) == 2 * depth + 1
    assert (predicted == y).all()


def test_skops_saves_it():
    tree, X = golf_tree(), GOLF[:, :4]
    loaded = skops.io.loads(skops.io.dumps(tree), trusted=[C45Classifier])
    assert (loaded.predict_proba(X) == tree.predict_proba(X)).all()


@pytest.mark.parametrize(
    ("attribute", "value"),
    [("n_branches_", -1), ("n_branches_", 2), ("n_branches_", 2**62), ("feature_", 99)],
)
def test_a_damaged_tree_raises(attribute, value):
    tree = golf_tree()
    getattr(tree, attribute)[:] = value
    with pytest.raises((InputError, IndexError)):
        tree.predict(np.full((1, 4), np.nan))


def test_a_damaged_threshold_cannot_send_a_row_back_up():
    tree = C45Classifier().fit(np.arange(8.0)[:, None], np.arange(8) > 3)
    tree.threshold_[:] = np.nan
    assert tree.predict([[-1], [5]]).tolist() == [False, True]


@pytest.mark.parametrize("categorical", [[0, 3], [True], [1, 0, 0, 1]])
def test_categorical_must_be_a_mask(categorical):
    with pytest.raises(InputError, match="each of the 4 columns"):
        C45Classifier(categorical=categorical).fit(GOLF[:, :4], GOLF[:, 4])
