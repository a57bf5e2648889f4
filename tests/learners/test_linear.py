"""The compiled ridge and logistic regression against scikit-learn's."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier

from fsopt.data.arrays import from_arrays
from fsopt.data.splits import cross_validation
from fsopt.learners.fold import Fold
from fsopt.learners.linear import logistic, ridge
from fsopt.learners.recipe import make_recipe
from fsopt.learners.spec import Learner
from fsopt.learners.support import Unsupported
from fsopt.scoring.metrics import find_metric, model_outputs
from fsopt.scoring.validation import Validation

# Newer versions of scikit-learn warn of some parameters that these tests give it.
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

KINDS = {
    "plain": lambda X: X,
    "shifted": lambda X: X * np.linspace(0.1, 5, X.shape[1]) + 3,
    "collinear": lambda X: X[:, np.arange(X.shape[1]) // 2] + X[:, :1],
    "one-hot": lambda X: (X.argmax(axis=1)[:, None] == np.arange(X.shape[1])).astype(float),
    "equal rows": lambda X: X[np.arange(len(X)) % 9],
    "constant": lambda X: X * (np.arange(X.shape[1]) % 2),
}
CASES = {
    "seed": st.integers(0, 999),
    "n_train": st.integers(8, 70),
    "n_columns": st.sampled_from([1, 5, 33, 150]),
    "kind": st.sampled_from(list(KINDS)),
    "weighted": st.booleans(),
    "class_weight": st.sampled_from([None, "balanced", {"a": 3, "b": 0.5}]),
}


def random_fold(rng, n_train=60, n_columns=8, n_classes=2, kind="plain", weighted=False, n_test=19):
    X = rng.normal(size=(n_train + n_test, n_columns))
    y = X[:n_train, :3].sum(axis=1) + rng.normal(size=n_train)
    if n_classes:
        y = (y.argsort().argsort() / n_train) ** 1.3 * n_classes // 1
    X, weights = KINDS[kind](X), rng.exponential(size=n_train) if weighted else None
    classes = np.array(list("abcdefg"[:n_classes])) if n_classes else None
    return Fold(X[:n_train], y.astype(int) if n_classes else y + 100, X[n_train:], classes, weights)


def similar_masks(rng, fold, count=4):
    """Masks that differ in a few columns, as a search's do, and then a small one."""
    n_columns = fold.X_train.shape[1]
    masks = (rng.random(n_columns) < 0.7) ^ (rng.random((count, n_columns)) < 0.1)
    masks[-1, 4:] = False
    masks[np.arange(count), rng.integers(n_columns, size=count)] = True
    return masks


def assert_agrees(estimator, fold, masks, response, atol, every=1, **params):
    is_logistic = isinstance(estimator, LogisticRegression)
    outputs = (logistic if is_logistic else ridge).predictor(estimator, fold, response, params)(masks, params)
    labels = fold.y_train if fold.classes is None else fold.classes[fold.y_train]
    for i in range(len(masks) - 1, -1, -every):
        model = clone(estimator).set_params(**{name: values[i] for name, values in params.items()})
        if is_logistic:  # the optimum itself
            model.set_params(solver="newton-cg", tol=1e-9, max_iter=1000)
        model.fit(fold.X_train[:, masks[i]], labels, fold.weights)
        X, clear = fold.X_test[:, masks[i]], slice(None)
        if response == "prediction" and fold.classes is not None:  # rounding decides between equal classes
            values = np.sort(model.decision_function(X).reshape(len(X), -1))
            clear = np.abs(values[:, -1] - (values[:, -2] if values.shape[1] > 1 else 0)) > atol
        np.testing.assert_allclose(
            outputs[i][clear], model_outputs(model, X, response, fold.classes)[clear], atol=atol
        )


@settings(max_examples=50, deadline=None, derandomize=True)
@given(n_classes=st.sampled_from([0, 2, 3]), **CASES)
def test_ridge_equals_scikit_learns(seed, n_train, n_columns, n_classes, kind, weighted, class_weight):
    rng = np.random.default_rng(seed)
    fold = random_fold(rng, n_train, n_columns, n_classes, kind, weighted)
    estimator = RidgeClassifier(class_weight=class_weight) if n_classes else Ridge()
    response = "rank" if n_classes == 2 else "prediction"
    assert_agrees(
        estimator, fold, similar_masks(rng, fold), response, 1e-6, alpha=10 ** rng.uniform(-3, 3, 4)
    )


@pytest.mark.filterwarnings("ignore:.*[lL]ine [sS]earch")
@settings(max_examples=40, deadline=None, derandomize=True)
@given(n_classes=st.sampled_from([2, 3]), **CASES)
def test_logistic_reaches_the_optimum(seed, n_train, n_columns, n_classes, kind, weighted, class_weight):
    rng = np.random.default_rng(seed)
    fold = random_fold(rng, n_train, n_columns, n_classes, kind, weighted)
    estimator = LogisticRegression(class_weight=class_weight, tol=1e-6)
    assert_agrees(
        estimator, fold, similar_masks(rng, fold, 3), "probability", 2e-3, C=10 ** rng.uniform(-3, 1, 3)
    )


@pytest.mark.parametrize("shape", [(3000, 12), (40, 700), (300, 600)], ids=["long", "wide", "large"])
@pytest.mark.parametrize(
    ("estimator", "n_classes", "response", "atol"),
    [
        (Ridge(), 0, "prediction", 1e-8),
        (RidgeClassifier(), 2, "prediction", 1e-8),
        (LogisticRegression(C=0.1), 2, "rank", 0.02),
        (LogisticRegression(C=0.1), 5, "prediction", 0.02),
    ],
)
def test_a_population_that_shares_its_work(shape, estimator, n_classes, response, atol):
    rng = np.random.default_rng(0)
    fold = random_fold(rng, *shape, n_classes)
    assert_agrees(estimator, fold, similar_masks(rng, fold, 21), response, atol, every=10)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(seed=st.integers(0, 999), count=st.integers(1, 23), n_columns=st.sampled_from([30, 70, 300]))
def test_wide_and_narrow_masks_in_any_order_get_their_own_models(seed, count, n_columns):
    rng = np.random.default_rng(seed)
    fold = random_fold(rng, 20, n_columns, n_classes=0)
    masks = rng.random((count, n_columns)) < rng.choice([0.03, 0.3, 0.9], (count, 1))
    masks[:, 0] = True
    assert_agrees(Ridge(), fold, masks, "prediction", 1e-8)


def test_a_huge_column_leaves_no_trace_in_the_masks_without_it():
    rng = np.random.default_rng(0)
    fold = random_fold(rng, 20, 100, 0)
    fold.X_train[:, 0] *= 1e9
    masks = np.ones((30, 100), bool)
    masks[-1, 0] = False
    assert_agrees(Ridge(), fold, masks, "prediction", 1e-8, every=30)


@pytest.mark.parametrize(
    ("estimator", "response"), [(RidgeClassifier(), "prediction"), (LogisticRegression(), "probability")]
)
def test_classes_that_the_training_rows_lack(estimator, response):
    rng = np.random.default_rng(0)
    for n_classes in (2, 3):
        fold = random_fold(rng, n_classes=n_classes)
        fold = replace(fold, y_train=2 * fold.y_train + 1, classes=np.arange(7))
        assert_agrees(estimator, fold, similar_masks(rng, fold), response, 2e-3)


@pytest.mark.parametrize(
    ("estimator", "tuned"),
    [
        (LogisticRegression(C=np.inf), ()),
        (LogisticRegression(solver="liblinear"), ()),
        (LogisticRegression(l1_ratio=0.5), ()),
        (LogisticRegression(fit_intercept=False), ()),
        (LogisticRegression(max_iter=5), ()),
        (LogisticRegression(class_weight={"a": 0}), ()),
        (LogisticRegression(), ("l1_ratio",)),
    ],
)
def test_other_models_are_declined(estimator, tuned):
    fold = random_fold(np.random.default_rng(0))
    with pytest.raises(Unsupported):
        logistic.predictor(estimator, fold, "prediction", tuned)


@pytest.mark.parametrize(
    ("name", "value"), [("alpha", 0), ("positive", True), ("fit_intercept", False), ("solver", "sag")]
)
def test_other_ridge_models_are_declined(name, value):
    with pytest.raises(Unsupported, match=f"`{name}`"):
        ridge.predictor(RidgeClassifier(**{name: value}), random_fold(np.random.default_rng(0)), "rank", ())


def test_columns_on_which_scikit_learn_would_stop_early_are_declined():
    fold = random_fold(np.random.default_rng(0))
    with pytest.raises(Unsupported, match="unscaled"):
        logistic.predictor(LogisticRegression(), replace(fold, X_train=fold.X_train * 1e4), "rank", ())


def test_separable_classes_with_a_weak_penalty_reach_the_optimum():
    """There the gradient is within scikit-learn's tolerance over a wide range of models."""
    rng = np.random.default_rng(0)
    fold = random_fold(rng, 30, 100)
    masks = rng.random((6, 100)) < 0.6
    assert_agrees(LogisticRegression(C=1000), fold, masks, "probability", 0.03, every=5)


@pytest.mark.parametrize("estimator", [RidgeClassifier(), LogisticRegression(), KNeighborsClassifier()])
def test_scores_are_the_same_on_any_number_of_threads(estimator):
    rng = np.random.default_rng(0)
    fold = random_fold(rng, 60, 120)
    data, batches = from_arrays(fold.X_train, fold.y_train), [similar_masks(rng, fold, 20) for _ in range(3)]
    recipe = make_recipe(Learner.model_validate(estimator), data, None, False)
    scores = []
    for n_jobs in (1, 2):
        validation = Validation(
            data, cross_validation(data, 3, 0), recipe, find_metric("auc", data), (), n_jobs
        )
        scores.append([validation.score_compiled(masks, {}) for masks in batches])
    np.testing.assert_array_equal(*scores)


class Renamed(ClassifierMixin, BaseEstimator):
    """The parameters of scikit-learn 1.10's logistic regression."""

    def __init__(self, *, alpha=1.0, C="deprecated"):
        self.alpha, self.C = alpha, C

    def fit(self, X, y):
        return self


@pytest.mark.parametrize(("given", "tuned"), [({"C": 4}, {}), ({}, {"C": 4}), ({"C": 9}, {"alpha": 0.25})])
def test_c_keeps_its_meaning_where_scikit_learn_wants_alpha(given, tuned):
    fold = random_fold(np.random.default_rng(0))
    data = from_arrays(fold.X_train, fold.y_train)
    recipe = make_recipe(Learner.model_validate(Renamed(**given)), data, None, False)
    assert recipe.learner(data, tuned).get_params() == {"alpha": 0.25, "C": "deprecated"}


def test_tuning_leaves_a_given_alpha_alone():
    assert "C" in Learner.model_validate(Renamed(alpha=3)).explicit_params(Renamed(alpha=3))
