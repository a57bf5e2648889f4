"""The metrics against scikit-learn's."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression

from fsopt.data.dataset import Dataset, Feature
from fsopt.errors import InputError
from fsopt.scoring.formulas import GroundTruth
from fsopt.scoring.metrics import find_metric, score_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
few = settings(max_examples=12)
seeds = st.integers(0, 999)


def table(classes, positive=1):
    classes = None if classes is None else np.array(classes)
    return Dataset("t", np.zeros((0, 1)), np.zeros(0), (Feature("x"),), classes=classes, positive=positive)


def truth_of(data, y, weights=None):
    return GroundTruth(y, weights, data.classes, data.positive)


def assert_scores(data, truth, outputs, oracles):
    """Without weights, and with whole ones, which must count as repeats of their rows."""
    repeats = 1 + np.arange(len(truth)) % 3
    for name, oracle in oracles.items():
        for weights, rows in [(None, slice(None)), (repeats * 1.0, np.arange(len(truth)).repeat(repeats))]:
            found = find_metric(name, data)(truth_of(data, truth, weights), outputs)
            expected = [oracle(truth[rows], row[rows]) for row in outputs]
            np.testing.assert_allclose(found, expected, atol=1e-12, err_msg=name)


@few
@given(seeds, st.integers(0, 20), st.integers(0, 1), st.sampled_from([0, 0.5, 1]))
def test_two_classes(seed, rows, positive, share):
    rng, data = np.random.default_rng(seed), table([0, 1], positive)
    truth, own = np.r_[0, 1, rng.integers(2, size=rows)], {"pos_label": positive, "zero_division": 0}
    predictions = {
        "accuracy": sk.accuracy_score,
        "balanced_accuracy": sk.balanced_accuracy_score,
        "f1": partial(sk.f1_score, **own),
        "f1_macro": partial(sk.f1_score, average="macro"),
        "precision": partial(sk.precision_score, **own),
        "recall": partial(sk.recall_score, **own),
        "jaccard": partial(sk.jaccard_score, **own),
        "mcc": sk.matthews_corrcoef,
        "positive_hit_rate": partial(sk.recall_score, **own),
        "negative_hit_rate": partial(sk.recall_score, pos_label=1 - positive),
        "hit_product": lambda y, p: sk.recall_score(y, p, average=None).prod(),
    }
    assert_scores(data, truth, (rng.random((2, len(truth))) < share).astype(float), predictions)
    ranks = {
        "auc": sk.roc_auc_score,
        "roc_auc_ovr_weighted": sk.roc_auc_score,
        "roc_auc_ovo": sk.roc_auc_score,
        "average_precision": lambda y, r: sk.average_precision_score(y == positive, r if positive else -r),
    }
    assert_scores(data, truth, rng.normal(size=(2, len(truth))).round(), ranks)


@few
@given(seeds, st.integers(0, 20))
def test_more_classes_with_some_absent(seed, rows):
    rng, data = np.random.default_rng(seed), table(range(5))
    truth, macro = np.r_[0, 3, rng.integers(4, size=rows)], {"average": "macro", "zero_division": 0}
    oracles = {
        "hit_product": sk.accuracy_score,
        "balanced_accuracy": sk.balanced_accuracy_score,
        "f1": partial(sk.f1_score, **macro),
        "precision": partial(sk.precision_score, **macro),
        "recall": partial(sk.recall_score, **macro),
        "mcc": sk.matthews_corrcoef,
        "f1_weighted": partial(sk.f1_score, average="weighted"),
        "precision_weighted": partial(sk.precision_score, average="weighted", zero_division=0),
        "recall_macro": partial(sk.recall_score, **macro),
        "jaccard_macro": partial(sk.jaccard_score, **macro),
        "jaccard_weighted": partial(sk.jaccard_score, average="weighted", zero_division=0),
    }
    assert_scores(data, truth, rng.integers(5, size=(2, len(truth))), oracles)
    auc = {"auc": lambda y, r: np.mean([sk.roc_auc_score(y == k, r[:, k]) for k in set(y)])}
    assert_scores(data, truth, rng.random((1, len(truth), 5)).round(1), auc)
    aucs = {
        f"roc_auc_{scheme}{suffix}": partial(sk.roc_auc_score, multi_class=scheme, average=average)
        for scheme in ("ovr", "ovo")
        for suffix, average in (("", "macro"), ("_weighted", "weighted"))
    }
    every = np.r_[:5, truth]
    assert_scores(data, every, rng.dirichlet(np.ones(5), (2, len(every))), aucs)
    loss = {"neg_log_loss": lambda y, p: -sk.log_loss(y, p, labels=range(5))}
    assert_scores(data, truth, rng.dirichlet(np.ones(5), (2, len(truth))), loss)


@few
@given(seeds, st.integers(2, 20))
def test_regression(seed, rows):
    truth, *outputs = np.random.default_rng(seed).lognormal(size=(3, rows))
    oracles = {
        "r2": sk.r2_score,
        "rmse": lambda y, p: -sk.root_mean_squared_error(y, p),
        "mse": lambda y, p: -sk.mean_squared_error(y, p),
        "mae": lambda y, p: -sk.mean_absolute_error(y, p),
        "neg_mean_absolute_percentage_error": lambda y, p: -sk.mean_absolute_percentage_error(y, p),
        "neg_mean_poisson_deviance": lambda y, p: -sk.mean_poisson_deviance(y, p),
    }
    assert_scores(table(None), truth, np.array(outputs), oracles)


@pytest.mark.parametrize(
    "name",
    [
        "balanced_accuracy",
        "hit_product",
        "f1_weighted",
        "f1",
        "precision",
        "recall",
        "mcc",
        "auc",
        "average_precision",
        "positive_hit_rate",
    ],
)
def test_rows_without_the_positive_class_have_no_score_rather_than_zero(name):
    data = table([0, 1])
    assert np.isnan(find_metric(name, data)(truth_of(data, np.zeros(4, int)), np.zeros((1, 4)))).all()


@pytest.mark.parametrize("classes", [[1, 2], ["no", "yes"]])
@pytest.mark.parametrize("positive", [0, 1])
def test_scikit_learns_scorers_follow_the_positive_class(classes, positive):
    rng, data = np.random.default_rng(0), table(classes, positive)
    X = rng.normal(size=(60, 1))
    y = (X[:, 0] + rng.normal(size=60) > 0.5).astype(int)
    model = LogisticRegression().fit(X, data.classes[y])
    truth, predicted = y == positive, model.predict(X) == classes[positive]
    above, below = sk.class_likelihood_ratios(truth, predicted)
    expected = {
        "jaccard": sk.jaccard_score(truth, predicted),
        "neg_brier_score": -sk.brier_score_loss(truth, model.predict_proba(X)[:, positive]),
        "positive_likelihood_ratio": above,
        "neg_negative_likelihood_ratio": -below,
    }
    found = score_model([find_metric(name, data) for name in expected], model, X, truth_of(data, y))
    assert found == pytest.approx(list(expected.values()))
    assert sk.get_scorer("jaccard")(LogisticRegression().fit(X, y), X, y) > 0  # the shared one is untouched


def test_a_scorer_has_no_score_on_rows_that_lack_a_class():
    data, X, y = table(["a", "b", "c"]), np.arange(9.0)[:, None], np.arange(9) // 3
    model = LogisticRegression().fit(X, data.classes[y])
    assert np.isnan(
        score_model(
            [find_metric(sk.get_scorer("neg_log_loss"), data), find_metric("roc_auc_ovo", data)],
            model,
            X[:6],
            truth_of(data, y[:6]),
        )
    ).all()


@pytest.mark.parametrize(
    ("name", "classes"),
    [("r2", [0, 1]), ("f1", None), ("f1_weighted", None), ("average_precision", range(3))],
)
def test_a_metric_of_another_task_is_refused(name, classes):
    with pytest.raises(InputError, match="does not suit"):
        find_metric(name, table(classes))
