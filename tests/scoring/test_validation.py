"""Settings, recipes and the driver, against pipelines built by hand."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.svm import SVC, NuSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_random_state

from fsopt.algorithms.driver import search
from fsopt.algorithms.final_model import final_model, refit
from fsopt.algorithms.registry import find_algorithm
from fsopt.data.dataset import Dataset, Feature
from fsopt.data.splits import cross_validation
from fsopt.errors import InputError
from fsopt.scoring.settings import Settings
from fsopt.scoring.validation import Validation


def numeric(rows=60):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 4))
    y = (X[:, 1] + X[:, 2] + rng.normal(size=rows) / 2 > 0.4).astype(np.int64)
    return Dataset("t", X, y, tuple(map(Feature, "abcd")), classes=np.array(["no", "yes"]))


def mixed():
    """Column a is categorical, and a and b have missing values."""
    data = numeric()
    data.X[:, 0], data.X[:, 2] = (np.arange(60) % 2 + data.y), 100 * data.X[:, 2]
    data.X[::7, 0] = data.X[::9, 1] = np.nan
    return replace(data, features=(Feature("a", "categorical", ("p", "q", "r")), *data.features[1:]))


def by_hand(numbers, categories, scaler, *steps):
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), scaler), numbers),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), categories),
    )
    return make_pipeline(columns, *steps)


def validation_of(data, **given):
    settings = Settings(**given)
    return Validation(data, cross_validation(data, 3, 0), settings.recipe(data), settings.find_metric(data))


def run(name, data, **given):
    algorithm, splits = find_algorithm(name), cross_validation(data, 3, 0)
    return search(algorithm, algorithm.settings(**given), data, splits, np.random.default_rng(0))


def ranges_of(learner, tune):
    settings, data = Settings(learner=learner, tune=tune), numeric()
    return settings.ranges(data, settings.recipe(data))


@pytest.mark.parametrize(
    ("given", "scaler", "steps", "compiled"),
    [
        ({"learner": "knn"}, StandardScaler(), [KNeighborsClassifier()], True),
        (
            {"learner": "bayes", "class_weight": "balanced"},
            StandardScaler(),
            [GaussianNB(priors=[0.5] * 2)],
            True,
        ),
        (
            {"learner": make_pipeline(MinMaxScaler(), KNeighborsClassifier())},
            MinMaxScaler(),
            [KNeighborsClassifier()],
            True,
        ),
        (
            {"learner": make_pipeline(PCA(1), SVC()), "class_weight": "balanced"},
            "passthrough",
            [PCA(1), SVC(class_weight="balanced")],
            False,
        ),
        (
            {"learner": by_hand([1, 2, 3], [0], MinMaxScaler(), LogisticRegression())},
            MinMaxScaler(),
            [LogisticRegression()],
            False,
        ),
    ],
)
def test_scores_and_refits_equal_a_pipeline_built_by_hand(given, scaler, steps, compiled):
    data, mask = mixed(), np.array([True, True, False, True])
    validation, pipeline = validation_of(data, **given), by_hand(["b", "d"], ["a"], scaler, *steps)
    expected = [cross_val_score(pipeline, data.frame(), data.labels, cv=validation.splits)]
    assert validation.compiled == compiled
    np.testing.assert_allclose(validation(mask[None], {}), expected)
    np.testing.assert_allclose(validation.score_with_estimator(mask[None], {}), expected)
    model, _ = refit(Settings(**given), data, mask, {}, np.random.default_rng(0), named=True)
    wanted = pipeline.fit(data.frame(), data.labels).predict(data.frame())
    assert (model.predict(data.columns(mask).frame()) == wanted).all()


@pytest.mark.parametrize("metric", ["f1", "roc_auc"])
def test_other_metrics_are_scored_split_by_split(metric):
    data = numeric(61)
    validation = validation_of(data, learner="knn", scale="none", metric=metric)
    expected = cross_val_score(KNeighborsClassifier(), data.X, data.y, cv=validation.splits, scoring=metric)
    np.testing.assert_allclose(validation(np.ones((2, 4), bool), {}), [expected] * 2)


@pytest.mark.parametrize("learner", ["svm", "knn", "bayes", "linear", "logistic", "boosting"])
@pytest.mark.parametrize("rare", ["in every fold", "in one fold", "of no weight"])
def test_row_weights_and_the_auc_of_three_classes_stay_compiled(learner, rare):
    data, rng = numeric(90), np.random.default_rng(1)
    data = replace(data, classes=np.array(["no", "yes", "z"]), weights=rng.uniform(0.2, 2, 90))
    data.y[: 1 if rare == "in one fold" else 20] = 2
    data.weights[data.y == 2] *= rare != "of no weight" or learner in ("logistic", "boosting")
    precise = {"svm": {"tol": 1e-6}, "logistic": {"tol": 1e-6}, "boosting": {"max_iter": 5}}
    validation = validation_of(data, learner={"name": learner, **precise.get(learner, {})}, metric="auc")
    masks = np.array([[1, 1, 1, 1], [0, 1, 1, 0]], bool)
    assert validation.compiled and validation.fallback_note is None
    np.testing.assert_allclose(validation(masks, {}), validation.score_with_estimator(masks, {}), atol=2e-3)


class Subclass(SVC):
    pass


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"learner": {"name": "svm", "kernel": "poly"}}, "this value of `kernel`"),
        ({"learner": "knn", "metric": lambda model, X, y: 0.0}, "a custom scorer"),
        ({"learner": {"name": "bayes", "priors": [0.2, 0.3, 0.5]}}, "Number of priors"),
        ({"learner": Subclass()}, None),
    ],
)
def test_a_learner_that_is_not_compiled_after_all_says_why(given, reason):
    validation = validation_of(numeric(), **given)
    assert not validation.compiled
    assert reason in validation.fallback_note if reason else validation.fallback_note is None


@pytest.mark.parametrize("algorithm", ["forward", "auto"])
def test_the_run_says_once_why_it_was_not_compiled(algorithm):
    notes = run(algorithm, numeric(), learner={"name": "logistic", "solver": "liblinear"}, tune=False).notes
    assert sum("does not support this value of `solver`" in note for note in notes) == 1


def test_balanced_bayes_copes_with_a_class_that_a_fold_lacks():
    data = replace(numeric(), classes=np.array(["no", "yes", "z"]))
    data.y[0] = 2
    validation, mask = validation_of(data, learner="bayes", class_weight="balanced"), np.ones((1, 4), bool)
    expected = []
    for train, test in validation.splits:
        _, codes, counts = np.unique(data.y[train], return_inverse=True, return_counts=True)
        model = GaussianNB().fit(data.X[train], data.y[train], sample_weight=1 / counts[codes])
        expected.append(model.score(data.X[test], data.y[test]))
    np.testing.assert_allclose(
        [validation(mask, {}), validation.score_with_estimator(mask, {})], [[expected]] * 2
    )


class Picky(ClassifierMixin, BaseEstimator):
    def __init__(self, most=2, rate=1.0):
        self.most, self.rate = most, rate

    def fit(self, X, y):
        if X.shape[1] > self.most:
            raise ArithmeticError("too wide")
        self.model_ = GaussianNB().fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X)


def test_candidates_that_fail_are_counted_and_if_all_do_the_cause_is_shown():
    outcome = run("exhaustive", numeric(), learner=Picky())
    assert (outcome.mask.tolist(), outcome.failed_evaluations) == ([False, True, True, False], 5)
    assert "too wide" in outcome.notes[0]
    with pytest.raises(InputError, match="ArithmeticError: too wide"):
        run("exhaustive", numeric(), learner=Picky(0))


@pytest.mark.parametrize(
    ("learner", "key", "name", "whole"),
    [
        (SVC(C=1), "C", "C", False),
        ("svm", "degree", "degree", True),
        ("knn", "k", "n_neighbors", True),
        ({"name": "knn", "k": 3}, "n_neighbors", "n_neighbors", True),
        ("tree", "max_leaf_nodes", "max_leaf_nodes", True),
        (make_pipeline(StandardScaler(), SVC()), "C", "svc__C", False),
        (make_pipeline(StandardScaler(), SVC()), "svc__C", "svc__C", False),
        (make_pipeline(PCA(), DecisionTreeClassifier()), "pca__n_components", "pca__n_components", True),
        (Picky(), "most", "most", True),
        (Picky(rate=1), "rate", "rate", False),
    ],
)
def test_a_range_is_whole_where_the_parameter_must_be(learner, key, name, whole):
    assert {n: bool(span.integer) for n, span in ranges_of(learner, {key: [2, 9]}).items()} == {name: whole}


@pytest.mark.parametrize(
    ("learner", "tune"),
    [
        ("svm", {"C": [0, 10]}),
        ("svm", {"gamma": [-1, 1]}),
        ("svm", {"kernel": [1, 2]}),
        ("knn", {"k": [0, 9]}),
        ("knn", {"k": {"low": 1, "high": 9, "integer": False}}),
        ("tree", {"max_features": [0, 1]}),
    ],
)
def test_a_range_with_invalid_values_is_refused(learner, tune):
    with pytest.raises(InputError, match="cannot range from"):
        ranges_of(learner, tune)


def test_a_linear_kernel_has_no_gamma_to_tune():
    assert list(ranges_of(SVC(kernel="linear"), True)) == ["C"]


def test_a_tuned_k_stays_within_the_training_rows():
    data = replace(numeric(12), y=np.tile([0, 0, 0, 1], 3))
    assert run("all_features", data, learner="knn", tune={"k": [8, 500]}).params == {"n_neighbors": 8}


def test_a_metric_of_probabilities_is_refused_before_the_search():
    with pytest.raises(InputError, match="needs probabilities"):
        Settings(metric="neg_log_loss").check(numeric())


@pytest.mark.parametrize("metric", ["rmse", "mse"])
@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_the_targets_units_change_no_selection(metric, unit):
    data = numeric()
    data = replace(data, y=unit * (data.X[:, 1] + data.X[:, 2]), classes=None)
    assert run("exhaustive", data, learner="knn", metric=metric).mask.tolist() == [False, True, True, False]


def test_a_learner_that_cannot_predict_is_not_taken_for_an_undefined_metric():
    data = replace(numeric(6), y=np.array([2, 1, 0, 1, 0, 1]), classes=np.arange(3))
    validation = validation_of(data, learner="knn", metric="f1_weighted")
    validation(np.ones((1, 4), bool), {})
    assert "n_neighbors" in validation.first_error


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", ["standard", "unit"])
def test_an_empty_column_raises_no_warning(scale):
    data, given = numeric(), {"learner": "tree", "scale": scale}
    data.X[:, 0] = np.nan
    outcome = run("all_features", data, **given)
    model, _ = refit(Settings(**given), data, outcome.mask, {}, np.random.default_rng(0))
    assert model.score(data.X, data.labels) == 1


def test_a_learner_with_randomness_is_seeded():
    state = pickle.dumps(check_random_state(None))  # the global generator
    learner = make_pipeline(PCA(), DecisionTreeClassifier(splitter="random"))
    first, second = (validation_of(numeric(), learner=learner)(np.ones((1, 4), bool), {}) for _ in "ab")
    np.testing.assert_equal((first, state), (second, pickle.dumps(check_random_state(None))))


def test_the_user_is_told_when_the_compiled_learner_disagrees(monkeypatch):
    assert not run("forward", numeric(), learner="knn").notes
    true = Validation.score_compiled
    monkeypatch.setattr(Validation, "score_compiled", lambda *arguments: true(*arguments) + 0.1)
    assert "guided the search" in run("forward", numeric(), learner="knn").notes[0]


@pytest.mark.parametrize("n_classes", [3, 4])
@pytest.mark.parametrize(
    "learner_with",
    [
        lambda shape: {"name": "svm", "decision_function_shape": shape},
        lambda shape: make_pipeline(PCA(), NuSVC(decision_function_shape=shape)),
        lambda shape: GridSearchCV(SVC(decision_function_shape=shape), {"C": [1]}, cv=2),
    ],
)
def test_an_svms_one_vs_one_decision_values_are_not_taken_for_classes(learner_with, n_classes):
    data = numeric()
    data = replace(data, y=data.X[:, 1].argsort().argsort() * n_classes // 60, classes=np.arange(n_classes))
    mask = np.array([False, True, False, False])
    ovo, ovr = (validation_of(data, learner=learner_with(s), metric="auc") for s in ("ovo", "ovr"))
    assert ovo(mask[None], {}) == pytest.approx(ovr(mask[None], {}))
    assert ovo(mask[None], {}).min() > 0.9
    model, _ = final_model(Settings(learner=learner_with("ovo")), data, mask, {}, 0)
    assert model.score(data.X[:, mask], data.labels) > 0.8


@pytest.mark.parametrize("learner", ["svm", "linear"])
def test_one_vs_rest_auc_needs_no_probabilities(learner):
    data = numeric()
    data = replace(data, y=data.y + (data.X[:, 0] > 0), classes=np.arange(3))
    Settings(learner=learner, metric="roc_auc_ovr").check(data)
    ovr, auc = (run("forward", data, learner=learner, metric=name) for name in ("roc_auc_ovr", "auc"))
    assert ovr.score == auc.score > 0.7


def test_a_candidate_whose_predictions_the_metric_refuses_gets_the_worst_score():
    data = numeric()
    data = replace(data, y=np.exp(data.X[:, 1]), classes=None)  # a line through it falls below 0
    validation = validation_of(data, learner="linear", metric="neg_mean_poisson_deviance")
    scores = validation(np.eye(4, dtype=bool)[[1, 3]], {})
    ridge, scoring = make_pipeline(StandardScaler(), Ridge()), "neg_mean_poisson_deviance"
    expected = cross_val_score(ridge, data.X[:, [3]], data.y, scoring=scoring, cv=validation.splits)
    assert validation.compiled
    assert (scores[0] == -np.inf).all()
    assert scores[1] == pytest.approx(expected)
    assert "strictly positive" in validation.first_error
    for column in (1, 3):
        validation(np.eye(4, dtype=bool)[[column]], {})
    validation.check_failure_rate()  # half have failed, if those that the compiled learner scored count too
