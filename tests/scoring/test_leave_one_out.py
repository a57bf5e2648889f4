"""Leave-one-out with k-NN, from one matrix of distances, against a scikit-learn fit for each row."""

import numpy as np
import pytest
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

from fsopt.data.arrays import from_arrays
from fsopt.data.dataset import Dataset
from fsopt.learners.external.trial_fit import with_input_format
from fsopt.learners.recipe import make_recipe
from fsopt.learners.spec import Learner
from fsopt.scoring import validation
from fsopt.scoring.metrics import find_metric


def left_out(data: Dataset, model, metric, tuned=(), order=slice(None), groups=None):
    recipe = make_recipe(
        with_input_format(Learner.model_validate(model), data, None, data.names), data, None, False
    )
    splits = list(
        LeaveOneGroupOut().split(data.X, groups=np.arange(data.n_rows) if groups is None else groups)
    )[order]
    return validation.Validation(data, splits, recipe, find_metric(metric, data), tuned)


def skewed_table(task, n_rows=35):
    """Its outliers change the scaling when they are left out."""
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(n_rows, 24))
    y = np.log(X[:, :3]).sum(axis=1) + rng.normal(size=n_rows)
    masks = (rng.random(24) < 0.6) ^ (rng.random((20, 24)) < 0.1)
    return from_arrays(X, y if task == "regression" else (y > 0).astype(int), task=task), masks


@pytest.mark.parametrize("scalers", [[], [StandardScaler()], [MinMaxScaler()], [RobustScaler()]])
@pytest.mark.parametrize("knn", [KNeighborsRegressor(1), KNeighborsRegressor(4, weights="distance", p=1)])
def test_errors_are_those_of_a_pipeline_that_is_fitted_without_the_row_and_its_group(scalers, knn):
    (data, masks), model = skewed_table("regression"), make_pipeline(*scalers, knn)
    groups = np.r_[0, 0, 0, 1:32, 5]
    actual = left_out(data, model, "mae", groups=groups).score_compiled(masks, {}).mean(axis=1)
    scores = cross_val_score(
        model,
        data.X[:, masks[-1]],
        data.y,
        groups=groups,
        cv=LeaveOneGroupOut(),
        scoring="neg_mean_absolute_error",
    )
    assert actual[-1] == pytest.approx(scores.mean(), rel=1e-5)


@pytest.mark.parametrize("metric", ["accuracy", "roc_auc", "f1"])
def test_classes_with_a_tuned_k_a_category_and_splits_in_another_order(metric):
    data, masks = skewed_table("classification")
    data = from_arrays(np.c_[np.arange(data.n_rows) % 3, data.X[:, 1:]], data.y, categorical=[0])
    assert data.categorical.sum() == 1
    masks[:, 0], ks = True, {"n_neighbors": np.array([1, 6, 34])}
    scoring = left_out(data, KNeighborsClassifier(), metric, ks, slice(None, 2, -1))
    np.testing.assert_allclose(
        scoring.score_compiled(masks[:3], ks), scoring.score_with_estimator(masks[:3], ks)
    )


@pytest.mark.parametrize("algorithm", ["auto", "brute"])
def test_a_row_never_votes_for_itself_among_equal_rows(algorithm):
    data = from_arrays(np.repeat([[0.0], [1.0]], 20, axis=0), np.random.default_rng(0).normal(size=40))
    scoring = left_out(data, KNeighborsRegressor(1, algorithm=algorithm), "mae")
    (predict,) = scoring.predictors
    voters = (predict(np.ones((1, 1), bool), {})[0][:, None] == data.y).argmax(axis=1)
    assert (voters != np.arange(40)).all() and (voters // 20 == np.arange(40) // 20).all()


def test_splits_too_many_to_keep_are_prepared_as_they_are_needed(monkeypatch):
    data, masks = skewed_table("classification", 15)
    expected = left_out(data, "bayes", "accuracy")(masks[:2], {})
    monkeypatch.setattr(validation, "_MOST_PREPARED", 100)
    scoring = left_out(data, "bayes", "accuracy")
    assert not scoring.compiled
    np.testing.assert_array_equal(scoring(masks[:2], {}), expected)
