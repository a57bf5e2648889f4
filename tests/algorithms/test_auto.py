import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

from fsopt import FeatureSelector
from fsopt.data.source import from_arrays
from fsopt.scoring import evidence


def chosen(X, y, **settings):
    return FeatureSelector(settings=settings).fit(X, y).get_support(indices=True).tolist()


def noise(rows, features):
    return np.random.default_rng(0).normal(size=(rows, features))


def test_evidence_is_the_gaussian_likelihood_at_its_best_variance():
    X = noise(60, 4)
    y = np.sin(X[:, 0]) + 0.3 * X[:, 1] + 0.1 * X[:, 3]
    process = evidence._Process(from_arrays(X, y), np.random.default_rng(0))

    def likelihood(features):
        K = rbf_kernel(scale(X)[:, features], gamma=0.5 / len(features)) + 0.2 * np.eye(60)
        variance = scale(y) @ np.linalg.solve(K, scale(y)) / 60
        return multivariate_normal(cov=variance * K).logpdf(scale(y))

    ours = process.evidence(np.array([0, 1]), 0.5, 0.2) - process.evidence(np.array([1, 2, 3]), 0.5, 0.2)
    assert ours == pytest.approx(2 * (likelihood([0, 1]) - likelihood([1, 2, 3])), rel=1e-4)


def test_slopes_match_finite_differences():
    X, Y = noise(40, 3), np.sign(noise(40, 3)[:, :1])

    def value(point):
        K = rbf_kernel(X * np.sqrt(point[:3]), gamma=1) + point[3] * np.eye(40)
        return -40 * np.log((Y * np.linalg.solve(K, Y)).sum()) - np.linalg.slogdet(K)[1]

    point = np.array([0.3, 0.1, 0.05, 0.2])
    expected = [(value(point + step) - value(point - step)) / 2e-6 for step in 1e-6 * np.eye(4)]
    slopes = evidence._slopes(X.astype(np.float32), Y.astype(np.float32), point[:3], point[3])
    np.testing.assert_allclose(np.hstack(slopes), expected, rtol=1e-3)


@pytest.mark.parametrize("features", [3, 70, 150])
def test_the_order_holds_each_feature_once_and_the_kept_ones_first(features):
    X, keep = noise(40, features), np.arange(features) > 0.1 * features
    order = evidence.order_by_evidence(from_arrays(X, X[:, 0] > 0), keep, np.random.default_rng(0))
    assert sorted(order) == list(range(features))
    assert keep[order[: keep.sum()]].all()


def test_finds_an_interaction_that_no_single_feature_shows():
    X = noise(400, 12)
    assert chosen(X, X[:, 3] * X[:, 7] > 0, inner_repeats=1) == [3, 7]


def test_keeps_one_of_two_copies():
    X = noise(200, 6)
    X[:, 5] = X[:, 0]
    assert chosen(X, X[:, 0] + X[:, 2] > 0) in ([0, 2], [2, 5])


def test_little_of_the_noise_that_fits_a_wide_table_is_kept():
    X, y = noise(100, 3000), np.arange(100) % 2
    X[:, [10, 500, 2999]] += 1.5 * y[:, None]
    kept = set(chosen(X, y))
    assert kept >= {10, 500, 2999}
    assert len(kept) <= 5


def test_regression_in_any_unit():
    X = noise(150, 8)
    y = X[:, 1] + X[:, 4] ** 2 + 0.3 * np.random.default_rng(1).normal(size=150)
    assert chosen(X, 1e6 * y, metric="rmse", inner_repeats=1) == [1, 4]
