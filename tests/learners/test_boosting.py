"""The compiled boosting against scikit-learn's."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.ensemble._hist_gradient_boosting.binning import _BinMapper
from sklearn.utils.validation import has_fit_parameter

from fsopt.data.dataset import Dataset, Feature
from fsopt.data.splits import cross_validation
from fsopt.learners.boosting import Booster, predictor
from fsopt.learners.boosting.bins import bin_fold
from fsopt.learners.fold import Fold
from fsopt.learners.support import Unsupported
from fsopt.scoring.settings import Settings
from fsopt.scoring.validation import Validation

N_TRAIN, N_COLUMNS = 900, 40
ALL = np.ones(N_COLUMNS, bool)
# Before 1.9, scikit-learn has other quantiles and ignores the weights, so only short lists of values agree.
SAME_QUANTILES = has_fit_parameter(_BinMapper(), "sample_weight")


def make_fold(n_classes, *, missing=False, categories=False, weights=False, seed=0):
    """Twenty dense columns, two of them whole numbers, and twenty that are mostly zero."""
    rng, n = np.random.default_rng(seed), N_TRAIN + 200
    X = rng.normal(size=(n, N_COLUMNS))
    X[:, 3], X[:, 4] = rng.integers(0, 25, n), rng.integers(0, 4, n)
    X = X if SAME_QUANTILES else X.round(1)
    X[:, 20:] *= rng.random((n, 20)) < 0.15
    y = X[:, 0] + X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3]) + 2 * X[:, 22] + rng.normal(size=n)
    if n_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / (n_classes + 1)))
    if missing:
        X[:, [0, 3, 22]] = np.where(rng.random((n, 3)) < 0.06, np.nan, X[:, [0, 3, 22]])
        X[-30:, 1], X[-60:-30, 3] = np.nan, 99  # what the training rows never show
    return Fold(
        X[:N_TRAIN],
        y[:N_TRAIN],
        X[N_TRAIN:],
        np.arange(n_classes) if n_classes else None,
        rng.uniform(0, 2, N_TRAIN) if weights else None,
        np.isin(np.arange(N_COLUMNS), [3, 4]) if categories else None,
    )


def estimator_for(fold, **params):
    kind = HistGradientBoostingRegressor if fold.classes is None else HistGradientBoostingClassifier
    return kind(**{"max_iter": 8, "random_state": 0, "categorical_features": fold.categorical, **params})


def is_used(estimator, fold):
    try:
        return callable(predictor(estimator, fold, "prediction", ()))
    except Unsupported:
        return False


def fitted(estimator, fold, columns=ALL):
    """scikit-learn's model on some columns, and its outputs for the test rows."""
    model = clone(estimator)
    if fold.categorical is not None:
        model.set_params(categorical_features=fold.categorical[columns])
    model.fit(fold.X_train[:, columns], fold.y_train, fold.weights)
    return model, (model.predict if fold.classes is None else model.predict_proba)(fold.X_test[:, columns])


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(
    ("table", "params"),
    [
        ({"weights": True}, {}),
        ({"missing": True}, {"max_leaf_nodes": 8}),
        ({"missing": True, "categories": True}, {"learning_rate": 0.3, "max_leaf_nodes": 8}),
        ({"missing": True, "categories": True, "weights": True}, {"l2_regularization": 3, "max_depth": 4}),
        (
            {"weights": True},
            {"max_bins": 15 if SAME_QUANTILES else 99, "max_leaf_nodes": None, "min_samples_leaf": 60},
        ),
        ({}, {"min_samples_leaf": 500}),
    ],
)
def test_outputs_equal_scikit_learns(n_classes, table, params):
    """Small leaves tie in the first round, if rows have equal weights. The next test covers that."""
    fold = make_fold(n_classes, **table)
    estimator = estimator_for(fold, **params)
    outputs = predictor(estimator, fold, "probability" if n_classes else "prediction", ())(ALL[None], {})
    np.testing.assert_allclose(outputs[0], fitted(estimator, fold)[1], atol=1e-6)


@pytest.mark.parametrize("params", [{}, {"min_samples_leaf": 3}, {"max_features": 0.3}])
def test_ties_and_draws_stay_within_the_spread_of_reordered_columns(params):
    fold, rng = make_fold(3, missing=True), np.random.default_rng(0)
    estimator = estimator_for(fold, **params)
    first, *others = (fitted(estimator, fold, rng.permutation(N_COLUMNS))[1] for _ in range(4))
    ours = Booster(estimator, fold).fit(ALL).outputs("probability")
    assert abs(ours - first).mean() < 1.5 * max(abs(other - first).mean() for other in others)


def test_each_leaf_samples_max_features_of_the_columns():
    X = np.zeros((200, 8))
    X[:, 5] = np.arange(200)
    fold = Fold(X, X[:, 5], X, None)
    estimator = estimator_for(fold, max_features=0.25, max_depth=1, learning_rate=1e-3, max_iter=1000)
    stages = Booster(estimator, fold).fit(np.ones(8, bool), every=1).stages
    assert np.diff(stages, axis=0).any(axis=1).mean() == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize(("n_classes", "share"), [(0, 0.2), (2, 0.1), (3, 0.1), (0, None)])
def test_it_stops_early_in_the_same_iteration(n_classes, share):
    fold = make_fold(n_classes)
    stopping = {"early_stopping": True, "validation_fraction": share, "n_iter_no_change": 3, "tol": 0.02}
    estimator = estimator_for(fold, max_iter=100, learning_rate=0.3, max_leaf_nodes=6, **stopping)
    model, expected = fitted(estimator, fold)
    boosted = Booster(estimator, fold).fit(ALL)
    assert 3 < boosted.n_iter == model.n_iter_ < 100
    np.testing.assert_allclose(boosted.outputs("probability"), expected, atol=1e-6)


@pytest.mark.parametrize("n_rows", [10_000, 10_001])
def test_by_default_only_long_tables_stop_early(n_rows):
    X, y = np.random.default_rng(0).normal(size=(2, n_rows, 1)).round(1)
    fold = Fold(X, y[:, 0], X[:0], None)
    estimator = estimator_for(fold, max_iter=25, max_leaf_nodes=8)
    assert Booster(estimator, fold).fit(ALL[:1]).n_iter == estimator.fit(X, y[:, 0]).n_iter_


def test_class_weights_responses_and_a_class_that_the_training_rows_lack():
    fold = make_fold(2)
    fold = replace(fold, X_train=fold.X_train.round(1), y_train=2 * fold.y_train, classes=np.array([5, 6, 7]))
    estimator = estimator_for(fold, class_weight={0: 3, 1: 1})
    model, expected = fitted(estimator, replace(fold, y_train=fold.classes[fold.y_train]))
    boosted = Booster(estimator, fold).fit(ALL)
    np.testing.assert_allclose(boosted.outputs("probability"), np.insert(expected, 1, 0, axis=1), atol=1e-6)
    assert fold.classes[boosted.outputs("prediction")].tolist() == model.predict(fold.X_test).tolist()


def test_stages_ranks_and_importances():
    fold = make_fold(2, weights=True)
    model, _ = fitted(estimator := estimator_for(fold), fold)
    boosted, staged = Booster(estimator, fold).fit(ALL, every=3), model.staged_decision_function(fold.X_test)
    np.testing.assert_allclose(boosted.stages[..., 1], np.array(list(staged))[[2, 5, 7]], atol=1e-6)
    np.testing.assert_array_equal(boosted.outputs("rank"), boosted.stages[-1, :, 1])
    nodes = np.concatenate([trees[0].nodes for trees in model._predictors])
    splits = nodes[nodes["is_leaf"] == 0]
    gains = np.bincount(splits["feature_idx"], splits["gain"], N_COLUMNS)
    np.testing.assert_allclose(boosted.importances, gains, rtol=1e-4, atol=1e-6)


def test_candidates_get_their_own_columns_and_parameters():
    fold = make_fold(0, categories=True)
    estimator = estimator_for(fold, max_leaf_nodes=4)
    used = Booster(estimator, fold).fit(ALL).importances > 0
    masks = np.array([ALL, used, used, used & (np.arange(N_COLUMNS) > 0), np.arange(N_COLUMNS) == 3, ALL])
    rates = np.array([0.1, 0.1, 0.2, 0.1, 0.1, 0.1])
    outputs = predictor(estimator, fold, "prediction", ["learning_rate"])(masks, {"learning_rate": rates})
    assert 1 < used.sum() < 10
    for mask, rate, output in zip(masks, rates, outputs, strict=True):
        expected = fitted(clone(estimator).set_params(learning_rate=rate), fold, mask)[1]
        np.testing.assert_allclose(output, expected, atol=1e-6)


@pytest.mark.parametrize("scale", [1e-20, 1e20, 0])
def test_the_targets_unit_does_not_matter(scale):
    fold = make_fold(0)
    plain, scaled = (
        Booster(estimator_for(fold), replace(fold, y_train=unit * fold.y_train)).fit(ALL).stages
        for unit in (1, scale)
    )
    np.testing.assert_allclose(scaled, scale * plain, rtol=1e-6)


@settings(max_examples=25)
@given(
    seed=st.integers(0, 999),
    n_rows=st.integers(2, 700),
    max_bins=st.sampled_from([2, 7, 100, 255]),
    weighted=st.booleans(),
)
def test_it_is_used_only_where_the_bins_equal_scikit_learns(seed, n_rows, max_bins, weighted):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows + 50, 4))
    X[:, 1], X[:, 2], X[2::5, 3] = X[:, 1].round(1), 7, np.nan
    weights = np.append(1.0, rng.integers(0, 3, n_rows - 1)) if weighted else None
    mapper = _BinMapper(max_bins + 1).fit(X[:n_rows], **{"sample_weight": weights} if SAME_QUANTILES else {})
    fold = Fold(X[:n_rows], np.zeros(n_rows), X[n_rows:], None, weights)
    if is_used(estimator_for(fold, max_bins=max_bins), fold):
        codes = bin_fold(fold, np.arange(n_rows), weights, max_bins, 0)
        np.testing.assert_array_equal(codes.T, np.where(np.isnan(X), 0, mapper.transform(X) + 1))
    else:
        assert not SAME_QUANTILES and (n_rows > max_bins or not weights.all())


def test_a_long_table_is_binned_from_the_same_sample_and_keeps_its_digits():
    X = np.random.default_rng(0).normal(size=(250_000, 3))
    fold = Fold(X[500:, :2], (X[500:].sum(axis=1) > 2).astype(np.int64), X[:500, :2], np.arange(2))
    estimator = estimator_for(fold, max_iter=3, max_leaf_nodes=8)
    outputs = Booster(estimator, fold).fit(ALL[:2]).outputs("probability")
    agrees = np.allclose(outputs, fitted(estimator, fold, ALL[:2])[1], rtol=0, atol=1e-6)
    assert agrees == is_used(estimator, fold) == SAME_QUANTILES


@pytest.mark.parametrize(
    ("params", "tuned"),
    [
        ({"loss": "absolute_error"}, ()),
        ({"monotonic_cst": [1] * N_COLUMNS}, ()),
        ({"interaction_cst": "pairwise"}, ()),
        ({"early_stopping": True, "scoring": "r2"}, ()),
        ({"categorical_features": [4]}, ()),
        ({"max_bins": 10}, ()),
        ({}, ["max_bins"]),
    ],
)
def test_other_models_are_left_to_scikit_learn(params, tuned):
    fold = make_fold(0, categories=True)
    with pytest.raises(Unsupported, match=f"`{[*params, *tuned][-1]}`"):
        predictor(estimator_for(fold, **params), fold, "prediction", tuned)


@pytest.mark.parametrize("n_levels", [5, 400])
def test_a_search_scores_the_model_that_is_refitted(n_levels):
    """With missing values, more categories than there are bins, and a column that is all missing."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 4)).round(8 if SAME_QUANTILES else 1)
    X[:, 0], X[:, 1] = (
        np.nan,
        np.where(rng.random(900) < 0.5, rng.integers(0, 5, 900), np.arange(900) % n_levels),
    )
    y = 3 * (X[:, 1] % 2) + X[:, 2]
    X[::9, 1] = X[::7, 2] = np.nan
    category = Feature("b", "categorical", tuple(map(str, range(n_levels))))
    data = Dataset("t", X, y, (Feature("a"), category, Feature("c"), Feature("d")), classes=None)
    given = Settings(learner={"name": "boosting", "max_iter": 20, "max_leaf_nodes": 6})
    validation = Validation(data, cross_validation(data, 3, 0), given.recipe(data), given.find_metric(data))
    masks = np.array([[1, 1, 1, 1], [1, 0, 0, 0], [0, 1, 0, 1], [1, 0, 1, 0]], bool)
    scores = validation.score_compiled(masks, {})
    np.testing.assert_allclose(scores, validation.score_with_estimator(masks, {}), atol=1e-6)
    assert scores[0].min() > 0.3 and scores[1].max() <= 0
