"""ReliefF and RReliefF against their definitions in plain NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fsopt.algorithms.filters.relieff import relieff
from fsopt.data.dataset import Dataset, Feature


def table(X, y, nominal=()):
    kinds = ["categorical" if i in nominal else "numeric" for i in range(X.shape[1])]
    features = tuple(Feature(f"x{i}", kind) for i, kind in enumerate(kinds))
    return Dataset("table", X, y, features, classes=None if y.dtype == float else np.arange(y.max() + 1))


def differences(data):
    """(rows, rows, features)"""
    result = np.abs(data.X[:, None] - data.X)
    for column, nominal in enumerate(data.categorical):
        pairs = result[:, :, column]
        known = ~np.isnan(pairs)
        pairs[:] = pairs > 0 if nominal else pairs / (pairs[known].max(initial=0) or 1)
        others = pairs[known & ~np.eye(data.n_rows, dtype=bool)]
        pairs[~known] = others.mean() if len(others) else 0
    return result


def by_definition(data, k, power):
    diff, y, n = differences(data), data.y, data.n_rows
    order = [row[row != i] for i, row in enumerate((diff**power).sum(axis=2).argsort(stable=True))]
    if data.classes is None:
        diff = np.concatenate([diff[i, order[i][:k]] for i in range(n)])
        apart = np.concatenate([abs(y[i] - y[order[i][:k]]) for i in range(n)]) / np.ptp(y)
        return apart @ diff / apart.sum() - (1 - apart) @ diff / (1 - apart).sum()
    weights = np.zeros(data.n_features)
    for i in range(n):
        for label in np.unique(y):
            if len(near := order[i][y[order[i]] == label][:k]):
                factor = -1 if label == y[i] else (y == label).sum() / (y != y[i]).sum()
                weights += factor * diff[i, near].mean(axis=0) / n
    return weights


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 999),
    n_rows=st.integers(5, 70),
    n_classes=st.sampled_from([0, 1, 2, 6]),
    k=st.integers(1, 12),
    nominal=st.sampled_from([(), (1, 2)]),
    missing=st.sampled_from([0, 0.2, 1]),
    power=st.sampled_from([1, 2]),
)
def test_weights_equal_the_definition(seed, n_rows, n_classes, k, nominal, missing, power):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 7)) * [1, 1, 1, 1e6, 0, 1, 1] + [1e9, 0, 0, 0, 3, 0, 0]
    X[:, nominal] = rng.integers(4, size=(n_rows, len(nominal)))
    X[:, 2:5][rng.random((n_rows, 3)) < missing] = np.nan
    data = table(X, rng.integers(n_classes, size=n_rows) if n_classes else rng.normal(size=n_rows), nominal)
    weights = relieff(data, rng, neighbors=k, distance="manhattan" if power == 1 else "euclidean")
    np.testing.assert_allclose(weights, by_definition(data, k, power), atol=1e-6)


def test_duplicate_rows_are_neighbours_but_a_row_is_not_its_own():
    rng = np.random.default_rng(0)
    data = table(rng.integers(2, size=(60, 3)).astype(float), rng.integers(2, size=60), nominal=(0, 1, 2))
    np.testing.assert_allclose(relieff(data, rng, neighbors=3), by_definition(data, 3, 1), atol=1e-12)


@pytest.mark.parametrize("samples", [None, 100])
@pytest.mark.parametrize("kind", [int, float])
def test_finds_two_features_that_matter_only_together(samples, kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 10))
    weights = relieff(table(X, (X[:, 3] * X[:, 7] > 0).astype(kind)), rng, samples=samples)
    assert set(weights.argsort()[-2:]) == {3, 7}


def test_samples_follow_the_seed():
    rng = np.random.default_rng(0)
    data = table(rng.normal(size=(50, 4)), rng.integers(2, size=50))
    first, again, other = (relieff(data, np.random.default_rng(seed), samples=10) for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


def test_wide_tables():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 20_000)), np.arange(40) % 2
    X[:, 12_345] += 8 * y
    assert relieff(table(X, y), rng).argmax() == 12_345


def test_a_constant_target_gives_no_weight():
    rng = np.random.default_rng(0)
    assert not relieff(table(rng.normal(size=(20, 3)), np.ones(20)), rng).any()
