"""The compiled decision trees and random forests against scikit-learn's."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone, is_classifier
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fsopt.data.arrays import from_arrays
from fsopt.learners import tree
from fsopt.learners.fold import Fold
from fsopt.learners.importances import importances
from fsopt.learners.support import Unsupported
from fsopt.scoring.metrics import model_outputs
from fsopt.scoring.settings import Settings
from fsopt.scoring.validation import Validation

TREES = [DecisionTreeClassifier(random_state=0), DecisionTreeRegressor(random_state=0)]
FORESTS = [RandomForestClassifier(3, random_state=0), RandomForestRegressor(3, random_state=0)]
# Older releases split on missing values, and weight a forest's samples, in other ways.
OLD_RELEASE = tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 9)


def random_fold(rng, estimator, n_train=150, n_columns=5, labels=(0, 1), missing=0.0):
    X = rng.normal(size=(n_train + 40, n_columns))
    y = X[:, :3].sum(axis=1) + rng.normal(size=len(X))
    X[rng.random(X.shape) < missing] = np.nan
    if not is_classifier(estimator):
        return Fold(X[:n_train], y[:n_train], X[n_train:], None)
    y = np.array(labels)[y.argsort().argsort() * len(labels) // len(y)]
    return Fold(X[:n_train], y[:n_train], X[n_train:], np.arange(max(2, max(labels) + 1)))


def random_masks(rng, fold, count=4):
    draws = rng.random((count, fold.X_train.shape[1]))
    return draws <= np.maximum(0.6, draws.min(axis=1, keepdims=True))


def masks_for_exact_ties(rng, estimator, fold, count):
    """A regressor that draws every column picks among equally good ones by its own random numbers."""
    if is_classifier(estimator) or estimator.max_features is not None:
        return random_masks(rng, fold, count)
    return np.eye(fold.X_train.shape[1], dtype=bool)[rng.integers(fold.X_train.shape[1], size=count)]


def both_outputs(estimator, fold, masks, response="prediction", **params):
    expected = []
    for i, mask in enumerate(masks):
        model = clone(estimator).set_params(**{key: values[i].item() for key, values in params.items()})
        model.fit(fold.X_train[:, mask], fold.y_train, fold.weights)
        expected.append(model_outputs(model, fold.X_test[:, mask], response, fold.classes))
    return tree.predictor(estimator, fold, response, params.keys())(masks, params), np.array(expected)


def assert_agrees(estimator, fold, *args, **params):
    weighted_forest = hasattr(estimator, "bootstrap") and fold.weights is not None
    if OLD_RELEASE and (weighted_forest or np.isnan(fold.X_train).any()):
        with pytest.raises(Unsupported, match="before scikit-learn"):
            tree.predictor(estimator, fold, "prediction", ())
    else:
        np.testing.assert_allclose(*both_outputs(estimator, fold, *args, **params), atol=1e-9)


def without_ties(estimator):
    """Large nodes of continuous, weighted rows do not have two best splits."""
    return clone(estimator).set_params(min_samples_leaf=8, max_depth=3)


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("labels", [(0, 1), (0, 2, 3, 4, 6)])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3.5}])
def test_weighted_trees_equal_scikit_learns(missing, labels, class_weight):
    rng, estimator = np.random.default_rng(0), without_ties(TREES[0]).set_params(class_weight=class_weight)
    fold = random_fold(rng, estimator, 300, labels=labels, missing=missing)
    fold = replace(fold, weights=rng.exponential(size=300) * (rng.random(300) < 0.9))
    for response in ["prediction", "probability"] + ["rank"] * (len(labels) == 2):
        assert_agrees(estimator, fold, random_masks(rng, fold), response)


@pytest.mark.parametrize("estimator", [TREES[1], FORESTS[1]])
@pytest.mark.parametrize("missing", [0, 0.2])
def test_regression_equals_scikit_learns(estimator, missing):
    rng = np.random.default_rng(0)
    fold = random_fold(rng, estimator, 300, missing=missing)
    if estimator in TREES:
        fold = replace(fold, weights=rng.exponential(size=300))
    assert_agrees(without_ties(estimator), fold, random_masks(rng, fold))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 999),
    estimator=st.sampled_from(TREES + FORESTS),
    n_train=st.integers(2, 80),
    labels=st.lists(st.integers(0, 9), min_size=1, unique=True),
    scales=st.lists(st.sampled_from([0, 0.5, 3, 1e6]), min_size=1, max_size=8),
    max_features=st.sampled_from([None, "sqrt", "log2", 1, 0.5]),
    min_samples_split=st.sampled_from([2, 7, 0.3]),
)
def test_with_whole_numbers_ties_are_broken_as_in_scikit_learn(
    seed, estimator, n_train, labels, scales, **params
):
    rng = np.random.default_rng(seed)
    fold = random_fold(rng, estimator, n_train, len(scales), labels)
    X_train, X_test = (np.round(X * scales) for X in (fold.X_train, fold.X_test))
    fold = replace(fold, X_train=X_train, X_test=X_test, y_train=fold.y_train.round())
    estimator = clone(estimator).set_params(random_state=seed, **params)
    masks = masks_for_exact_ties(rng, estimator, fold, 3)
    assert_agrees(estimator, fold, masks, min_samples_leaf=np.array([1, 3, 1]))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 999),
    estimator=st.sampled_from([*TREES, DecisionTreeRegressor(random_state=0, max_features=0.9)]),
    n_train=st.sampled_from([40, 700]),
    missing=st.sampled_from([0, 0.1, 0.7]),
    floor=st.sampled_from([-99, 0, 1]),
    weight=st.sampled_from([2, 1000]),
    min_samples_leaf=st.sampled_from([1, 4]),
)
def test_sparse_columns_missing_values_and_heavy_weights(
    seed, estimator, n_train, missing, floor, weight, min_samples_leaf
):
    rng = np.random.default_rng(seed)
    fold = random_fold(rng, estimator, n_train, labels=(0, 1, 2), missing=missing)
    X_train, X_test = (
        np.round(np.maximum(X, floor) * [1, 1, 9, 999, 1]) for X in (fold.X_train, fold.X_test)
    )
    weights = rng.integers(1, weight, n_train) * 1.0
    fold = replace(fold, X_train=X_train, X_test=X_test, y_train=fold.y_train.round(), weights=weights)
    estimator = clone(estimator).set_params(min_samples_leaf=min_samples_leaf)
    assert_agrees(estimator, fold, masks_for_exact_ties(rng, estimator, fold, 2))


@pytest.mark.parametrize("absent", [0, np.nan])
@pytest.mark.parametrize("estimator", [TREES[1], FORESTS[1]])
def test_regression_on_binary_columns_equals_scikit_learns(estimator, absent):
    rng = np.random.default_rng(0)
    fold = random_fold(rng, estimator, 300, n_columns=8)
    for X in (fold.X_train, fold.X_test):
        X[:, 1:] = np.where(X[:, 1:] > np.linspace(-1, 1.5, 7), 1, absent)
    if estimator in TREES:
        fold = replace(fold, weights=rng.exponential(size=300))
    assert_agrees(without_ties(estimator), fold, random_masks(rng, fold))


@pytest.mark.parametrize("estimator", [*TREES, FORESTS[1]])
def test_where_splits_tie_the_errors_are_distributed_alike(estimator):
    errors = []
    for rng in map(np.random.default_rng, range(60)):
        fold = random_fold(rng, estimator, 260)
        X, y = fold.X_train, fold.y_train
        X[:, ::2] = X[:, ::2] > 0
        weights = rng.choice([0.3, 0.7], 60) if estimator in TREES else None
        fold = Fold(X[:60], y[:60], X[60:], fold.classes, weights)
        outputs = both_outputs(clone(estimator).set_params(random_state=rng.integers(999)), fold, X[:1] < 99)
        errors.append(((np.concatenate(outputs) - y[60:]) ** 2).mean(axis=1))
    ours, theirs = np.transpose(errors)
    assert abs((ours - theirs).mean()) < 3 * (ours - theirs).std() / np.sqrt(len(errors))
    assert ours.std() == pytest.approx(theirs.std(), rel=0.2)


@pytest.mark.parametrize(
    "params", [{}, {"class_weight": "balanced"}, {"max_samples": 0.5, "oob_score": True}]
)
@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
def test_weighted_forests_equal_scikit_learns(params):
    rng, estimator = np.random.default_rng(0), clone(FORESTS[0]).set_params(**params)
    fold = replace(random_fold(rng, estimator, labels=(0, 1, 1, 2)), weights=rng.integers(0, 4, 150) * 1.0)
    assert_agrees(estimator, fold, random_masks(rng, fold), "probability")


@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": [1, 2, 50]},
        {"max_features": [1, 2, 9]},
        {"max_features": [0.1, 0.5, 1.0]},
        {"min_samples_leaf": [0.01, 0.1, 0.9]},
        {"min_samples_split": [2, 20, 200], "min_samples_leaf": [4, 1, 2]},
    ],
)
def test_tuned_parameters(params):
    fold = random_fold(np.random.default_rng(0), FORESTS[0])
    values = {name: np.array(row) for name, row in params.items()}
    assert_agrees(FORESTS[0], fold, np.ones((3, 5), bool), "rank", **values)


def test_a_column_of_tiny_steps_is_declined_but_a_few_close_values_are_not():
    rng = np.random.default_rng(0)
    fold = random_fold(rng, TREES[0], 600)
    tiny, small = (replace(fold, X_train=fold.X_train * f, X_test=fold.X_test * f) for f in (1e-5, 1e-3))
    if clone(TREES[0]).fit([[0], [5e-8]], [0, 1]).get_n_leaves() == 1:
        with pytest.raises(Unsupported, match="1e-7 apart"):
            tree.predictor(TREES[0], tiny, "prediction", ())
    else:  # older releases split between any two values
        assert_agrees(TREES[0], tiny, random_masks(rng, fold))
    assert_agrees(TREES[0], small, random_masks(rng, fold))


@pytest.mark.parametrize("estimator", TREES + FORESTS)
@pytest.mark.parametrize(
    "params", [{}, {"max_features": "sqrt", "min_samples_leaf": 3}, {"min_samples_split": 999}]
)
def test_importances_equal_scikit_learns(estimator, params):
    estimator = clone(estimator).set_params(**params)
    fold = random_fold(np.random.default_rng(0), estimator, labels=(0, 2, 3))
    X, y = fold.X_train.round(1), fold.y_train.round()
    X[:, 0] = X[:, 0] > 0
    found = tree.importances(estimator, Fold(X, y, X[:0], fold.classes))
    np.testing.assert_allclose(found, estimator.fit(X, y).feature_importances_, atol=1e-9)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_a_tables_importances_are_scikit_learns_whether_compiled_or_not(class_weight, criterion):
    rng = np.random.default_rng(0)
    fold = random_fold(rng, TREES[0], labels=(0, 1, 1, 2), missing=0.1)
    data = from_arrays(fold.X_train, fold.y_train, weights=rng.integers(1, 4, 150))
    params = {"n_estimators": 3, "criterion": criterion, "class_weight": class_weight}
    recipe = Settings(learner={"name": "forest", **params}).recipe(data)
    expected = RandomForestClassifier(random_state=0, **params).fit(data.X, data.y, data.weights)
    np.testing.assert_allclose(importances(recipe, data), expected.feature_importances_, atol=1e-9)


def test_class_weights_are_keyed_by_label():
    fold = random_fold(np.random.default_rng(0), TREES[0], labels=(0, 1, 2))
    named, masks = replace(fold, classes=np.array(["a", "b", "c"], object)), np.ones((1, 5), bool)
    estimator = clone(TREES[0]).set_params(max_depth=2, class_weight={1: 5})
    expected = both_outputs(estimator, fold, masks, "probability")[1]
    predict = tree.predictor(estimator.set_params(class_weight={"b": 5}), named, "probability", ())
    np.testing.assert_allclose(predict(masks, {}), expected)


def test_a_value_that_is_missing_only_in_a_test_row_follows_the_majority():
    rng = np.random.default_rng(0)
    fold = random_fold(rng, TREES[0])
    fold.X_test[rng.random(fold.X_test.shape) < 0.5] = np.nan
    assert_agrees(TREES[0], fold, random_masks(rng, fold))


@pytest.mark.parametrize("estimator", [TREES[1], FORESTS[1]])
def test_outputs_do_not_depend_on_earlier_candidates(estimator):
    rng = np.random.default_rng(0)
    fold = random_fold(rng, estimator, n_columns=12)
    masks, leaves = random_masks(rng, fold, 200), rng.integers(1, 4, 200)
    forward, backward = (
        tree.predictor(estimator, fold, "prediction", ())(masks[::step], {"min_samples_leaf": leaves[::step]})
        for step in (1, -1)
    )
    np.testing.assert_array_equal(forward, backward[::-1])


@pytest.mark.parametrize(("n_train", "n_columns"), [(9_000, 3), (30, 20_000)])
def test_long_and_wide_tables_take_bounded_memory(n_train, n_columns):
    rng = np.random.default_rng(0)
    fold = random_fold(rng, TREES[0], n_train, n_columns)
    assert_agrees(TREES[0], fold, random_masks(rng, fold, 1))
    masks = random_masks(rng, fold, 3).repeat(50, axis=0)
    tracemalloc.start()
    tree.predictor(TREES[0], fold, "prediction", ())(masks, {})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


@pytest.mark.parametrize(
    ("estimator", "tuned"),
    [
        (DecisionTreeClassifier(criterion="entropy"), ()),
        (DecisionTreeRegressor(criterion="absolute_error"), ()),
        (DecisionTreeClassifier(splitter="random"), ()),
        (DecisionTreeClassifier(ccp_alpha=0.1), ()),
        (DecisionTreeClassifier(max_leaf_nodes=5), ()),
        (DecisionTreeClassifier(min_impurity_decrease=0.1), ()),
        (DecisionTreeClassifier(min_weight_fraction_leaf=0.1), ()),
        (DecisionTreeClassifier(monotonic_cst=np.ones(5)), ()),
        (DecisionTreeClassifier(), ("ccp_alpha",)),
        (RandomForestClassifier(bootstrap=False), ()),
        (RandomForestClassifier(2, class_weight="balanced_subsample"), ()),
        (RandomForestClassifier(10**6), ()),
        (RandomForestRegressor(), ("n_estimators",)),
    ],
)
def test_other_models_are_declined(estimator, tuned):
    with pytest.raises(Unsupported):
        tree.predictor(estimator, random_fold(np.random.default_rng(0), estimator), "prediction", tuned)


@pytest.mark.parametrize("learner", ["tree", {"name": "forest", "n_estimators": 3}])
@pytest.mark.parametrize("metric", ["accuracy", "roc_auc"])
def test_a_search_scores_as_scikit_learn_does(learner, metric):
    rng = np.random.default_rng(0)
    fold = random_fold(rng, TREES[0], labels=(0, 1, 2), missing=0.1)
    data, masks = from_arrays(fold.X_train, fold.y_train), random_masks(rng, fold, 2)
    given = Settings(learner=learner, metric=metric, inner_folds=3)
    validation = Validation(data, given.inner_splits(data, 0), given.recipe(data), given.find_metric(data))
    assert validation.compiled != OLD_RELEASE
    np.testing.assert_allclose(validation(masks, {}), validation.score_with_estimator(masks, {}))
