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
@pytest.mark.parametrize(("name", "axis"), [("k", days), ("day", np.arange)])
def test_an_autocorrelated_target_is_scored_in_time_order(roles, rng, task, n, name, axis):
    table = shuffled(rng, walks(rng, n, task).assign(**{name: axis(n)}))
    data = roles(table)
    assert in_order_of(data, table[name])
    assert (data.split, data.split_by, data.ignored) == ("time", (name,), (name,))
    assert "`time: none`" in data.notes[0]


def test_time_can_be_declined_and_needs_autocorrelation(roles, rng):
    table = walks(rng, 200).assign(k=days(200))
    for data in (roles(table, time="none"), roles(table.assign(y=rng.normal(size=200)))):
        assert (data.times, data.blocks, data.ignored) == (None, False, ())
    assert roles(table, include=["k"]).times is None


def test_a_target_that_only_grows(roles, rng):
    table = noise(rng, 300).assign(k=days(300), y=rng.random(300).cumsum())
    assert in_order_of(roles(table), table["k"])


def test_a_series_with_no_time_is_split_in_blocks(roles, rng):
    table = walks(rng, 400).assign(k=range(400))
    data = roles(table)
    assert (data.split, data.split_by, data.ignored) == ("blocks", (), ("k",))
    assert [test.tolist() for test in sorted((t for _, t in cross_validation(data, 10, 0)), key=min)] == (
        np.arange(400).reshape(5, 80).tolist()
    )
    assert not roles(table, time="none").blocks


def test_unnamed_subjects_in_a_table_sorted_by_class_are_split_in_blocks(roles, rng):
    table = people(rng, 40, width=10).sort_values("y").iloc[np.arange(40).repeat(10)]
    table.iloc[:, :10] += rng.normal(size=(400, 10)) * 0.7
    data = roles(table)
    assert data.split == "blocks" and (pd.crosstab(data.groups, data.y) == 40).all(axis=None)


def test_a_date_of_birth_stays_a_feature(roles, rng):
    day = rng.integers(9000, size=400)
    table = noise(rng, 400).assign(born=days(9000)[day], y=day / 2000 + rng.normal(size=400))
    data = roles(table)
    assert (data.times, data.ignored) == (None, ())


@pytest.mark.parametrize("order", ["class", "class, in two files", "quantity", "feature"])
def test_a_row_number_in_a_sorted_table_is_not_time(roles, rng, order):
    table = noise(rng, 300)
    table["y"] = table["a"] + rng.normal(size=300) / 3
    if "class" in order:
        table["y"] = pd.qcut(table["y"], 3, labels=["p", "q", "r"]).astype(str)
    parts = [table[:200], table[200:]] if "two" in order else [table]
    table = pd.concat([part.sort_values("a" if order == "feature" else "y", kind="stable") for part in parts])
    data = roles(table.assign(id=range(1, 301)))
    assert (data.split, data.ignored) == ("shuffled", ("id",))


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
    assert (data.split, data.ignored) == ("shuffled", ())


def test_a_missing_time_is_that_of_the_row_before_if_the_rows_are_in_order(roles, rng):
    table = walks(rng, 200).assign(k=days(200).where(np.arange(200) != 50))
    assert np.diff(roles(table).times[48:53]).tolist() == [1, 0, 2, 1]
    with pytest.raises(InputError, match=r"empty in 1 of them.*`time: none`"):
        roles(shuffled(rng, table))


def test_a_few_series_side_by_side_are_in_time_order_and_keep_their_name(roles, rng):
    table = shuffled(rng, pd.concat([walks(rng, 80).assign(shop=shop, k=days(80)) for shop in "pqrstu"]))
    data = roles(table)
    assert in_order_of(data, table["k"])
    assert (data.ignored, data.groups) == (("k",), None)


def test_a_panel_whose_series_differ_far_more_than_its_seasons(roles, rng):
    table = pd.MultiIndex.from_product([days(200), list("pqr"), list("uvwx")], names=["k", "shop", "item"])
    y = np.outer(1 + np.sin(np.arange(200) / 20) / 10, 2.0 ** rng.permutation(12)).ravel()
    assert roles(table.to_frame(index=False).assign(y=y * rng.normal(1, 0.02, 2400))).split_by == ("k",)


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


def test_a_row_number_in_a_table_sorted_by_site_is_not_time(roles, rng):
    site = np.repeat(rng.permutation(8), 40)
    table = noise(rng, 320).add(rng.normal(size=8)[site], axis=0)
    data = roles(table.assign(id=range(320), site=site, y=rng.normal(size=8)[site] + rng.normal(size=320)))
    assert (data.times, data.ignored) == (None, ("id",))


def test_a_row_number_whose_neighbours_are_alike_only_in_short_runs_is_not_time(roles, rng):
    street = np.repeat(rng.normal(size=(150, 2)), 6, axis=0) + rng.normal(size=(900, 2)) / 3
    data = roles(noise(rng, 900).assign(Id=range(900), north=street[:, 0], y=street[:, 1]))
    assert (data.times, data.ignored) == (None, ("Id",))


@pytest.mark.parametrize("spread", [0, 1, 20])
def test_a_count_that_is_passed_as_a_feature_stays_one(rng, spread):
    X = noise(rng, 40).assign(x=np.arange(40))
    data = from_arrays(X, 3 * X["x"] + spread * rng.normal(size=40))
    assert (data.split, data.ignored) == ("shuffled", ())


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


@pytest.mark.parametrize("kind", ["walks", "visits", "people"])
def test_most_of_the_rows_get_the_same_roles_as_all(roles, rng, kind):
    table, who = visits(rng, 60, 8)
    tables = {
        "walks": walks(rng, 480).assign(k=days(480)),
        "visits": table.assign(k=who),
        "people": people(rng, 480),
    }
    table = tables[kind].assign(n=range(480))
    whole, part = roles(table), roles(table[rng.random(480) < 0.7])
    assert (part.split, part.split_by, part.ignored) == (whole.split, whole.split_by, whole.ignored)


def test_a_row_number_in_a_table_sorted_by_two_features_is_not_time(roles, rng):
    table = noise(rng, 300).assign(town=rng.choice(list("pqrs"), 300)).sort_values(["town", "a"])
    y = table["a"] + 2 * (table["town"] > "q") + rng.normal(size=300) / 2
    data = roles(table.assign(id=range(300), y=y))
    assert (data.times, data.ignored) == (None, ("id",))
