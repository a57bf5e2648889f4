"""The compiled naive Bayes against scikit-learn's."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB

from fsopt.learners import bayes
from fsopt.learners.fold import Fold
from fsopt.learners.support import Unsupported
from fsopt.scoring.metrics import model_outputs

# scikit-learn warns of the zero variances that some of these tables are made to have.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

MASKS = np.array(list(itertools.product([True, False], repeat=3))[:-1])


def random_fold(rng, labels=(0, 1), scales=(1, 1, 1), n_train=40, n_test=21, shift=1):
    y = rng.choice(labels, n_train + n_test)
    X = (rng.normal(size=(len(y), len(scales))) + shift * y[:, None]) * scales
    return Fold(X[:n_train], y[:n_train], X[n_train:], np.arange(max(2, max(labels) + 1)))


def assert_agrees(estimator, fold, masks=MASKS, response="prediction", **params):
    outputs = bayes.predictor(estimator, fold, response, params.keys())(masks, params)
    for i, mask in enumerate(masks):
        model = clone(estimator).set_params(**{key: values[i] for key, values in params.items()})
        model.fit(fold.X_train[:, mask], fold.y_train, fold.weights)
        X = fold.X_test[:, mask]
        expected = model_outputs(model, X, response, fold.classes)
        np.testing.assert_allclose(outputs[i], expected, rtol=1e-8)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 999),
    labels=st.lists(st.integers(0, 5), min_size=1, unique=True),
    scales=st.tuples(*[st.sampled_from([0, 1e-6, 1, 1e6])] * 3),
    n_train=st.integers(2, 60),
    n_test=st.integers(1, 40),
    smoothing=st.sampled_from([0, 1e-9, 0.5]),
)
def test_predictions_equal_scikit_learns(seed, labels, scales, n_train, n_test, smoothing):
    fold = random_fold(np.random.default_rng(seed), labels, scales, n_train, n_test)
    assert_agrees(GaussianNB(var_smoothing=smoothing), fold)


@pytest.mark.parametrize("response", ["prediction", "rank"])
@pytest.mark.parametrize("priors", [None, [0.9, 0.1], [0, 1]])
def test_priors_and_tuned_smoothing(response, priors):
    fold = random_fold(np.random.default_rng(0), scales=(1, 30, 0.1))
    assert_agrees(GaussianNB(priors=priors), fold, MASKS, response, var_smoothing=np.logspace(-9, 1, 7))


@pytest.mark.parametrize("response", ["prediction", "probability"])
@pytest.mark.parametrize("labels", [(0, 1), (0, 2, 5)])
def test_row_weights_and_probabilities(response, labels):
    rng = np.random.default_rng(0)
    fold = replace(random_fold(rng, labels), weights=rng.exponential(size=40))
    assert_agrees(GaussianNB(var_smoothing=0.1), fold, MASKS, response)


def test_certain_rows_tie_as_they_do_in_scikit_learn():
    fold = random_fold(np.random.default_rng(0), shift=20)
    ranks = bayes.predictor(GaussianNB(), fold, "rank", ())(MASKS[:1], {})[0]
    expected = GaussianNB().fit(fold.X_train, fold.y_train).predict_proba(fold.X_test)[:, 1]
    assert (ranks == 1).sum() == (expected == 1).sum() > 1


@pytest.mark.parametrize(("labels", "scales"), [((0, 1), (0, 0, 0)), ((0,), (1, 1, 1)), ((1,), (1, 1, 1))])
def test_with_nothing_to_learn_all_rows_rank_alike(labels, scales):
    ranks = bayes.predictor(GaussianNB(), random_fold(np.random.default_rng(0), labels, scales), "rank", ())
    assert np.ptp(ranks(MASKS, {})) == 0


@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
def test_wide_tables(scale):
    rng = np.random.default_rng(0)
    fold = random_fold(rng, scales=np.full(20_000, scale), shift=0.02)
    assert_agrees(GaussianNB(), fold, rng.random((2, 20_000)) < 0.5)


def test_other_models_are_declined():
    fold = random_fold(np.random.default_rng(0))
    with pytest.raises(Unsupported, match="tuning `priors`"):
        bayes.predictor(GaussianNB(), fold, "prediction", ["priors"])
