"""Stability selection on planted features, and on noise."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control

from benchmarks import discovery
from fsopt import FeatureSelector, InputError
from fsopt.algorithms import stability_selection
from fsopt.algorithms.discoveries import row_permutations
from fsopt.data.arrays import from_arrays


def fit(X, y, settings=None, **by_row):
    settings = {"learner": "linear", "fdr": 0.02} | (settings or {})
    return FeatureSelector("stability_selection", settings=settings, cv=2).fit(X, y, **by_row)


def noise(n_rows=400):
    rng = np.random.default_rng(0)
    return rng, pd.DataFrame(rng.normal(size=(n_rows, 8)), columns=list("abcdefgh"))


@pytest.mark.parametrize(
    ("draw", "count", "least_found"),
    [
        (partial(discovery.independent, 100, 10, 0, 0.5), 100, 0),
        (partial(discovery.independent, 200, 10, 4, 0.5), 40, 85),
        (partial(discovery.independent, 300, 1000, 15, 0.5), 4, 45),
        (partial(discovery.independent, 200, 20, 3, 0.98), 40, 15),
        (partial(discovery.grouped, 20, 20, 0, 0.5), 60, 0),
        (partial(discovery.grouped, 50, 20, 3, 0.5), 20, 60),
    ],
    ids=["noise", "narrow", "wide", "near copies", "subjects' noise", "subjects"],
)
def test_the_rate_holds_and_real_columns_are_found(draw, count, least_found):
    result = discovery.measure(discovery.stability_selection, draw, range(count))
    assert result["False share %"] <= 10 + 2 * result["Its standard error"]
    assert result["Found %"] >= least_found


@pytest.mark.parametrize("n_classes", [0, 2, 5, 20])
def test_it_finds_every_kind_of_effect(n_classes):
    rng, X = noise(2000 if n_classes > 5 else 500)
    colour, is_missing = rng.integers(5, size=len(X)), rng.random(len(X)) < 0.3
    y = X.a + 3 * np.exp(-(X.b**2)) + 2 * (colour == 3) + 2 * is_missing + rng.normal(size=len(X)) / 2
    X = X.assign(a=np.exp(X.a), c=X.c.mask(is_missing), d=X.d.mask(rng.random(len(X)) < 0.3))
    X = X.assign(colour=[f"c{k}" for k in colour], town=[f"t{k}" for k in rng.integers(50, size=len(X))])
    X.loc[0, "a"] = 1e9
    selector = fit(X, pd.qcut(y, n_classes).astype(str) if n_classes else y)
    details = selector.details_
    assert sorted(details["discoveries"][:4]) == ["a", "b", "c", "colour"]  # the rate allows for a false one
    assert set(details["discoveries"]) == set(selector.get_feature_names_out())
    assert details["discoveries"] == [name for name, q in details["q_values"].items() if q <= 0.02]
    assert details["q_values"].keys() == set(X) and details["rate"] == 0.02


def test_fdr_changes_no_q_value_and_limits_change_no_discovery():
    rng, X = noise()
    y = 2 * X.a + X.b + X.c + rng.normal(size=len(X))
    free, limited = fit(X, y), fit(X, y, {"fdr": 0.01, "max_features": 2, "keep": ["h"]})
    assert limited.details_ == free.details_ | {"rate": 0.01}
    assert limited.get_feature_names_out().tolist() == ["a", "h"]
    assert "than the constraints allow" in limited.notes_[-1]


def test_weights_decide_which_rows_count_in_any_unit():
    rng, X = noise()
    first = np.arange(len(X)) % 2 == 0
    y, weights = np.where(first, X.a, X.b) + rng.normal(size=len(X)) / 2, np.where(first, 1, 0.001)
    for scaled in (weights, 1e9 * weights, 1.0 * first):
        assert fit(X, y, sample_weight=scaled).details_["discoveries"] == ["a"]


def test_a_perfect_predictor_is_the_only_discovery():
    _, X = noise()
    q, _, _ = stability_selection.q_values(
        from_arrays(X.assign(a=X.a > 0), X.a > 0), np.random.default_rng(0)
    )
    assert (q <= 0.02).tolist() == [True] + 7 * [False]


def test_near_copies_are_named_and_not_discovered():
    rng, X = noise()
    y = X.a + X.b + rng.normal(size=len(X))
    selector = fit(X.assign(h=X.a + 0.04 * X.h), y)
    assert selector.details_["discoveries"] == ["b"]
    assert "correlated features could explain their effect" in selector.notes_[-1]


def test_constant_columns_have_a_q_value_of_one():
    _, X = noise()
    data = replace(from_arrays(X, X.a), X=np.full(X.shape, 0.1))
    assert (stability_selection.q_values(data, np.random.default_rng(0))[0] == 1).all()


@pytest.mark.parametrize("name", ["stability_selection", "boruta"])
def test_time_is_refused(name):
    _, X = noise()
    with pytest.raises(InputError, match="time: none"):
        FeatureSelector(name).fit(X, X.a + X.b, times=np.arange(len(X)))


def test_q_values_are_those_of_benjamini_and_hochberg():
    p = np.sort(np.random.default_rng(0).random(30) ** 3)
    np.testing.assert_allclose(stability_selection._step_up(30 * p), false_discovery_control(p))


def test_each_group_takes_the_rows_of_one_other():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(9), np.arange(1, 10)))
    data = replace(from_arrays(noise(45)[1], np.arange(45) % 2), groups=groups)
    donors = pd.Series(groups[next(row_permutations(data, rng))]).groupby(groups)
    assert (donors.nunique() == 1).all() and sorted(donors.first()) == list(range(9))
    assert sorted(next(row_permutations(replace(data, groups=np.arange(45) % 3), rng))) == list(range(45))
