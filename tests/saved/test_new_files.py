"""A new file is read as the first one was or refused, and rows unlike the training rows raise an alarm."""

import numpy as np
import pandas as pd
import pytest

from fsopt import InputError, open_selection
from fsopt.data.dataset import Dataset, Feature
from fsopt.data.match import to_matrix
from fsopt.data.source import Source, load, read_table
from fsopt.saved.data_drift import detect_drift, reference_profiles, without_rare_categories


@pytest.fixture
def reread(tmp_path):
    """Reads new cells by the feature that was found in the first ones."""

    def saved_as(name, cells, separator):
        table = pd.DataFrame({"v": cells, "z": np.arange(len(cells)) % 3, "class": np.arange(len(cells)) % 2})
        if separator is None:
            table.to_excel(tmp_path / name, index=False, engine="openpyxl")
        else:
            table.to_csv(tmp_path / name, index=False, sep=separator)
        return tmp_path / name

    def reread(first, new, separators=(",", ","), **keys):
        features = load(Source(path=saved_as("first.xlsx", first, separators[0]), include="v")).features
        cells = read_table(Source(path=saved_as("new.xlsx", new, separators[1]), header=True, **keys))
        return to_matrix(cells, features[:1])[0].ravel().tolist()

    return reread


KILOGRAMS = [f"{i * i} kg" for i in range(12)]


@pytest.mark.parametrize(
    ("first", "new", "separators", "values"),
    [
        (["0,452", "1,283"], ["1,010", "2,100"], ",,", [1.01, 2.1]),
        (["0,452", "1,283"], ["1,010", "2,100"], ";;", [1.01, 2.1]),
        (["1,200.5", "7"], ["1,010", "2,100"], ";;", [1010, 2100]),
        (["1.200,5", "7"], ["1.010", "2.100"], ";;", [1010, 2100]),
        (["0,452", "1,283"], ["1,010", "2,100"], (",", None), [1.01, 2.1]),
        (["0,452", "1,283"], [1.015, 2.125], (";", None), [1.015, 2.125]),
        (["0,452", "1,283"], ["1.5", "2.125"], ";,", [1.5, 2.125]),
        (["0.452", "1.283"], ["1,5", "2,125"], ",;", [1.5, 2.125]),
        (["23/11/1970", "02/07/1970"], ["01/02/1970", "03/01/1970"], ",,", [31, 2]),
        (["11/23/1970", "02/07/1970"], ["01/02/1970", "03/01/1970"], ",,", [1, 59]),
        (["11/23/1970", "02/07/1970"], ["1970-02-01", "03.01.1970"], ",,", [31, 2]),
        (["58:03", "1:03:24"], ["30:00", "45:00"], ",,", [0.5, 0.75]),
        (KILOGRAMS, ["3kg", "4kg"], ",,", [3, 4]),
        (["$5", "$7"], ["3", "4"], ",,", [3, 4]),
        (["$5", "$7"], ["USD 3", "USD 4"], ",,", [3, 4]),
        (["5%", "7%"], [0.5, 0.25], (",", None), [0.5, 0.25]),
        ([0.05, 0.07], ["50%", "25%"], (None, ","), [0.5, 0.25]),
        (["02134", "94117"], ["94117", "2134"], ",,", [1, 0]),
        (["3", "4"], ["007", "010"], ",,", [7, 10]),
    ],
)
def test_new_cells_are_read_as_the_first_were(reread, first, new, separators, values):
    assert reread(first, new, separators) == values


@pytest.mark.parametrize(
    ("first", "new", "separators", "message"),
    [
        (["5%", "7%"], ["10", "20"], ",,", "'10' is written without a unit.* in '%'"),
        (["5%", "7%"], [10, 20], (",", None), "'10' is written without a unit.* in '%'"),
        (["5", "7"], ["10%", "20%"], ",,", "'10%' is written in '%'.* without a unit"),
        (KILOGRAMS, ["66 lb", "77 lb"], ",,", "'66 lb' is written in 'lb'.* in 'kg'"),
        (["$5", "$7"], ["€3", "€4"], ",,", r"in '€'.* in '\$'"),
        (["58:03", "50:10"], ["58:03", "1:03:24"], ",,", "in 'm:ss'.* in 'h:mm'"),
        (["0,452", "1,283"], ["1,010", "2,100"], ";,", "a decimal mark or a thousands separator"),
        (["23/11/2024", "02/07/2024"], ["01/02/2024", "11/23/2024"], ",,", "`dates: mdy`"),
        (["2024-11-23", "2024-07-02"], ["01/02/2024", "03/04/2024"], ",,", "more than one date"),
        (["2024-11-23", "2024-07-02"], ["45300", "45330"], ",,", "is not a date"),
    ],
)
def test_cells_in_another_notation_are_refused(reread, first, new, separators, message):
    with pytest.raises(InputError, match=f"column 'v'.*{message}"):
        reread(first, new, separators)


def test_a_setting_overrules_the_first_file(reread):
    assert reread(["0,452", "1,283"], ["1,010", "2,100"], decimal=".") == [1010, 2100]
    assert reread(["23/11/1970", "02/07/1970"], ["01/02/1970", "01/13/1970"], dates="mdy") == [1, 12]


def usual(values, kind="numeric"):
    feature = Feature("v", kind, tuple(f"{code:03}" for code in range(600)) if kind == "categorical" else ())
    data = Dataset("first", np.c_[values].astype(float), np.zeros(len(values)), (feature,))
    return reference_profiles(data), without_rare_categories(data)


def drifts(first, new, kind="numeric"):
    return detect_drift(*usual(first, kind), np.c_[new].astype(float))


def alarms(first, new, kind="numeric"):
    return [drift.message for drift in drifts(first, new, kind) if drift.broken]


DRAWS = {
    "uniform": lambda rng, n: rng.integers(100, size=n).astype(float),
    "normal": lambda rng, n: rng.normal(size=n),
    "far from zero": lambda rng, n: rng.normal(70, 8, size=n),
    "heavy tail": lambda rng, n: rng.lognormal(3, 2, size=n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "mostly zero": lambda rng, n: rng.exponential(40, n) * (rng.random(n) < 0.3),
    "mostly empty": lambda rng, n: np.where(rng.random(n) < 0.7, np.nan, rng.random(n)),
}


@pytest.mark.parametrize("name", DRAWS)
def test_a_new_sample_is_no_alarm_but_a_broken_one_is(name):
    rng, draw = np.random.default_rng(0), DRAWS[name]
    for n_first in (30, 300, 5000):
        for n_new in (1, 2, 3, 5, 10, 50, 3000) * 3:
            assert not alarms(draw(rng, n_first), draw(rng, n_new))
    first, new = draw(rng, 1000), draw(rng, 1000)
    half_empty = np.where(rng.random(1000) < (0.9 if name == "mostly empty" else 0.45), np.nan, new)
    for broken in (new / 100, new * 100, np.zeros(1000), np.full(1000, np.nanmedian(new)), half_empty):
        assert alarms(first, broken)


def test_a_shift_or_a_season_is_drift_but_no_alarm():
    rng = np.random.default_rng(0)
    (shift,) = drifts(rng.normal(size=1000), rng.normal(1, size=1000))
    assert not shift.broken and "'v' is over" in shift.message
    year = np.sin(np.arange(1000) * 2 * np.pi / 500) + rng.normal(size=1000) / 10
    assert drifts(year, year[100:150]) and not alarms(year, year[100:150])
    assert "has one value" in alarms(year, np.ones(50))[0]


def test_a_short_outage_in_training_excuses_no_long_one():
    first, new, draws = np.random.default_rng(0).random((3, 4000))
    first[1000:1150] = np.nan
    assert not alarms(first, first[950:1200]) and alarms(first, np.where(draws < 0.45, np.nan, new))


def test_time_may_go_on():
    rng = np.random.default_rng(0)
    days = rng.integers(19000, 19300, 200)
    assert not alarms(days, days + 2000, "date")
    assert alarms(days, days - 19000, "date")
    assert not alarms(rng.integers(2023, 2025, 200), [2026] * 50)
    assert not alarms(np.sort(days), days + 2000)
    assert not alarms(np.arange(500) // 20 % 12, [1] * 20)  # a month's rows
    assert alarms(days, days + 2000)


def test_missing_values_count_against_those_of_training():
    rng = np.random.default_rng(0)
    new = np.where(rng.random(100) < 0.8, np.nan, 1)
    assert "is empty in" in alarms(rng.integers(3, size=200), new)[0]
    assert "new category" in alarms(rng.integers(3, size=200), 3 + np.arange(99) % 9, "categorical")[0]
    assert not alarms(rng.integers(600, size=200), np.arange(99), "categorical")


def test_renamed_categories_are_an_alarm(saved, customers):
    renamed = customers(seed=1).replace({"plan": {"free": "basic", "@pro": "plus"}})
    with pytest.warns(UserWarning, match="'plan' is a rare or new category"):
        open_selection(saved).predict(renamed)


def test_the_reference_profile_shows_no_single_value():
    values = np.append(np.random.default_rng(0).normal(50_000, 9000, 99), 7_654_321.5)
    summary = usual(values)[0]["v"]
    assert not set(summary.edges) & set(values) and max(summary.edges) <= 120_000


def test_a_saved_selection_keeps_its_notation_and_range(quick, fsopt):
    values = np.random.default_rng(0).uniform(0.5, 3, 60)

    def table(values):
        texts = [f"{value:.3f}".replace(".", ",") for value in values]
        return pd.DataFrame({"v": texts, "z": np.arange(len(values)) % 7 / 4})

    quick(table(values).assign(risk=np.where(values > 1.5, "high", "low")), "learner=knn", "max_features=1")
    selection, new = open_selection("selections/table"), table([1.01, 1.02, 2.5, 2.9])
    new.to_csv("new.csv", index=False)
    assert (
        selection.predict("new.csv").tolist() == selection.predict(new).tolist() == ["low"] * 2 + ["high"] * 2
    )
    assert fsopt("apply", "selections/table", "new.csv", "--predict").stdout.count("low") == 2

    table(values / 100).to_csv("small.csv", index=False)
    result = fsopt("apply", "selections/table", "small.csv", "--predict", code=1)
    assert "'v' is under" in result.stderr and result.stdout.count("low") == 60
    with pytest.warns(UserWarning, match="'v' is under"):
        selection.predict("small.csv")

    large = values / 3 + 1  # all could be thousands
    table(large).assign(risk=np.where(large > 1.7, "high", "low")).to_csv("later.csv", index=False)
    assert selection.refit("later.csv").predict(table([1.6, 1.9])).tolist() == ["low", "high"]
