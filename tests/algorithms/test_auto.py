import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.model_selection import StratifiedKFold

from fsopt import FeatureSelector
from fsopt.algorithms.auto.duplicates import distinct_features
from fsopt.algorithms.driver import search
from fsopt.algorithms.registry import ALGORITHMS
from fsopt.algorithms.resolve import resolve
from fsopt.data.arrays import from_arrays


def chosen(X, y, estimator=None, **given):
    return FeatureSelector(settings=given, estimator=estimator).fit(X, y).get_support(indices=True).tolist()


def searched(X, y, **given):
    data, auto = from_arrays(X, y), ALGORITHMS["auto"]
    setup = resolve(auto, auto.settings(**given), data, seed=0)
    return search(auto, setup.settings, data, setup.inner_splits(data), setup.search_rng())


def noise(rows, features, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, features))


@pytest.mark.parametrize("learner", ["blend", "svm", "boosting"])
def test_finds_an_interaction_that_no_single_feature_shows(learner):
    X = noise(400, 10)
    assert chosen(X, X[:, 3] * X[:, 7] > 0, learner=learner, inner_folds=3) == [3, 7]


def test_little_of_the_noise_that_fits_a_wide_table_is_kept():
    X, y = noise(100, 3000), np.arange(100) % 2
    X[:, [10, 500, 2999]] += 1.5 * y[:, None]
    kept = set(chosen(X, y))
    assert kept >= {10, 500, 2999}
    assert len(kept) <= 10


@pytest.mark.parametrize("metric", [None, "rmse", "neg_median_absolute_error"])
def test_regression_in_any_unit(metric):
    X = noise(200, 8)
    y = X[:, 1] + X[:, 4] ** 2 + 0.3 * noise(200, 1, seed=1)[:, 0]
    assert chosen(X, 1e6 * y, metric=metric) == chosen(X, 1e-6 * y, metric=metric) == [1, 4]


def test_the_front_is_the_whole_path_and_no_size_is_scored_on_rows_that_chose_it():
    outcome = searched(noise(120, 300), np.random.default_rng(1).permutation(120) % 2)
    masks = np.array([point.mask for point in outcome.front])
    assert masks.sum(axis=1)[[0, 1, -1]].tolist() == [1, 2, 300]
    assert (masks[:-1] <= masks[1:]).all()
    # Chosen on all rows, the best 20 of these columns would score about 0.8.
    assert max(point.score for point in outcome.front) < 0.67


def test_a_metric_other_than_the_default_chooses_the_size():
    """The second column sharpens the probabilities but changes no label."""
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(3000, 2))
    y = (rng.random(3000) < np.where(X[:, 1], 0.995, 0.55)) == X[:, 0]
    assert chosen(X, y, duplicates="split") == chosen(X, y, duplicates="split", metric="accuracy") == [0, 1]
    assert (
        chosen(X, y, duplicates="split", steer="metric")
        == chosen(X, y, duplicates="split", metric="f1")
        == [0]
    )


def test_a_higher_penalty_keeps_fewer():
    X = noise(300, 8)
    y = X @ 0.7 ** np.arange(8) + 0.2 * noise(300, 1, seed=1)[:, 0]
    free, usual = (len(chosen(X, y, **given)) for given in ({"wf": 0, "parsimony": 0}, {}))
    assert free >= usual > max(len(chosen(X, y, wf=0.5)), len(chosen(X, y, parsimony=100)))


def test_a_costly_column_gives_way_to_a_cheap_one_that_nearly_equals_it():
    X = noise(300, 4)
    y = X[:, 0] + 0.5 * X[:, 3]
    X[:, 1] = X[:, 0] + 0.05 * X[:, 1]
    assert chosen(X, y) == [0, 3]
    assert chosen(X, y, costs={"x0": 100}, max_cost=10) == [1, 3]


def test_an_estimator_is_ranked_by_its_own_importances():
    X = noise(200, 4)
    y = 2 * X[:, 0] ** 2 + X[:, 2]
    assert chosen(X, y, LinearRegression(), max_features=1) == [2]
    assert chosen(X, y, RandomForestRegressor(5), max_features=1) == [0]


def test_shuffled_labels_give_chance():
    selector = FeatureSelector()
    X, y = noise(150, 40), np.random.default_rng(1).permutation(150) % 2
    scores = []
    for train, test in StratifiedKFold(3).split(X, y):  # or the training majority is the test minority
        selector.fit(X[train], y[train])
        scores.append(selector.estimator_.score(selector.transform(X[test]), y[test]))
    assert np.mean(scores) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("duplicate", [lambda x: x, lambda x: 32 - 1.8 * x, np.exp, lambda x: x.round(3)])
def test_no_column_is_kept_beside_its_duplicate(duplicate):
    X = noise(200, 5)
    y = X[:, 0] + X[:, 2] > 0
    X[:, 4] = duplicate(X[:, 0])
    assert not any(point.mask[[0, 4]].all() for point in searched(X, y).front)


@given(st.integers(0, 1000), st.integers(30, 200))
@settings(max_examples=20, deadline=None, derandomize=True)
def test_duplicates_are_those_that_comparing_every_pair_finds(seed, rows):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 6))[:, rng.integers(6, size=20)] * rng.choice([-2, 3], 20)
    X += rng.normal(size=X.shape) * rng.choice([0, 1e-3, 1e-2, 0.1], 20)
    alike, expected = np.abs(spearmanr(X).statistic) >= 0.9999, []
    for column in range(20):
        expected += [] if alike[column, expected].any() else [column]
    data = from_arrays(X, rng.normal(size=rows))
    assert distinct_features(data, np.arange(20), rng).nonzero()[0].tolist() == expected


def test_a_category_is_the_duplicate_of_its_code():
    rng = np.random.default_rng(0)
    level, other = rng.integers(4, size=(2, 100))
    names = np.array(["none", "school", "college", "doctorate"])
    data = from_arrays(pd.DataFrame({"name": names[level], "code": level, "other": names[other]}), level > 1)
    assert distinct_features(data, np.arange(3), rng).tolist() == [True, False, True]


def test_two_times_are_no_duplicates_if_the_span_between_them_matters():
    rng = np.random.default_rng(0)
    start, span = rng.uniform(0, 1000, 400), rng.uniform(0, 2, 400)
    assert chosen(np.c_[start, start + span, noise(400, 3)], span + rng.normal(0, 0.1, 400)) == [0, 1]


def test_a_rounded_copy_is_no_duplicate_if_the_remainder_matters():
    time = np.random.default_rng(0).uniform(0, 500, 400)
    assert chosen(np.c_[np.floor(time), time, noise(400, 2)], time % 1 + 0.1 * noise(400, 1)[:, 0]) == [0, 1]


@given(st.integers(0, 1000))
@settings(max_examples=3, deadline=None, derandomize=True)
def test_the_order_of_the_columns_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(90, 40))).add_prefix("x").assign(town=rng.choice(list("abc"), 90))
    y = X.x0 + X.x1 + X.x2 + (X.town == "a") + rng.normal(size=90) > 0
    first, second = (FeatureSelector().fit(each, y) for each in (X, X.iloc[:, rng.permutation(41)]))
    assert set(first.get_feature_names_out()) == set(second.get_feature_names_out())
    assert first.best_params_ == second.best_params_


def test_the_size_on_a_wide_table_is_steady_across_seeds():
    X, y = noise(120, 400), np.arange(120) % 2
    X[:, :20] += 0.7 * y[:, None]
    sizes = [FeatureSelector(random_state=seed).fit(X, y).support_.sum() for seed in range(3)]
    assert max(sizes) <= 2 * min(sizes)


def test_limits_hide_no_substitute():
    X = noise(300, 6)
    y = 1.2 * X[:, 0] + X[:, 1:4].sum(axis=1) + 0.3 * noise(300, 1, seed=1)[:, 0]
    assert {1, 2, 3} <= set(chosen(X, y, costs={"x0": 10, "x1": 3, "x2": 3, "x3": 3}, max_cost=10))
    X[:, 5] = X[:, 0] + 0.3 * X[:, 5]
    assert 5 in chosen(X, X[:, 0] + 0.1 * X[:, 4], bundles={"b": ["x0", "x1", "x2"]}, max_features=2)


def test_a_fraction_limits_the_size_and_the_ranking_goes_on_from_there():
    X = noise(400, 10)
    selector = FeatureSelector(settings={"max_features": 0.2}).fit(X, X[:, :4] @ [1, 8, 2, 4])
    assert selector.ranking_[:4].tolist() == [3, 1, 2, 1]


def test_a_scorer_in_small_units_keeps_what_it_would_in_large_ones():
    X, scorer = noise(200, 8), make_scorer(mean_absolute_error, greater_is_better=False)
    y = X[:, :3].sum(axis=1) + 0.3 * noise(200, 1, seed=1)[:, 0]
    selector = FeatureSelector("forward", estimator=LinearRegression(), scoring=scorer)
    assert [selector.fit(X, unit * y).support_[:3].all() for unit in (1e-6, 1e6)] == [True, True]
