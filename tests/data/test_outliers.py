"""A typing error in a regression target stops the run, and a heavy tail does not."""

import numpy as np
import pandas as pd
import pytest

import fsopt
from fsopt import FeatureSelector, InputError
from fsopt.data.outliers import find_outliers


@pytest.mark.parametrize("errors", [[9999], [200], [-999] * 30, [9999, -999], [187, 204, 2130]])
@pytest.mark.parametrize("n", [150, 2000])
def test_errors_are_found_in_any_unit(rng, errors, n):
    y = np.r_[errors, rng.normal(20, 3, n).round()]
    for scaled in (y, -y / 1000):
        assert np.flatnonzero(find_outliers(scaled)).tolist() == list(range(len(errors)))


def test_heavy_tails_counts_and_zeros_almost_never_stop(rng):
    draws = [
        lambda n: rng.lognormal(0, 2, n),
        lambda n: rng.pareto(1.5, n),
        lambda n: rng.normal(100, 10, n) * (rng.random(n) < 0.9),
        lambda n: rng.lognormal(3, 1.5, n) * (rng.random(n) < 0.1),
        lambda n: rng.negative_binomial(0.2, 0.05, n).astype(float),
        lambda n: rng.integers(1, 13, n).astype(float),
    ]
    stops = [find_outliers(draw(n)).any() for draw in draws for n in (30, 300, 3000) for _ in range(30)]
    assert np.mean(stops) < 0.01


def test_the_advice_works_through_each_entry_point(rng, read):
    table = pd.DataFrame({"a": rng.normal(size=80), "y": rng.normal(20, 3, 80)})
    table.loc[7, "y"] = 9999
    text, X, y = table.to_csv(index=False), table[["a"]], table["y"]
    with pytest.raises(InputError, match=r"is 9999 in row 9, .*`missing: \[9999\]`.*`outliers: keep`"):
        read(text)
    assert (read(text, missing=[9999]).n_rows, read(text, outliers="keep").y.max()) == (79, 9999)
    with pytest.raises(InputError, match=r"is 9999 in row 7, .*`missing: \[9999\]`"):
        fsopt.select(table, "y")
    with pytest.raises(InputError, match=r"y is 9999 in row 7, .*drop such rows"):
        FeatureSelector().fit(X, y)
    assert fsopt.problem(X, y, outliers="keep", learner="knn").n_features == 1
