"""The rankings against scikit-learn and SciPy, and the choice of a size."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import chi2_contingency, f_oneway
from sklearn.feature_selection import f_classif, f_regression
from sklearn.metrics import mutual_info_score

from fsopt.algorithms.filters import rankings
from fsopt.algorithms.filters.ranked import FilterSettings, keep_top
from fsopt.data.arrays import from_arrays
from fsopt.data.dataset import Dataset, Feature
from fsopt.data.source import load

LETTERS = np.array(list("abcdefghijklmnopqrst"))
SUPERVISED = [rankings.anova, rankings.mutual_info, rankings.l1, rankings.cluster]


def forest(data, rng):
    return rankings.forest(data, rng, trees=20)


def weigh(ranking, X, y, **options):
    return ranking(from_arrays(X, y, include=range(np.shape(X)[1])), np.random.default_rng(0), **options)


@given(st.integers(0, 1000), st.sampled_from([0, 2, 4]))
def test_anova_ranks_as_the_f_test(seed, classes):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 8)) * rng.lognormal(0, 3, 8)
    y = np.arange(40) % classes if classes else rng.normal(size=40)
    f = (f_classif if classes else f_regression)(X, y)[0]
    assert weigh(rankings.anova, X, y).argsort().tolist() == f.argsort().tolist()


def test_anova_tests_a_column_with_missing_values_on_its_known_rows():
    rng, y = np.random.default_rng(0), np.arange(200) % 3
    X = rng.normal(size=(200, 6)) + y[:, None] * np.linspace(0, 0.6, 6)
    X[rng.random(X.shape) < np.linspace(0, 0.7, 6)] = np.nan
    p = [f_oneway(*(column[(y == k) & ~np.isnan(column)] for k in range(3))).pvalue for column in X.T]
    assert weigh(rankings.anova, X, y).argsort().tolist() == np.argsort(p)[::-1].tolist()


def test_anova_ranks_categories_as_the_chi_squared_test():
    rng, y = np.random.default_rng(0), np.arange(600) % 2
    frame = pd.DataFrame(
        {
            f"c{levels}": LETTERS[np.where(rng.random(600) < 0.1, y, rng.integers(levels, size=600))]
            for levels in (2, 3, 6, 12, 20)
        }
    )
    p = [chi2_contingency(pd.crosstab(frame[name], y), correction=False).pvalue for name in frame]
    assert weigh(rankings.anova, frame, y) == pytest.approx(-np.log(p))


def test_anova_keeps_its_order_where_p_values_underflow():
    rng = np.random.default_rng(0)
    y = rng.normal(size=5000)
    X = y[:, None] + rng.normal(size=(5000, 40)) * np.linspace(0.1, 3, 40)
    assert weigh(rankings.anova, X, y).argsort().tolist() == f_regression(X, y)[0].argsort().tolist()


def test_mutual_info_is_scikit_learns_less_the_bias():
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(300, 3))
    y = (X[:, 0] + rng.integers(2, size=300)) % 3
    expected = [mutual_info_score(column, y) - (4 - 1) * (3 - 1) / 600 for column in X.T]
    assert weigh(rankings.mutual_info, X, y) == pytest.approx(expected)


def test_mutual_info_sees_what_a_mean_does_not():
    X = np.random.default_rng(0).normal(size=(300, 10))
    assert weigh(rankings.mutual_info, X, np.abs(X[:, 4]) > 0.7).argmax() == 4


def test_variance():
    data = load("wine")
    rng = np.random.default_rng(0)
    assert rankings.variance(data, rng, raw=True) == pytest.approx(data.X.var(axis=0))
    assert rankings.variance(data, rng) == pytest.approx((data.X / np.ptp(data.X, axis=0)).var(axis=0))


def test_l1_passes_over_a_feature_that_only_echoes_another():
    X = np.random.default_rng(0).normal(size=(300, 4))
    y = 2 * X[:, 0] + X[:, 1]
    X[:, 2] = X[:, 0] + 0.3 * X[:, 2]
    assert set(weigh(rankings.anova, X, y).argsort()[-2:]) == {0, 2}
    assert set(weigh(rankings.l1, X, y).argsort()[-2:]) == {0, 1}


def test_cluster_keeps_the_best_of_each_cluster():
    rng = np.random.default_rng(0)
    sources = rng.normal(size=(200, 100))
    X = np.hstack([sources + 0.2 * rng.normal(size=sources.shape), -sources, sources**3 / 50 + sources])
    y = sources[:, :5].sum(axis=1)
    leaders = np.isfinite(weigh(rankings.cluster, X, y)).reshape(3, 100)
    assert (leaders.sum(axis=0) == 1).all()
    assert (leaders.argmax(axis=0) == f_regression(X, y)[0].reshape(3, 100).argmax(axis=0)).all()


@pytest.mark.parametrize("ranking", [*SUPERVISED, forest])
@pytest.mark.parametrize("regression", [False, True])
def test_signal_leads_in_a_messy_table(ranking, regression):
    rng = np.random.default_rng(0)
    number, level = rng.normal(size=300), rng.integers(3, size=300)
    frame = pd.DataFrame(
        {
            "tiny units": np.where(rng.random(300) < 0.2, np.nan, number * 1e-9),
            "colour": np.array(["red", "green", "blue"])[level],
            "noise": rng.normal(size=300) * 1e9,
            "nearly unique": LETTERS[rng.integers(16, size=300)] + LETTERS[rng.integers(16, size=300)],
            "constant": 0.1,
        }
    )
    y = number + 2.0 * (level == 1)
    weights = weigh(ranking, frame, y if regression else y > 0.7)
    assert set(weights.argsort()[-2:]) == {0, 1}
    assert weights[4] == -np.inf
    assert not np.isnan(weights).any()


@given(
    arrays(float, (6, 3), elements=st.sampled_from([np.nan, 0, 0.1, 1, 1e12])),
    st.booleans(),
    st.sampled_from([*SUPERVISED, rankings.variance]),
)
def test_degenerate_tables_get_weights(X, regression, ranking):
    features = (Feature("a"), Feature("b"), Feature("c", "categorical", ("no", "yes")))
    X[:, 2] = np.sign(X[:, 2])
    y = np.array([0, 0, 0, 1, 1, 2])
    data = (
        Dataset("t", X, y * 1.0, features)
        if regression
        else Dataset("t", X, y, features, classes=np.arange(4))
    )
    with np.errstate(divide="raise", invalid="raise"):
        weights = ranking(data, np.random.default_rng(0))
    assert (weights < np.inf).all()
    assert all(weights[j] == -np.inf for j in range(3) if len(np.unique(X[:, j])) == 1)


def test_the_size_is_given_or_the_best_on_the_inner_folds(planted):
    task, weights = planted(300, [299, 297, 295]), np.arange(300.0)
    task.run("anova", size=1)
    assert keep_top(task.problem, FilterSettings(), weights).mask.nonzero()[0].tolist() == [*range(295, 300)]
    assert task.problem.evaluations <= 64
    assert keep_top(task.problem, FilterSettings(size=2), weights).mask.nonzero()[0].tolist() == [298, 299]
    assert keep_top(task.problem, FilterSettings(size=900), weights).mask.all()
