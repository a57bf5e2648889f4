import tracemalloc
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsopt.algorithms.rough_sets import neighbourhoods as roughset
from fsopt.algorithms.rough_sets.bitsets import unpack
from fsopt.algorithms.rough_sets.neighbourhoods import Neighbourhoods, radii_by_deviation, radii_by_range
from fsopt.data.arrays import from_arrays
from fsopt.data.source import load


def positive(X, y, radii, mask):
    """The definition: whether all of each row's neighbours have its class."""
    a, b = X[:, None, mask], X[None, :, mask]
    near = ((abs(a - b) <= radii[mask]) | (np.isnan(a) & np.isnan(b))).all(axis=2)
    return ~(near & (y[:, None] != y)).any(axis=1)


@given(st.integers(0, 10**6), st.sampled_from([1, 3, 8, 64, 65, 130]), st.sampled_from([0, 200, 2**24]))
def test_dependency_and_gains_equal_the_definition(seed, n_features, cache):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 5, (rng.integers(1, 30), n_features)).astype(float)
    X[rng.random(X.shape) < 0.1] = np.nan
    X[-1] = X[0]  # inconsistent, unless their classes happen to agree
    y, radii = rng.integers(0, 3, len(X)), rng.choice([0, 1, 1.5, 9], n_features)
    mask = rng.random(n_features) < 2 / n_features
    with patch.multiple(roughset, _CACHE_WORDS=cache, _BLOCK_WORDS=60):
        table = Neighbourhoods(X, y, radii)

    before = positive(X, y, radii, mask)
    assert table.dependency(mask) == before.mean()
    assert table.full_dependency == positive(X, y, radii, np.ones(n_features, bool)).mean()
    gains = [positive(X, y, radii, mask | one).sum() - before.sum() for one in np.eye(n_features, dtype=bool)]
    assert table.boundary_region(mask).gains.tolist() == gains
    unmet = unpack(table.missed_sets(mask), n_features)
    assert len(unmet) == table.boundary_region(mask).n_boundary
    assert not (unmet & mask).any()
    assert all(positive(X, y, radii, ~needed).mean() < table.full_dependency for needed in unmet)


def test_figure_1_of_the_paper():
    wine = load("wine").columns(np.arange(13) >= 7)
    found = [Neighbourhoods(wine.X, wine.y, radii_by_range(wine, r / 10)).full_dependency for r in range(6)]
    assert found == pytest.approx([1, 1, 0.646, 0.219, 0.045, 0], abs=5e-4)


def test_radii_skip_missing_values_and_are_zero_for_categories():
    X = np.array([[1, 0, np.nan, 7], [3, 1, np.nan, 7], [np.nan, 2, np.nan, 7], [5, 3, np.nan, 7]])
    data = from_arrays(X, [0, 1, 0, 1], categorical=[1], include=[2])
    assert radii_by_deviation(data, 4).tolist() == [0.5, 0, 0, 0]
    assert radii_by_range(data, 0.25).tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize("unit", [1, 0.1, 1e-7, 3e5])
def test_a_difference_of_just_the_radius_makes_neighbours_in_any_unit(unit):
    data = from_arrays(unit * np.arange(9.0)[:, None], np.arange(9) % 2, include=[0])
    assert Neighbourhoods(data.X, data.y, radii_by_range(data, 0.125)).full_dependency == 0


def test_memory_is_linear_in_rows_beyond_the_cache(monkeypatch):
    monkeypatch.setattr(roughset, "_CACHE_WORDS", 2**16)
    X, y = np.arange(6000.0)[:, None], np.arange(6000) // 3000
    Neighbourhoods(X[::500], y[::500], np.ones(1))  # compiles
    tracemalloc.start()
    dependency = Neighbourhoods(X, y, np.ones(1)).full_dependency
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert dependency == 5998 / 6000
    assert peak < 15e6  # all pairs would take 144 MB
