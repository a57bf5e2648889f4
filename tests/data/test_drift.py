"""Rows in time order, and columns that only look like time."""

import numpy as np
import pandas as pd
import pytest

from fsopt.data.arrays import from_arrays
from fsopt.data.dataset import Dataset, Feature
from fsopt.data.splits import cross_validation
from fsopt.errors import InputError
from tests.data.tables import noise, people, same_parts, shuffled, visits, walks


def days(n):
    return pd.date_range("2023-01-01", periods=n).astype(str)


def in_order_of(data, column):
    return data.times is not None and np.array_equal(pd.Series(data.times).rank(), column.rank())


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("n", [120, 500])
@pytest.mark.parametrize("axis", [days, np.arange, lambda n: 1_700_000_000 + 60 * np.arange(n)])
def test_a_target_that_drifts_is_scored_in_time_order(roles, rng, task, n, axis):
    table = shuffled(rng, walks(rng, n, task).assign(k=axis(n)))
    data = roles(table)
    assert in_order_of(data, table["k"])
    assert data.ignored == ("k",)
    assert "`time: none`" in data.notes[0]


@pytest.mark.parametrize("axis", [days, np.arange])
def test_time_can_be_declined_and_needs_drift(roles, rng, axis):
    table = walks(rng, 200).assign(k=axis(200))
    for data in (roles(table, time="none"), roles(table.assign(y=rng.normal(size=200)))):
        assert data.times is None
        assert ("k" in data.names) == (axis is days)
    assert roles(table, include=["k"]).times is None


def test_uneven_times_and_a_target_that_only_grows(roles, rng):
    table = walks(rng, 300).assign(k=np.sort(rng.random(300)))
    assert in_order_of(roles(table), table["k"])
    table = noise(rng, 300).assign(k=days(300), y=rng.random(300).cumsum())
    assert in_order_of(roles(table), table["k"])


def test_a_date_of_birth_stays_a_feature(roles, rng):
    day = rng.integers(9000, size=400)
    table = noise(rng, 400).assign(born=days(9000)[day], y=day / 2000 + rng.normal(size=400))
    data = roles(table)
    assert (data.times, data.ignored) == (None, ())
    assert "`time: born`" in data.notes[0]


@pytest.mark.parametrize("order", ["class", "class, in two files", "quantity", "feature"])
def test_a_row_number_in_a_sorted_table_is_not_time(roles, rng, order):
    table = noise(rng, 300)
    table["y"] = table["a"] + rng.normal(size=300) / 3
    if "class" in order:
        table["y"] = pd.qcut(table["y"], 3, labels=["p", "q", "r"]).astype(str)
    parts = [table[:200], table[200:]] if "two" in order else [table]
    table = pd.concat([part.sort_values("a" if order == "feature" else "y", kind="stable") for part in parts])
    data = roles(shuffled(rng, table.assign(n=range(1, 301))))
    assert (data.times, data.ignored) == (None, ("n",))


@pytest.mark.parametrize("n", [40, 300])
@pytest.mark.parametrize(
    "curve", [lambda x: x, np.sqrt, lambda x: np.tanh(6 * x - 3), lambda x: (x - 0.5) ** 2 * 4]
)
@pytest.mark.parametrize("steps", ["uneven", "fives", "ages"])
def test_a_sorted_or_evenly_spaced_quantity_is_a_feature(roles, rng, n, curve, steps):
    uneven = np.sort(rng.choice(4000, n, replace=False)) + 500
    x = {"uneven": uneven, "fives": 5 * np.arange(n), "ages": 18 + np.arange(n)}[steps]
    table = noise(rng, n).assign(x=x, y=curve((x - x[0]) / np.ptp(x)) + rng.normal(size=n) / 10)
    data = roles(table[["x", *"abcde", "y"]])
    assert (data.times, data.ignored) == (None, ())


def test_a_count_that_could_be_time_or_a_dose_is_asked_about(roles, rng):
    table = noise(rng, 100).assign(k=range(1, 101), y=np.arange(100) / 20 + rng.normal(size=100) / 2)
    with pytest.raises(InputError, match=r"`time: k`.*`include: \['k'\]`.*`time: none`"):
        roles(table)
    assert roles(table.rename(columns={"k": "week"})).times is not None
    assert "k" in roles(table, include=["k"]).names
    assert roles(table, time="none").times is None


def test_a_time_with_gaps_is_asked_about(roles, rng):
    with pytest.raises(InputError, match=r"empty in 2 of them.*`time: none`"):
        roles(walks(rng, 200).assign(k=[None, None, *days(198)]))


@pytest.mark.parametrize("axis", [days, np.arange])
def test_a_few_series_side_by_side_are_in_time_order_and_keep_their_name(roles, rng, axis):
    table = shuffled(rng, pd.concat([walks(rng, 80).assign(shop=shop, k=axis(80)) for shop in "pqrstu"]))
    data = roles(table)
    assert in_order_of(data, table["k"])
    assert (data.ignored, data.groups) == (("k",), None)


def test_subjects_and_time_together(roles, rng):
    table, who = visits(rng, 40, 30, "regression")
    table = table.assign(code=who, k=np.tile(days(30), 40))
    assert roles(table).times is None
    data = roles(table.assign(y=table["y"] + np.tile(np.arange(30) / 10, 40)))
    assert same_parts(data.groups, who)
    assert in_order_of(data, table["k"])


def test_the_weeks_of_a_series_are_no_subjects(roles, rng):
    data = roles(walks(rng, 700).assign(k=days(700), w=np.arange(700) // 7))
    assert (data.groups, data.ignored) == (None, ("k",))


def test_folds_in_time_order_have_two_classes_to_learn_from(rng):
    def in_time(y):
        return Dataset(
            "t", np.zeros((60, 1)), y, (Feature("a"),), classes=np.arange(2), times=np.arange(60.0)
        )

    assert [test[0] for _, test in cross_validation(in_time(np.arange(60) // 25 % 2), 5, 0)] == [30, 40, 50]


def test_a_column_called_none_can_be_the_time(roles, rng):
    assert roles(people(rng, 30).assign(none=range(30)), time="none").times is not None


def test_months_within_years_are_ordered_by_the_year(roles, rng):
    table = walks(rng, 96).assign(year=2010 + np.arange(96) // 12, month=1 + np.arange(96) % 12)
    data = roles(table)
    assert in_order_of(data, table["year"])
    assert data.ignored == ("year",)


def test_a_row_number_in_a_table_sorted_by_site_is_not_time(roles, rng):
    site = np.repeat(rng.permutation(8), 40)
    table = noise(rng, 320).add(rng.normal(size=8)[site], axis=0)
    data = roles(table.assign(id=range(320), site=site, y=rng.normal(size=8)[site] + rng.normal(size=320)))
    assert (data.times, data.ignored) == (None, ("id",))


def test_a_row_number_whose_neighbours_are_alike_only_in_short_runs_is_not_time(roles, rng):
    street = np.repeat(rng.normal(size=(150, 2)), 6, axis=0) + rng.normal(size=(900, 2)) / 3
    data = roles(noise(rng, 900).assign(Id=range(900), north=street[:, 0], y=street[:, 1]))
    assert (data.times, data.ignored) == (None, ("Id",))


@pytest.mark.parametrize("n", [40, 400])
@pytest.mark.parametrize("spread", [0, 0.1, 1, 20])
def test_a_count_that_is_passed_as_a_feature_stays_one(rng, n, spread):
    X = noise(rng, n).assign(x=np.arange(n))
    data = from_arrays(X, 3 * X["x"] + spread * rng.normal(size=n))
    assert (data.times, data.ignored) == (None, ())
    assert "`time: x`" in data.notes[0]
    assert from_arrays(X, np.sort(rng.normal(size=n))).ignored == ("x",)


def test_functions_of_an_evenly_spaced_argument_are_no_series(rng):
    x = np.linspace(-3, 3, 200)
    data = from_arrays(np.c_[x, x**2, np.sin(3 * x)], x**2 + rng.normal(size=200) / 3)
    assert (data.times, data.ignored) == (None, ())


@pytest.mark.parametrize("name", ["study_time", "hours_per_week", "Steps per day"])
def test_a_duration_or_a_rate_is_no_time(roles, rng, name):
    table = noise(rng, 150).assign(**{name: 5 * np.arange(150)}, y=np.arange(150) / 30 + rng.normal(size=150))
    data = roles(table)
    assert (data.times, data.ignored) == (None, ())


def test_dates_and_stamps_that_are_written_as_numbers_are_time(roles, rng):
    table = shuffled(rng, walks(rng, 200).assign(k=days(200).str.replace("-", "").astype(int)))
    assert in_order_of(roles(table), table["k"])
    table = noise(rng, 200).assign(log_time=1.7e9 + rng.integers(9**7, size=200))
    table = table.sort_values("log_time").assign(y=walks(rng, 200)["y"].to_numpy())
    assert in_order_of(roles(table), table["log_time"])


def test_a_row_number_in_a_table_sorted_by_two_features_is_not_time(roles, rng):
    table = noise(rng, 300).assign(town=rng.choice(list("pqrs"), 300)).sort_values(["town", "a"])
    y = table["a"] + 2 * (table["town"] > "q") + rng.normal(size=300) / 2
    data = roles(table.assign(id=range(300), y=y))
    assert (data.times, data.ignored) == (None, ("id",))


def test_a_running_total_does_not_hide_a_series(roles, rng):
    table = walks(rng, 100).assign(k=range(100), total=rng.random(100).cumsum())
    table["y"] += 2 * rng.normal(size=100)
    assert in_order_of(roles(table), table["k"])
