import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, log_loss

from fsopt import FeatureSelector
from fsopt.algorithms.final_model import final_model, refit
from fsopt.algorithms.registry import find_algorithm
from fsopt.config.arguments import read_arguments
from fsopt.hashing import seeded_rng
from fsopt.learners.calibration import threshold_of
from fsopt.learners.recipe import Recipe
from fsopt.learners.registry import LEARNERS

BRIEF = {"forest": {"n_estimators": 20}, "boosting": {"max_iter": 20}, "catboost": {"n_estimators": 20}}


def rare(n_rows, seed):
    """About 5% are positive. Gives each row's true probability too."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 2))
    proba = expit(2 * X[:, 0] + X[:, 1] - 4.7)
    return X, rng.random(n_rows) < proba, proba


def three(n_rows, seed, offsets):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 2))
    scores = 2 * np.c_[X, -X.sum(axis=1)] + offsets
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1), softmax(scores, axis=1)


def models(name, X, y, by_row=None, **keys):
    """The calibrated model, and the learner as it is scored."""
    keys["learner"] = {"name": name, **BRIEF.get(name, {})}
    data, setup = read_arguments(X, y, find_algorithm("forward"), keys, 0, **by_row or {})
    arguments = (setup.settings, data, np.ones(data.n_features, bool), {})
    return final_model(*arguments, 0)[0], refit(*arguments, seeded_rng(0, "refit"))[0]


def new(model, X):
    return X if model[0].__class__.__name__ != "TypedFrame" else pd.DataFrame(X, columns=["x0", "x1"])


@pytest.mark.parametrize("name", LEARNERS)
def test_a_rare_class_gets_its_true_rate_and_labels_are_unchanged(name):
    (model, learner), (X, y, _) = models(name, *rare(4000, 0)[:2]), rare(10_000, 1)
    X = new(model, X)
    proba, labels = model.predict_proba(X)[:, 1], model.predict(X)
    assert abs(proba.mean() - y.mean()) < 0.01 and brier_score_loss(y, proba) < y.var()
    assert (labels == learner.predict(X)).all() and (labels == (proba > threshold_of(model, 1))).all()
    assert threshold_of(model, 0) == pytest.approx(1 - threshold_of(model, 1))


def test_class_weights_are_undone_to_the_true_probabilities():
    (model, learner), (X, _, truth) = models("logistic", *rare(8000, 0)[:2]), rare(5000, 1)
    assert learner.predict_proba(X)[:, 1].mean() > 3 * truth.mean()
    assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.005
    assert threshold_of(model, 1) == pytest.approx(truth.mean(), abs=0.015)


@pytest.mark.parametrize("name", ["logistic", "linear", "knn", "tree", "bayes", "svm"])
@pytest.mark.parametrize("offsets", [(0, 0, 0), (3, 0, -2)])
def test_more_classes(name, offsets):
    (model, learner), (X, y, truth) = models(name, *three(1500, 0, offsets)[:2]), three(5000, 1, offsets)
    proba, labels, thresholds = model.predict_proba(X), model.predict(X), threshold_of(model, 1)
    assert (labels == (proba / thresholds).argmax(axis=1)).all()
    assert (labels == learner.predict(X)).mean() >= (0.99 if name == "svm" else 1)  # its votes may tie
    assert proba.mean(axis=0) == pytest.approx(truth.mean(axis=0), abs=0.04)
    assert log_loss(y, proba) < log_loss(y, np.tile(truth.mean(axis=0), (len(y), 1)))


@pytest.mark.parametrize("name", ["knn", "tree", "svm"])
def test_noise_gets_the_base_rate(name):
    rng = np.random.default_rng(0)
    model, _ = models(name, rng.normal(size=(1000, 2)), np.arange(1000) % 10 == 0, time="none")
    assert np.quantile(model.predict_proba(rng.normal(size=(500, 2)))[:, 1], [0.05, 0.95]) == pytest.approx(
        [0.1, 0.1], abs=0.05
    )


def test_row_weights_set_the_rate():
    X, y, _ = rare(3000, 0)
    weights = np.where(y, 1, 4)
    model, _ = models("logistic", X, y, {"weights": weights})
    assert weights @ model.predict_proba(X)[:, 1] == pytest.approx(weights @ y, rel=0.05)


def test_a_subjects_other_rows_lend_no_confidence():
    rng, groups = np.random.default_rng(0), np.arange(600) // 6
    X, y = (
        rng.normal(size=(100, 2))[groups] + rng.normal(size=(600, 2)) / 1000,
        (rng.random(100) < 0.5)[groups],
    )
    model, _ = models("knn", X, y, {"groups": groups})
    assert np.abs(model.predict_proba(rng.normal(size=(200, 2))) - 0.5).max() < 0.2


def test_each_fold_learns_from_earlier_rows(monkeypatch):
    (X, y, _), latest, fit = rare(600, 0), [], Recipe.fit
    monkeypatch.setattr(Recipe, "fit", lambda r, m, X, data: (latest.append(data.times), fit(r, m, X, data)))
    models("logistic", X, y, {"times": np.arange(600)})
    assert [len(times) for times in latest[1:-1]] == [500, 400, 300, 200, 100]
    assert all(times.max() == len(times) - 1 for times in latest)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 12), min_size=2, max_size=4), st.sampled_from(["logistic", "tree", "bayes"]))
def test_any_few_rows_give_probabilities_that_agree_with_the_labels(counts, name):
    y = np.repeat(list("abcd")[: len(counts)], [counts[0] + 5, *counts[1:]])
    X = np.random.default_rng(len(y)).normal(size=(len(y), 2)) + (y == "a")[:, None]
    model, learner = models(name, X, y, time="none")
    assert model.predict_proba(X).sum(axis=1) == pytest.approx(1)
    assert (model.predict(X) == learner.predict(X)).all()


def test_the_selector_calibrates_a_named_learner_and_leaves_an_estimator_alone():
    X, y, _ = rare(2000, 0)
    named = FeatureSelector("all_features", settings={"learner": "logistic"}).fit(X, y).estimator_
    assert named.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.005)
    flipped = clone(named).fit(-X, y)  # a clone must learn afresh, or cross-validating it would leak
    assert brier_score_loss(y, flipped.predict_proba(-X)[:, 1]) < 0.9 * y.var()
    external = LogisticRegression(class_weight="balanced")
    fitted = FeatureSelector("all_features", estimator=external).fit(X, y).estimator_
    assert fitted.predict_proba(X) == pytest.approx(external.fit(X, y).predict_proba(X))


@pytest.mark.parametrize("learner", ["blend", "logistic", "svm", "bayes"])
def test_features_that_were_chosen_among_much_noise_give_no_false_confidence(learner):
    rng, scores = np.random.default_rng(0), []
    for _ in range(3):
        X, y = rng.normal(size=(1080, 300)), np.arange(1080) % 2
        selector = FeatureSelector(settings={"learner": learner, "tune": False}).fit(X[:80], y[:80])
        probabilities = selector.estimator_.predict_proba(selector.transform(X[80:]))[:, 1]
        scores.append(brier_score_loss(y[80:], probabilities))
    assert np.mean(scores) < 0.265  # the classes' shares get 0.25, and taking the folds at their word 0.33


def test_a_signal_that_no_single_feature_shows_keeps_its_confidence():
    X = np.random.default_rng(0).normal(size=(1300, 12))
    y = X[:, 3] * X[:, 7] > 0
    selector = FeatureSelector(settings={"learner": "svm"}).fit(X[:300], y[:300])
    assert (
        brier_score_loss(y[300:], selector.estimator_.predict_proba(selector.transform(X[300:]))[:, 1]) < 0.06
    )
